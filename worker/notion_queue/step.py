"""One step of a queue: follow up its last write and its task, read the row, and decide what to do next.

An assignment goes through the stages claiming, claimed, running, reporting, closing, settling and ended. Its writes go
through the gate. A status write applies only if the cells still hold what was read, so it is safe to retry.
"""

from datetime import datetime, timedelta

from sqlmodel import select

from shared.config import Config
from shared.database import Database
from shared.errors import UserError
from shared.integrations.notion.client.api import NotionError
from shared.jobs.backoff import backoff_seconds
from shared.logs import log
from shared.protocol.client import GateClient, GateUnavailable
from shared.protocol.proposals import ProposalState
from shared.protocol.queries import MandateQuery
from shared.reading.errors import SourceError
from shared.tables.notion_queue import NotionQueue, QueueAssignment
from shared.tables.tasks import Task
from shared.tables.watches import Watch
from shared.text import shorten
from worker.notion_queue import finish, start, tracking
from worker.notion_queue.finish import EXPIRED_CAUSE, abandon_assignment, retry_or_fail
from worker.notion_queue.reader import QueuePage, QueueReader, open_queue_reader, queue_settings
from worker.notion_queue.state import QueueStep

MAX_WRITE_ATTEMPTS = 6
_RECONCILE_TIMEOUT = timedelta(minutes=2)
_RELAY_TIMEOUT = timedelta(hours=1)
_PAGE_POLL_INTERVAL = timedelta(seconds=30)
_GATE_RETRY_DELAY = timedelta(seconds=5)
_NOTION_RETRY_DELAY = timedelta(minutes=1)
_STUCK_TIMEOUT = timedelta(days=1)
_IN_PROGRESS_STATES = (ProposalState.QUEUED, ProposalState.PENDING, ProposalState.GRANTED, ProposalState.CLAIMED)
_MOVED_CAUSE = "Its row was moved away."


def run_queue_step(db: Database, gate: GateClient, config: Config, queue: NotionQueue, now: datetime) -> None:
    """Take the queue's next step. After an unexpected error, the lease expires and the step is taken again."""
    step = _load_step(db, queue, now)
    assignment = step.assignment
    previous_stage = step.assignment and step.assignment.stage
    if assignment and assignment.stage == "running":
        finish.apply_task_outcome(step, assignment, queue_settings(config, assignment.connection).retries)
    if previous_stage == (assignment and assignment.stage):
        try:
            _advance_queue(step, gate, config)
        except GateUnavailable:
            step.due_at = now + _GATE_RETRY_DELAY
    if step.commit() and step.assignment and step.assignment.stage != previous_stage:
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
        assignment = session.exec(
            select(QueueAssignment).where(QueueAssignment.watch == watch.id, QueueAssignment.stage != "ended")
        ).first()
        task = (
            session.exec(select(Task).where(Task.mandate == watch.id, Task.run == assignment.run)).first()
            if assignment
            else None
        )
    return QueueStep(db, queue, now, watch.state == "active", watch.interest_at, assignment, task, due_at=now)


def _advance_queue(step: QueueStep, gate: GateClient, config: Config) -> None:
    assignment = step.assignment
    keys = []
    if assignment:
        keys = [assignment.draft_key] if assignment.awaited else finish.task_draft_keys(step)
    step.gate_status = gate.mandate_status(MandateQuery(mandate=step.queue.watch, keys=keys))
    if assignment is None:
        if start.check_can_start(step):
            _try_assign_next_page(step, config)
    elif assignment.awaited:
        _check_pending_write(step, assignment)
    elif assignment.stage == "settling":
        finish.settle_assignment(step, assignment)
    else:
        _continue_assignment(step, assignment, config)


