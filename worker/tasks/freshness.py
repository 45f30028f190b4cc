"""The fresh check of a task's approved proposal: are its sources as they were when it was proposed?

Reading again what the work relies on, and invalidating what a change outdates.
"""

from datetime import datetime

from sqlmodel import select

from shared.database import Database
from shared.protocol.proposals import Recheck, RecheckResult
from shared.reading.diff import diff_lines
from shared.reading.errors import SourceError
from shared.tables.tasks import Task
from shared.text import pluralise, shorten
from shared.text.url_secrets import mask_url
from worker.tasks import effects
from worker.tasks.lifecycle import withdraw_open_proposals
from worker.tasks.reader import TaskReader, spec_for_source
from worker.tasks.state import OutOfScope, Snapshot, SourceState, StepError, TaskBlocked
from worker.tasks.step import TaskStep

_MAX_READS_PER_STEP = 12
_RETRY_DELAY = 120  # seconds


def refresh_sources(turn: TaskStep, reader: TaskReader) -> bool:
    """False while there is more to read."""
    work = turn.work
    if work.resumed:
        work.resumed = False
        mark_sources_unchecked(turn)
        turn.add_event("resumed", f"{pluralise(len(work.unchecked), 'source')} to be read again.")
    failed = apply_snapshots(turn, read_unchecked_sources(turn, reader))
    for source, error in failed.items():
        work.unchecked.append(source)
        cause = f"The work relies on {source}, which could not be read again: {error}"
        raise StepError(cause, source, retryable=True, delay=max(_RETRY_DELAY, error.wait))
    return not work.unchecked


def mark_sources_unchecked(turn: TaskStep) -> None:
    work = turn.work
    work.unchecked = list(
        dict.fromkeys([*work.relied_on_sources, *(source for one in work.effects for source in one.reach)])
    )
    work.checked_at = turn.now


def read_unchecked_sources(turn: TaskStep, reader: TaskReader) -> dict[str, Snapshot | SourceError | OutOfScope]:
    sources = turn.work.unchecked[:_MAX_READS_PER_STEP]
    turn.work.unchecked = turn.work.unchecked[_MAX_READS_PER_STEP:]
    return reader.read(turn, [spec_for_source(turn, source) for source in sources])


def apply_snapshots(turn: TaskStep, found: dict[str, Snapshot | SourceError | OutOfScope]) -> dict[str, SourceError]:
    """Returns those of which nothing can be said."""
    for source, one in found.items():
        if isinstance(one, Snapshot):
            apply_snapshot(turn, one)
        elif isinstance(one, OutOfScope):
            apply_snapshot(turn, Snapshot.from_text(source, one.cause, missing=True, marks={}))
    return {source: one for source, one in found.items() if isinstance(one, SourceError)}


def apply_snapshot(turn: TaskStep, new: Snapshot) -> bool:
    """Whether somebody else has changed it since it was last read."""
    work = turn.work
    source = new.source
    turn.reset_repeats("error", source)  # it can be reached again
    seen = work.sources.get(source)
    ours = [effect for effect in work.effects if source in effect.reach]
    if seen and seen.digest == new.content_hash and not ours:
        return False
    old = turn.load_snapshot(source)
    turn.snapshots[source] = new
    foreign = old is not None and effects.has_external_change(old, new, ours)
    for effect in ours:
        effects.record_read_back(effect, new)
    if seen is None:
        work.sources[source] = SourceState(digest=new.content_hash, missing=new.missing)
    elif seen.digest != new.content_hash:
        seen.digest, seen.missing, seen.unread = new.content_hash, new.missing, seen.unread or foreign
        work.shown = [page for page in work.shown if page.source != source]
        turn.add_event("changed", f"{source} has changed{'' if foreign else ', which is taken to be our own action'}.")
    if foreign and source in work.relied_on_sources:
        _invalidate_dependent_work(turn, source)
    return foreign


def _invalidate_dependent_work(turn: TaskStep, source: str) -> None:
    work = turn.work
    outdated = [phase for phase in work.plan if phase.state == "verified" and source in phase.proof.sources]
    for phase in outdated:
        phase.state = "invalidated"
    artifacts = [name for proof in (*(phase.proof for phase in outdated), work.in_hand) for name in proof.artifacts]
    for name in artifacts:
        work.artifacts[name].outdated = True
    claimed = work.claim
    work.claim = None
    withdrawn = withdraw_open_proposals(turn.task, work, source)
    turn.requests += withdrawn
    if not (outdated or artifacts or withdrawn or claimed):
        return
    lines = [f"{shorten(source, 300)} has changed.", *(f"To be done again: {phase.title}" for phase in outdated)]
    lines += [f"Outdated: {name}" for name in dict.fromkeys(artifacts)]
    text = "\n".join(lines + ["The card that waits is withdrawn."] * bool(withdrawn))
    turn.add_event("invalidated", text)
    turn.notify("invalidated", text)
    turn.add_checkpoint()
    if (outdated or withdrawn or claimed) and turn.count_repeat("outdated", source):
        raise TaskBlocked(
            f"{shorten(source, 300)} keeps changing: it has outdated the work three times.", retryable=True
        )


def recheck_task_proposal(db: Database, reader: TaskReader, asked: Recheck, now: datetime) -> RecheckResult:
    """Stores nothing. A task whose action was not done reads its sources again by itself. Raises Unreadable."""
    run = int(asked.subject.split(":")[1])
    contract = asked.mandate.spec.contract
    with db.read() as session:
        task = session.exec(select(Task).where(Task.mandate == asked.mandate.id, Task.run == run)).first()
    if task is None or contract is None:
        return asked.result("false", "Its task is no longer there.")
    turn = TaskStep(db, task, now)
    turn.contract = contract
    readings = asked.basis.readings if asked.basis and asked.basis.readings is not None else turn.work.source_hashes
    try:
        found = reader.read(turn, [spec_for_source(turn, source) for source in readings])
    except OutOfScope as error:
        return asked.result("false", error.cause)
    for source, fresh in found.items():
        if isinstance(fresh, OutOfScope):
            return asked.result("false", fresh.cause)
        if isinstance(fresh, Snapshot) and fresh.content_hash != readings.get(source):
            return asked.result("false", _describe_difference(turn.load_snapshot(source), fresh))
    for source, fresh in found.items():
        if isinstance(fresh, SourceError):
            raise SourceError(f"{shorten(mask_url(source), 150)}: {fresh}", wait=fresh.wait)
    return asked.result("same", f"{pluralise(len(found), 'source')} unchanged")


def _describe_difference(stored: Snapshot | None, fresh: Snapshot) -> str:
    changes = diff_lines(stored.text.splitlines(), fresh.text.splitlines()) if stored else []
    lines = (" → ".join(filter(None, (change.old, change.new or "(gone)"))) for change in changes[:5])
    return f"{shorten(mask_url(fresh.source), 150)}: {'; '.join(lines) or fresh.text[:300]}"
