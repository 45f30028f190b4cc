"""The worker's two maintenance jobs on the main database.

Pruning deletes rows that are past their retention period, but never pending work. Clock repair corrects times that were
stored while the clock was ahead, so that nothing waits for a far-off time.
"""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sa
from sqlalchemy.orm import aliased
from sqlmodel import Session, SQLModel, col, select

from shared import schedules
from shared.config import Retention
from shared.database import Database
from shared.jobs.clock_repair import (
    CLOCK_REPAIR_MARGIN,
    MAX_LEASE,
    MAX_QUEUE_WAIT,
    clamp_times,
    repair_queues,
    repair_wait,
)
from shared.jobs.lifecycle import Lifecycle
from shared.logs import log
from shared.registry import shares_connection_state
from shared.tables import counters
from shared.tables.base import metadata
from shared.tables.digests import DigestRow, Uptime
from shared.tables.notion_queue import NotionQueue
from shared.tables.queues import GateRequestRow, Heartbeat, Outbox
from shared.tables.spending import ModelCall, period_bounds
from shared.tables.tasks import Task, TaskCheckpoint, TaskEvent, TaskReading
from shared.tables.watches import (
    UNJUDGED_OUTCOMES,
    CachedVerdict,
    ChangeRow,
    CheckRow,
    ConnectionState,
    ItemRow,
    ItemThread,
    MemoryRow,
    Watch,
)
from shared.tasks import ENDED_STATES, TaskState
from shared.values import utcnow
from shared.watches import Spec
from worker.checks.state import Cursor

PRUNE_BATCH_SIZE = 500
# Seconds between batches. SQLite's other writers retry no more often than this. Together with the batch size, it limits
# a worker to 5,000 deleted rows a second.
PRUNE_PAUSE = 0.1

CLOCK_REPAIR_INTERVAL = timedelta(seconds=10)
MAX_BACKOFF = timedelta(hours=1)  # the longest backoff, connection pause, or wait for a budget or a webhook
WATCH_SAMPLE_SIZE = 20  # each repair compares this many of the latest due times with their schedules

SqlCondition = sa.ColumnElement[bool]


def start_pruning(lifecycle: Lifecycle, db: Database, retention: Retention) -> None:
    def prune_rows() -> None:
        pruned = 0
        for size in prune_expired(db, retention, utcnow()):
            pruned += size
            if lifecycle.stopping.wait(PRUNE_PAUSE):
                break
        if pruned:
            log.info("pruned", rows=pruned)

    def compact_counters() -> None:
        counters.compact_counters(db, utcnow())

    lifecycle.repeat(prune_rows, pause=3600, wait_on_stop=False)
    lifecycle.repeat(compact_counters, pause=60, wait_on_stop=False)


def prune_expired(db: Database, retention: Retention, now: datetime) -> Iterator[int]:
    """Delete expired rows in batches. Yield each batch's size, so that the caller can let others write, or stop."""
    for table, expired in _expiry_conditions(retention, now):
        key = sa.inspect(table, raiseerr=True).local_table.primary_key
        delete = sa.delete(table).where(*(column == sa.bindparam(f"old_{column.name}") for column in key))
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


def _expiry_conditions(retention: Retention, now: datetime) -> list[tuple[type[SQLModel], SqlCondition]]:
    def ago(days: int) -> datetime:
        return now - timedelta(days=days)

    month = period_bounds("month", now)[0]
    superseded = sa.exists().where(col(Watch.id) == CheckRow.watch_id, col(Watch.checks) > CheckRow.number)
    latest = (col(CheckRow.watch_id) == Watch.id) & (col(CheckRow.number) == Watch.checks)
    ended = sa.select(col(Watch.id)).where(
        col(Watch.state) == "ended", sa.exists().where(latest, col(CheckRow.at) < ago(retention.items_days))
    )
    running_tasks = sa.select(col(Task.mandate)).where(col(Task.state).not_in(ENDED_STATES))
    old_tasks = sa.select(col(Task.id)).where(
        col(Task.state).in_(ENDED_STATES), col(Task.changed_at) < ago(retention.tasks_days)
    )
    # The key of this month's spent-budget notice is what prevents it from being sent again.
    prevents_repeat = col(Outbox.key).startswith("spent:") & (col(Outbox.created_at) >= month)
    delivered = _finished_before(Outbox, ago(retention.messages_days)) & (col(Outbox.error) == "") & ~prevents_repeat
    relayed = _finished_before(GateRequestRow, ago(retention.messages_days)) & (col(GateRequestRow.error) == "")
    still_counts = sa.exists().where(col(Task.id) == ModelCall.task_id, col(Task.state).not_in(ENDED_STATES))
    old_and_judged = (col(ChangeRow.settled_at) < ago(retention.changes_days)) & col(ChangeRow.fate).not_in(
        UNJUDGED_OUTCOMES
    )
    in_a_batch = col(ModelCall.job).is_not(None) & col(ModelCall.held_until).is_not(None)
    return [
        (CheckRow, (col(CheckRow.at) < ago(retention.checks_days)) & superseded),
        (ChangeRow, old_and_judged & _not_needed_by_digest() & _not_highest_id(ChangeRow)),
        (ItemRow, col(ItemRow.watch_id).in_(ended)),
        (ItemThread, col(ItemThread.at) < ago(retention.changes_days)),
        (MemoryRow, col(MemoryRow.watch_id).in_(ended)),
        (Outbox, delivered & col(Outbox.mandate).not_in(running_tasks)),
        (GateRequestRow, relayed & col(GateRequestRow.mandate).not_in(running_tasks)),
        (CachedVerdict, col(CachedVerdict.at) < ago(retention.verdicts_days)),
        (
            ModelCall,
            (col(ModelCall.at) < min(ago(retention.calls_days), month))
            & ~in_a_batch
            & ~still_counts
            & _not_highest_id(ModelCall),
        ),
        (TaskEvent, col(TaskEvent.task_id).in_(old_tasks)),
        (TaskCheckpoint, col(TaskCheckpoint.task_id).in_(old_tasks)),
        (TaskReading, col(TaskReading.task_id).in_(old_tasks)),
    ]