def _try_assign_next_page(step: QueueStep, config: Config) -> None:
    try:
        with open_queue_reader(step.db, config, step.gate_status.mandate.spec.using or "") as reader:
            start.assign_next_page(step, reader)
    except (UserError, SourceError) as error:  # if this persists, the watch's checks fail too and report it
        log.warning("could not read a queue", watch=step.queue.watch, cause=str(error))
        temporary = isinstance(error, NotionError) and (error.status in (0, 409, 429) or error.status >= 500)
        step.due_at = _retry_at(step, error) if temporary else None


def _check_pending_write(step: QueueStep, assignment: QueueAssignment) -> None:
    """Follow up the last write at the gate: keep waiting, move on, retry with a backoff, or give up."""
    outcome = step.gate_status.fates.get(assignment.draft_key)
    age = step.now - assignment.changed_at
    if outcome:
        state = outcome.state
    elif age < _RELAY_TIMEOUT:
        state = ProposalState.QUEUED
    else:
        state = ProposalState.UNKNOWN
    if state in _IN_PROGRESS_STATES or (state is ProposalState.UNKNOWN and age < _RECONCILE_TIMEOUT):
        step.poll_again(assignment.changed_at)
        return
    assignment.awaited = False
    cause = (outcome and outcome.cause) or f"The write was {state or 'refused'}."
    if state is ProposalState.DONE:
        step.queue.failures = 0
        _advance_after_write(step, assignment)
    elif state is ProposalState.UNKNOWN and assignment.stage == "reporting":  # a retry might add the paragraph twice
        _advance_after_write(step, assignment)
    elif state in (None, ProposalState.REJECTED, ProposalState.EXPIRED) or assignment.tries + 1 >= MAX_WRITE_ATTEMPTS:
        _give_up_write(step, assignment, cause)
    else:
        assignment.tries += 1
        assignment.unsure = assignment.unsure or state is ProposalState.UNKNOWN
        backoff = backoff_seconds(step.queue.failures, max_seconds=3600, initial=10, factor=4)
        step.queue.spared_until = step.now + timedelta(seconds=backoff)
        step.queue.failures += 1


def _advance_after_write(step: QueueStep, assignment: QueueAssignment) -> None:
    if assignment.stage == "reporting":
        assignment.result = assignment.result[1:]
        step.set_stage("reporting" if assignment.result else "closing")
    else:
        step.set_stage("claimed" if assignment.stage == "claiming" else "settling")


def _give_up_write(step: QueueStep, assignment: QueueAssignment, cause: str) -> None:
    if assignment.stage == "reporting":
        step.notify_about_page(f"could not be updated with its result. See the task's thread. {shorten(cause, 300)}")
        step.set_stage("closing")
    elif assignment.stage == "claiming" and not assignment.unsure:
        step.notify_about_page(f"could not be claimed, and is skipped until it is edited. {shorten(cause, 300)}")
        step.set_stage("settling", "declined", cause)
    else:
        abandon_assignment(step, assignment, cause)


def _continue_assignment(step: QueueStep, assignment: QueueAssignment, config: Config) -> None:
    mandate = step.gate_status.mandate
    backoff_until = step.queue.spared_until
    then = mandate.spec.then
    needs_write = assignment.stage in ("claiming", "reporting", "closing")
    if not mandate.active:
        abandon_assignment(step, assignment, "The watch has ended.")
    elif not (then and (then.action, then.connection, then.target) == ("run", assignment.connection, assignment.board)):
        abandon_assignment(step, assignment, "The watch no longer runs this board.")
    elif needs_write and backoff_until and backoff_until > step.now:
        step.due_at = backoff_until
    elif needs_write and not step.gate_status.allowed:
        _postpone_or_abandon(step, assignment, UserError("The approvers' permission is missing."))
    else:
        try:
            with open_queue_reader(step.db, config, assignment.connection) as reader:
                _advance_stage(step, assignment, reader)
        except UserError as error:
            _postpone_or_abandon(step, assignment, error)


