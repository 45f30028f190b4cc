"""Schedules each channel's digest. Every write here is idempotent.

A digest that is due first has its watches checked, and waits a limited time for the checks and their verdicts.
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

MAX_CHECK_AGE = timedelta(minutes=5)  # an overdue digest accepts no older check
CHECKS_TIMEOUT = timedelta(minutes=2)
VERDICTS_TIMEOUT = timedelta(minutes=5)
# After this long the bot must have been down, and the checks that it requested are stale.
_CHECK_REQUEST_EXPIRY = timedelta(minutes=15)


def next_digest_at(schedule: DigestSchedule, now: datetime) -> datetime:
    return next_check_time(schedule.schedule, schedule.zone, now)


def enable_digest(db: Database, channel: str, schedule: DigestSchedule, now: datetime) -> None:
    with db.write() as session:
        _set_schedule(_lock_digest(session, channel), schedule, now)


def disable_digest(db: Database, channel: str, now: datetime) -> None:
    """Turn the digest off. It is due one last time, for the changes that were kept for it."""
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
            digest = _lock_digest(session, mandate.channel)
            if not digest.timetable:
                _set_schedule(digest, DigestSchedule(schedule=DAILY, zone=zone), now)


def _set_schedule(digest: DigestRow, schedule: DigestSchedule, now: datetime) -> None:
    """Set the schedule. Changing an existing schedule leaves the current period open."""
    if digest.next_at is None:
        digest.since = digest.closed = max(now, digest.since or now)
    digest.timetable = schedule
    digest.next_at = next_digest_at(schedule, now)
    digest.checks_asked_at = None


def _lock_digest(session: Session, channel: str) -> DigestRow:
    insert_new(session, DigestRow(channel=channel, next_at=None))
    return session.get_one(DigestRow, channel, with_for_update=True)


def prepare_digest(session: Session, digest: DigestRow, now: datetime) -> bool:
    """Request the digest's checks, unless that has been done. Return True once the digest is ready to build."""
    if _checks_requested_at(digest, now) is None:
        digest.checks_asked_at = now
        _request_checks(session, digest, now)
    return not is_waiting_for_results(session, digest, now)


def is_waiting_for_results(session: Session, digest: DigestRow, now: datetime) -> bool:
    """Whether the digest has requested its checks, and a check or verdict may still arrive in time."""
    if (started := _checks_requested_at(digest, now)) is None:
        return False
    in_channel = col(Watch.channel) == digest.channel
    in_time = col(Watch.lease).is_not(None) | (col(Watch.due_at) < started + CHECKS_TIMEOUT)
    if now < started + CHECKS_TIMEOUT and _has_watch(
        session, in_channel & (col(Watch.next_check_at) <= started) & in_time
    ):
        return True
    judging = col(Watch.judge_lease).is_not(None) | (col(Watch.judge_at) <= now)
    return now < started + VERDICTS_TIMEOUT and _has_watch(session, in_channel & judging)


def _checks_requested_at(digest: DigestRow, now: datetime) -> datetime | None:
    requested_at = digest.checks_asked_at
    return requested_at if requested_at and requested_at <= now < requested_at + _CHECK_REQUEST_EXPIRY else None


def _request_checks(session: Session, digest: DigestRow, now: datetime) -> None:
    """Make the channel's digest watches due now, except those that are backing off or were checked recently enough."""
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
    for chunk in chunked(id_ for id_, spec in specs if spec.digest):
        session.exec(sa.update(Watch).where(col(Watch.id).in_(chunk), *idle).values(due_at=now, next_check_at=now))


def _has_watch(session: Session, condition: sa.ColumnElement[bool]) -> bool:
    return session.exec(select(Watch.id).where(condition).limit(1)).first() is not None
