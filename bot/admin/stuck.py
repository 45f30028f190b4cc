"""Tasks and claims that are getting nowhere."""

from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sa
from sqlmodel import Session, col

from shared.lateness import OVERDUE_AFTER
from shared.tables.boards import QueueAssignment
from shared.tables.tasks import TASK_FIRST_DUE_AT, Task
from shared.tasks import TaskState

_BOARD_WRITE_OVERDUE = timedelta(minutes=15)


def _stuck_tasks_query(now: datetime) -> sa.Select[Any]:
    stuck = (col(Task.state) == TaskState.BLOCKED) | (
        col(Task.due_at).is_not(None) & (now - OVERDUE_AFTER > TASK_FIRST_DUE_AT)
    )
    return sa.select(col(Task.id)).where(stuck, ~col(Task.paused)).order_by(col(Task.changed_at), col(Task.id))


def _stuck_task_cells(session: Session, row: sa.Row[Any]) -> tuple[str, str, str, datetime | None]:
    one = session.get_one(Task, row.id)
    name = f"#{one.label} {one.status.title}"
    if one.state is TaskState.BLOCKED:
        return name, one.state, one.status.doing, one.changed_at
    first_due = session.scalar(sa.select(TASK_FIRST_DUE_AT).where(col(Task.id) == one.id))
    return name, one.state, "No worker has taken its next step.", first_due


def _stuck_assignments_query(now: datetime) -> sa.Select[Any]:
    """Every stage but that of running is only a write or two to the board."""
    lingers = (col(QueueAssignment.stage) != "running") & (col(QueueAssignment.changed_at) < now - _BOARD_WRITE_OVERDUE)
    stuck = sa.select(QueueAssignment).where(
        sa.text("stage != 'ended'"), lingers | (col(QueueAssignment.expires_at) < now)
    )
    return stuck.order_by(col(QueueAssignment.changed_at), col(QueueAssignment.id))


def _stuck_assignment_cells(_: Session, row: sa.Row[Any]) -> tuple[str, str, str, int, datetime, datetime]:
    return f"#{row.watch}.{row.run} {row.title}", row.connection, row.stage, row.tries, row.changed_at, row.expires_at
