"""List the tasks that are running or have recently ended."""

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
_MAX_ENDED_LOOKUPS = 100  # the gate's search omits ended mandates, so each needs its own request


def list_task_lines(
    db: Database, gate: GateClient, mandates: Sequence[Mandate], zone: str, since: datetime | None = None
) -> list[Json]:
    """Return a line for each of these mandates' tasks, running ones first. Tasks beyond the limit are only counted."""
    by_id = {mandate.id: mandate for mandate in mandates if mandate.spec.contract}
    active = [mandate.id for mandate in by_id.values() if mandate.active]
    running = col(Task.state).not_in(ENDED_STATES) & col(Task.mandate).in_(active)
    condition = col(Task.mandate).in_(by_id) & (running | (col(Task.changed_at) > (since or utcnow() - _RECENT_PERIOD)))
    for mandate in by_id.values():
        if mandate.spec.runs_tasks and (start := visible_history_start(gate, mandate)):
            condition &= (col(Task.mandate) != mandate.id) | (col(Task.created_at) >= start.since)
    with db.read() as session:
        tasks = session.exec(
            select(Task).where(condition).order_by(~running, col(Task.id).desc()).limit(MAX_LISTED_TASKS)
        ).all()
        more = session.exec(select(sa.func.count()).select_from(Task).where(condition)).one() - len(tasks)
    lines = [render_task_line(by_id[task.mandate], task, zone) for task in tasks]
    if more > 0:
        lines.append(line(f"And {more:,} more."))
    return [task_line for task_line in lines if task_line]


def find_task_mandates(
    db: Database, gate: GateClient, scope: SearchScope, period: timedelta = _RECENT_PERIOD
) -> list[Mandate]:
    """Return the mandates in this scope that have tasks, including those of `/task` requests that ended recently."""
    mandates = [
        mandate
        for is_task in (True, False)
        for mandate in gate.search_mandates(scope.model_copy(update={"tasks": is_task}))
    ]
    ended = select(Task.mandate).where(
        Task.run == 0, col(Task.state).in_(ENDED_STATES), Task.changed_at > utcnow() - period
    )
    with db.read() as session:
        ids = session.exec(
            ended.order_by(col(Task.owner) != scope.owner, col(Task.id).desc()).limit(_MAX_ENDED_LOOKUPS)
        ).all()
    for id_ in set(ids) - {mandate.id for mandate in mandates}:
        with suppress(UserError):
            mandate = gate.get_mandate(id_)
            if mandate.spec.source == TASK_SOURCE and (
                mandate.owner == scope.owner or mandate.channel in scope.channels
            ):
                mandates.append(mandate)
    return [mandate for mandate in mandates if mandate.spec.contract]
