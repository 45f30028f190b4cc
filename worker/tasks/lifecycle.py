"""Create and stop tasks, load their outcomes, and queue their Slack updates."""

from dataclasses import dataclass
from datetime import datetime

from sqlmodel import Session, col, select

from shared.jobs.outbox import OutboxMessage
from shared.protocol.proposals import ProposalBasis, Withdrawal, WorkerRequest
from shared.tables.queues import Outbox
from shared.tables.tasks import Task, TaskArtifact, TaskEvent
from shared.tasks import ENDED_STATES, TaskNotice, TaskState, TaskStatus, TaskUpdate
from shared.text import shorten
from worker.checks.enqueue import enqueue_outgoing
from worker.tasks.state import BRIEF_SOURCE, WITHDRAWABLE_STATES, Snapshot, WorkState, transition

_MAX_BRIEF_LENGTH = 6000  # this much is in every prompt; the model can read the rest


@dataclass(frozen=True)
class TaskOutcome:
    summary: str
    artifacts: dict[str, str]  # only the verified ones
    retryable: bool


def create_task(
    session: Session, mandate: int, run: int, owner: str, title: str, link: str | None, brief: str, now: datetime
) -> Task:
    snapshot = Snapshot.from_text(BRIEF_SOURCE, "\n".join(filter(None, (title, link, brief))))
    task = Task(mandate=mandate, run=run, owner=owner, created_at=now, changed_at=now, due_at=now)
    task.status = TaskStatus(title=title, link=link)
    task.work = WorkState(brief=shorten(snapshot.text, _MAX_BRIEF_LENGTH)).model_dump_json()
    session.add(task)
    session.flush()
    assert task.id
    session.add(snapshot.to_row(task.id, now))
    enqueue_task_update(session, task, "made", [], [], now)
    return task


def stop_task(session: Session, task: Task, cause: str, now: datetime) -> None:
    """Fail the task and withdraw its proposals. A step in progress loses its lease and stores nothing."""
    session.add(task)
    session.flush()
    session.refresh(task, with_for_update=True)  # a step may have proposed something since the caller read it
    if task.state in ENDED_STATES:
        return
    assert task.id
    work = WorkState.from_task(task)
    transition(task, TaskState.FAILED)
    work.state = task.state
    requests = withdraw_open_proposals(task, work, cause)
    task.status = task.status.model_copy(update={"doing": cause, "question": "", "spent": None, "until": None})
    task.work = work.model_dump_json()
    task.changed_at = now
    task.due_at = None
    task.lease = None
    session.add(TaskEvent(task_id=task.id, at=now, step=task.status.used.steps, kind="failed", text=cause))
    enqueue_task_update(session, task, "stopped", [TaskNotice(run=task.run, about="failed", text=cause)], requests, now)


def load_task_outcome(session: Session, task: Task) -> TaskOutcome:
    work = WorkState.from_task(task)
    verified = {
        name: artifact.verified
        for name, artifact in work.artifacts.items()
        if artifact.verified and not artifact.outdated
    }
    return TaskOutcome(
        work.summary if task.state is TaskState.COMPLETED else task.status.doing,
        {name: session.get_one(TaskArtifact, (task.id, name, version)).text for name, version in verified.items()},
        work.retryable and work.state is task.state,  # not retryable if a person has stopped it since
    )


def withdraw_open_proposals(task: Task, work: WorkState, cause: str) -> list[WorkerRequest]:
    requests: list[WorkerRequest] = []
    for effect in work.effects:
        if effect.state in WITHDRAWABLE_STATES and not effect.withdrawn:
            effect.withdrawn = True
            key = f"{effect.key}:withdrawn:{work.turns}"
            # Order the withdrawal after its draft, because it may reach the gate first.
            basis = ProposalBasis(check=work.turns + 1, at=effect.since)
            requests.append(
                Withdrawal(key=key, mandate=task.mandate, subject=effect.subject, reason=cause[:300], basis=basis)
            )
    return requests


def enqueue_task_update(
    session: Session, task: Task, key: str, notices: list[TaskNotice], requests: list[WorkerRequest], now: datetime
) -> None:
    """Queue the notices and gate requests, and an update of the task's message unless one is already queued."""
    update = TaskUpdate(run=task.run)
    queued = select(Outbox.id).where(
        Outbox.lane == str(task.mandate),
        Outbox.message == update.model_dump_json(),
        col(Outbox.due_at).is_not(None),
        col(Outbox.lease).is_(None),
    )
    # The lock keeps the bot from taking the queued update, and rendering the old state, before this commits.
    messages: list[OutboxMessage] = [] if session.exec(queued.with_for_update()).first() else [update]
    enqueue_outgoing(session, task.mandate, f"step:{task.label}:{key}", [*messages, *notices], requests, now)
