"""What is kept between judgements."""

from datetime import datetime

from sqlmodel import Field

from shared.changes import Verdict, WatchMemory
from shared.database import json_column
from shared.tables.base import MainTable


class CachedVerdict(MainTable, table=True):
    __tablename__ = "verdict"

    key: str = Field(primary_key=True)  # of the content, the rule and the prompt's version
    at: datetime = Field(index=True)
    verdict: Verdict = Field(sa_type=json_column(Verdict))
    cost: int  # its share of the call, in millionths of a dollar


class MemoryRow(MainTable, table=True):
    __tablename__ = "memory"

    watch_id: int = Field(primary_key=True, foreign_key="watch.id")
    memory: WatchMemory = Field(sa_type=json_column(WatchMemory))
