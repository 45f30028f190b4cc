"""Repairing waits that were stored while the clock was ahead.

Each kind of wait has a longest length. A time beyond that was written by a wrong clock, and is pulled in. Work that
is woken too early does no harm: it finds that it has to wait, and stores a new time.
"""

from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sa
from sqlmodel import Session

SLACK = timedelta(minutes=1)  # for clocks of several machines that differ a little
LONGEST_LEASE = timedelta(minutes=5)
A_DAY = timedelta(hours=25)  # quiet hours on the day that summer time ends, or the longest Retry-After


def pull_in(session: Session, column: Any, latest: datetime, to: datetime, *where: Any) -> int:
    """Set `column` to `to` wherever it is beyond `latest`. Returns the number of rows."""
    table = column.expression.table
    too_late = (column > latest + SLACK, *where)
    connection = session.connection()
    if connection.execute(sa.select(column).where(*too_late).limit(1)).first() is None:
        return 0
    return connection.execute(sa.update(table).where(*too_late).values({column.name: to})).rowcount


def repair_wait(session: Session, due: Any, lease: Any, longest: timedelta, now: datetime, *where: Any) -> int:
    """`due` is the time of a row's next turn, or the end of its lease, whose holder may still be at work."""
    leased = pull_in(session, due, now + LONGEST_LEASE, now + SLACK, lease.is_not(None))
    return leased + pull_in(session, due, now + longest, now, lease.is_(None), *where)


def repair_queues(session: Session, metadata: sa.MetaData, now: datetime, went_back: bool = False) -> int:
    """For each table of `shared.queues`. If the clock is known to have gone back, no wait is trusted."""
    repaired = 0
    for table in metadata.tables.values():
        if "lane" in table.c and "due_at" in table.c:
            due, lease, created = table.c.due_at, table.c.lease, table.c.created_at
            repaired += repair_wait(session, due, lease, timedelta() if went_back else A_DAY, now)
            repaired += pull_in(session, due, now, now, lease.is_(None), created > now + SLACK)
            pull_in(session, created, now, now, due.is_not(None))
    return repaired
