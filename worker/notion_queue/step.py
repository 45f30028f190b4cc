"""One step of one queue: see what became of its last write and of its task, read the card, and decide the next.

What each stage of a claim does with the card as it is now.

Following a claim's writes at the gate. A mirror sets only what is as it was read, so it can be tried again.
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
from worker.notion_queue import finish, mirror, start
from worker.notion_queue.finish import EXPIRED_CAUSE, abandon_assignment, retry_or_fail
from worker.notion_queue.reader import QueuePage, QueueReader, open_queue_reader, queue_settings
from worker.notion_queue.state import QueueStep

MAX_WRITE_ATTEMPTS = 6
_RECONCILE_TIMEOUT = timedelta(minutes=2)
_RELAY_TIMEOUT = timedelta(hours=1)


_IN_PROGRESS_STATES = (ProposalState.QUEUED, ProposalState.PENDING, ProposalState.GRANTED, ProposalState.CLAIMED)


def _check_pending_write(step: QueueStep, claim: QueueAssignment) -> None:
    fate = step.gate_status.fates.get(claim.draft_key)
    age = step.now - claim.changed_at
    state = fate.state if fate else ProposalState.QUEUED if age < _RELAY_TIMEOUT else ProposalState.UNKNOWN
    if state in _IN_PROGRESS_STATES or (state is ProposalState.UNKNOWN and age < _RECONCILE_TIMEOUT):
        step.poll_again(claim.changed_at)
        return
    claim.awaited = False
    cause = (fate and fate.cause) or f"The write was {state or 'refused'}."
    if state is ProposalState.DONE:
        step.queue.failures = 0
        _advance_after_write(step, claim)
    elif state is ProposalState.UNKNOWN and claim.stage == "reporting":  # a paragraph might be added twice
        _advance_after_write(step, claim)
    elif state in (None, ProposalState.REJECTED, ProposalState.EXPIRED) or claim.tries + 1 >= MAX_WRITE_ATTEMPTS:
        _give_up_write(step, claim, cause)
    else:
        claim.tries, claim.unsure = claim.tries + 1, claim.unsure or state is ProposalState.UNKNOWN
        backoff = backoff_seconds(step.queue.failures, max_seconds=3600, initial=10, factor=4)
        step.queue.spared_until = step.now + timedelta(seconds=backoff)
        step.queue.failures += 1


def _give_up_write(step: QueueStep, claim: QueueAssignment, cause: str) -> None:
    if claim.stage == "reporting":
        step.notify_about_page(f"could not be given its result, which is in the task's thread. {shorten(cause, 300)}")
        step.set_stage("closing")
    elif claim.stage == "claiming" and not claim.unsure:
        step.notify_about_page(f"could not be claimed, and is passed over until it is edited. {shorten(cause, 300)}")
        step.set_stage("settling", "declined", cause)
    else:
        abandon_assignment(step, claim, cause)


def _advance_after_write(step: QueueStep, claim: QueueAssignment) -> None:
    if claim.stage == "reporting":
        claim.result = claim.result[1:]
        step.set_stage("reporting" if claim.result else "closing")
    else:
        step.set_stage("claimed" if claim.stage == "claiming" else "settling")


_PAGE_POLL_INTERVAL = timedelta(seconds=30)
_MOVED_CAUSE = "Its card was moved away."


def _advance_stage(step: QueueStep, claim: QueueAssignment, reader: QueueReader) -> None:
    card = reader.fetch_page(claim.board, claim.page)
    if card is None:
        step.stop_reason = "Its card was removed from the board."
        return step.set_stage("settling", claim.ending or "dropped", claim.cause)
    if claim.stage == "claiming":
        return _mark_page_started(step, claim, card)
    if claim.stage == "reporting":
        return step.propose_write(mirror.build_result_write(claim, card), f"The result of task #{claim.label}.")
    if claim.stage == "closing":
        return _mark_page_finished(step, claim, card)
    if card.status != card.layout.in_progress:
        step.stop_reason = _MOVED_CAUSE
        return step.set_stage("closing", "dropped", _MOVED_CAUSE)
    _extend_assignment(step, claim, card)
    if step.now >= claim.expires_at:
        return retry_or_fail(step, EXPIRED_CAUSE, reader.settings.retries)
    if claim.stage == "claimed":
        step.task_brief = mirror.build_task_brief(claim, card, reader.fetch_body(claim.page))
        claim.title = card.page.title
        step.set_stage("running")
    step.due_at = step.now + _PAGE_POLL_INTERVAL
    return None


def _mark_page_started(step: QueueStep, claim: QueueAssignment, card: QueuePage) -> None:
    layout = card.layout
    if card.status == layout.in_progress and claim.unsure:
        if mirror.page_has_assignment(claim, card):
            step.set_stage("claimed")
        else:
            abandon_assignment(step, claim, "It is not known whether Watchgate or a person moved it.")
    elif card.status != layout.todo or not step.watch_active:
        step.set_stage("closing" if claim.unsure else "settling", "dropped")
    elif action := mirror.build_start_update(claim, card, step.now):
        step.propose_write(action, f"To claim the card for task #{claim.label}.")


def _mark_page_finished(step: QueueStep, claim: QueueAssignment, card: QueuePage) -> None:
    layout = card.layout
    if (claim.ending, layout.failed, card.status, claim.tries) == ("failed", None, layout.in_progress, 0):
        doing, todo = (layout.status.options[one] for one in (layout.in_progress, layout.todo))
        step.notify_about_page(
            f"has failed, and stays in “{doing}” for want of such a status. In “{todo}” it is run again."
        )
    if action := mirror.build_finish_update(claim, card, step.now):
        step.propose_write(action, f"Task #{claim.label} has ended.")
    else:
        step.set_stage("settling")


def _extend_assignment(step: QueueStep, claim: QueueAssignment, card: QueuePage) -> None:
    """Only where a person has given the task more time: any write to its card voids the task's waiting proposals."""
    task = step.task
    contract = step.gate_status.mandate.spec.contract
    if task and contract and (budgets := task.steering.budgets) and budgets.hours > contract.budgets.hours:
        until = task.created_at + timedelta(hours=budgets.hours)
        if until > claim.expires_at:
            claim.expires_at = until
            if step.gate_status.allowed and (action := mirror.build_extension_update(claim, card)):
                step.propose_write(action, f"Task #{claim.label} was given more time.")
                claim.awaited = False  # nothing depends on it


