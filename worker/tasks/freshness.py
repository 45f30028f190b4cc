"""Reread the sources that a task's work depends on, and invalidate the work when they have changed.

This happens between steps, and once more just before an approved proposal is carried out.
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


def refresh_sources(step: TaskStep, reader: TaskReader) -> bool:
    """Reread the next batch of unchecked sources. Return True once none is left."""
    work = step.work
    if work.resumed:
        work.resumed = False
        mark_sources_unchecked(step)
        step.add_event("resumed", f"{pluralise(len(work.unchecked), 'source')} to be read again.")
    failed = apply_snapshots(step, read_unchecked_sources(step, reader))
    if failed:
        source, error = next(iter(failed.items()))
        work.unchecked.append(source)
        cause = f"The work relies on {source}, which could not be read again: {error}"
        raise StepError(cause, source, retryable=True, delay=max(_RETRY_DELAY, error.wait))
    return not work.unchecked


def mark_sources_unchecked(step: TaskStep) -> None:
    work = step.work
    work.unchecked = list(
        dict.fromkeys([*work.relied_on_sources, *(source for effect in work.effects for source in effect.reach)])
    )
    work.checked_at = step.now


def read_unchecked_sources(step: TaskStep, reader: TaskReader) -> dict[str, Snapshot | SourceError | OutOfScope]:
    sources = step.work.unchecked[:_MAX_READS_PER_STEP]
    step.work.unchecked = step.work.unchecked[_MAX_READS_PER_STEP:]
    return reader.read(step, [spec_for_source(step, source) for source in sources])


def apply_snapshots(step: TaskStep, results: dict[str, Snapshot | SourceError | OutOfScope]) -> dict[str, SourceError]:
    """Apply the results of a read, and return the errors of the sources that could not be read."""
    for source, result in results.items():
        if isinstance(result, Snapshot):
            apply_snapshot(step, result)
        elif isinstance(result, OutOfScope):
            apply_snapshot(step, Snapshot.from_text(source, result.cause, missing=True, marks={}))
    return {source: result for source, result in results.items() if isinstance(result, SourceError)}


def apply_snapshot(step: TaskStep, new: Snapshot) -> bool:
    """Store a new snapshot of a source. Return whether someone else has changed it since it was last read."""
    work = step.work
    source = new.source
    step.reset_repeats("error", source)  # the source is reachable again
    known = work.sources.get(source)
    own_effects = [effect for effect in work.effects if source in effect.reach]
    if known and known.digest == new.content_hash and not own_effects:
        return False
    old = step.load_snapshot(source)
    step.snapshots[source] = new
    changed_by_others = old is not None and effects.has_external_change(old, new, own_effects)
    for effect in own_effects:
        effects.record_read_back(effect, new)
    if known is None:
        work.sources[source] = SourceState(digest=new.content_hash, missing=new.missing)
    elif known.digest != new.content_hash:
        known.digest = new.content_hash
        known.missing = new.missing
        known.unread = known.unread or changed_by_others
        work.shown = [page for page in work.shown if page.source != source]
        step.add_event(
            "changed", f"{source} has changed{'' if changed_by_others else ', which is taken to be our own action'}."
        )
    if changed_by_others and source in work.relied_on_sources:
        _invalidate_dependent_work(step, source)
    return changed_by_others


def _invalidate_dependent_work(step: TaskStep, source: str) -> None:
    work = step.work
    outdated = [phase for phase in work.plan if phase.state == "verified" and source in phase.proof.sources]
    for phase in outdated:
        phase.state = "invalidated"
    artifacts = [name for proof in (*(phase.proof for phase in outdated), work.in_hand) for name in proof.artifacts]
    for name in artifacts:
        work.artifacts[name].outdated = True
    claimed = work.claim
    work.claim = None
    withdrawn = withdraw_open_proposals(step.task, work, source)
    step.requests += withdrawn
    if not (outdated or artifacts or withdrawn or claimed):
        return
    lines = [f"{shorten(source, 300)} has changed.", *(f"To be done again: {phase.title}" for phase in outdated)]
    lines += [f"Outdated: {name}" for name in dict.fromkeys(artifacts)]
    if withdrawn:
        lines.append("The card that waits is withdrawn.")
    text = "\n".join(lines)
    step.add_event("invalidated", text)
    step.notify("invalidated", text)
    step.add_checkpoint()
    if (outdated or withdrawn or claimed) and step.count_repeat("outdated", source):
        raise TaskBlocked(
            f"{shorten(source, 300)} keeps changing: the work had to be redone three times.", retryable=True
        )


def recheck_task_proposal(db: Database, reader: TaskReader, recheck: Recheck, now: datetime) -> RecheckResult:
    """Check that an approved proposal's sources are unchanged. Raise SourceError if one cannot be read.

    Nothing is stored: if the action is stopped, the task rereads its sources itself.
    """
    run = int(recheck.subject.split(":")[1])
    contract = recheck.mandate.spec.contract
    with db.read() as session:
        task = session.exec(select(Task).where(Task.mandate == recheck.mandate.id, Task.run == run)).first()
    if task is None or contract is None:
        return recheck.result("false", "Its task is no longer there.")
    step = TaskStep(db, task, now)
    step.contract = contract
    readings = (
        recheck.basis.readings if recheck.basis and recheck.basis.readings is not None else step.work.source_hashes
    )
    try:
        found = reader.read(step, [spec_for_source(step, source) for source in readings])
    except OutOfScope as error:
        return recheck.result("false", error.cause)
    for source, fresh in found.items():
        if isinstance(fresh, OutOfScope):
            return recheck.result("false", fresh.cause)
        if isinstance(fresh, Snapshot) and fresh.content_hash != readings.get(source):
            return recheck.result("false", _describe_difference(step.load_snapshot(source), fresh))
    for source, fresh in found.items():
        if isinstance(fresh, SourceError):
            raise SourceError(f"{shorten(mask_url(source), 150)}: {fresh}", wait=fresh.wait)
    return recheck.result("same", f"{pluralise(len(found), 'source')} unchanged")


def _describe_difference(stored: Snapshot | None, fresh: Snapshot) -> str:
    changes = diff_lines(stored.text.splitlines(), fresh.text.splitlines()) if stored else []
    lines = (" → ".join(filter(None, (change.old, change.new or "(gone)"))) for change in changes[:5])
    return f"{shorten(mask_url(fresh.source), 150)}: {'; '.join(lines) or fresh.text[:300]}"
