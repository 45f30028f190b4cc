"""Waiting for people, for a time, or for a source. A wait is a stored state: it holds no thread and asks no model."""

from collections.abc import Callable
from datetime import datetime, timedelta

from shared.jobs.backoff import poll_interval
from shared.protocol.proposals import ProposalState
from shared.protocol.queries import MandateStatus
from shared.tasks import TaskState
from shared.text import shorten
from worker.tasks import freshness
from worker.tasks.reader import TaskReader, spec_for_source
from worker.tasks.state import WITHDRAWABLE_STATES, Effect, transition
from worker.tasks.step import TaskStep

_MAX_STORED_ANSWERS = 10
_GATE_POLL_RANGE = timedelta(seconds=1), timedelta(seconds=30)  # at first, and at last
_SOURCE_POLL_RANGE = timedelta(minutes=1), timedelta(minutes=15)
_REFRESH_INTERVAL = timedelta(minutes=5)  # what a waiting card rests on

_UNKNOWN_OUTCOME_QUESTION = (
    "It is not known whether this happened: {}. Find out, and say so on its card. "
    "If you answer here, the task goes on without it, and does not try it again."
)


def apply_user_input(turn: TaskStep) -> None:
    """What people have done since the last step."""
    task = turn.task
    work = turn.work
    if task.state is TaskState.BLOCKED:
        transition(task, TaskState.EXECUTING)
        turn.add_event("unblocked", "A person has set the task going again.")
        work.repeats = {}
        work.retryable = False
    if not (answers := task.steering.answers):
        return
    question = f"Asked: {shorten(work.wait.question, 300)}\n" if work.wait and work.wait.question else ""
    for answer in answers:
        turn.add_event("told", answer)
        work.told = [*work.told, question + shorten(answer, 3000)][-_MAX_STORED_ANSWERS:]
    for effect in work.effects:
        effect.set_aside = effect.state is ProposalState.UNKNOWN
    task.steering = task.steering.model_copy(update={"answers": []})
    work.wait = None
    work.claim = None
    work.repeats = {}


def wait_for_approval(turn: TaskStep, reader: TaskReader, inquire: Callable[[TaskStep], MandateStatus]) -> bool:
    for effect in turn.work.effects:
        intent = effect.action.heading()
        due = _next_poll_at(turn, effect.since, _GATE_POLL_RANGE)
        if effect.state is ProposalState.UNKNOWN and not effect.set_aside:
            if any(event.kind == "outcome" for event in turn.events):
                turn.notify("question", _UNKNOWN_OUTCOME_QUESTION.format(intent))
            turn.wait_until(TaskState.WAITING, f"The outcome is unknown: {intent}", due)
            turn.update_status(question=_UNKNOWN_OUTCOME_QUESTION.format(intent))
            return True
        if effect.state in (*WITHDRAWABLE_STATES, ProposalState.CLAIMED):
            started = effect.state in (ProposalState.GRANTED, ProposalState.CLAIMED)
            turn.wait_until(TaskState.AWAITING_APPROVAL, f"{'Approved' if started else 'Proposed'}: {intent}", due)
            if effect.state in WITHDRAWABLE_STATES and not effect.withdrawn:
                _refresh_while_pending(turn, effect, reader, inquire)
            return True
    return False


def continue_wait(turn: TaskStep, reader: TaskReader) -> bool:
    work = turn.work
    wait = turn.work.wait
    trouble = ""
    if wait is None:
        return False
    changed = False
    if wait.source:
        before = work.sources[wait.source].digest
        failed = freshness.apply_snapshots(turn, reader.read(turn, [spec_for_source(turn, wait.source)]))
        changed = work.sources[wait.source].digest != before
        trouble = "".join(map(str, failed.values()))
    if not changed and (wait.until is None or turn.now < wait.until):
        schedule_wait(turn, trouble)
        return True
    outcome = f"could not be read: {trouble}" if trouble else "has changed." if changed else "has not changed."
    turn.add_event("waited", f"The wait is over. {wait.source} {outcome}" if wait.source else "The wait is over.")
    # To look again after some time is not to go round in circles.
    work.wait, work.repeats = None, {key: n for key, n in work.repeats.items() if not key.startswith(("read", "wait"))}
    return False


def schedule_wait(turn: TaskStep, trouble: str = "") -> None:
    wait = turn.work.wait
    assert wait
    due = min(wait.until or turn.deadline, turn.deadline)
    doing = "Waiting for an answer." if wait.question else "Waiting for some time to pass."
    if wait.source:
        due = min(due, _next_poll_at(turn, wait.since, _SOURCE_POLL_RANGE))
        doing = f"Waiting for a change in {wait.source}" + (trouble and f", which could not be read: {trouble}")
    turn.wait_until(TaskState.WAITING, doing, due)
    turn.update_status(question=wait.question, until=wait.until)


def _refresh_while_pending(
    turn: TaskStep, effect: Effect, reader: TaskReader, inquire: Callable[[TaskStep], MandateStatus]
) -> None:
    work = turn.work
    if not work.unchecked and turn.now - (work.checked_at or turn.task.created_at) >= _REFRESH_INTERVAL:
        freshness.mark_sources_unchecked(turn)
    if work.unchecked:
        found = freshness.read_unchecked_sources(turn, reader)
        fate = inquire(turn).fates.get(effect.key)
        if fate is None or fate.state in WITHDRAWABLE_STATES:  # otherwise what was just read may show the action itself
            freshness.apply_snapshots(turn, found)


def _next_poll_at(turn: TaskStep, since: datetime, between: tuple[timedelta, timedelta]) -> datetime:
    return min(turn.now + poll_interval(turn.now - since, 10, *between), turn.deadline)
