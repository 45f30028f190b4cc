"""The lease on a task whose next step is due."""

import secrets
from datetime import datetime
from typing import Any

import sqlalchemy as sa
from sqlmodel import Session, col, func, select

from shared.database import Database
from shared.jobs.lease import Lease
from shared.tables import counters
from shared.tables.tasks import CONTINUATION_LEASE, TASK_FIRST_DUE_AT, Task


class TaskLease(Lease[Task]):
    def __init__(self, db: Database) -> None:
        super().__init__(db, Task, due_at=Task.due_at, token=Task.lease)

    def _on_dispatch(self, session: Session, selected: sa.ColumnElement[bool], now: datetime) -> dict[str, Any]:
        """Count the leases that expired, and mark the steps that directly follow another."""
        continues = col(Task.lease) == CONTINUATION_LEASE
        token = secrets.token_hex(8)
        expired = session.exec(select(func.count()).select_from(Task).where(selected, ~continues)).one()
        counters.add_counts(session, now, claim_expired=expired)
        return {"lease": sa.case((continues, CONTINUATION_LEASE + token), else_=token), "leased_for": TASK_FIRST_DUE_AT}
