"""Quiet hours. What has to wait moves to a lane of its own, where it holds up nothing urgent."""

from datetime import datetime, time

import sqlalchemy as sa
from sqlmodel import col, select

from bot.condition_state import OUTAGE_TESTS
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
    """What waits is looked at again under the new hours."""
    with db.write(lock="quiet") as session:
        session.exec(sa.delete(QuietHours).where(col(QuietHours.channel) == channel))
        if hours:
            session.add(QuietHours(channel=channel, hours=hours))
        held = col(Outbox.lane).startswith(f"{QUIET_LANE_PREFIX}{channel}:", autoescape=True) & col(Outbox.lease).is_(
            None
        )
        session.exec(sa.update(Outbox).where(held, col(Outbox.due_at) > now).values(due_at=now))


def quiet_hours_end(hours: DailyHours, now: datetime) -> datetime | None:
    """None outside them."""

    def next_(clock: time) -> datetime:
        return next_check_time(CalendarSchedule.at([(clock.hour, clock.minute)]), hours.zone, now)

    end = next_(hours.end)
    return end if end < next_(hours.start) else None


def was_held(row: Outbox) -> bool:
    return row.lane.startswith(QUIET_LANE_PREFIX)


def can_wait(mandate: Mandate, message: OutboxMessage) -> bool:
    match message:
        case (
            Confirmation()
            | WatchEnded(started=False)
            | ControlNotice()
            | ChannelSettingNotice()
            | Alert(continued=True)
        ):
            return False  # it follows a person's command, or completes a message that has gone out
        case Alert() if any(one.urgent for one in message.judged):
            return False
    return isinstance(message, Alert | Notice) and not (mandate.spec.ping or mandate.spec.test in OUTAGE_TESTS)


def hold_if_quiet(db: Database, row: Outbox, channel: str, now: datetime) -> bool:
    """True if it has to wait: for the hours to end, or for its watch's earlier messages that did."""
    lane = f"{QUIET_LANE_PREFIX}{channel}:{row.mandate}"
    if not db.has_rows(_MAY_NEED_HOLD, channel=channel, lane=lane, id=row.id):
        return False
    with db.write(lock="quiet") as session:  # or hours that are turned off this moment would not release it
        quiet = session.get(QuietHours, channel)
        until = quiet_hours_end(quiet.hours, now) if quiet else None
        if until is None and session.exec(_EARLIER_IN_LANE, params={"lane": lane, "id": row.id}).first() is None:
            return False
        if queue.postpone_row(session, row, until or now):
            session.exec(sa.update(Outbox).where(col(Outbox.id) == row.id).values(lane=lane))
    return True
