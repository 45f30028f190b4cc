"""Leases on the watches whose changes wait for the model. They are short, and renewed while their worker lives."""

import secrets
from collections.abc import Callable, Collection
from datetime import datetime, timedelta

import sqlalchemy as sa
from sqlmodel import col, select

from shared.database import Database
from shared.tables import Watch

JUDGE_LEASE = timedelta(seconds=30)


def dispatch_judging(db: Database, send: Callable[[int, str], object], now: datetime, room: int) -> bool:
    if not db.any_due(Watch.judge_at, now):
        return False
    due = select(Watch.id).where(col(Watch.judge_at) <= now).order_by(col(Watch.judge_at)).limit(max(room, 0))
    with db.read() as session:
        if not (ids := session.exec(due).all()):
            return False
    lease = secrets.token_hex(8)
    with db.write() as session:
        leasing = sa.update(Watch).where(col(Watch.id).in_(ids), col(Watch.judge_at) <= now)
        leased = session.scalars(
            leasing.values(judge_lease=lease, judge_at=now + JUDGE_LEASE).returning(col(Watch.id))
        ).all()
    for id_ in leased:
        send(id_, lease)
    return bool(leased)


def renew_judge_leases(db: Database, held: Collection[tuple[int, str]], now: datetime) -> None:
    if held:
        with db.write() as session:
            ours = sa.update(Watch).where(sa.tuple_(col(Watch.id), col(Watch.judge_lease)).in_(list(held)))
            session.exec(ours.values(judge_at=now + JUDGE_LEASE))
