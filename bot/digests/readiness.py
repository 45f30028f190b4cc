"""A digest that is due first has its watches checked, and waits a bounded time for the checks and their verdicts."""

from datetime import datetime, timedelta

import sqlalchemy as sa
from sqlmodel import Session, col, select

from bot.digests.batches import batches
from shared.schedules import Calendar
from shared.tables import Watch
from shared.tables.digests import Digest

RECENT = timedelta(minutes=5)  # a watch that was checked since is not checked again
WAIT_FOR_CHECKS, WAIT_FOR_VERDICTS = timedelta(minutes=2), timedelta(minutes=5)
START_OVER = timedelta(minutes=15)  # the bot was away, so the checks that it asked for are old by now


def prepare(session: Session, digest: Digest, now: datetime) -> bool:
    """Ask for the digest's checks at the first call. True once it has no reason to wait any longer."""
    started = digest.checks_asked_at
    if started is None or not started <= now < started + START_OVER:
        started = digest.checks_asked_at = now
        _request_checks(session, digest.channel, now)
    here = col(Watch.channel) == digest.channel
    checking = (col(Watch.next_check_at) <= started) & (col(Watch.due_at) < started + WAIT_FOR_CHECKS)
    under_way = (col(Watch.next_check_at) <= started) & col(Watch.lease).is_not(None)
    judging = col(Watch.judge_lease).is_not(None) | (col(Watch.judge_at) <= now)
    if now < started + WAIT_FOR_CHECKS and _any(session, here & (checking | under_way)):
        return False
    return now >= started + WAIT_FOR_VERDICTS or not _any(session, here & judging)


def _request_checks(session: Session, channel: str, now: datetime) -> None:
    """Not of a watch whose owner named the times at which to look, nor of one that backs off or waits for its host."""
    idle = (
        col(Watch.state) == "active",
        col(Watch.lease).is_(None),
        col(Watch.failing_since).is_(None),
        col(Watch.next_check_at) > now,
        col(Watch.due_at) <= col(Watch.next_check_at),
        col(Watch.checked_at).is_(None) | (col(Watch.checked_at) < now - RECENT),
    )
    specs = session.exec(select(Watch.id, col(Watch.spec)).where(Watch.channel == channel, *idle))
    wanted = [id_ for id_, spec in specs if spec.digest and not isinstance(spec.schedule, Calendar)]
    for some in batches(wanted):
        session.exec(sa.update(Watch).where(col(Watch.id).in_(some), *idle).values(due_at=now, next_check_at=now))


def _any(session: Session, which: sa.ColumnElement[bool]) -> bool:
    return session.exec(select(Watch.id).where(which).limit(1)).first() is not None
