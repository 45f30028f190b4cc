"""The bot's reads and writes of task rows. Every write is idempotent, and queues an update of the task's message."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime

from sqlmodel import Session, select

from bot.tasks import budgets
from shared.database import Database, insert_new
from shared.errors import UserError
from shared.protocol.mandates import Mandate
from shared.tables.queues import Outbox
from shared.tables.tasks import Task
from shared.tasks import ENDED_STATES, TaskNotice, TaskState, TaskUpdate

STOPPED_PREFIX = "Stopped by "  # starts the status text of a task that a person stopped


def is_running(mandate: Mandate, task: Task) -> bool:
    return mandate.active and task.state not in ENDED_STATES


def has_open_question(mandate: Mandate, task: Task) -> bool:
    return is_running(mandate, task) and bool(task.status.question) and not task.steering.answers


def spent_budget(task: Task) -> str | None:
    """Return the name of the exhausted budget that blocks the task, if any."""
    return task.status.spent if task.state is TaskState.BLOCKED and task.status.spent in budgets.BUDGET_NAMES else None


class DuplicateCommandError(Exception):
    """The command was already carried out, before a restart."""


def task_label(mandate: int, run: int) -> str:
    return f"{mandate}.{run}" if run else str(mandate)


def insert_task(db: Database, mandate: Mandate, now: datetime) -> bool:
    """Create the task, and queue its first message. Return False if it already exists."""
    task = Task(mandate=mandate.id, owner=mandate.owner, created_at=now, changed_at=now, due_at=now)
    with db.write() as session:
        if not insert_new(session, task):
            return False
        return enqueue_task_message(session, task, f"start:{mandate.id}", TaskUpdate(run=0), now)


def load_task(db: Database, mandate: int, run: int) -> Task:
    with db.read() as session:
        return _get_task(session, mandate, run, lock=False)


@contextmanager
def edit_task(db: Database, mandate: int, run: int, key: str, now: datetime) -> Iterator[tuple[Session, Task]]:
    """Lock and yield the task, then cancel the lease of any step in progress. An exception rolls everything back."""
    with db.write() as session:
        task = _get_task(session, mandate, run, lock=True)
        if not enqueue_task_message(session, task, key, TaskUpdate(run=run), now):
            raise DuplicateCommandError
        yield session, task
        task.lease = None
        task.changed_at = now
        task.due_at = None if task.paused else now


def enqueue_task_message(
    session: Session, task: Task, key: str, message: TaskUpdate | TaskNotice, now: datetime
) -> bool:
    """Queue the message. Return False if one with this key already exists."""
    row = Outbox(
        key=f"task:{key}",
        lane=str(task.mandate),
        created_at=now,
        due_at=now,
        mandate=task.mandate,
        message=message.model_dump_json(),
    )
    return bool(insert_new(session, row))


def _get_task(session: Session, mandate: int, run: int, lock: bool) -> Task:
    query = select(Task).where(Task.mandate == mandate, Task.run == run)
    if task := session.exec(query.with_for_update() if lock else query).first():
        return task
    raise UserError(f"There is no record of task #{task_label(mandate, run)}. See `/task list`.")