_GATE_RETRY_DELAY = timedelta(seconds=5)
_NOTION_RETRY_DELAY = timedelta(minutes=1)
_STUCK_TIMEOUT = timedelta(days=1)


def run_queue_step(db: Database, gate: GateClient, config: Config, queue: NotionQueue, now: datetime) -> None:
    """Whatever else goes wrong, the lease runs out and the step is taken again."""
    step = _load_step(db, queue, now)
    claim = step.assignment
    before = step.assignment and step.assignment.stage
    if claim and claim.stage == "running":
        finish.apply_task_outcome(step, claim, queue_settings(config, claim.connection).retries)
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
    keys = ([claim.draft_key] if claim.awaited else finish.task_draft_keys(step)) if claim else []
    step.gate_status = gate.mandate_status(MandateQuery(mandate=step.queue.watch, keys=keys))
    if claim is None:
        if start.check_can_start(step):
            _try_assign_next_page(step, config)
    elif claim.awaited:
        _check_pending_write(step, claim)
    elif claim.stage == "settling":
        finish.settle_assignment(step, claim)
    else:
        _continue_assignment(step, claim, config)


def _try_assign_next_page(step: QueueStep, config: Config) -> None:
    try:
        with open_queue_reader(step.db, config, step.gate_status.mandate.spec.using or "") as reader:
            start.assign_next_page(step, reader)
    except (UserError, SourceError) as error:  # if it lasts, the watch's checks fail too, and say so
        log.warning("could not read a queue", watch=step.queue.watch, cause=str(error))
        passing = isinstance(error, NotionError) and (error.status in (0, 409, 429) or error.status >= 500)
        step.due_at = _retry_at(step, error) if passing else None


def _continue_assignment(step: QueueStep, claim: QueueAssignment, config: Config) -> None:
    mandate = step.gate_status.mandate
    spared = step.queue.spared_until
    then = mandate.spec.then
    writes = claim.stage in ("claiming", "reporting", "closing")
    if not mandate.active:
        finish.abandon_assignment(step, claim, "The watch has ended.")
    elif not (then and (then.action, then.connection, then.target) == ("run", claim.connection, claim.board)):
        finish.abandon_assignment(step, claim, "The watch no longer runs this board.")
    elif writes and spared and spared > step.now:
        step.due_at = spared
    elif writes and not step.gate_status.allowed:
        _postpone_or_abandon(step, claim, UserError("The approvers' permission is missing."))
    else:
        try:
            with open_queue_reader(step.db, config, claim.connection) as reader:
                _advance_stage(step, claim, reader)
        except UserError as error:
            _postpone_or_abandon(step, claim, error)


def _postpone_or_abandon(step: QueueStep, claim: QueueAssignment, error: UserError) -> None:
    since = claim.expires_at if claim.stage == "running" else claim.changed_at
    if isinstance(error, NotionError) and error.status == 404:
        finish.abandon_assignment(step, claim, "It was deleted, or is no longer shared with Watchgate.")
    elif step.now - since > _STUCK_TIMEOUT:
        finish.abandon_assignment(step, claim, str(error))
    elif isinstance(error, NotionError) or step.gate_status.allowed:
        step.due_at = _retry_at(step, error)
    else:
        step.poll_again(claim.changed_at)


def _retry_at(step: QueueStep, error: Exception) -> datetime:
    return step.now + max(_NOTION_RETRY_DELAY, timedelta(seconds=getattr(error, "retry_after", 0)))
