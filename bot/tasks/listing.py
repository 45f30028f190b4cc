"""Which tasks are running or have lately ended, and a line for each."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta

import sqlalchemy as sa
from sqlmodel import col, select

from bot.revisions import visible_history_start
from bot.tasks.views import render_task_line
from bot.views.blocks import Json, line
from shared.database import Database
from shared.errors import UserError
from shared.protocol.client import GateClient
from shared.protocol.mandates import Mandate, SearchScope
from shared.tables.tasks import Task
from shared.tasks import ENDED_STATES
from shared.values import utcnow
from shared.watches import TASK_SOURCE

_RECENT_PERIOD = timedelta(days=1)
MAX_LISTED_TASKS = 25
_MAX_ENDED_LOOKUPS = 100  # the gate's search finds no mandate that has ended, so it is asked for each


def list_task_lines(
    db: Database, gate: GateClient, mandates: Sequence[Mandate], zone: str, since: datetime | None = None
) -> list[Json]:
    """The running tasks of these mandates, and then those that have lately ended: the newest 25, and a count."""
    by_id = {one.id: one for one in mandates if one.spec.contract}
    active = [one.id for one in by_id.values() if one.active]
    running = col(Task.state).not_in(ENDED_STATES) & col(Task.mandate).in_(active)
    which = col(Task.mandate).in_(by_id) & (running | (col(Task.changed_at) > (since or utcnow() - _RECENT_PERIOD)))
    for mandate in by_id.values():
        if mandate.spec.is_notion_queue and (start := visible_history_start(gate, mandate)):
            which &= (col(Task.mandate) != mandate.id) | (col(Task.created_at) >= start.since)
    with db.read() as session:
        tasks = session.exec(
            select(Task).where(which).order_by(~running, col(Task.id).desc()).limit(MAX_LISTED_TASKS)
        ).all()
        more = session.exec(select(sa.func.count()).select_from(Task).where(which)).one() - len(tasks)
    drawn = [render_task_line(by_id[task.mandate], task, zone) for task in tasks]
    return [one for one in (*drawn, line(f"And {more:,} more.") if more > 0 else None) if one]


def find_task_mandates(
    db: Database, gate: GateClient, scope: SearchScope, lately: timedelta = _RECENT_PERIOD
) -> list[Mandate]:
    """The mandates in this scope that have tasks, with those of typed tasks that have lately ended."""
    found = [one for tasks in (True, False) for one in gate.search_mandates(scope.model_copy(update={"tasks": tasks}))]
    ended = select(Task.mandate).where(
        Task.run == 0, col(Task.state).in_(ENDED_STATES), Task.changed_at > utcnow() - lately
    )
    with db.read() as session:
        ids = session.exec(
            ended.order_by(col(Task.owner) != scope.owner, col(Task.id).desc()).limit(_MAX_ENDED_LOOKUPS)
        ).all()
    for id_ in set(ids) - {one.id for one in found}:
        with suppress(UserError):
            mandate = gate.get_mandate(id_)
            if mandate.spec.source == TASK_SOURCE and (
                mandate.owner == scope.owner or mandate.channel in scope.channels
            ):
                found.append(mandate)
    return [one for one in found if one.spec.contract]