def _finished_before(queue: type[Outbox | GateRequestRow], before: datetime) -> SqlCondition:
    return col(queue.due_at).is_(None) & (col(queue.created_at) < before) & _not_highest_id(queue)


def _not_highest_id(table: Any) -> SqlCondition:
    """Keep the row with the highest id. SQLite would reuse it, which buttons and the gate's keys still refer to."""
    return col(table.id) < sa.select(sa.func.max(aliased(table).id)).scalar_subquery()


def _not_needed_by_digest() -> SqlCondition:
    """Match the changes that no digest has yet to show.

    A watch with a new mandate version may have moved, and left changes for another channel's digest.
    """
    same_watch = col(Watch.id) == ChangeRow.watch_id
    settled = col(ChangeRow.settled_at)
    sent = sa.exists().where(same_watch, col(DigestRow.channel) == Watch.channel, col(DigestRow.closed) > settled)
    moved = sa.exists().where(same_watch, col(Watch.version) > 1)
    any_open = sa.exists().where(col(DigestRow.next_at).is_not(None), col(DigestRow.closed) <= settled)
    return (col(ChangeRow.fate) != "kept") | ((sent | moved) & ~(moved & any_open))


def start_clock_repair(lifecycle: Lifecycle, db: Database) -> None:
    last = utcnow()

    def repair_times() -> None:
        nonlocal last
        now = utcnow()
        repair_future_times(db, now, went_back=now < last - CLOCK_REPAIR_MARGIN)
        last = now

    repair_future_times(db, last, all_watches=True)
    lifecycle.repeat(repair_times, pause=CLOCK_REPAIR_INTERVAL.total_seconds(), wait_on_stop=False)


def repair_future_times(db: Database, now: datetime, went_back: bool = False, all_watches: bool = False) -> None:
    """Bring impossible times forward. If there is one, the clock went back, so reset long but possible waits too."""
    with db.write(lock="clock") as session:
        repaired = _repair_watches(session, now, all_watches) + _repair_waits(session, now, went_back=False)
        if repaired or went_back:
            repaired += _repair_watches(session, now, all_watches=True) + _repair_waits(session, now, went_back=True)
    if repaired:
        log.warning("corrected times that were too far in the future; was the clock ahead?", rows=repaired)


def _repair_waits(session: Session, now: datetime, went_back: bool) -> int:
    max_backoff = timedelta() if went_back else MAX_BACKOFF
    max_wait = timedelta() if went_back else MAX_QUEUE_WAIT
    judge = col(Watch.judge_at), col(Watch.judge_lease)
    step = col(Task.due_at), col(Task.lease)
    active = col(Watch.state) == "active"  # the time on a paused watch is the end of a snooze, which a person chose
    # A task may wait for as long as its contract allows.
    waits_by_choice = col(Task.state) == TaskState.WAITING
    session.exec(sa.delete(Heartbeat).where(col(Heartbeat.at) > now + CLOCK_REPAIR_MARGIN))
    return (
        repair_queues(session, metadata, now, went_back)
        + repair_wait(session, *judge, max_backoff, now, active, col(Watch.judge_failures) == 0)
        + repair_wait(session, *judge, max_wait, now, active)
        + repair_wait(session, *step, max_backoff, now, sa.true() if went_back else ~waits_by_choice)
        + clamp_times(session, col(Task.changed_at), now, now, col(Task.due_at).is_not(None))
        + repair_wait(session, col(NotionQueue.due_at), col(NotionQueue.lease), max_wait, now)
        + clamp_times(session, col(NotionQueue.spared_until), now + MAX_BACKOFF, now)
        + clamp_times(session, col(ConnectionState.spared_until), now + MAX_BACKOFF, now)
        + clamp_times(session, col(ConnectionState.free_at), now + MAX_LEASE, now)
        + _repair_digests(session, now)
    )


