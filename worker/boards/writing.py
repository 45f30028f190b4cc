"""Following a claim's writes at the gate. A mirror sets only what is as it was read, so it can be tried again."""

from datetime import timedelta

from shared.proposals import ProposalState
from shared.tables.boards import QueueAssignment
from shared.text import shorten
from worker.boards.concluding import abandon_assignment
from worker.boards.steps import QueueStep

MAX_WRITE_ATTEMPTS = 6
_RECONCILE_TIMEOUT, _RELAY_TIMEOUT = timedelta(minutes=2), timedelta(hours=1)
_INITIAL_BACKOFF, _MAX_BACKOFF = timedelta(seconds=10), timedelta(hours=1)

_IN_PROGRESS_STATES = (ProposalState.QUEUED, ProposalState.PENDING, ProposalState.GRANTED, ProposalState.CLAIMED)


def _check_pending_write(step: QueueStep, claim: QueueAssignment) -> None:
    fate, age = step.gate_status.fates.get(claim.draft_key), step.now - claim.changed_at
    state = fate.state if fate else ProposalState.QUEUED if age < _RELAY_TIMEOUT else ProposalState.UNKNOWN
    if state in _IN_PROGRESS_STATES or (state is ProposalState.UNKNOWN and age < _RECONCILE_TIMEOUT):
        step.poll_again(claim.changed_at)
        return
    claim.awaited, cause = False, (fate and fate.cause) or f"The write was {state or 'refused'}."
    if state is ProposalState.DONE:
        step.queue.failures = 0
        _advance_after_write(step, claim)
    elif state is ProposalState.UNKNOWN and claim.stage == "reporting":  # a paragraph might be added twice
        _advance_after_write(step, claim)
    elif state in (None, ProposalState.REJECTED, ProposalState.EXPIRED) or claim.tries + 1 >= MAX_WRITE_ATTEMPTS:
        _give_up_write(step, claim, cause)
    else:
        claim.tries, claim.unsure = claim.tries + 1, claim.unsure or state is ProposalState.UNKNOWN
        step.queue.spared_until = step.now + min(_INITIAL_BACKOFF * 4 ** min(step.queue.failures, 6), _MAX_BACKOFF)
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
