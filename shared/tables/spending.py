"""The record of model calls, and queries of what they cost. Costs are in micro-dollars; days and months are in UTC."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, Literal, cast

import sqlalchemy as sa
from sqlmodel import Field, Session, col

from shared.config import BudgetPeriod, BudgetScope
from shared.database import json_column
from shared.tables.base import MainTable

MICROS_PER_DOLLAR = 1_000_000
BUDGET_PERIODS: tuple[BudgetPeriod, ...] = ("day", "month")
CallFilter = sa.ColumnElement[bool]

ModelCallOutcome = Literal[
    "reserved",  # in progress, or its worker died
    "answered",
    "unusable",  # refused, cut off or not JSON
    "failed",  # and not billed
    "unknown",  # it may have been billed, so the reserved cost is kept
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
    cause: str = ""  # Watchgate's wording, never the provider's
    cost: int = Field(sa_type=sa.BigInteger)  # the worst case, until the provider reports the usage
    held_until: datetime | None = Field(index=True)  # a reservation that is not settled by then counts as spent
    input_tokens: int = 0  # excluding those read from the cache or written to it
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    latency_ms: int | None = None
    discarded: int = 0  # items, links, targets and actions that the model invented

    job: str | None = Field(default=None, index=True)  # the id of the provider's batch
    key: str | None = None  # the caller's name for this request within the batch
    answer: dict[str, Any] | None = Field(default=None, sa_type=json_column(dict[str, Any]))  # kept for batches only


@dataclass(frozen=True)
class Spending:
    calls: int = 0
    cost: int = 0
    held: int = 0  # the part of `cost` that is reserved for calls in progress
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    discarded: int = 0


def period_bounds(period: BudgetPeriod, now: datetime) -> tuple[datetime, datetime]:
    start = now.astimezone(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    if period == "day":
        return start, start + timedelta(days=1)
    return start.replace(day=1), (start.replace(day=28) + timedelta(days=4)).replace(day=1)


def budget_filters(owner: str, watch: int | None) -> dict[BudgetScope, CallFilter]:
    """Return a filter on calls for each budget that applies to this owner and watch."""
    wider: dict[BudgetScope, CallFilter] = {"user": col(ModelCall.owner) == owner, "workspace": sa.true()}
    return wider if watch is None else {"watch": col(ModelCall.watch_id) == watch, **wider}


def total_spending(session: Session, call_filter: CallFilter, period: BudgetPeriod, now: datetime) -> Spending:
    return Spending(*map(int, session.connection().execute(_totals_query(period, now).where(call_filter)).one()))


def spending_by_watch(session: Session, period: BudgetPeriod, now: datetime) -> dict[int, Spending]:
    watch = col(ModelCall.watch_id)
    rows = session.connection().execute(_totals_query(period, now).add_columns(watch).where(watch > 0).group_by(watch))
    return {row[-1]: Spending(*map(int, row[:-1])) for row in rows}


def format_dollars(cost: int) -> str:
    """Format a cost to the cent, or more precisely if it is less than a cent."""
    if 0 < cost < 100:
        return "under $0.0001"
    decimals = 4 if 0 < cost < MICROS_PER_DOLLAR // 100 else 2
    return f"${cost / MICROS_PER_DOLLAR:,.{decimals}f}"


def _totals_query(period: BudgetPeriod, now: datetime) -> sa.Select[Any]:
    summed = (
        ModelCall.cost,
        sa.case((col(ModelCall.held_until) > now, ModelCall.cost), else_=0),
        ModelCall.input_tokens,
        ModelCall.output_tokens,
        ModelCall.cache_read_tokens,
        ModelCall.cache_write_tokens,
        ModelCall.discarded,
    )
    start, end = period_bounds(period, now)
    totals = sa.select(sa.func.count(), *(sa.func.coalesce(sa.func.sum(column), 0) for column in summed))
    return cast(sa.Select[Any], totals.where(col(ModelCall.at) >= start, col(ModelCall.at) < end))
