"""Which tasks are running or have lately ended, and a line for each."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta

import sqlalchemy as sa
from sqlmodel import col, select

from bot.drawing.blocks import Json, line
from bot.revisions import history_start
from bot.tasks.drawing.tasks import draw_line
from shared.database import Database
from shared.errors import Problem
from shared.gate_client import GateClient
from shared.mandates import Mandate, Scope
from shared.tables.tasks import Task
from shared.tasks import ENDED
from shared.values import utcnow
from shared.watches import TASK

LATELY = timedelta(days=1)
MOST = 25
MOST_ASKED = 100  # the gate's search finds no mandate that has ended, so it is asked for each


def lines(
    db: Database, gate: GateClient, mandates: Sequence[Mandate], zone: str, since: datetime | None = None
) -> list[Json]:
    """The running tasks of these mandates, and then those that have lately ended: the newest 25, and a count."""
    by_id = {one.id: one for one in mandates if one.spec.contract}
    active = [one.id for one in by_id.values() if one.active]
    running = col(Task.state).not_in(ENDED) & col(Task.mandate).in_(active)
    which = col(Task.mandate).in_(by_id) & (running | (col(Task.changed_at) > (since or utcnow() - LATELY)))
    for mandate in by_id.values():
        if mandate.spec.runs and (start := history_start(gate, mandate)):
            which &= (col(Task.mandate) != mandate.id) | (col(Task.created_at) >= start.since)
    with db.read() as session:
        tasks = session.exec(select(Task).where(which).order_by(~running, col(Task.id).desc()).limit(MOST)).all()
        more = session.exec(select(sa.func.count()).select_from(Task).where(which)).one() - len(tasks)
    drawn = [draw_line(by_id[task.mandate], task, zone) for task in tasks]
    return [one for one in (*drawn, line(f"And {more:,} more.") if more > 0 else None) if one]


def with_tasks(db: Database, gate: GateClient, scope: Scope, lately: timedelta = LATELY) -> list[Mandate]:
    """The mandates in this scope that have tasks, with those of typed tasks that have lately ended."""
    found = [one for tasks in (True, False) for one in gate.mandates(scope.model_copy(update={"tasks": tasks}))]
    ended = select(Task.mandate).where(Task.run == 0, col(Task.state).in_(ENDED), Task.changed_at > utcnow() - lately)
    with db.read() as session:
        ids = session.exec(ended.order_by(col(Task.owner) != scope.owner, col(Task.id).desc()).limit(MOST_ASKED)).all()
    for id_ in set(ids) - {one.id for one in found}:
        with suppress(Problem):
            mandate = gate.mandate(id_)
            if mandate.spec.source == TASK and (mandate.owner == scope.owner or mandate.channel in scope.channels):
                found.append(mandate)
    return [one for one in found if one.spec.contract]
