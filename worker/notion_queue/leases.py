"""Find a queue that is due, and lease it so that only one worker takes its next step."""

import secrets
from datetime import datetime, timedelta

import sqlalchemy as sa
from sqlmodel import col, select

from shared.database import Database
from shared.tables.notion_queue import NotionQueue, QueueAssignment
from shared.tables.tasks import Task
from shared.tasks import ENDED_STATES, TaskState

LEASE_DURATION = timedelta(seconds=75)
# A blocked task counts as halted, because waiting for a person to unblock it would hold up every other row.
HALTED_STATES = (*ENDED_STATES, TaskState.BLOCKED)

_QUEUES_WITH_HALTED_TASK = select(QueueAssignment.watch).where(
    QueueAssignment.stage == "running",
    Task.mandate == QueueAssignment.watch,
    Task.run == QueueAssignment.run,
    col(Task.state).in_(HALTED_STATES),
)
_IS_DUE = (col(NotionQueue.due_at) <= sa.bindparam("now")) | (
    col(NotionQueue.lease).is_(None) & col(NotionQueue.watch).in_(_QUEUES_WITH_HALTED_TASK)
)
NEXT_DUE_QUEUE = select(NotionQueue.watch).where(_IS_DUE).order_by(col(NotionQueue.due_at)).limit(1)


def lease_due_queue(db: Database, now: datetime) -> NotionQueue | None:
    with db.read() as session:
        if (watch := session.exec(NEXT_DUE_QUEUE, params={"now": now}).first()) is None:
            return None
    statement = sa.update(NotionQueue).where(col(NotionQueue.watch) == watch, _IS_DUE)
    with db.write() as session:
        statement = statement.values(
            lease=secrets.token_hex(8), due_at=now + LEASE_DURATION, woken=False
        ).execution_options(synchronize_session=False)
        return session.scalars(statement.returning(NotionQueue), {"now": now}).first()
