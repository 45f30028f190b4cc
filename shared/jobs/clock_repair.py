"""Repair due times that were stored while the clock was ahead.

Each kind of wait has a maximum length. A time beyond that must come from a wrong clock, and is brought forward. Waking
work too early does no harm: it finds that it has to wait, and stores a new time.
"""

from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sa
from sqlmodel import Session

CLOCK_REPAIR_MARGIN = timedelta(minutes=1)  # allows for small differences between the clocks of several machines
MAX_LEASE = timedelta(minutes=5)
MAX_QUEUE_WAIT = timedelta(hours=25)  # quiet hours on the day that summer time ends, or the longest Retry-After


def clamp_times(session: Session, column: Any, latest: datetime, to: datetime, *where: Any) -> int:
    """Set `column` to `to` wherever it is later than `latest`. Return the number of rows changed."""
    table = column.expression.table
    too_late = (column > latest + CLOCK_REPAIR_MARGIN, *where)
    connection = session.connection()
    if connection.execute(sa.select(column).where(*too_late).limit(1)).first() is None:
        return 0
    return connection.execute(sa.update(table).where(*too_late).values({column.name: to})).rowcount


def repair_wait(session: Session, due: Any, lease: Any, max_wait: timedelta, now: datetime, *where: Any) -> int:
    """Repair `due`, which holds when a row is next due or, if it is leased, when the lease expires.

    A lease is shortened but not ended, since its holder may still be working.
    """
    leased = clamp_times(session, due, now + MAX_LEASE, now + CLOCK_REPAIR_MARGIN, lease.is_not(None))
    return leased + clamp_times(session, due, now + max_wait, now, lease.is_(None), *where)


def repair_queues(session: Session, metadata: sa.MetaData, now: datetime, went_back: bool = False) -> int:
    """Repair every queue table. If the clock is known to have gone back, make all waiting rows due now."""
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
