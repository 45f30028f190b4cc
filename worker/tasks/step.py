"""The state of one task step while it runs. Nothing is stored until `commit`."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from sqlmodel import col, select

from shared.database import Database
from shared.protocol.proposals import WorkerRequest
from shared.tables import counters
from shared.tables.spending import MICROS_PER_DOLLAR
from shared.tables.tasks import CONTINUATION_LEASE, Task, TaskArtifact, TaskCheckpoint, TaskEvent, TaskReading
from shared.tasks import ENDED_STATES, TaskNotice, TaskState
from shared.text import shorten
from shared.text.url_secrets import UrlMasks
from shared.values import hash_of
from shared.watches import Contract, TaskBudgets
from worker.checks.enqueue import enqueue_outgoing
from worker.llm.budget import task_spending
from worker.llm.types import Payer
from worker.tasks.lifecycle import enqueue_task_update, withdraw_open_proposals
from worker.tasks.state import Snapshot, TaskBlocked, WorkState, transition

_MAX_REPEATS = 3


@dataclass
class TaskStep:
    db: Database
    task: Task
    now: datetime
    contract: Contract = field(init=False)  # set once the gate has been queried
    events: list[TaskEvent] = field(default_factory=list)
    new_rows: list[TaskArtifact | TaskCheckpoint] = field(default_factory=list)
    snapshots: dict[str, Snapshot] = field(default_factory=dict)
    notifications: list[TaskNotice] = field(default_factory=list)
    requests: list[WorkerRequest] = field(default_factory=list)
    due_at: datetime | None = None  # when to take the next step; None continues at once

    def __post_init__(self) -> None:
        assert self.task.id
        self.id = self.task.id
        self.work = WorkState.from_task(self.task)
        self._initial_state = self.task.state
        self._initial_status = self.task.status
        self.update_status(question="", spent=None, until=None)

    @property
    def budgets(self) -> TaskBudgets:
        return self.task.steering.budgets or self.contract.budgets

    @property
    def masks(self) -> UrlMasks:
        """Masks for the URLs that people gave the task. The secrets in them are used only for fetching."""
        return UrlMasks(self.contract.model_dump_json(), *self.work.told)

    @property
    def deadline(self) -> datetime:
        return self.task.created_at + timedelta(hours=self.budgets.hours)

    @property
    def payer(self) -> Payer:
        return Payer(self.task.owner, task=self.id, task_limit=round(self.budgets.dollars * MICROS_PER_DOLLAR))

    def update_status(self, **status: Any) -> None:
        self.task.status = self.task.status.model_copy(update=status)

    def add_event(self, kind: str, text: str) -> None:
        step = self.task.status.used.steps
        self.events.append(TaskEvent(task_id=self.id, at=self.now, step=step, kind=kind, text=shorten(text, 1500)))

    def notify(self, about: Any, text: str, title: str = "") -> None:
        self.notifications.append(TaskNotice(run=self.task.run, about=about, title=title, text=text))

    def add_checkpoint(self) -> None:
        self.new_rows.append(
            TaskCheckpoint(task_id=self.id, at=self.now, content=self.work.to_checkpoint().model_dump_json())
        )

    def require_budget(self, budget: str) -> None:
        if getattr(self.task.status.used, budget) >= (limit := getattr(self.budgets, budget)):
            raise TaskBlocked(f"Its budget of {budget} ({limit:,}) is used up.", spent_budget=budget)

    def count_usage(self, budget: str) -> None:
        used = self.task.status.used
        self.update_status(used=used.model_copy(update={budget: getattr(used, budget) + 1}))

    def count_repeat(self, kind: str, subject: object = "") -> bool:
        """Count one occurrence, and return True once it has been repeated too often."""
        key = _repeat_key(kind, subject)
        self.work.repeats[key] = self.work.repeats.get(key, 0) + 1
        return self.work.repeats[key] >= _MAX_REPEATS

    def reset_repeats(self, kind: str, subject: object) -> None:
        self.work.repeats.pop(_repeat_key(kind, subject), None)

    def wait_until(self, state: TaskState, doing: str, due: datetime) -> None:
        transition(self.task, state)
        self.update_status(doing=shorten(doing, 500))
        self.due_at = due

    def halt(self, state: TaskState, cause: str) -> None:
        """Block, fail or complete the task. Its open proposals are withdrawn, since nothing keeps them up to date."""
        transition(self.task, state)
        self.update_status(doing=shorten(cause, 500), question="", until=None)
        self.add_event(state.value, cause)
        self.notify(state.value, cause)
        self.requests += withdraw_open_proposals(self.task, self.work, f"The task is {state.value}.")

    def load_snapshot(self, source: str) -> Snapshot | None:
        if source in self.snapshots:
            return self.snapshots[source]
        with self.db.read() as session:
            row = session.get(TaskReading, (self.id, source))
        return Snapshot.model_validate_json(row.content) if row else None

    def load_artifact(self, name: str) -> str:
        """Return the text of the artifact's latest version, or an empty string if that is missing."""
        with self.db.read() as session:
            row = session.get(TaskArtifact, (self.id, name, self.work.artifacts[name].version))
        return row.text if row else ""

    def latest_events(self, limit: int) -> list[TaskEvent]:
        """Return the latest events, except "resumed" ones, which would crowd out the rest after an outage."""
        query = select(TaskEvent).where(TaskEvent.task_id == self.id, TaskEvent.kind != "resumed")
        with self.db.read() as session:
            stored = session.exec(query.order_by(col(TaskEvent.id).desc()).limit(limit)).all()
        return [*reversed(stored), *(event for event in self.events if event.kind != "resumed")][-limit:]

    def commit(self, now: datetime) -> bool:
        """Store the whole step in one transaction. If the lease was lost, store nothing and return False."""
        task = self.task
        work = self.work
        leased = select(Task).where(Task.id == self.id, Task.lease == task.lease, Task.state == self._initial_state)
        with self.db.write() as session:
            if (row := session.exec(leased.with_for_update()).first()) is None:
                counters.add_counts(session, now, duplicate_suppressed=1)
                return False
            self.update_status(
                plan=work.plan_steps, used=task.status.used.model_copy(update={"cost": task_spending(session, self.id)})
            )
            work.turns += 1
            if self._initial_state not in ENDED_STATES:
                work.state = task.state
                row.state = task.state
                row.status = task.status
                row.steering = task.steering
            halted = row.paused or task.state in (TaskState.BLOCKED, *ENDED_STATES)
            row.work = work.model_dump_json()
            row.due_at = None if halted else self.due_at or now
            row.lease = None if halted or self.due_at else CONTINUATION_LEASE
            session.add_all([*self.events, *self.new_rows])
            for snapshot in self.snapshots.values():
                session.merge(snapshot.to_row(self.id, now))
            if self.notifications or (row.state, row.status) != (self._initial_state, self._initial_status):
                row.changed_at = now
                enqueue_task_update(session, row, str(work.turns), self.notifications, self.requests, now)
            else:
                enqueue_outgoing(session, task.mandate, "", [], self.requests, now)
        return True


def _repeat_key(kind: str, subject: object) -> str:
    return f"{kind}:{hash_of(subject)[:16]}"
