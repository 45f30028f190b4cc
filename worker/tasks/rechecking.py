"""The fresh check of a task's approved proposal: are its sources as they were when it was proposed?"""

from datetime import datetime

from sqlmodel import select

from shared.addresses import without_secrets
from shared.database import Database
from shared.rechecks import Recheck, RecheckResult
from shared.tables.tasks import Task
from shared.text import count, shorten
from worker.failures import Unreadable
from worker.sources.diff import changed_lines
from worker.tasks.reading import Reader, spec_of
from worker.tasks.snapshots import Snapshot
from worker.tasks.states import Outside
from worker.tasks.turn import Turn


def recheck(db: Database, reader: Reader, asked: Recheck, now: datetime) -> RecheckResult:
    """Stores nothing. A task whose action was not done reads its sources again by itself. Raises Unreadable."""
    run, contract = int(asked.subject.split(":")[1]), asked.mandate.spec.contract
    with db.read() as session:
        task = session.exec(select(Task).where(Task.mandate == asked.mandate.id, Task.run == run)).first()
    if task is None or contract is None:
        return asked.answer("false", "Its task is no longer there.")
    turn = Turn(db, task, now)
    turn.contract = contract
    readings = asked.basis.readings if asked.basis and asked.basis.readings is not None else turn.work.readings
    try:
        found = reader.read(turn, [spec_of(turn, source) for source in readings])
    except Outside as error:
        return asked.answer("false", error.cause)
    for source, fresh in found.items():
        if isinstance(fresh, Outside):
            return asked.answer("false", fresh.cause)
        if isinstance(fresh, Snapshot) and fresh.digest != readings.get(source):
            return asked.answer("false", _difference(turn.snapshot(source), fresh))
    for source, fresh in found.items():
        if isinstance(fresh, Unreadable):
            raise Unreadable(f"{shorten(without_secrets(source), 150)}: {fresh}", wait=fresh.wait)
    return asked.answer("same", f"{count(len(found), 'source')} unchanged")


def _difference(stored: Snapshot | None, fresh: Snapshot) -> str:
    changes = changed_lines(stored.text.splitlines(), fresh.text.splitlines()) if stored else []
    lines = (" → ".join(filter(None, (change.old, change.new or "(gone)"))) for change in changes[:5])
    return f"{shorten(without_secrets(fresh.source), 150)}: {'; '.join(lines) or fresh.text[:300]}"
