"""When Watchgate was running, so that a digest can say when it was not."""

from datetime import datetime, timedelta
from itertools import pairwise

from sqlmodel import col, select

from shared.checks import is_worker_alive
from shared.database import Database
from shared.tables.digests import Uptime

MIN_DOWNTIME = timedelta(minutes=5)  # anything shorter passes for a restart

TimeSpan = tuple[datetime, datetime]


def record_uptime(db: Database, now: datetime) -> None:
    if is_worker_alive(db, now):
        with db.write(lock="uptime") as session:
            last = session.exec(select(Uptime).order_by(col(Uptime.since).desc()).limit(1)).first()
            if last and now - last.until <= MIN_DOWNTIME:
                last.until = max(last.until, now)
            else:
                session.add(Uptime(since=now, until=now))


def find_downtime(db: Database, since: datetime, now: datetime) -> list[TimeSpan]:
    """Their parts within this period."""
    with db.read() as session:
        ups = [(up.since, up.until) for up in session.exec(select(Uptime).order_by(col(Uptime.since)))]
    gaps = [
        (before[1], after[0]) for before, after in pairwise([*ups, (now, now)]) if after[0] - before[1] > MIN_DOWNTIME
    ]
    return [(max(start, since), end) for start, end in gaps if end - max(start, since) > timedelta(minutes=1)]
