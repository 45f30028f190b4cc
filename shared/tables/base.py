import sqlalchemy as sa
from sqlmodel import SQLModel

metadata = sa.MetaData()


class MainTable(SQLModel):
    metadata = metadata
