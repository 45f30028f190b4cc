"""When a channel gets its digest. Each write can be repeated."""

from contextlib import suppress
from datetime import datetime

import sqlalchemy as sa
from sqlmodel import Session, col, func, select

from shared.database import Database, insert_new
from shared.errors import UserError
from shared.gate_client import GateClient
from shared.mandates import Mandate
from shared.schedules import CalendarSchedule, next_check_time
from shared.tables import Watch
from shared.tables.digests import DigestRow, DigestSchedule

DAILY, WEEKLY = CalendarSchedule.at([(9, 0)]), CalendarSchedule.at([(9, 0)], [1])


def next_digest_at(timetable: DigestSchedule, now: datetime) -> datetime:
    return next_check_time(timetable.schedule, timetable.zone, now)


def load_enabled_digest(db: Database, channel: str) -> DigestRow | None:
    """Unless it has none, or it is turned off."""
    with db.read() as session:
        digest = session.get(DigestRow, channel)
    return digest if digest and digest.timetable else None


def enable_digest(
    db: Database, channel: str, timetable: DigestSchedule, now: datetime, since: datetime | None = None
) -> None:
    """A new time leaves the running period as it is."""
    with db.write() as session:
        digest = _lock_digest(session, channel)
        if digest.next_at is None:
            digest.since = digest.closed = max(since or now, digest.since or since or now)
        digest.timetable, digest.next_at = timetable, next_digest_at(timetable, now)
        digest.checks_asked_at = None


def disable_digest(db: Database, channel: str, now: datetime) -> None:
    """It is due once more, for the changes that were kept for it."""
    with db.write() as session:
        digest = _lock_digest(session, channel)
        if digest.timetable:
            digest.timetable, digest.next_at = None, now


def request_digest(db: Database, channel: str, now: datetime) -> None:
    with db.write() as session:
        digest = _lock_digest(session, channel)
        digest.asked_at = digest.asked_at or now


def ensure_digest(db: Database, mandate: Mandate, zone: str, now: datetime, since: datetime | None = None) -> bool:
    """A watch that tells only in a digest needs one. True if this set it up."""
    if not mandate.spec.digest or load_enabled_digest(db, mandate.channel):
        return False
    enable_digest(db, mandate.channel, DigestSchedule(schedule=DAILY, zone=zone), now, since)
    return True


def create_missing_digests(db: Database, gate: GateClient, now: datetime) -> None:
    """For watches that came by an import. Their rows are a hint, and the gate says where each one tells."""
    served = select(DigestRow.channel).where(col(DigestRow.timetable).is_not(None))
    kept = sa.cast(Watch.spec, sa.Text).contains('"digest":true') & (col(Watch.state) != "ended")
    lacking = select(func.min(Watch.id), func.min(Watch.created_at)).where(kept, col(Watch.channel).not_in(served))
    with db.read() as session:
        found = session.exec(lacking.group_by(Watch.channel)).all()
    for id_, since in found:
        with suppress(UserError):  # the gate knows no such watch
            if (mandate := gate.get_mandate(id_)).active:
                ensure_digest(db, mandate, mandate.spec.zone, now, since)


def _lock_digest(session: Session, channel: str) -> DigestRow:
    insert_new(session, DigestRow(channel=channel, next_at=None))
    return session.get_one(DigestRow, channel, with_for_update=True)
