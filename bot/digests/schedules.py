"""A digest that is due first has its watches checked, and waits a bounded time for the checks and their verdicts.

When a channel gets its digest. Each write can be repeated.
"""

from datetime import datetime, timedelta

import sqlalchemy as sa
from sqlmodel import Session, col, select

from shared.database import Database, chunked, insert_new
from shared.protocol.mandates import Mandate
from shared.schedules import CalendarSchedule, next_check_time
from shared.tables.digests import DigestRow, DigestSchedule
from shared.tables.watches import Watch

DAILY = CalendarSchedule.at([(9, 0)])
WEEKLY = CalendarSchedule.at([(9, 0)], [1])


def next_digest_at(timetable: DigestSchedule, now: datetime) -> datetime:
    return next_check_time(timetable.schedule, timetable.zone, now)


def enable_digest(db: Database, channel: str, timetable: DigestSchedule, now: datetime) -> None:
    with db.write() as session:
        _set_timetable(_lock_digest(session, channel), timetable, now)


def disable_digest(db: Database, channel: str, now: datetime) -> None:
    """It is due once more, for the changes that were kept for it."""
    with db.write() as session:
        digest = _lock_digest(session, channel)
        if digest.timetable:
            digest.timetable = None
            digest.next_at = now


def request_digest(db: Database, channel: str, now: datetime) -> None:
    with db.write() as session:
        digest = _lock_digest(session, channel)
        digest.asked_at = digest.asked_at or now


def ensure_digest(db: Database, mandate: Mandate, zone: str, now: datetime) -> None:
    """Set up a daily digest if the watch reports only in a digest and its channel has none."""
    if mandate.spec.digest:
        with db.write() as session:
            if not (digest := _lock_digest(session, mandate.channel)).timetable:
                _set_timetable(digest, DigestSchedule(schedule=DAILY, zone=zone), now)


def _set_timetable(digest: DigestRow, timetable: DigestSchedule, now: datetime) -> None:
    """A new time leaves the running period as it is."""
    if digest.next_at is None:
        digest.since = digest.closed = max(now, digest.since or now)
    digest.timetable = timetable
    digest.next_at = next_digest_at(timetable, now)
    digest.checks_asked_at = None


def _lock_digest(session: Session, channel: str) -> DigestRow:
    insert_new(session, DigestRow(channel=channel, next_at=None))
    return session.get_one(DigestRow, channel, with_for_update=True)


MAX_CHECK_AGE = timedelta(minutes=5)  # a digest that is overdue takes no check that is older
CHECKS_TIMEOUT = timedelta(minutes=2)
VERDICTS_TIMEOUT = timedelta(minutes=5)
_CHECK_REQUEST_EXPIRY = timedelta(minutes=15)  # the bot was away, so the checks that it asked for are old by now


def prepare_digest(session: Session, digest: DigestRow, now: datetime) -> bool:
    """Ask for the digest's checks, unless that has been done. True once it has no reason to wait any longer."""
    if _checks_requested_at(digest, now) is None:
        digest.checks_asked_at = now
        _request_checks(session, digest, now)
    return not is_waiting_for_results(session, digest, now)


def is_waiting_for_results(session: Session, digest: DigestRow, now: datetime) -> bool:
    """Whether the digest has asked for its checks, and one of them or a verdict may still come in time."""
    if (started := _checks_requested_at(digest, now)) is None:
        return False
    here = col(Watch.channel) == digest.channel
    in_time = col(Watch.lease).is_not(None) | (col(Watch.due_at) < started + CHECKS_TIMEOUT)
    if now < started + CHECKS_TIMEOUT and _has_watch(session, here & (col(Watch.next_check_at) <= started) & in_time):
        return True
    judging = col(Watch.judge_lease).is_not(None) | (col(Watch.judge_at) <= now)
    return now < started + VERDICTS_TIMEOUT and _has_watch(session, here & judging)


def _checks_requested_at(digest: DigestRow, now: datetime) -> datetime | None:
    asked = digest.checks_asked_at
    return asked if asked and asked <= now < asked + _CHECK_REQUEST_EXPIRY else None


def _request_checks(session: Session, digest: DigestRow, now: datetime) -> None:
    """Leave out the watches that were checked since the digest fell due, and those that are backing off."""
    due = max(time for time in (digest.next_at, digest.asked_at, now - MAX_CHECK_AGE) if time and time <= now)
    idle = (
        col(Watch.state) == "active",
        col(Watch.lease).is_(None),
        col(Watch.failing_since).is_(None),
        col(Watch.next_check_at) > now,
        col(Watch.due_at) <= col(Watch.next_check_at),
        col(Watch.checked_at).is_(None) | (col(Watch.checked_at) < due),
    )
    specs = session.exec(select(Watch.id, col(Watch.spec)).where(Watch.channel == digest.channel, *idle))
    for some in chunked(id_ for id_, spec in specs if spec.digest):
        session.exec(sa.update(Watch).where(col(Watch.id).in_(some), *idle).values(due_at=now, next_check_at=now))


def _has_watch(session: Session, which: sa.ColumnElement[bool]) -> bool:
    return session.exec(select(Watch.id).where(which).limit(1)).first() is not None
