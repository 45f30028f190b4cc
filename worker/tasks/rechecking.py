"""The fresh check of a task's approved proposal: are its sources as they were when it was proposed?"""

from datetime import datetime

from sqlmodel import select

from shared.addresses import mask_url
from shared.database import Database
from shared.rechecks import Recheck, RecheckResult
from shared.tables.tasks import Task
from shared.text import pluralise, shorten
from worker.failures import SourceError
from worker.sources.diff import diff_lines
from worker.tasks.reading import TaskReader, spec_for_source
from worker.tasks.snapshots import Snapshot
from worker.tasks.states import OutOfScope
from worker.tasks.turn import TaskStep


def recheck_task_proposal(db: Database, reader: TaskReader, asked: Recheck, now: datetime) -> RecheckResult:
    """Stores nothing. A task whose action was not done reads its sources again by itself. Raises Unreadable."""
    run, contract = int(asked.subject.split(":")[1]), asked.mandate.spec.contract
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
