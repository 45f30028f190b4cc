"""Leases on tasks whose next step is due. They are short, and renewed while their worker lives."""

import secrets
from collections.abc import Callable, Collection
from datetime import datetime, timedelta

import sqlalchemy as sa
from sqlmodel import col, select

from shared.database import Database
from shared.tables import counters
from shared.tables.tasks import CONTINUATION_LEASE, TASK_FIRST_DUE_AT, Task

LEASE_DURATION = timedelta(seconds=30)


def dispatch_due_tasks(db: Database, send: Callable[[int, str], object], now: datetime, limit: int) -> bool:
    if not db.any_due(Task.due_at, now):
        return False
    due = select(Task.id).where(col(Task.due_at) <= now).order_by(col(Task.due_at)).limit(max(limit, 0))
    with db.read() as session:
        if not (ids := session.exec(due).all()):
            return False
    token = secrets.token_hex(8)
    lease = sa.case((col(Task.lease) == CONTINUATION_LEASE, CONTINUATION_LEASE + token), else_=token)
    leasing = sa.update(Task).where(col(Task.id).in_(ids), col(Task.due_at) <= now)
    with db.write() as session:
        lost = select(Task.id).where(
            col(Task.id).in_(ids), col(Task.due_at) <= now, col(Task.lease) != CONTINUATION_LEASE
        )
        counters.add_counts(session, now, claim_expired=len(session.exec(lost).all()))
        leasing = leasing.values(lease=lease, leased_for=TASK_FIRST_DUE_AT, due_at=now + LEASE_DURATION)
        leasing = leasing.returning(col(Task.id), col(Task.lease))
        leased = session.connection().execute(leasing).all()
    for id_, given in leased:
        assert id_
        assert given
        send(id_, given)
    return bool(leased)


def take_task_lease(db: Database, id_: int, lease: str, now: datetime) -> Task | None:
    """Changes the lease, so that a message that comes twice finds nothing the second time."""
    taking = sa.update(Task).where(col(Task.id) == id_, col(Task.lease) == lease)
    with db.write() as session:
        return session.scalars(
            taking.values(lease=secrets.token_hex(8), due_at=now + LEASE_DURATION).returning(Task)
        ).first()


def renew_task_leases(db: Database, held: Collection[str], until: datetime) -> None:
    if held:
        with db.write() as session:
            session.exec(sa.update(Task).where(col(Task.lease).in_(list(held))).values(due_at=until))
