"""Repairing waits that were stored while the clock was ahead.

Each kind of wait has a longest length. A time beyond that was written by a wrong clock, and is pulled in. Work that
is woken too early does no harm: it finds that it has to wait, and stores a new time.
"""

from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sa
from sqlmodel import Session

CLOCK_REPAIR_MARGIN = timedelta(minutes=1)  # for clocks of several machines that differ a little
MAX_LEASE = timedelta(minutes=5)
MAX_QUEUE_WAIT = timedelta(hours=25)  # quiet hours on the day that summer time ends, or the longest Retry-After


def clamp_times(session: Session, column: Any, latest: datetime, to: datetime, *where: Any) -> int:
    """Set `column` to `to` wherever it is beyond `latest`. Returns the number of rows."""
    table = column.expression.table
    too_late = (column > latest + CLOCK_REPAIR_MARGIN, *where)
    connection = session.connection()
    if connection.execute(sa.select(column).where(*too_late).limit(1)).first() is None:
        return 0
    return connection.execute(sa.update(table).where(*too_late).values({column.name: to})).rowcount


def repair_wait(session: Session, due: Any, lease: Any, longest: timedelta, now: datetime, *where: Any) -> int:
    """`due` is the time of a row's next turn, or the end of its lease, whose holder may still be at work."""
    leased = clamp_times(session, due, now + MAX_LEASE, now + CLOCK_REPAIR_MARGIN, lease.is_not(None))
    return leased + clamp_times(session, due, now + longest, now, lease.is_(None), *where)


def repair_queues(session: Session, metadata: sa.MetaData, now: datetime, went_back: bool = False) -> int:
    """For each table of `shared.jobs.queue`. If the clock is known to have gone back, no wait is trusted."""
    repaired = 0
    for table in metadata.tables.values():
        if "lane" in table.c and "due_at" in table.c:
            due = table.c.due_at
            lease = table.c.lease
            created = table.c.created_at
            repaired += repair_wait(session, due, lease, timedelta() if went_back else MAX_QUEUE_WAIT, now)
            repaired += clamp_times(session, due, now, now, lease.is_(None), created > now + CLOCK_REPAIR_MARGIN)
            clamp_times(session, created, now, now, due.is_not(None))
    return repaired
