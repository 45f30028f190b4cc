"""Tasks and claims that are getting nowhere."""

from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sa
from sqlmodel import Session, col

from shared.lateness import OVERDUE
from shared.tables.boards import CardClaim
from shared.tables.tasks import FIRST_DUE, Task
from shared.tasks import TaskState

UNWRITTEN = timedelta(minutes=15)


def tasks(now: datetime) -> sa.Select[Any]:
    stuck = (col(Task.state) == TaskState.BLOCKED) | (col(Task.due_at).is_not(None) & (now - OVERDUE > FIRST_DUE))
    return sa.select(col(Task.id)).where(stuck, ~col(Task.paused)).order_by(col(Task.changed_at), col(Task.id))


def task(session: Session, row: sa.Row[Any]) -> tuple[str, str, str, datetime | None]:
    one = session.get_one(Task, row.id)
    name = f"#{one.label} {one.status.title}"
    if one.state is TaskState.BLOCKED:
        return name, one.state, one.status.doing, one.changed_at
    first_due = session.scalar(sa.select(FIRST_DUE).where(col(Task.id) == one.id))
    return name, one.state, "No worker has taken its next step.", first_due


def claims(now: datetime) -> sa.Select[Any]:
    """Every stage but that of running is only a write or two to the board."""
    lingers = (col(CardClaim.stage) != "running") & (col(CardClaim.changed_at) < now - UNWRITTEN)
    stuck = sa.select(CardClaim).where(sa.text("stage != 'ended'"), lingers | (col(CardClaim.expires_at) < now))
    return stuck.order_by(col(CardClaim.changed_at), col(CardClaim.id))


def claim(_: Session, row: sa.Row[Any]) -> tuple[str, str, str, int, datetime, datetime]:
    return f"#{row.watch}.{row.run} {row.title}", row.connection, row.stage, row.tries, row.changed_at, row.expires_at
