"""The state of one queue step. Nothing is stored until `commit`."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta

from sqlmodel import Session, select

from shared.actions import Action
from shared.database import Database, insert_new
from shared.integrations.notion.ids import notion_url
from shared.jobs.backoff import poll_interval
from shared.jobs.outbox import OutboxMessage, TextNotice
from shared.protocol.proposals import Draft, Evidence, WorkerRequest
from shared.protocol.queries import MandateStatus
from shared.tables import counters
from shared.tables.notion_queue import AssignmentOutcome, AssignmentStage, NotionQueue, QueueAssignment
from shared.tables.tasks import Task
from shared.tasks import TaskControls
from shared.text import shorten
from worker.checks.enqueue import enqueue_outgoing
from worker.tasks import lifecycle

_MIN_POLL_INTERVAL = timedelta(seconds=0.3)
_MAX_POLL_INTERVAL = timedelta(seconds=30)


@dataclass
class QueueStep:
    db: Database
    queue: NotionQueue
    now: datetime
    watch_active: bool  # the queue's watch is not paused
    last_user_action_at: datetime  # when a person last interacted with the watch
    assignment: QueueAssignment | None
    task: Task | None
    due_at: datetime | None  # when to take the next step; None waits for the watch's next check
    gate_status: MandateStatus = field(init=False)  # set once the gate has been queried
    messages: list[OutboxMessage] = field(default_factory=list)
    requests: list[WorkerRequest] = field(default_factory=list)
    task_brief: str | None = None  # if set, `commit` starts a task with this brief
    stop_reason: str = ""  # if set, `commit` stops the task for this reason
    expired: bool = False  # the assignment's claim has expired

    def poll_again(self, since: datetime) -> None:
        """Schedule the next step. The longer the wait has lasted, the longer the interval."""
        self.due_at = self.now + poll_interval(self.now - since, 4, _MIN_POLL_INTERVAL, _MAX_POLL_INTERVAL)

    def notify(self, text: str) -> None:
        self.messages.append(TextNotice(text=text))

    def notify_about_page(self, text: str) -> None:
        assert self.assignment
        self.notify(f"The row “{shorten(self.assignment.title or 'Untitled', 80)}” {text}")

    def set_stage(self, stage: AssignmentStage, ending: AssignmentOutcome | None = None, cause: str = "") -> None:
        assignment = self.assignment
        assert assignment
        assignment.stage = stage
        assignment.changed_at = self.now
        assignment.tries = 0
        assignment.unsure = False
        if ending:
            assignment.ending = ending
            assignment.cause = cause

    def propose_write(self, action: Action, reason: str) -> None:
        assignment = self.assignment
        assert assignment
        assignment.drafts += 1
        assignment.awaited = True
        assignment.changed_at = self.now
        fields = {
            "mandate": assignment.watch,
            "subject": f"claim:{assignment.page}",
            "evidence": Evidence(link=notion_url(assignment.page)),
        }
        self.requests.append(
            Draft.model_validate(fields | {"key": assignment.draft_key, "action": action, "reason": reason})
        )
        self.poll_again(self.now)

    def commit(self) -> bool:
        """Store the whole step in one transaction. If the lease was lost, store nothing and return False."""
        leased = select(NotionQueue).where(NotionQueue.watch == self.queue.watch, NotionQueue.lease == self.queue.lease)
        with self.db.write() as session:
            if (row := session.exec(leased.with_for_update()).first()) is None:
                return False
            due = self.now if row.woken else self.due_at
            row.sqlmodel_update(self.queue.model_dump() | {"lease": None, "woken": False, "due_at": due})
            if self.assignment and self.assignment.id is None:
                # If another watch claimed the row first, the next step takes another.
                insert_new(session, self.assignment)
            elif self.assignment:
                session.merge(self.assignment)
            counters.add_counts(session, self.now, claim_expired=int(self.expired))
            if self.stop_reason and self.task:
                lifecycle.stop_task(session, session.get_one(Task, self.task.id), self.stop_reason, self.now)
            if self.task_brief is not None:
                self._start_task(session, self.task_brief)
            enqueue_outgoing(
                session, row.watch, f"queue:{row.watch}:{self.queue.lease}", self.messages, self.requests, self.now
            )
        return True

    def _start_task(self, session: Session, brief: str) -> None:
        assignment = self.assignment
        mandate = self.gate_status.mandate
        assert assignment
        assert mandate.spec.contract
        link = notion_url(assignment.page)
        task = lifecycle.create_task(
            session, assignment.watch, assignment.run, mandate.owner, assignment.title, link, brief, self.now
        )
        # If an earlier run has acted, allow no writes: a reworded repeat could not be detected by comparison.
        if assignment.acted:
            task.steering = TaskControls(budgets=mandate.spec.contract.budgets.model_copy(update={"writes": 0}))
