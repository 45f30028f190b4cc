"""One step in the making. Nothing is stored until `commit`, which stores all of it or, without the lease, none."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from sqlmodel import col, select

from shared import counters
from shared.address_masks import AddressMasks
from shared.contracts import Allowance, Contract
from shared.database import Database
from shared.proposals import Request
from shared.spending import DOLLAR
from shared.tables.tasks import Task, TaskArtifact, TaskCheckpoint, TaskEvent, TaskReading
from shared.tasks import ENDED, TaskNews, TaskState
from shared.text import shorten
from shared.values import digest_of
from worker.models import Payer
from worker.models.accounts import charged
from worker.queueing import queue
from worker.tasks.leases import ONWARD
from worker.tasks.lifecycle import announce, withdrawals
from worker.tasks.snapshots import Snapshot
from worker.tasks.states import Blocked, move
from worker.tasks.work import Work

TOO_OFTEN = 3


@dataclass
class Turn:
    db: Database
    task: Task
    now: datetime
    contract: Contract = field(init=False)  # once the gate has been asked
    events: list[TaskEvent] = field(default_factory=list)
    rows: list[TaskArtifact | TaskCheckpoint] = field(default_factory=list)
    snapshots: dict[str, Snapshot] = field(default_factory=dict)
    news: list[TaskNews] = field(default_factory=list)
    requests: list[Request] = field(default_factory=list)
    due: datetime | None = None  # none to go on at once

    def __post_init__(self) -> None:
        assert self.task.id
        self.id, self.work, self._before = self.task.id, Work.of(self.task), (self.task.state, self.task.status)
        self.show(question="", spent=None, until=None)

    @property
    def budgets(self) -> Allowance:
        return self.task.steering.budgets or self.contract.budgets

    @property
    def masks(self) -> AddressMasks:
        """For the addresses that people gave the task. Their secrets are in its fetches, and nowhere else."""
        return AddressMasks(self.contract.model_dump_json(), *self.work.told)

    @property
    def deadline(self) -> datetime:
        return self.task.created_at + timedelta(hours=self.budgets.hours)

    @property
    def payer(self) -> Payer:
        return Payer(self.task.owner, task=self.id, limit=round(self.budgets.dollars * DOLLAR))

    def show(self, **status: Any) -> None:
        self.task.status = self.task.status.model_copy(update=status)

    def note(self, kind: str, text: str) -> None:
        step = self.task.status.used.steps
        self.events.append(TaskEvent(task_id=self.id, at=self.now, step=step, kind=kind, text=shorten(text, 1500)))

    def tell(self, about: Any, text: str, title: str = "") -> None:
        self.news.append(TaskNews(run=self.task.run, about=about, title=title, text=text))

    def checkpoint(self) -> None:
        self.rows.append(TaskCheckpoint(task_id=self.id, at=self.now, content=self.work.checkpoint().model_dump_json()))

    def afford(self, budget: str) -> None:
        if getattr(self.task.status.used, budget) >= (limit := getattr(self.budgets, budget)):
            raise Blocked(f"Its budget of {budget} ({limit:,}) is used up.", spent=budget)

    def use(self, what: str) -> None:
        used = self.task.status.used
        self.show(used=used.model_copy(update={what: getattr(used, what) + 1}))

    def again(self, kind: str, what: object = "") -> bool:
        """Counts it. True once it has come too often."""
        key = _counted(kind, what)
        self.work.repeats[key] = self.work.repeats.get(key, 0) + 1
        return self.work.repeats[key] >= TOO_OFTEN

    def forget(self, kind: str, what: object) -> None:
        self.work.repeats.pop(_counted(kind, what), None)

    def rest(self, state: TaskState, doing: str, due: datetime) -> None:
        move(self.task, state)
        self.show(doing=shorten(doing, 500))
        self.due = due

    def halt(self, state: TaskState, cause: str) -> None:
        """Blocked, failed or completed. A card that nobody keeps fresh any more is withdrawn."""
        move(self.task, state)
        self.show(doing=shorten(cause, 500), question="", until=None)
        self.note(state.value, cause)
        self.tell(state.value, cause)
        self.requests += withdrawals(self.task, self.work, f"The task is {state.value}.")

    def snapshot(self, source: str) -> Snapshot | None:
        if source in self.snapshots:
            return self.snapshots[source]
        with self.db.read() as session:
            row = session.get(TaskReading, (self.id, source))
        return Snapshot.model_validate_json(row.content) if row else None

    def artifact(self, name: str) -> str:
        """The text of its latest version; empty if that is lost."""
        with self.db.read() as session:
            row = session.get(TaskArtifact, (self.id, name, self.work.artifacts[name].version))
        return row.text if row else ""

    def latest_events(self, most: int) -> list[TaskEvent]:
        """Without resumptions, of which an outage makes enough to crowd out all else."""
        told = select(TaskEvent).where(TaskEvent.task_id == self.id, TaskEvent.kind != "resumed")
        with self.db.read() as session:
            stored = session.exec(told.order_by(col(TaskEvent.id).desc()).limit(most)).all()
        return [*reversed(stored), *(event for event in self.events if event.kind != "resumed")][-most:]

    def commit(self, now: datetime) -> bool:
        task, work = self.task, self.work
        held = select(Task).where(Task.id == self.id, Task.lease == task.lease, Task.state == self._before[0])
        with self.db.write() as session:
            if (row := session.exec(held.with_for_update()).first()) is None:
                counters.add(session, now, duplicate_suppressed=1)
                return False
            self.show(plan=work.steps, used=task.status.used.model_copy(update={"cost": charged(session, self.id)}))
            work.turns += 1
            if self._before[0] not in ENDED:
                work.state, row.state, row.status, row.steering = task.state, task.state, task.status, task.steering
            halted = row.paused or task.state in (TaskState.BLOCKED, *ENDED)
            row.work, row.due_at = work.model_dump_json(), None if halted else self.due or now
            row.lease = None if halted or self.due else ONWARD
            session.add_all([*self.events, *self.rows])
            for snapshot in self.snapshots.values():
                session.merge(snapshot.row(self.id, now))
            if self.news or (row.state, row.status) != self._before:
                row.changed_at = now
                announce(session, row, str(work.turns), self.news, self.requests, now)
            else:
                queue(session, task.mandate, "", [], self.requests, now)
        return True


def _counted(kind: str, what: object) -> str:
    return f"{kind}:{digest_of(what)[:16]}"
