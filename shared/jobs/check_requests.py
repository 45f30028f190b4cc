"""Request checks from outside the worker, and wait for their results."""

import json
import time
from collections.abc import Iterator
from datetime import datetime, timedelta

import sqlalchemy as sa
from sqlmodel import Session, col, func, select
from sqlmodel.sql.sqltypes import UTCDateTime

from shared.database import Database
from shared.errors import UserError
from shared.tables.queues import Heartbeat
from shared.tables.watches import UNJUDGED_OUTCOMES, ChangeRow, CheckRow, Watch
from shared.values import utcnow

HEARTBEAT_TIMEOUT = timedelta(seconds=10)
NO_WORKER = "No worker is running, so nothing can be checked. Start one with `watchgate up`."


def is_worker_alive(db: Database, now: datetime) -> bool:
    with db.read() as session:
        return session.exec(select(Heartbeat.worker).where(Heartbeat.at > now - HEARTBEAT_TIMEOUT)).first() is not None


def request_checks(db: Database, ids: list[int] | None, now: datetime) -> dict[int, int]:
    """Make these active watches (or all) due now. Return the number that each watch's next check will have.

    This cancels the lease of a running check, which may have read the source before the request was made. Changes that
    wait for the model are retried now too.
    """
    due = sa.update(Watch).where(col(Watch.state) == "active").values(due_at=now, lease=None)
    judging_waits = col(Watch.judge_at).is_not(None) & col(Watch.judge_lease).is_(None)
    due = due.values(judge_at=sa.case((judging_waits, sa.literal(now, UTCDateTime())), else_=col(Watch.judge_at)))
    if ids is not None:
        due = due.where(col(Watch.id).in_(ids))
    with db.write() as session:
        numbers = {id_: checks + 1 for id_, checks in session.exec(due.returning(col(Watch.id), col(Watch.checks)))}
        force_refetch(session, ids)
    return numbers


def force_refetch(session: Session, ids: list[int] | None) -> None:
    """Make the next request of these watches (or all) unconditional. Some servers return 304 even after a change."""
    conditional = col(Watch.cursor).contains('"etag"') | col(Watch.cursor).contains('"last_modified"')
    query = select(Watch.id, Watch.cursor).where(conditional).order_by(col(Watch.id)).with_for_update()
    if ids is not None:
        query = query.where(col(Watch.id).in_(ids))
    cursors = [
        {"id": id_, "cursor": json.dumps(json.loads(cursor or "{}") | {"refetch": True})}
        for id_, cursor in session.exec(query)
    ]
    if cursors:
        session.exec(sa.update(Watch), params=cursors)


def await_checks(db: Database, requested: dict[int, int]) -> Iterator[tuple[Watch, CheckRow | None]]:
    """Yield each watch with its check, once the check is recorded and no judging is running or due.

    The check is None for a watch that was paused or ended meanwhile.
    """
    waiting = dict(requested)
    while waiting:
        if not is_worker_alive(db, utcnow()):
            raise UserError(NO_WORKER)
        ids = sorted(waiting)[:500]
        finished = []
        with db.read() as session:
            judging = col(Watch.judge_lease).is_not(None) | (col(Watch.judge_at) <= utcnow())
            progress = select(Watch.id, Watch.checks, col(Watch.state), judging).where(col(Watch.id).in_(ids))
            numbers = {
                id_: waiting.pop(id_)
                for id_, checks, state, is_judging in session.exec(progress).all()
                if (checks >= waiting[id_] and not is_judging) or state != "active"
            }
            if numbers:
                is_requested_check = (col(CheckRow.watch_id) == Watch.id) & (
                    col(CheckRow.number) == sa.case(numbers, value=Watch.id)
                )
                rows = select(Watch, CheckRow).outerjoin(CheckRow, is_requested_check).where(col(Watch.id).in_(numbers))
                finished = list(session.exec(rows.order_by(col(Watch.id))))
        yield from finished
        if not finished:
            time.sleep(0.05)


def count_unjudged(db: Database, ids: list[int]) -> dict[int, int]:
    """Return the number of unjudged changes of each watch."""
    waiting = select(ChangeRow.watch_id, func.count()).where(col(ChangeRow.fate).in_(UNJUDGED_OUTCOMES))
    with db.read() as session:
        return dict(
            session.exec(waiting.where(col(ChangeRow.watch_id).in_(ids)).group_by(col(ChangeRow.watch_id))).all()
        )
