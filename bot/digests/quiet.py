"""Quiet hours. What has to wait moves to a lane of its own, where it holds up nothing urgent."""

from datetime import datetime, time

import sqlalchemy as sa
from sqlmodel import col, select

from bot.firing import OUTAGES
from shared import queues
from shared.database import Database
from shared.mandates import Mandate
from shared.outbox import Alert, ChannelSetting, Confirmation, Ended, Message, Notice, Steered
from shared.schedules import Calendar, next_check
from shared.tables import Outbox
from shared.tables.digests import Hours, QuietHours

LANE = "quiet:"

_EARLIER = select(Outbox.id).where(
    col(Outbox.lane) == sa.bindparam("lane"), col(Outbox.due_at).is_not(None), col(Outbox.id) < sa.bindparam("id")
)
_ANY_REASON = sa.select(1).where(
    _EARLIER.exists() | sa.exists().where(col(QuietHours.channel) == sa.bindparam("channel"))
)


def of(db: Database, channel: str) -> Hours | None:
    with db.read() as session:
        return session.exec(select(col(QuietHours.hours)).where(QuietHours.channel == channel)).first()


def set_hours(db: Database, channel: str, hours: Hours | None, now: datetime) -> None:
    """What waits is looked at again under the new hours."""
    with db.write(alone="quiet") as session:
        session.exec(sa.delete(QuietHours).where(col(QuietHours.channel) == channel))
        if hours:
            session.add(QuietHours(channel=channel, hours=hours))
        held = col(Outbox.lane).startswith(f"{LANE}{channel}:", autoescape=True) & col(Outbox.lease).is_(None)
        session.exec(sa.update(Outbox).where(held, col(Outbox.due_at) > now).values(due_at=now))


def end_of(hours: Hours, now: datetime) -> datetime | None:
    """None outside them."""

    def next_(clock: time) -> datetime:
        return next_check(Calendar.at([(clock.hour, clock.minute)]), hours.zone, now)

    end = next_(hours.end)
    return end if end < next_(hours.start) else None


def was_held(row: Outbox) -> bool:
    return row.lane.startswith(LANE)


def can_wait(mandate: Mandate, message: Message) -> bool:
    match message:
        case Confirmation() | Ended(started=False) | Steered() | ChannelSetting() | Alert(continued=True):
            return False  # it follows a person's command, or completes a message that has gone out
        case Alert() if any(one.urgent for one in message.judged):
            return False
    return isinstance(message, Alert | Notice) and not (mandate.spec.ping or mandate.spec.test in OUTAGES)


def hold(db: Database, row: Outbox, channel: str, now: datetime) -> bool:
    """True if it has to wait: for the hours to end, or for its watch's earlier messages that did."""
    lane = f"{LANE}{channel}:{row.mandate}"
    if not db.finds(_ANY_REASON, channel=channel, lane=lane, id=row.id):
        return False
    with db.write(alone="quiet") as session:  # or hours that are turned off this moment would not release it
        quiet = session.get(QuietHours, channel)
        until = end_of(quiet.hours, now) if quiet else None
        if until is None and session.exec(_EARLIER, params={"lane": lane, "id": row.id}).first() is None:
            return False
        if queues.postpone(session, row, until or now):
            session.exec(sa.update(Outbox).where(col(Outbox.id) == row.id).values(lane=lane))
    return True
