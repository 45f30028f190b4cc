"""Counts that outlive the rows they were made from."""

from datetime import datetime

import sqlalchemy as sa
from sqlmodel import Field

from shared.tables.base import MainTable

_BIG_ID: type[sa.BigInteger] = sa.BigInteger().with_variant(sa.Integer(), "sqlite")  # type: ignore[assignment]


class CounterRow(MainTable, table=True):
    """A counter is the sum of its rows. Counting only ever inserts, so no process waits for another's row."""

    __tablename__ = "counter"

    id: int | None = Field(default=None, primary_key=True, sa_type=_BIG_ID)  # SQLite numbers only an INTEGER by itself
    name: str
    hour: datetime
    amount: int = Field(sa_type=sa.BigInteger)
