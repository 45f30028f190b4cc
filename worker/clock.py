"""Repairing the main database's times after the clock was ahead, so that nothing waits for a far-off time."""

from datetime import datetime, timedelta

import sqlalchemy as sa
from sqlmodel import Session, col, select

from shared import schedules, tables
from shared.clock import CLOCK_REPAIR_MARGIN, MAX_LEASE, MAX_QUEUE_WAIT, clamp_times, repair_queues, repair_wait
from shared.database import Database
from shared.logs import log
from shared.running import Lifecycle
from shared.tables import ChangeRow, ConnectionState, Heartbeat, Watch
from shared.tables.boards import NotionQueue
from shared.tables.digests import DigestRow, Uptime
from shared.tables.tasks import Task
from shared.tasks import TaskState
from shared.values import utcnow
from shared.watches import Spec
from worker.cursor import Cursor

CLOCK_REPAIR_INTERVAL = timedelta(seconds=10)
MAX_BACKOFF = timedelta(hours=1)  # the longest back-off, pause of a connection, or wait for a budget or a webhook
WATCH_SAMPLE_SIZE = 20  # of the watches that are due last, checked against their schedules each time


def start_clock_repair(life: Lifecycle, db: Database) -> None:
    last = utcnow()

    def repair_times() -> None:
        nonlocal last
        now = utcnow()
        repair_future_times(db, now, went_back=now < last - CLOCK_REPAIR_MARGIN)
        last = now

    repair_future_times(db, last, all_watches=True)
    life.repeat(repair_times, pause=CLOCK_REPAIR_INTERVAL.total_seconds(), wait_on_stop=False)


def repair_future_times(db: Database, now: datetime, went_back: bool = False, all_watches: bool = False) -> None:
    """One impossible time shows that the clock went back. Then the merely long waits are not trusted either."""
    with db.write(lock="clock") as session:
        repaired = _repair_watches(session, now, all_watches) + _repair_waits(session, now, went_back=False)
        if repaired or went_back:
            repaired += _repair_watches(session, now, all_watches=True) + _repair_waits(session, now, went_back=True)
    if repaired:
        log.exposure_warning(
            "brought forward times that no schedule could have produced; was the clock ahead?", rows=repaired
        )


def _repair_waits(session: Session, now: datetime, went_back: bool) -> int:
    hour, day = (timedelta(), timedelta()) if went_back else (MAX_BACKOFF, MAX_QUEUE_WAIT)
    judge = col(Watch.judge_at), col(Watch.judge_lease)
    step = col(Task.due_at), col(Task.lease)
    active = col(Watch.state) == "active"  # the time on a paused watch is the end of a snooze, which a person chose
    # A task may wait for as long as its contract allows.
    waits_by_choice = col(Task.state) == TaskState.WAITING
    session.exec(sa.delete(Heartbeat).where(col(Heartbeat.at) > now + CLOCK_REPAIR_MARGIN))
    return (
        repair_queues(session, tables.metadata, now, went_back)
        + repair_wait(session, *judge, hour, now, active, col(Watch.judge_failures) == 0)
        + repair_wait(session, *judge, day, now, active)
        + repair_wait(session, *step, hour, now, sa.true() if went_back else ~waits_by_choice)
        + clamp_times(session, col(Task.changed_at), now, now, col(Task.due_at).is_not(None))
        + repair_wait(session, col(NotionQueue.due_at), col(NotionQueue.lease), day, now)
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
    """The latest time that a check which ended now could have chosen for the next."""
    scheduled = schedules.next_check_time(spec.schedule, spec.zone, now, schedules.MAX_INTERVAL, rand=lambda: 1)
    if failures:
        return max(scheduled, now + MAX_QUEUE_WAIT)
    return max(scheduled, now + MAX_BACKOFF) if hooked or spec.integration else scheduled + CLOCK_REPAIR_MARGIN


def _reset_watch_times(watch: Watch, now: datetime) -> None:
    if watch.state == "active":
        watch.next_check_at = now
        if not watch.lease:
            watch.due_at = now
    for name in ("checked_at", "failing_since", "hooked_at", "wake_at"):
        if at := getattr(watch, name):
            setattr(watch, name, min(at, now))
    if watch.cursor:  # or `for at least` would never be met, and flapping never end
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
        if redate:  # those that no digest has shown yet belong in the next
            theirs = col(ChangeRow.watch_id).in_(select(Watch.id).where(Watch.channel == digest.channel))
            unseen = col(ChangeRow.settled_at) >= (digest.closed or now), col(ChangeRow.id).not_in(digest.counted or [])
            clamp_times(session, col(ChangeRow.settled_at), now, now, theirs, *unseen)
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
