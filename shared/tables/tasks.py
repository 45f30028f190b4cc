"""Tables for tasks, their work and their Slack messages.

The worker can write to all of them, so the bot verifies its own rows before using them.
"""

from datetime import datetime

import sqlalchemy as sa
from sqlmodel import Field, col

from shared.database import json_column
from shared.tables.base import MainTable
from shared.tasks import TaskControls, TaskState, TaskStatus

# A step leaves this as the lease when the next step should follow immediately, and the next lease has it as a prefix.
# Any interruption (a pause, an answer, a lost lease) clears it, which is how a task knows that it is resuming.
CONTINUATION_LEASE = "onward:"


class Task(MainTable, table=True):
    __tablename__ = "task"
    __table_args__ = (sa.UniqueConstraint("mandate", "run"),)

    id: int | None = Field(default=None, primary_key=True)
    mandate: int
    run: int = 0  # 0 for a standalone task, and from 1 for a watch's tasks; shown as "12" or "12.3"
    owner: str  # for budgets
    state: TaskState = Field(
        default=TaskState.PLANNED, sa_type=sa.Enum(TaskState, native_enum=False, length=20), index=True
    )
    paused: bool = False
    created_at: datetime
    changed_at: datetime
    due_at: datetime | None = Field(index=True)  # when the next step is due, or the current lease expires
    lease: str | None = None
    leased_for: datetime | None = None  # when the leased step was first due, even if its lease has since expired
    status: TaskStatus = Field(default=TaskStatus(), sa_type=json_column(TaskStatus))
    steering: TaskControls = Field(default=TaskControls(), sa_type=json_column(TaskControls))
    work: str | None = None  # the engine's state, as JSON

    @property
    def label(self) -> str:
        return f"{self.mandate}.{self.run}" if self.run else str(self.mandate)


# When a task's next step was first due. A lease overwrites `due_at`, so lateness is measured from this.
TASK_FIRST_DUE_AT = sa.case(
    (col(Task.lease).is_(None) | (col(Task.lease) == CONTINUATION_LEASE), col(Task.due_at)),
    else_=sa.func.coalesce(col(Task.leased_for), col(Task.due_at)),
)


class TaskEvent(MainTable, table=True):
    """An entry in a task's append-only log."""

    __tablename__ = "task_event"

    id: int | None = Field(default=None, primary_key=True)
    task_id: int = Field(foreign_key="task.id", ondelete="CASCADE", index=True)
    at: datetime
    step: int  # how many steps the task had used by then
    kind: str
    text: str = Field(sa_type=json_column(str))


class TaskCheckpoint(MainTable, table=True):
    __tablename__ = "task_checkpoint"

    id: int | None = Field(default=None, primary_key=True)
    task_id: int = Field(foreign_key="task.id", ondelete="CASCADE", index=True)
    at: datetime
    content: str


class TaskArtifact(MainTable, table=True):
    __tablename__ = "task_artifact"

    task_id: int = Field(foreign_key="task.id", ondelete="CASCADE", primary_key=True)
    name: str = Field(primary_key=True)
    version: int = Field(primary_key=True)
    at: datetime
    text: str = Field(sa_type=json_column(str))


class TaskReading(MainTable, table=True):
    """A source's content when the task last found it changed."""

    __tablename__ = "task_reading"

    task_id: int = Field(foreign_key="task.id", ondelete="CASCADE", primary_key=True)
    source: str = Field(primary_key=True)
    at: datetime
    content: str
    links: list[str] = Field(sa_type=json_column(list[str]))  # its own URL, and every link in it


class ContractDraftRow(MainTable, table=True):
    """A contract that waits for its Start button. The button carries `digest`, the contract's hash."""

    __tablename__ = "task_draft"

    digest: str = Field(primary_key=True)
    created_at: datetime
    content: str


class TaskMessage(MainTable, table=True):
    """The location in Slack of a task's message, or of one part of a long artifact."""

    __tablename__ = "task_message"

    key: str = Field(primary_key=True)
    channel: str
    ts: str
    seal: str
    shown: str  # a hash of the message's content
