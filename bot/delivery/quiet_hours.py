"""Quiet hours. A held message moves to a separate outbox lane, so that it does not block urgent messages."""

from datetime import datetime, time

import sqlalchemy as sa
from sqlmodel import col, select

from shared.database import Database
from shared.jobs import queue
from shared.jobs.outbox import (
    Alert,
    ChannelSettingNotice,
    Confirmation,
    ControlNotice,
    Notice,
    OutboxMessage,
    WatchEnded,
)
from shared.protocol.mandates import Mandate
from shared.schedules import CalendarSchedule, next_check_time
from shared.tables.digests import DailyHours, QuietHours
from shared.tables.queues import Outbox
from shared.watches import OUTAGE_TESTS

QUIET_LANE_PREFIX = "quiet:"

_EARLIER_IN_LANE = select(Outbox.id).where(
    col(Outbox.lane) == sa.bindparam("lane"), col(Outbox.due_at).is_not(None), col(Outbox.id) < sa.bindparam("id")
)
_MAY_NEED_HOLD = sa.select(1).where(
    _EARLIER_IN_LANE.exists() | sa.exists().where(col(QuietHours.channel) == sa.bindparam("channel"))
)


def load_quiet_hours(db: Database, channel: str) -> DailyHours | None:
    with db.read() as session:
        return session.exec(select(col(QuietHours.hours)).where(QuietHours.channel == channel)).first()


def set_quiet_hours(db: Database, channel: str, hours: DailyHours | None, now: datetime) -> None:
    """Set or clear a channel's quiet hours, and make its held messages due so that the new hours apply to them."""
    with db.write(lock="quiet") as session:
        session.exec(sa.delete(QuietHours).where(col(QuietHours.channel) == channel))
        if hours:
            session.add(QuietHours(channel=channel, hours=hours))
        in_quiet_lane = col(Outbox.lane).startswith(f"{QUIET_LANE_PREFIX}{channel}:", autoescape=True)
        held = in_quiet_lane & col(Outbox.lease).is_(None)
        session.exec(sa.update(Outbox).where(held, col(Outbox.due_at) > now).values(due_at=now))


def quiet_hours_end(hours: DailyHours, now: datetime) -> datetime | None:
    """Return when the current quiet hours end, or None if `now` is outside them."""

    def next_occurrence(time_of_day: time) -> datetime:
        return next_check_time(CalendarSchedule.at([(time_of_day.hour, time_of_day.minute)]), hours.zone, now)

    end = next_occurrence(hours.end)
    return end if end < next_occurrence(hours.start) else None


def was_held(row: Outbox) -> bool:
    return row.lane.startswith(QUIET_LANE_PREFIX)


def can_wait(mandate: Mandate, message: OutboxMessage) -> bool:
    """Whether quiet hours may hold this message back."""
    match message:
        case (
            Confirmation()
            | WatchEnded(started=False)
            | ControlNotice()
            | ChannelSettingNotice()
            | Alert(continued=True)
        ):
            return False  # it answers a command, or continues a message that is already posted
        case Alert() if any(verdict.urgent for verdict in message.judged):
            return False
    return isinstance(message, Alert | Notice) and not (mandate.spec.ping or mandate.spec.test in OUTAGE_TESTS)


def hold_if_quiet(db: Database, row: Outbox, channel: str, now: datetime) -> bool:
    """Postpone the row during quiet hours, or while earlier messages of its watch are held. Return True if so."""
    lane = f"{QUIET_LANE_PREFIX}{channel}:{row.mandate}"
    if not db.has_rows(_MAY_NEED_HOLD, channel=channel, lane=lane, id=row.id):
        return False
    # Without the lock, turning quiet hours off at this moment would fail to release the row.
    with db.write(lock="quiet") as session:
        quiet = session.get(QuietHours, channel)
        until = quiet_hours_end(quiet.hours, now) if quiet else None
        if until is None and session.exec(_EARLIER_IN_LANE, params={"lane": lane, "id": row.id}).first() is None:
            return False
        if queue.postpone_row(session, row, until or now):
            session.exec(sa.update(Outbox).where(col(Outbox.id) == row.id).values(lane=lane))
    return True
