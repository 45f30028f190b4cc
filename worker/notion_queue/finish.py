"""How a claim ends: with its task, with its time, or because the queue has to let go of the card."""

from datetime import timedelta

from shared.protocol.proposals import ProposalState, Withdrawal
from shared.tables.notion_queue import QueueAssignment
from shared.tasks import TaskState
from shared.text import pluralise, shorten
from worker.notion_queue.leases import HALTED_STATES
from worker.notion_queue.mirror import result_paragraphs
from worker.notion_queue.state import QueueStep
from worker.tasks import lifecycle
from worker.tasks.state import WorkState

EXPIRED_CAUSE = "Its claim expired before the work was done."
_WITHDRAWAL_TIMEOUT = timedelta(minutes=2)

_OPEN_STATES = (ProposalState.QUEUED, ProposalState.PENDING, ProposalState.GRANTED)
_STARTED_STATES = (ProposalState.CLAIMED, ProposalState.DONE, ProposalState.UNKNOWN)


def apply_task_outcome(step: QueueStep, claim: QueueAssignment, retries: int) -> None:
    """Takes up the task's outcome, if it has one."""
    task = step.task
    if task and task.state in HALTED_STATES:
        with step.db.read() as session:
            outcome = lifecycle.load_task_outcome(session, task)
        if task.state is TaskState.COMPLETED:
            claim.result = result_paragraphs(claim.label, outcome.summary or "Done.", outcome.artifacts)
            step.set_stage("reporting", "complete")
        elif task.status.spent == "hours":
            retry_or_fail(step, EXPIRED_CAUSE, retries)
        else:
            retry_or_fail(step, outcome.summary or "Its task failed.", retries if outcome.retryable else None)


def retry_or_fail(step: QueueStep, cause: str, retries: int | None) -> None:
    """`retries` is the limit, or none where another run would fare no better."""
    claim = step.assignment
    assert claim
    step.expired = cause == EXPIRED_CAUSE
    if retries is not None and claim.retries < retries:
        step.stop_reason = f"{cause} The card will be tried again."
        step.set_stage("closing", "released", cause)
        return
    step.stop_reason = cause = f"Given up after {pluralise(claim.retries + 1, 'run')}. {cause}" if retries else cause
    claim.result = result_paragraphs(claim.label, f"Failed. {cause}", {})
    step.set_stage("reporting", "failed", cause)


def abandon_assignment(step: QueueStep, claim: QueueAssignment, cause: str) -> None:
    """Nothing more can be written to the card."""
    step.stop_reason = cause
    if claim.stage == "claiming" and not claim.unsure:
        step.set_stage("settling", "dropped", cause)
        return
    done = "Its task was completed, but" if claim.ending == "complete" else "Nothing works on it any more, but"
    step.notify_about_page(
        f"has to be moved by hand. {done} the board may still show it as claimed. {shorten(cause, 300)}"
    )
    step.set_stage("settling", claim.ending or "dropped", cause)


def task_draft_keys(step: QueueStep) -> list[str]:
    """The keys of the drafts that the task has made."""
    return [effect.key for effect in WorkState.from_task(step.task).effects] if step.task else []


def settle_assignment(step: QueueStep, claim: QueueAssignment) -> None:
    """The card is free for another run only once it is known what this one has done."""
    fates = [step.gate_status.fates.get(key) for key in task_draft_keys(step)]
    undecided = any(fate is None or fate.state in _OPEN_STATES for fate in fates)
    if undecided and step.now < claim.changed_at + _WITHDRAWAL_TIMEOUT:
        return step.poll_again(claim.changed_at)
    for fate in fates:
        if fate is None or fate.state in (*_OPEN_STATES, *_STARTED_STATES):
            what = (
                f"{fate.action.heading()}: {shorten(fate.action.display_text(), 500)}"
                if fate and fate.action
                else "Unknown"
            )
            claim.acted = [*claim.acted, what]
    for effect in WorkState.from_task(step.task).effects if step.task else ():  # so that none is proposed again by hand
        key = f"{effect.key}:ended"
        reason = "its task ended"
        step.requests.append(Withdrawal(key=key, mandate=claim.watch, subject=effect.subject, reason=reason))
    if claim.drafts:  # or a write that was not done could be proposed again by hand, for a claim that is no more
        about = {"key": f"claim:{claim.run}:ended", "subject": f"claim:{claim.page}"}
        step.requests.append(Withdrawal.model_validate(about | {"mandate": claim.watch, "reason": "the claim ended"}))
    return step.set_stage("ended")
