"""What the bot keeps of tasks in Slack. The worker can write these rows too, so the bot checks each before use.

Tasks, and the record of their work.
"""

from datetime import datetime

import sqlalchemy as sa
from sqlmodel import Field, col

from shared.database import json_column
from shared.tables.base import MainTable
from shared.tasks import TaskControls, TaskState, TaskStatus

# What a step leaves as the lease when the next is to follow at once. That one's lease then starts with it. Whatever
# comes between (a pause, an answer, a lost lease) wipes it out, which is how a task knows that it is resuming.
CONTINUATION_LEASE = "onward:"


class Task(MainTable, table=True):
    __tablename__ = "task"
    __table_args__ = (sa.UniqueConstraint("mandate", "run"),)

    id: int | None = Field(default=None, primary_key=True)
    mandate: int
    run: int = 0  # 0 for a task with a mandate of its own; from 1 for those of a watch. People see "12", or "12.3"
    owner: str  # for budgets
    state: TaskState = Field(
        default=TaskState.PLANNED, sa_type=sa.Enum(TaskState, native_enum=False, length=20), index=True
    )
    paused: bool = False
    created_at: datetime
    changed_at: datetime
    due_at: datetime | None = Field(index=True)  # its next step, or when the lease on this one runs out
    lease: str | None = None
    leased_for: datetime | None = None  # when the leased step was first due, however often its lease has run out
    status: TaskStatus = Field(default=TaskStatus(), sa_type=json_column(TaskStatus))
    steering: TaskControls = Field(default=TaskControls(), sa_type=json_column(TaskControls))
    work: str | None = None  # the worker's own record of where it stands

    @property
    def label(self) -> str:
        return f"{self.mandate}.{self.run}" if self.run else str(self.mandate)


# When a task's next step was first due. A lease overwrites `due_at`, so lateness is measured from this.
TASK_FIRST_DUE_AT = sa.case(
    (col(Task.lease).is_(None) | (col(Task.lease) == CONTINUATION_LEASE), col(Task.due_at)),
    else_=sa.func.coalesce(col(Task.leased_for), col(Task.due_at)),
)


class TaskEvent(MainTable, table=True):
    """Only ever added to."""

    __tablename__ = "task_event"

    id: int | None = Field(default=None, primary_key=True)
    task_id: int = Field(foreign_key="task.id", ondelete="CASCADE", index=True)
    at: datetime
    step: int  # how many of its steps were used by then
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
    """What a source held when the task last found it changed."""

    __tablename__ = "task_reading"

    task_id: int = Field(foreign_key="task.id", ondelete="CASCADE", primary_key=True)
    source: str = Field(primary_key=True)
    at: datetime
    content: str
    links: list[str] = Field(sa_type=json_column(list[str]))  # its own address, and all that stood in it


class ContractDraftRow(MainTable, table=True):
    """A contract that waits for its Start button, which holds the digest."""

    __tablename__ = "task_draft"

    digest: str = Field(primary_key=True)
    created_at: datetime
    content: str


class TaskMessage(MainTable, table=True):
    """Where a task's message stands, or a part of a long artifact."""

    __tablename__ = "task_message"

    key: str = Field(primary_key=True)
    channel: str
    ts: str
    seal: str
    shown: str  # a digest of what it shows
