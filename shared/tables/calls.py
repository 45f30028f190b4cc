"""Calls to a model, and what they cost."""

from datetime import datetime
from typing import Any, Literal

import sqlalchemy as sa
from sqlmodel import Field

from shared.database import json_column
from shared.tables.base import MainTable

ModelCallOutcome = Literal[
    "reserved",  # under way, or its worker died
    "answered",
    "unusable",  # refused, cut off or not JSON
    "failed",  # and not billed
    "unknown",  # it may have been billed, so its reservation stands
]


class ModelCall(MainTable, table=True):
    __tablename__ = "model_call"

    id: int | None = Field(default=None, primary_key=True)
    at: datetime = Field(index=True)
    watch_id: int | None = Field(index=True)  # no foreign key: money stays spent when its watch is gone
    # SQLite gives a deleted task's id to the next, which must not inherit its costs.
    task_id: int | None = Field(default=None, foreign_key="task.id", ondelete="SET NULL", index=True)
    owner: str
    purpose: str
    model: str
    prompt_version: str

    outcome: ModelCallOutcome = Field(default="reserved", sa_type=sa.String)
    cause: str = ""  # in our own words
    cost: int = Field(sa_type=sa.BigInteger)  # micro-dollars; the worst case until the provider has said
    held_until: datetime | None = Field(index=True)  # a reservation that is not settled by then counts as spent
    input_tokens: int = 0  # apart from those read from the cache or written to it
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    latency_ms: int | None = None
    discarded: int = 0  # items, links, targets and actions that the model invented

    job: str | None = Field(default=None, index=True)  # the provider's batch
    key: str | None = None  # what its sender calls it within the batch
    answer: dict[str, Any] | None = Field(default=None, sa_type=json_column(dict[str, Any]))  # kept for batches only
