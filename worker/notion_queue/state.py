"""One step of a queue. Nothing is stored until `commit`, which stores all of it or, without the lease, none."""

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
    watch_active: bool  # its watch is not paused
    last_user_action_at: datetime  # when a person last did anything with that
    assignment: QueueAssignment | None
    task: Task | None
    due_at: datetime | None  # none to wait for the watch's next check
    gate_status: MandateStatus = field(init=False)  # once the gate has been asked
    messages: list[OutboxMessage] = field(default_factory=list)
    requests: list[WorkerRequest] = field(default_factory=list)
    task_brief: str | None = None  # with which to start the task
    stop_reason: str = ""  # why to stop it
    expired: bool = False  # its claim has run out

    def poll_again(self, since: datetime) -> None:
        """The longer it has taken, the less often it is asked for."""
        self.due_at = self.now + poll_interval(self.now - since, 4, _MIN_POLL_INTERVAL, _MAX_POLL_INTERVAL)

    def notify(self, text: str) -> None:
        self.messages.append(TextNotice(text=text))

    def notify_about_page(self, text: str) -> None:
        assert self.assignment
        self.notify(f"The card “{shorten(self.assignment.title or 'Untitled', 80)}” {text}")

    def set_stage(self, stage: AssignmentStage, ending: AssignmentOutcome | None = None, cause: str = "") -> None:
        claim = self.assignment
        assert claim
        claim.stage = stage
        claim.changed_at = self.now
        claim.tries = 0
        claim.unsure = False
        if ending:
            claim.ending = ending
            claim.cause = cause

    def propose_write(self, action: Action, reason: str) -> None:
        claim = self.assignment
        assert claim
        claim.drafts = claim.drafts + 1
        claim.awaited = True
        claim.changed_at = self.now
        about = {
            "mandate": claim.watch,
            "subject": f"claim:{claim.page}",
            "evidence": Evidence(link=notion_url(claim.page)),
        }
        self.requests.append(Draft.model_validate(about | {"key": claim.draft_key, "action": action, "reason": reason}))
        self.poll_again(self.now)

    def commit(self) -> bool:
        held = select(NotionQueue).where(NotionQueue.watch == self.queue.watch, NotionQueue.lease == self.queue.lease)
        with self.db.write() as session:
            if (row := session.exec(held.with_for_update()).first()) is None:
                return False
            due = self.now if row.woken else self.due_at
            row.sqlmodel_update(self.queue.model_dump() | {"lease": None, "woken": False, "due_at": due})
            if self.assignment and self.assignment.id is None:
                insert_new(session, self.assignment)  # if another watch was quicker, the next step takes another card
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
        claim = self.assignment
        mandate = self.gate_status.mandate
        assert claim
        assert mandate.spec.contract
        link = notion_url(claim.page)
        task = lifecycle.create_task(session, claim.watch, claim.run, mandate.owner, claim.title, link, brief, self.now)
        if claim.acted:  # the same thing can be said in other words, so no comparison would rule a repeat out
            task.steering = TaskControls(budgets=mandate.spec.contract.budgets.model_copy(update={"writes": 0}))