def _advance_stage(step: QueueStep, assignment: QueueAssignment, reader: QueueReader) -> None:
    """Read the row, and do what the assignment's stage calls for."""
    row = reader.fetch_page(assignment.board, assignment.page)
    if row is None:
        step.stop_reason = "Its row was removed from the board."
        return step.set_stage("settling", assignment.ending or "dropped", assignment.cause)
    if assignment.stage == "claiming":
        return _mark_page_started(step, assignment, row)
    if assignment.stage == "reporting":
        return step.propose_write(
            tracking.build_result_write(assignment, row), f"The result of task #{assignment.label}."
        )
    if assignment.stage == "closing":
        return _mark_page_finished(step, assignment, row)
    if row.status != row.layout.in_progress:
        step.stop_reason = _MOVED_CAUSE
        return step.set_stage("closing", "dropped", _MOVED_CAUSE)
    _extend_assignment(step, assignment, row)
    if step.now >= assignment.expires_at:
        return retry_or_fail(step, EXPIRED_CAUSE, reader.settings.retries)
    if assignment.stage == "claimed":
        step.task_brief = tracking.build_task_brief(assignment, row, reader.fetch_body(assignment.page))
        assignment.title = row.page.title
        step.set_stage("running")
    step.due_at = step.now + _PAGE_POLL_INTERVAL
    return None


def _mark_page_started(step: QueueStep, assignment: QueueAssignment, row: QueuePage) -> None:
    layout = row.layout
    if row.status == layout.in_progress and assignment.unsure:
        if tracking.page_has_assignment(assignment, row):
            step.set_stage("claimed")
        else:
            abandon_assignment(step, assignment, "It is not known whether Watchgate or a person moved it.")
    elif row.status != layout.todo or not step.watch_active:
        step.set_stage("closing" if assignment.unsure else "settling", "dropped")
    elif action := tracking.build_start_update(assignment, row, step.now):
        step.propose_write(action, f"To claim the row for task #{assignment.label}.")


def _mark_page_finished(step: QueueStep, assignment: QueueAssignment, row: QueuePage) -> None:
    layout = row.layout
    if (assignment.ending, layout.failed, row.status, assignment.tries) == ("failed", None, layout.in_progress, 0):
        doing, todo = (layout.status.options[option] for option in (layout.in_progress, layout.todo))
        step.notify_about_page(
            f"has failed, and stays in “{doing}” because the board has no status for failures. "
            f"Move it to “{todo}” to run it again."
        )
    if action := tracking.build_finish_update(assignment, row, step.now):
        step.propose_write(action, f"Task #{assignment.label} has ended.")
    else:
        step.set_stage("settling")


def _extend_assignment(step: QueueStep, assignment: QueueAssignment, row: QueuePage) -> None:
    """Extend the claim if a person has given the task more time.

    Claims are not renewed routinely, because any write to the row invalidates the task's pending proposals.
    """
    task = step.task
    contract = step.gate_status.mandate.spec.contract
    if task and contract and (budgets := task.steering.budgets) and budgets.hours > contract.budgets.hours:
        until = task.created_at + timedelta(hours=budgets.hours)
        if until > assignment.expires_at:
            assignment.expires_at = until
            if step.gate_status.allowed and (action := tracking.build_extension_update(assignment, row)):
                step.propose_write(action, f"Task #{assignment.label} was given more time.")
                assignment.awaited = False  # no stage depends on this write


def _postpone_or_abandon(step: QueueStep, assignment: QueueAssignment, error: UserError) -> None:
    since = assignment.expires_at if assignment.stage == "running" else assignment.changed_at
    if isinstance(error, NotionError) and error.status == 404:
        abandon_assignment(step, assignment, "It was deleted, or is no longer shared with Watchgate.")
    elif step.now - since > _STUCK_TIMEOUT:
        abandon_assignment(step, assignment, str(error))
    elif isinstance(error, NotionError) or step.gate_status.allowed:
        step.due_at = _retry_at(step, error)
    else:
        step.poll_again(assignment.changed_at)


def _retry_at(step: QueueStep, error: Exception) -> datetime:
    return step.now + max(_NOTION_RETRY_DELAY, timedelta(seconds=getattr(error, "retry_after", 0)))
