"""Wait for people, a time, or a change in a source. A wait is stored state: it uses no thread and no model calls."""

from collections.abc import Callable
from datetime import datetime, timedelta

from shared.jobs.backoff import poll_interval
from shared.protocol.proposals import ProposalState
from shared.protocol.queries import MandateStatus
from shared.tasks import TaskState
from shared.text import shorten
from worker.tasks import freshness
from worker.tasks.reader import TaskReader, spec_for_source
from worker.tasks.state import WITHDRAWABLE_STATES, TaskProposal, transition
from worker.tasks.step import TaskStep

_MAX_STORED_ANSWERS = 10
_GATE_POLL_RANGE = timedelta(seconds=1), timedelta(seconds=30)  # the shortest and longest interval
_SOURCE_POLL_RANGE = timedelta(minutes=1), timedelta(minutes=15)
_REFRESH_INTERVAL = timedelta(minutes=5)  # how often the sources of a pending proposal are reread

_UNKNOWN_OUTCOME_QUESTION = (
    "It is not known whether this happened: {}. Find out, and say so on its card. "
    "If you answer here, the task goes on without it, and does not try it again."
)


def apply_user_input(step: TaskStep) -> None:
    """Apply what people have done since the last step: unblocking the task, answering, or giving advice."""
    task = step.task
    work = step.work
    if task.state is TaskState.BLOCKED:
        transition(task, TaskState.EXECUTING)
        step.add_event("unblocked", "A person resumed the task.")
        work.repeats = {}
        work.retryable = False
    if not (answers := task.steering.answers):
        return
    question = f"Asked: {shorten(work.wait.question, 300)}\n" if work.wait and work.wait.question else ""
    for answer in answers:
        step.add_event("told", answer)
        work.told = [*work.told, question + shorten(answer, 3000)][-_MAX_STORED_ANSWERS:]
    for effect in work.effects:
        effect.set_aside = effect.state is ProposalState.UNKNOWN
    task.steering = task.steering.model_copy(update={"answers": []})
    work.wait = None
    work.claim = None
    work.repeats = {}


def wait_for_approval(step: TaskStep, reader: TaskReader, query_gate: Callable[[TaskStep], MandateStatus]) -> bool:
    """Schedule a wait and return True if a proposal is still open or has an unknown outcome."""
    for effect in step.work.effects:
        heading = effect.action.heading()
        due = _next_poll_at(step, effect.since, _GATE_POLL_RANGE)
        if effect.state is ProposalState.UNKNOWN and not effect.set_aside:
            if any(event.kind == "outcome" for event in step.events):
                step.notify("question", _UNKNOWN_OUTCOME_QUESTION.format(heading))
            step.wait_until(TaskState.WAITING, f"The outcome is unknown: {heading}", due)
            step.update_status(question=_UNKNOWN_OUTCOME_QUESTION.format(heading))
            return True
        if effect.state in (*WITHDRAWABLE_STATES, ProposalState.CLAIMED):
            started = effect.state in (ProposalState.GRANTED, ProposalState.CLAIMED)
            step.wait_until(TaskState.AWAITING_APPROVAL, f"{'Approved' if started else 'Proposed'}: {heading}", due)
            if effect.state in WITHDRAWABLE_STATES and not effect.withdrawn:
                _refresh_while_pending(step, effect, reader, query_gate)
            return True
    return False


def continue_wait(step: TaskStep, reader: TaskReader) -> bool:
    """Return True if the task must go on waiting. Otherwise end its wait, if it has one."""
    work = step.work
    wait = step.work.wait
    read_error = ""
    if wait is None:
        return False
    changed = False
    if wait.source:
        before = work.sources[wait.source].digest
        failed = freshness.apply_snapshots(step, reader.read(step, [spec_for_source(step, wait.source)]))
        changed = work.sources[wait.source].digest != before
        read_error = "".join(map(str, failed.values()))
    if not changed and (wait.until is None or step.now < wait.until):
        schedule_wait(step, read_error)
        return True
    if read_error:
        outcome = f"could not be read: {read_error}"
    elif changed:
        outcome = "has changed."
    else:
        outcome = "has not changed."
    step.add_event("waited", f"The wait is over. {wait.source} {outcome}" if wait.source else "The wait is over.")
    work.wait = None
    # Reading or waiting again after a wait is polling, not a loop.
    work.repeats = {key: count for key, count in work.repeats.items() if not key.startswith(("read", "wait"))}
    return False


def schedule_wait(step: TaskStep, read_error: str = "") -> None:
    wait = step.work.wait
    assert wait
    due = min(wait.until or step.deadline, step.deadline)
    doing = "Waiting for an answer." if wait.question else "Waiting for some time to pass."
    if wait.source:
        due = min(due, _next_poll_at(step, wait.since, _SOURCE_POLL_RANGE))
        doing = f"Waiting for a change in {wait.source}"
        if read_error:
            doing += f", which could not be read: {read_error}"
    step.wait_until(TaskState.WAITING, doing, due)
    step.update_status(question=wait.question, until=wait.until)


def _refresh_while_pending(
    step: TaskStep, effect: TaskProposal, reader: TaskReader, query_gate: Callable[[TaskStep], MandateStatus]
) -> None:
    """Reread a pending proposal's sources now and then, so that it is withdrawn if they change."""
    work = step.work
    if not work.unchecked and step.now - (work.checked_at or step.task.created_at) >= _REFRESH_INTERVAL:
        freshness.mark_sources_unchecked(step)
    if work.unchecked:
        found = freshness.read_unchecked_sources(step, reader)
        outcome = query_gate(step).fates.get(effect.key)
        # If the action has started meanwhile, the read may show its own effect, so it is discarded.
        if outcome is None or outcome.state in WITHDRAWABLE_STATES:
            freshness.apply_snapshots(step, found)


def _next_poll_at(step: TaskStep, since: datetime, interval_range: tuple[timedelta, timedelta]) -> datetime:
    return min(step.now + poll_interval(step.now - since, 10, *interval_range), step.deadline)
