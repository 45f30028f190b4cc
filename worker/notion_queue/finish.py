"""End an assignment, because its task ended, its claim expired, or the queue can no longer write to the row."""

from datetime import timedelta

from shared.protocol.proposals import OPEN_STATES, ProposalState, Withdrawal
from shared.tables.notion_queue import QueueAssignment
from shared.tasks import TaskState
from shared.text import pluralise, shorten
from worker.notion_queue.leases import HALTED_STATES
from worker.notion_queue.state import QueueStep
from worker.notion_queue.tracking import result_paragraphs
from worker.tasks import lifecycle
from worker.tasks.state import WorkState

EXPIRED_CAUSE = "Its claim expired before the work was done."
_WITHDRAWAL_TIMEOUT = timedelta(minutes=2)

_STARTED_STATES = (ProposalState.CLAIMED, ProposalState.DONE, ProposalState.UNKNOWN)


def apply_task_outcome(step: QueueStep, assignment: QueueAssignment, retries: int) -> None:
    """Move the assignment on to its next stage if its task has halted."""
    task = step.task
    if task and task.state in HALTED_STATES:
        with step.db.read() as session:
            outcome = lifecycle.load_task_outcome(session, task)
        if task.state is TaskState.COMPLETED:
            assignment.result = result_paragraphs(assignment.label, outcome.summary or "Done.", outcome.artifacts)
            step.set_stage("reporting", "complete")
        elif task.status.spent == "hours":
            retry_or_fail(step, EXPIRED_CAUSE, retries)
        else:
            retry_or_fail(step, outcome.summary or "Its task failed.", retries if outcome.retryable else None)


def retry_or_fail(step: QueueStep, cause: str, retries: int | None) -> None:
    """Release the row for a retry, or mark it as failed. `retries` is the limit, or None if a retry cannot help."""
    assignment = step.assignment
    assert assignment
    step.expired = cause == EXPIRED_CAUSE
    if retries is not None and assignment.retries < retries:
        step.stop_reason = f"{cause} The row will be tried again."
        step.set_stage("closing", "released", cause)
        return
    if retries:
        cause = f"Given up after {pluralise(assignment.retries + 1, 'run')}. {cause}"
    step.stop_reason = cause
    assignment.result = result_paragraphs(assignment.label, f"Failed. {cause}", {})
    step.set_stage("reporting", "failed", cause)


def abandon_assignment(step: QueueStep, assignment: QueueAssignment, cause: str) -> None:
    """End the assignment without writing to the row again, and notify people if it may still look claimed."""
    step.stop_reason = cause
    if assignment.stage == "claiming" and not assignment.unsure:
        step.set_stage("settling", "dropped", cause)
        return
    progress = "Its task was completed, but" if assignment.ending == "complete" else "Work on it has stopped, but"
    step.notify_about_page(
        f"has to be moved by hand. {progress} the board may still show it as claimed. {shorten(cause, 300)}"
    )
    step.set_stage("settling", assignment.ending or "dropped", cause)


def task_draft_keys(step: QueueStep) -> list[str]:
    """Return the keys of the drafts that the task has sent to the gate."""
    return [effect.key for effect in WorkState.from_task(step.task).effects] if step.task else []


def settle_assignment(step: QueueStep, assignment: QueueAssignment) -> None:
    """Record which actions the task carried out, or may have, and only then free the row for another run."""
    outcomes = [step.gate_status.fates.get(key) for key in task_draft_keys(step)]
    undecided = any(outcome is None or outcome.state in OPEN_STATES for outcome in outcomes)
    if undecided and step.now < assignment.changed_at + _WITHDRAWAL_TIMEOUT:
        step.poll_again(assignment.changed_at)
        return
    for outcome in outcomes:
        if outcome is None or outcome.state in (*OPEN_STATES, *_STARTED_STATES):
            description = "Unknown"
            if outcome and outcome.action:
                description = f"{outcome.action.heading()}: {shorten(outcome.action.display_text(), 500)}"
            assignment.acted = [*assignment.acted, description]
    # Withdraw the task's proposals and the queue's own writes, so that nobody can propose them again from a card.
    effects = WorkState.from_task(step.task).effects if step.task else []
    for effect in effects:
        key = f"{effect.key}:ended"
        reason = "its task ended"
        step.requests.append(Withdrawal(key=key, mandate=assignment.watch, subject=effect.subject, reason=reason))
    if assignment.drafts:
        fields = {"key": f"claim:{assignment.run}:ended", "subject": f"claim:{assignment.page}"}
        step.requests.append(
            Withdrawal.model_validate(fields | {"mandate": assignment.watch, "reason": "the claim ended"})
        )
    step.set_stage("ended")
