"""One step of one queue: see what became of its last write and of its task, read the card, and decide the next."""

from datetime import datetime, timedelta

from sqlmodel import select

from shared.config import Config
from shared.database import Database
from shared.errors import UserError
from shared.gate_client import GateClient, GateUnavailable
from shared.inquiries import MandateQuery
from shared.logs import log
from shared.tables import Watch
from shared.tables.boards import NotionQueue, QueueAssignment
from shared.tables.tasks import Task
from worker.boards import concluding, stages, taking, writing
from worker.boards.reading import open_queue_reader, queue_settings
from worker.boards.steps import QueueStep
from worker.clients.notion.api import NotionError
from worker.failures import SourceError

_GATE_RETRY_DELAY, _NOTION_RETRY_DELAY = timedelta(seconds=5), timedelta(minutes=1)
_STUCK_TIMEOUT = timedelta(days=1)


def run_queue_step(db: Database, gate: GateClient, config: Config, queue: NotionQueue, now: datetime) -> None:
    """Whatever else goes wrong, the lease runs out and the step is taken again."""
    step = _load_step(db, queue, now)
    claim, before = step.assignment, step.assignment and step.assignment.stage
    if claim and claim.stage == "running":
        concluding.apply_task_outcome(step, claim, queue_settings(config, claim.connection).retries)
    if before == (claim and claim.stage):
        try:
            _advance_queue(step, gate, config)
        except GateUnavailable:
            step.due_at = now + _GATE_RETRY_DELAY
    if step.commit() and step.assignment and step.assignment.stage != before:
        log.info(
            "claim",
            task=step.assignment.label,
            page=step.assignment.page,
            stage=step.assignment.stage,
            ending=step.assignment.ending,
        )


def _load_step(db: Database, queue: NotionQueue, now: datetime) -> QueueStep:
    with db.read() as session:
        watch = session.get_one(Watch, queue.watch)
        claim = session.exec(
            select(QueueAssignment).where(QueueAssignment.watch == watch.id, QueueAssignment.stage != "ended")
        ).first()
        task = (
            session.exec(select(Task).where(Task.mandate == watch.id, Task.run == claim.run)).first() if claim else None
        )
    return QueueStep(db, queue, now, watch.state == "active", watch.interest_at, claim, task, due_at=now)


def _advance_queue(step: QueueStep, gate: GateClient, config: Config) -> None:
    claim = step.assignment
    keys = ([claim.draft_key] if claim.awaited else concluding.task_draft_keys(step)) if claim else []
    step.gate_status = gate.mandate_status(MandateQuery(mandate=step.queue.watch, keys=keys))
    if claim is None:
        if taking.check_can_start(step):
            _try_assign_next_page(step, config)
    elif claim.awaited:
        writing._check_pending_write(step, claim)
    elif claim.stage == "settling":
        concluding.settle_assignment(step, claim)
    else:
        _continue_assignment(step, claim, config)


def _try_assign_next_page(step: QueueStep, config: Config) -> None:
    try:
        with open_queue_reader(step.db, config, step.gate_status.mandate.spec.using or "") as reader:
            taking.assign_next_page(step, reader)
    except (UserError, SourceError) as error:  # if it lasts, the watch's checks fail too, and say so
        log.exposure_warning("could not read a queue", watch=step.queue.watch, cause=str(error))
        passing = isinstance(error, NotionError) and (error.status in (0, 409, 429) or error.status >= 500)
        step.due_at = _retry_at(step, error) if passing else None


def _continue_assignment(step: QueueStep, claim: QueueAssignment, config: Config) -> None:
    mandate, spared = step.gate_status.mandate, step.queue.spared_until
    then, writes = mandate.spec.then, claim.stage in ("claiming", "reporting", "closing")
    if not mandate.active:
        concluding.abandon_assignment(step, claim, "The watch has ended.")
    elif not (then and (then.action, then.connection, then.target) == ("run", claim.connection, claim.board)):
        concluding.abandon_assignment(step, claim, "The watch no longer runs this board.")
    elif writes and spared and spared > step.now:
        step.due_at = spared
    elif writes and not step.gate_status.allowed:
        _postpone_or_abandon(step, claim, UserError("The approvers' permission is missing."))
    else:
        try:
            with open_queue_reader(step.db, config, claim.connection) as reader:
                stages._advance_stage(step, claim, reader)
        except UserError as error:
            _postpone_or_abandon(step, claim, error)


def _postpone_or_abandon(step: QueueStep, claim: QueueAssignment, error: UserError) -> None:
    since = claim.expires_at if claim.stage == "running" else claim.changed_at
    if isinstance(error, NotionError) and error.status == 404:
        concluding.abandon_assignment(step, claim, "It was deleted, or is no longer shared with Watchgate.")
    elif step.now - since > _STUCK_TIMEOUT:
        concluding.abandon_assignment(step, claim, str(error))
    elif isinstance(error, NotionError) or step.gate_status.allowed:
        step.due_at = _retry_at(step, error)
    else:
        step.poll_again(claim.changed_at)


def _retry_at(step: QueueStep, error: Exception) -> datetime:
    return step.now + max(_NOTION_RETRY_DELAY, timedelta(seconds=getattr(error, "wait", 0)))
