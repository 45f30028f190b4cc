"""A digest that is due first has its watches checked, and waits a bounded time for the checks and their verdicts."""

from datetime import datetime, timedelta

import sqlalchemy as sa
from sqlmodel import Session, col, select

from bot.digests.batches import batches
from shared.tables import Watch
from shared.tables.digests import Digest

RECENT = timedelta(minutes=5)  # a digest that is overdue takes no check that is older
WAIT_FOR_CHECKS, WAIT_FOR_VERDICTS = timedelta(minutes=2), timedelta(minutes=5)
START_OVER = timedelta(minutes=15)  # the bot was away, so the checks that it asked for are old by now


def prepare(session: Session, digest: Digest, now: datetime) -> bool:
    """Ask for the digest's checks, unless that has been done. True once it has no reason to wait any longer."""
    if _started(digest, now) is None:
        digest.checks_asked_at = now
        _request_checks(session, digest, now)
    return not is_waiting(session, digest, now)


def is_waiting(session: Session, digest: Digest, now: datetime) -> bool:
    """Whether the digest has asked for its checks, and one of them or a verdict may still come in time."""
    if (started := _started(digest, now)) is None:
        return False
    here = col(Watch.channel) == digest.channel
    in_time = col(Watch.lease).is_not(None) | (col(Watch.due_at) < started + WAIT_FOR_CHECKS)
    if now < started + WAIT_FOR_CHECKS and _any(session, here & (col(Watch.next_check_at) <= started) & in_time):
        return True
    judging = col(Watch.judge_lease).is_not(None) | (col(Watch.judge_at) <= now)
    return now < started + WAIT_FOR_VERDICTS and _any(session, here & judging)


def _started(digest: Digest, now: datetime) -> datetime | None:
    asked = digest.checks_asked_at
    return asked if asked and asked <= now < asked + START_OVER else None


def _request_checks(session: Session, digest: Digest, now: datetime) -> None:
    """Leave out the watches that were checked since the digest fell due, and those that are backing off."""
    due = max(time for time in (digest.next_at, digest.asked_at, now - RECENT) if time and time <= now)
    idle = (
        col(Watch.state) == "active",
        col(Watch.lease).is_(None),
        col(Watch.failing_since).is_(None),
        col(Watch.next_check_at) > now,
        col(Watch.due_at) <= col(Watch.next_check_at),
        col(Watch.checked_at).is_(None) | (col(Watch.checked_at) < due),
    )
    specs = session.exec(select(Watch.id, col(Watch.spec)).where(Watch.channel == digest.channel, *idle))
    for some in batches(id_ for id_, spec in specs if spec.digest):
        session.exec(sa.update(Watch).where(col(Watch.id).in_(some), *idle).values(due_at=now, next_check_at=now))


def _any(session: Session, which: sa.ColumnElement[bool]) -> bool:
    return session.exec(select(Watch.id).where(which).limit(1)).first() is not None
