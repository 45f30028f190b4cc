"""Pruning what has been kept for long enough. Nothing that still waits is ever pruned."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sa
from sqlalchemy.orm import aliased
from sqlmodel import SQLModel, col

from shared import counters
from shared.config import Retention
from shared.database import Database
from shared.logs import log
from shared.running import Lifecycle
from shared.spending import period_bounds
from shared.tables import (
    UNJUDGED_OUTCOMES,
    CachedVerdict,
    ChangeRow,
    CheckRow,
    GateRequestRow,
    ItemRow,
    MemoryRow,
    Outbox,
    Watch,
)
from shared.tables.calls import ModelCall
from shared.tables.digests import DigestRow
from shared.tables.tasks import Task, TaskCheckpoint, TaskEvent, TaskReading
from shared.tasks import ENDED_STATES
from shared.values import utcnow

PRUNE_BATCH_SIZE = 500
PRUNE_PAUSE = 0.1  # seconds; SQLite's other writers look for their turn no more often

SqlCondition = sa.ColumnElement[bool]


def start_pruning(life: Lifecycle, db: Database, keep: Retention) -> None:
    def prune_rows() -> None:
        pruned = 0
        for size in prune_expired(db, keep, utcnow()):
            pruned += size
            if life.stopping.wait(PRUNE_PAUSE):
                break
        if pruned:
            log.info("pruned", rows=pruned)

    def fold_counters() -> None:
        counters.compact_counters(db, utcnow())

    life.repeat(prune_rows, pause=3600, wait_on_stop=False)
    life.repeat(fold_counters, pause=60, wait_on_stop=False)


def prune_expired(db: Database, keep: Retention, now: datetime) -> Iterator[int]:
    """Yields the size of each batch, so that the caller can let others write in between, or stop."""
    for kind, expired in _expiry_conditions(keep, now):
        key = sa.inspect(kind, raiseerr=True).local_table.primary_key
        delete = sa.delete(kind).where(*(column == sa.bindparam(f"old_{column.name}") for column in key))
        batch = (
            sa.select(*(column.label(f"old_{column.name}") for column in key)).where(expired).limit(PRUNE_BATCH_SIZE)
        )
        while True:
            with db.read() as session:  # the search may be long, and must not hold the write lock
                rows = [row._asdict() for row in session.connection().execute(batch)]
            if not rows:
                break
            with db.write(lock="retention") as session:
                session.connection().execute(delete, rows)
            yield len(rows)


def _expiry_conditions(keep: Retention, now: datetime) -> list[tuple[type[SQLModel], SqlCondition]]:
    def ago(days: int) -> datetime:
        return now - timedelta(days=days)

    month = period_bounds("month", now)[0]
    superseded = sa.exists().where(col(Watch.id) == CheckRow.watch_id, col(Watch.checks) > CheckRow.number)
    latest = (col(CheckRow.watch_id) == Watch.id) & (col(CheckRow.number) == Watch.checks)
    ended = sa.select(col(Watch.id)).where(
        col(Watch.state) == "ended", sa.exists().where(latest, col(CheckRow.at) < ago(keep.items_days))
    )
    at_work = sa.select(col(Task.mandate)).where(col(Task.state).not_in(ENDED_STATES))
    over = sa.select(col(Task.id)).where(col(Task.state).in_(ENDED_STATES), col(Task.changed_at) < ago(keep.tasks_days))
    # The key of this month's notice that a budget is spent is what keeps it from being sent again.
    guards = col(Outbox.key).startswith("spent:") & (col(Outbox.created_at) >= month)
    delivered = _finished_before(Outbox, ago(keep.messages_days)) & (col(Outbox.error) == "") & ~guards
    relayed = _finished_before(GateRequestRow, ago(keep.messages_days)) & (col(GateRequestRow.error) == "")
    still_counts = sa.exists().where(col(Task.id) == ModelCall.task_id, col(Task.state).not_in(ENDED_STATES))
    judged = (col(ChangeRow.settled_at) < ago(keep.changes_days)) & col(ChangeRow.fate).not_in(UNJUDGED_OUTCOMES)
    in_a_batch = col(ModelCall.job).is_not(None) & col(ModelCall.held_until).is_not(None)
    return [
        (CheckRow, (col(CheckRow.at) < ago(keep.checks_days)) & superseded),
        (ChangeRow, judged & _not_needed_by_digest() & _not_highest_id(ChangeRow)),
        (ItemRow, col(ItemRow.watch_id).in_(ended)),
        (MemoryRow, col(MemoryRow.watch_id).in_(ended)),
        (Outbox, delivered & col(Outbox.mandate).not_in(at_work)),
        (GateRequestRow, relayed & col(GateRequestRow.mandate).not_in(at_work)),
        (CachedVerdict, col(CachedVerdict.at) < ago(keep.verdicts_days)),
        (
            ModelCall,
            (col(ModelCall.at) < min(ago(keep.calls_days), month))
            & ~in_a_batch
            & ~still_counts
            & _not_highest_id(ModelCall),
        ),
        (TaskEvent, col(TaskEvent.task_id).in_(over)),
        (TaskCheckpoint, col(TaskCheckpoint.task_id).in_(over)),
        (TaskReading, col(TaskReading.task_id).in_(over)),
    ]


def _finished_before(queue: type[Outbox | GateRequestRow], before: datetime) -> SqlCondition:
    return col(queue.due_at).is_(None) & (col(queue.created_at) < before) & _not_highest_id(queue)


def _not_highest_id(kind: Any) -> SqlCondition:
    """SQLite would give the highest id out again, and ids live on in buttons and in the keys that the gate has seen."""
    return col(kind.id) < sa.select(sa.func.max(aliased(kind).id)).scalar_subquery()


def _not_needed_by_digest() -> SqlCondition:
    """A watch that was authorised anew may have moved, and left changes for another channel's digest."""
    theirs, settled = col(Watch.id) == ChangeRow.watch_id, col(ChangeRow.settled_at)
    sent = sa.exists().where(theirs, col(DigestRow.channel) == Watch.channel, col(DigestRow.closed) > settled)
    moved = sa.exists().where(theirs, col(Watch.version) > 1)
    any_open = sa.exists().where(col(DigestRow.next_at).is_not(None), col(DigestRow.closed) <= settled)
    return (col(ChangeRow.fate) != "kept") | ((sent | moved) & ~(moved & any_open))
