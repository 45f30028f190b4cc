"""Counters for metrics. They are updated in the transaction of the event that they count, and survive pruning."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime, timedelta

import sqlalchemy as sa
from sqlmodel import Field, Session, col, func, select

from shared.database import Database
from shared.tables.base import MainTable
from shared.values import utcnow

_BIG_ID: type[sa.BigInteger] = sa.BigInteger().with_variant(sa.Integer(), "sqlite")  # type: ignore[assignment]

DURATION_BUCKETS = (0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, float("inf"))  # seconds
HOURLY_RETENTION = timedelta(days=32)  # older counts are kept as one sum
ROLLUP_HOUR = datetime(2000, 1, 1, tzinfo=UTC)


class CounterRow(MainTable, table=True):
    """A counter is the sum of its rows. Counting only inserts, so no process waits for another's row lock."""

    __tablename__ = "counter"

    # SQLite auto-increments only an INTEGER column, hence `_BIG_ID`.
    id: int | None = Field(default=None, primary_key=True, sa_type=_BIG_ID)
    name: str
    hour: datetime
    amount: int = Field(sa_type=sa.BigInteger)


_INSERT = sa.insert(CounterRow)


def add_counts(session: Session, now: datetime, **amounts: int) -> None:
    hour = start_of_hour(now)
    _insert_counts(session, {(name, hour): amount for name, amount in amounts.items()})


def increment_counter(db: Database, name: str) -> None:
    """Count an event that happens outside any transaction."""
    with db.write() as session:
        add_counts(session, utcnow(), **{name: 1})


def duration_counts(seconds: Iterable[float]) -> Counter[str]:
    """Return the counter increments that add these durations to the histogram."""
    amounts = Counter[str]()
    for duration in seconds:
        amounts[f"run_duration_{DURATION_BUCKETS[bisect_left(DURATION_BUCKETS, duration)]}"] += 1
        amounts["run_duration_ms"] += round(max(duration, 0) * 1000)  # the clocks of two workers may differ
    return amounts


def counter_totals(session: Session) -> Counter[str]:
    sums = session.exec(select(CounterRow.name, func.sum(CounterRow.amount)).group_by(CounterRow.name))
    return Counter({name: int(amount) for name, amount in sums})


def counts_by_hour(session: Session, name: str, since: datetime) -> dict[datetime, int]:
    sums = select(CounterRow.hour, func.sum(CounterRow.amount)).where(CounterRow.name == name, CounterRow.hour >= since)
    return {hour: int(amount) for hour, amount in session.exec(sums.group_by(col(CounterRow.hour)))}


def compact_counters(db: Database, now: datetime) -> None:
    """Merge the rows of each counter and hour into one, and roll old hours up into a single sum."""
    hour = col(CounterRow.hour)
    oldest = now - HOURLY_RETENTION
    with_duplicates = select(hour).group_by(hour, CounterRow.name).having(func.count() > 1)
    old = (hour > ROLLUP_HOUR) & (hour < oldest)
    with db.read() as session:
        if not (hours := {*session.exec(with_duplicates), *session.exec(select(hour).where(old).distinct())}):
            return
    delete_rows = (
        sa.delete(CounterRow)
        .where(hour.in_([*hours, ROLLUP_HOUR]))
        .returning(col(CounterRow.name), hour, col(CounterRow.amount))
    )
    with db.write(lock="counters") as session:
        sums = Counter[tuple[str, datetime]]()
        for name, at, amount in session.connection().execute(delete_rows).all():
            sums[name, ROLLUP_HOUR if at < oldest else at] += amount
        _insert_counts(session, sums)


def start_of_hour(moment: datetime) -> datetime:
    return moment.astimezone(UTC).replace(minute=0, second=0, microsecond=0)


def _insert_counts(session: Session, amounts: Mapping[tuple[str, datetime], int]) -> None:
    if rows := [{"name": name, "hour": hour, "amount": amount} for (name, hour), amount in amounts.items() if amount]:
        session.connection().execute(_INSERT, rows)
