"""When a channel gets its digest. Each write can be repeated."""

from contextlib import suppress
from datetime import datetime

import sqlalchemy as sa
from sqlmodel import Session, col, func, select

from shared.database import Database, insert_new
from shared.errors import Problem
from shared.gate_client import GateClient
from shared.mandates import Mandate
from shared.schedules import Calendar, next_check
from shared.tables import Watch
from shared.tables.digests import Digest, Timetable

DAILY, WEEKLY = Calendar.at([(9, 0)]), Calendar.at([(9, 0)], [1])


def next_time(timetable: Timetable, now: datetime) -> datetime:
    return next_check(timetable.schedule, timetable.zone, now)


def of(db: Database, channel: str) -> Digest | None:
    """Unless it has none, or it is turned off."""
    with db.read() as session:
        digest = session.get(Digest, channel)
    return digest if digest and digest.timetable else None


def turn_on(db: Database, channel: str, timetable: Timetable, now: datetime, since: datetime | None = None) -> None:
    """A new time leaves the running period as it is."""
    with db.write() as session:
        digest = _locked(session, channel)
        if digest.next_at is None:
            digest.since = digest.closed = max(since or now, digest.since or since or now)
        digest.timetable, digest.next_at = timetable, next_time(timetable, now)
        digest.checks_asked_at = None


def turn_off(db: Database, channel: str, now: datetime) -> None:
    """It is due once more, for the changes that were kept for it."""
    with db.write() as session:
        digest = _locked(session, channel)
        if digest.timetable:
            digest.timetable, digest.next_at = None, now


def ask(db: Database, channel: str, now: datetime) -> None:
    with db.write() as session:
        digest = _locked(session, channel)
        digest.asked_at = digest.asked_at or now


def provide(db: Database, mandate: Mandate, zone: str, now: datetime, since: datetime | None = None) -> bool:
    """A watch that tells only in a digest needs one. True if this set it up."""
    if not mandate.spec.digest or of(db, mandate.channel):
        return False
    turn_on(db, mandate.channel, Timetable(schedule=DAILY, zone=zone), now, since)
    return True


def provide_missing(db: Database, gate: GateClient, now: datetime) -> None:
    """For watches that came by an import. Their rows are a hint, and the gate says where each one tells."""
    served = select(Digest.channel).where(col(Digest.timetable).is_not(None))
    kept = sa.cast(Watch.spec, sa.Text).contains('"digest":true') & (col(Watch.state) != "ended")
    lacking = select(func.min(Watch.id), func.min(Watch.created_at)).where(kept, col(Watch.channel).not_in(served))
    with db.read() as session:
        found = session.exec(lacking.group_by(Watch.channel)).all()
    for id_, since in found:
        with suppress(Problem):  # the gate knows no such watch
            if (mandate := gate.mandate(id_)).active:
                provide(db, mandate, mandate.spec.zone, now, since)


def _locked(session: Session, channel: str) -> Digest:
    insert_new(session, Digest(channel=channel, next_at=None))
    return session.get_one(Digest, channel, with_for_update=True)