def _repair_watches(session: Session, now: datetime, all_watches: bool) -> int:
    repaired = clamp_times(session, col(Watch.due_at), now + MAX_LEASE, now, col(Watch.lease).is_not(None))
    columns = col(Watch.id), col(Watch.spec), col(Watch.due_at), col(Watch.failures), col(Watch.hooked_at)
    waiting = sa.select(*columns).where(
        col(Watch.due_at) > now + CLOCK_REPAIR_MARGIN, col(Watch.state) == "active", col(Watch.lease).is_(None)
    )
    last_first = waiting.order_by(col(Watch.due_at).desc()).limit(None if all_watches else WATCH_SAMPLE_SIZE)
    ids = {
        id_
        for id_, spec, due_at, failures, hooked_at in session.connection().execute(last_first)
        if due_at and due_at > _latest_possible_check(spec, failures, hooked_at is not None, now) + CLOCK_REPAIR_MARGIN
    }
    ids.update(session.exec(select(Watch.id).where(col(Watch.checked_at) > now + CLOCK_REPAIR_MARGIN)))
    for id_ in sorted(ids):
        _reset_watch_times(session.get_one(Watch, id_, with_for_update=True), now)
    session.flush()
    return repaired + len(ids)


def _latest_possible_check(spec: Spec, failures: int, hooked: bool, now: datetime) -> datetime:
    """Return the latest time for which a check that ended now could have scheduled the next."""
    scheduled = schedules.next_check_time(spec.schedule, spec.zone, now, schedules.MAX_INTERVAL, rand=lambda: 1)
    if failures:
        return max(scheduled, now + MAX_QUEUE_WAIT)
    return (
        max(scheduled, now + MAX_BACKOFF)
        if hooked or shares_connection_state(spec)
        else scheduled + CLOCK_REPAIR_MARGIN
    )


def _reset_watch_times(watch: Watch, now: datetime) -> None:
    if watch.state == "active":
        watch.next_check_at = now
        if not watch.lease:
            watch.due_at = now
    for name in ("checked_at", "failing_since", "hooked_at", "wake_at"):
        if at := getattr(watch, name):
            setattr(watch, name, min(at, now))
    if watch.cursor:  # otherwise `for at least` would never be met, and flapping would never end
        cursor = Cursor.model_validate_json(watch.cursor)
        flapping = cursor.flapping and cursor.flapping.model_copy(update={"last": min(cursor.flapping.last, now)})
        flips = [(states, at) for states, at in cursor.flips if at <= now]
        cursor = cursor.replace(flapping=flapping, flips=flips)
        times = {name: getattr(cursor, name) for name in ("since", "more_since", "fetched_at")}
        cursor = cursor.replace(**{name: at and min(at, now) for name, at in times.items()})
        watch.cursor = cursor.model_dump_json(exclude_defaults=True)


def _repair_digests(session: Session, now: datetime) -> int:
    repaired = clamp_times(session, col(DigestRow.leased_until), now + MAX_LEASE, now)
    repaired += session.exec(sa.delete(Uptime).where(col(Uptime.since) > now + CLOCK_REPAIR_MARGIN)).rowcount
    repaired += clamp_times(session, col(Uptime.until), now, now)
    has_future_changes = session.exec(
        select(ChangeRow.id).where(col(ChangeRow.settled_at) > now + CLOCK_REPAIR_MARGIN).limit(1)
    )
    redate = has_future_changes.first() is not None
    for digest in session.exec(select(DigestRow)).all():
        if redate:  # changes that no digest has shown yet belong in the next one
            in_channel = col(ChangeRow.watch_id).in_(select(Watch.id).where(Watch.channel == digest.channel))
            not_yet_shown = (
                col(ChangeRow.settled_at) >= (digest.closed or now),
                col(ChangeRow.id).not_in(digest.counted or []),
            )
            clamp_times(session, col(ChangeRow.settled_at), now, now, in_channel, *not_yet_shown)
        if digest.since and digest.since > now + CLOCK_REPAIR_MARGIN:
            digest.since = digest.closed = now - 3 * CLOCK_REPAIR_INTERVAL  # from before the clock went back
            repaired += 1
        if digest.timetable and digest.next_at:
            scheduled = schedules.next_check_time(
                digest.timetable.schedule, digest.timetable.zone, now + CLOCK_REPAIR_MARGIN
            )
            if digest.next_at > scheduled:
                digest.next_at = scheduled
                repaired += 1
    return repaired
