"""Measure how far behind Watchgate's own work is.

Each figure is based on when the work was first due. `due_at` cannot be used, because every lease and retry overwrites
it, so work that is retried forever would look punctual.
"""

from datetime import datetime, timedelta
from typing import Literal

from sqlmodel import Session, col, func, select

from shared.jobs.check_requests import HEARTBEAT_TIMEOUT
from shared.jobs.queue import oldest_queued_at
from shared.protocol.queries import UNDELIVERABLE_REASONS
from shared.tables.monitoring import Outage
from shared.tables.queues import GateRequestRow, Heartbeat, Outbox
from shared.tables.tasks import TASK_FIRST_DUE_AT, Task
from shared.tables.watches import ChangeRow, CheckRow, Watch

WorkKind = Literal["checks", "judgements", "tasks", "drafts", "messages"]
WORKER_WORK_KINDS: tuple[WorkKind, ...] = ("checks", "judgements", "tasks")

OVERDUE_AFTER = timedelta(minutes=5)
STALLED_AFTER = timedelta(minutes=2)  # applies to checks, if none has finished in that time either
OUTAGE_LIFETIME = timedelta(seconds=20)  # a worker refreshes the row at each heartbeat
MAX_CLOCK_SKEW = timedelta(minutes=1)  # times further in the future were stored while a clock was ahead


def oldest_due(session: Session, now: datetime) -> dict[WorkKind, datetime | None]:
    """Return, for each kind of work, the earliest time at which something still unfinished was due."""
    # A watch with too many open proposals gets a 429, and waits for people.
    drafts = oldest_queued_at(session, GateRequestRow, ~col(GateRequestRow.error).contains("429"))
    deliverable = col(Outbox.error).not_in(UNDELIVERABLE_REASONS)  # undeliverable messages are reported separately
    return {
        "checks": _oldest_due_check(session, now),
        "judgements": _oldest_due_judgement(session, now),
        "tasks": session.exec(
            select(func.min(TASK_FIRST_DUE_AT)).where(col(Task.due_at).is_not(None), now >= TASK_FIRST_DUE_AT)
        ).one(),
        "drafts": drafts,
        "messages": oldest_queued_at(session, Outbox, ~col(Outbox.lane).startswith("quiet:"), deliverable),
    }


def overdue_work(session: Session, now: datetime) -> dict[WorkKind, datetime]:
    due = oldest_due(session, now)
    late = {work: at for work, at in due.items() if at and now - at > OVERDUE_AFTER}
    if (at := due["checks"]) and now - at > STALLED_AFTER and not _has_check_since(session, now - STALLED_AFTER, now):
        late["checks"] = at
    return late


def are_workers_keeping_up(session: Session, now: datetime) -> bool:
    """Return whether a worker is alive and no work is overdue. A heartbeat alone does not show progress."""
    heartbeat = last_heartbeat(session, now)
    if heartbeat is None or now - heartbeat >= HEARTBEAT_TIMEOUT:
        return False
    return overdue_work(session, now).keys().isdisjoint(WORKER_WORK_KINDS)


def last_heartbeat(session: Session, now: datetime) -> datetime | None:
    return session.exec(select(func.max(Heartbeat.at)).where(Heartbeat.at < now + MAX_CLOCK_SKEW)).one()


def is_redis_down(session: Session, now: datetime) -> bool:
    outage = session.get(Outage, "redis")
    return outage is not None and -MAX_CLOCK_SKEW < now - outage.seen_at < OUTAGE_LIFETIME


def _oldest_due_check(session: Session, now: datetime) -> datetime | None:
    """Leave out checks that a host asked us to delay. Their channels are notified separately."""
    waiting = select(func.min(Watch.next_check_at), func.min(Watch.due_at)).where(col(Watch.due_at) <= now)
    leased = select(func.min(Watch.next_check_at)).where(col(Watch.lease) > "")
    return _earliest(now, *session.exec(waiting).one(), session.exec(leased).one())


def _oldest_due_judgement(session: Session, now: datetime) -> datetime | None:
    """Leave out changes that were already sent to the model. Outages and spent budgets are reported separately."""
    due = col(Watch.judge_at) <= now
    being_judged = select(Watch.id).where(col(Watch.judge_at).is_not(None), due | col(Watch.judge_lease).is_not(None))
    untried = ChangeRow.fate == "waiting", ChangeRow.error == "", col(ChangeRow.job).is_(None)
    oldest_change = select(func.min(ChangeRow.at)).where(col(ChangeRow.watch_id).in_(being_judged), *untried)
    return _earliest(now, session.exec(oldest_change).one(), session.exec(select(func.min(Watch.judge_at))).one())


def _earliest(now: datetime, *times: datetime | None) -> datetime | None:
    return min((at for at in times if at and at <= now), default=None)


def _has_check_since(session: Session, since: datetime, now: datetime) -> bool:
    return (
        session.exec(select(CheckRow.at).where(col(CheckRow.at).between(since, now + MAX_CLOCK_SKEW)).limit(1)).first()
        is not None
    )
