"""Queues in database tables. Rows are leased in order within their lane, and retried until they are finished."""

import secrets
from datetime import datetime, timedelta
from functools import cache
from typing import Any, TypeVar

import sqlalchemy as sa
from sqlalchemy.orm import aliased
from sqlmodel import Session, col, func, select

from shared.database import Database, QueueRow

LEASE_DURATION = timedelta(seconds=30)
# A value for a row's `error`: it waits for its owner's consent, which does not count as a failure.
HELD_FOR_AUDIENCE = "held_for_audience"


Q = TypeVar("Q", bound=QueueRow)


def lease_due_rows(
    db: Database, table: type[Q], now: datetime, limit: int, lease: timedelta = LEASE_DURATION
) -> list[Q]:
    """Lease the due rows that are first in their lanes."""
    select_first, take_leases = _lease_statements(table)
    if not db.any_due(table.due_at, now):
        return []
    with db.engine.connect() as connection:
        if not (ids := connection.scalars(select_first, {"now": now, "most": limit}).all()):
            return []
    with db.write() as session:
        values = {"ids": ids, "now": now, "token": secrets.token_hex(8), "until": now + lease}
        return list(session.scalars(take_leases, values))


def finish_row(session: Session, row: QueueRow, **values: Any) -> bool:
    """Mark a leased row as finished. Return False if another process has taken over the lease."""
    return _release_lease(session, row, **{"due_at": None, "unsure": False, "error": "", "failures": 0} | values)


def postpone_row(session: Session, row: QueueRow, until: datetime, error: str = "", unsure: bool = False) -> bool:
    """Release a leased row until `until`. An `error` counts as a failure. Return False if the lease was lost."""
    failures = row.failures if error in ("", HELD_FOR_AUDIENCE) else row.failures + 1
    return _release_lease(
        session, row, due_at=until, error=error or row.error, failures=failures, unsure=row.unsure or unsure
    )


def _release_lease(session: Session, row: QueueRow, **values: Any) -> bool:
    values |= {"lease": None, "row": row.id, "token": row.lease}
    return session.connection().execute(_update_if_leased(type(row)), values).rowcount == 1


def _is_first_in_lane(table: type[QueueRow]) -> sa.ColumnElement[bool]:
    earlier = aliased(table)
    return ~sa.exists().where(
        col(earlier.lane) == table.lane, col(earlier.id) < table.id, col(earlier.due_at).is_not(None)
    )


# Each is built once for a table: building a statement costs more than running it.
@cache
def _lease_statements(table: type[QueueRow]) -> tuple[sa.Executable, sa.Executable]:
    due = col(table.due_at) <= sa.bindparam("now")
    select_first = (
        select(table.id).where(due, _is_first_in_lane(table)).order_by(col(table.due_at)).limit(sa.bindparam("most"))
    )
    take_leases = (
        sa.update(table)
        .where(col(table.id).in_(sa.bindparam("ids", expanding=True)), due)
        .values(
            lease=sa.bindparam("token"),
            due_at=sa.bindparam("until"),
            unsure=col(table.unsure) | col(table.lease).is_not(None),  # its last holder never reported back
        )
        .returning(table)
        .execution_options(synchronize_session=False)
    )
    return select_first, take_leases


@cache
def _update_if_leased(table: type[QueueRow]) -> sa.Executable:
    held = col(table.id) == sa.bindparam("row"), col(table.lease).is_not_distinct_from(sa.bindparam("token"))
    return sa.update(table).where(*held)


def oldest_queued_at(session: Session, table: type[QueueRow], *conditions: sa.ColumnElement[bool]) -> datetime | None:
    """Return when the oldest row that is first in its lane was queued. Skip rows that wait for consent."""
    # Written as a range, so that SQLite uses the index and does not read the finished rows.
    unfinished = col(table.due_at) > datetime.fromisoformat("1970-01-01T00:00Z")
    waiting = unfinished, col(table.error) != HELD_FOR_AUDIENCE, _is_first_in_lane(table)
    return session.exec(select(func.min(table.created_at)).where(*waiting, *conditions)).one()
