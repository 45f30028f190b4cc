"""What each stage of a claim does with the card as it is now."""

from datetime import timedelta

from shared.tables.boards import QueueAssignment
from worker.boards import mirroring
from worker.boards.concluding import EXPIRED_CAUSE, abandon_assignment, retry_or_fail
from worker.boards.reading import QueuePage, QueueReader
from worker.boards.steps import QueueStep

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
        return step.propose_write(mirroring.build_result_write(claim, card), f"The result of task #{claim.label}.")
    if claim.stage == "closing":
        return _mark_page_finished(step, claim, card)
    if card.status != card.layout.in_progress:
        step.stop_reason = _MOVED_CAUSE
        return step.set_stage("closing", "dropped", _MOVED_CAUSE)
    _extend_assignment(step, claim, card)
    if step.now >= claim.expires_at:
        return retry_or_fail(step, EXPIRED_CAUSE, reader.settings.retries)
    if claim.stage == "claimed":
        step.task_brief, claim.title = (
            mirroring.build_task_brief(claim, card, reader.fetch_body(claim.page)),
            card.page.title,
        )
        step.set_stage("running")
    step.due_at = step.now + _PAGE_POLL_INTERVAL
    return None


def _mark_page_started(step: QueueStep, claim: QueueAssignment, card: QueuePage) -> None:
    layout = card.layout
    if card.status == layout.in_progress and claim.unsure:
        if mirroring.page_has_assignment(claim, card):
            step.set_stage("claimed")
        else:
            abandon_assignment(step, claim, "It is not known whether Watchgate or a person moved it.")
    elif card.status != layout.todo or not step.watch_active:
        step.set_stage("closing" if claim.unsure else "settling", "dropped")
    elif action := mirroring.build_start_update(claim, card, step.now):
        step.propose_write(action, f"To claim the card for task #{claim.label}.")


def _mark_page_finished(step: QueueStep, claim: QueueAssignment, card: QueuePage) -> None:
    layout = card.layout
    if (claim.ending, layout.failed, card.status, claim.tries) == ("failed", None, layout.in_progress, 0):
        doing, todo = (layout.status.options[one] for one in (layout.in_progress, layout.todo))
        step.notify_about_page(
            f"has failed, and stays in “{doing}” for want of such a status. In “{todo}” it is run again."
        )
    if action := mirroring.build_finish_update(claim, card, step.now):
        step.propose_write(action, f"Task #{claim.label} has ended.")
    else:
        step.set_stage("settling")


def _extend_assignment(step: QueueStep, claim: QueueAssignment, card: QueuePage) -> None:
    """Only where a person has given the task more time: any write to its card voids the task's waiting proposals."""
    task, contract = step.task, step.gate_status.mandate.spec.contract
    if task and contract and (budgets := task.steering.budgets) and budgets.hours > contract.budgets.hours:
        until = task.created_at + timedelta(hours=budgets.hours)
        if until > claim.expires_at:
            claim.expires_at = until
            if step.gate_status.allowed and (action := mirroring.build_extension_update(claim, card)):
                step.propose_write(action, f"Task #{claim.label} was given more time.")
                claim.awaited = False  # nothing depends on it
