"""The base class and metadata of the main database's tables."""

import sqlalchemy as sa
from sqlmodel import SQLModel

metadata = sa.MetaData()


class MainTable(SQLModel):
    metadata = metadata
