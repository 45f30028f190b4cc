"""The dispatcher: leases the watches that are due, and sends their ids to Dramatiq in batches."""

import secrets
from collections import Counter
from collections.abc import Callable
from datetime import datetime, timedelta

import sqlalchemy as sa
from sqlmodel import Session, col, select

from shared.database import Database
from shared.jobs.poller import POLL_INTERVAL
from shared.tables import counters
from shared.tables.watches import Watch
from shared.values import utcnow
from worker.web.client import MAX_REQUESTS_PER_HOST

# Each batch reads all current leases, and leasing is serial so that the per-host limit holds across workers. That
# bounds the scale: a million watches every ten minutes would leave 30 ms for each batch of 50.
BATCH_SIZE = 50
CHECK_LEASE = timedelta(seconds=90)
MAX_LEASED = 2000  # more could not be checked before their leases expired

SendBatch = Callable[[list[int], str], object]

# Built once: building a statement costs more than running it.
_DUE = col(Watch.due_at) <= sa.bindparam("due_by")
# Written so that SQLite can only choose the index on `lease`. With any other index it reads nearly every watch.
_LEASE_IS_VALID = col(Watch.due_at) > sa.bindparam("now")
_SELECT_LEASED_HOSTS = select(Watch.host, _LEASE_IS_VALID & ~col(Watch.parked)).where(col(Watch.lease) > "")
_SELECT_MOST_OVERDUE = (
    select(Watch.id, Watch.host, Watch.lease)
    .where(_DUE, col(Watch.host).not_in(sa.bindparam("full", expanding=True)))
    .order_by(col(Watch.due_at))
    .limit(BATCH_SIZE)
    .with_for_update(skip_locked=True)
)
_TAKE_LEASE = (
    sa.update(Watch)
    .where(col(Watch.id).in_(sa.bindparam("ids", expanding=True)), _DUE)
    .values(expired_leases=col(Watch.expired_leases) + sa.case((col(Watch.lease).is_(None), 0), else_=1))
)


class Dispatcher:
    """Advances the due time only once per poll interval. Otherwise a steady load would produce batches of one."""

    def __init__(self, db: Database, send: SendBatch, clock: Callable[[], datetime] = utcnow) -> None:
        self._db = db
        self._send = send
        self._clock = clock
        self._due_by = clock()

    def dispatch_checks(self) -> bool:
        now = self._clock()
        if not self._due_by <= now < self._due_by + timedelta(seconds=POLL_INTERVAL):
            self._due_by = now
        return dispatch_batch(self._db, self._send, now, self._due_by)


def dispatch_batch(db: Database, send: SendBatch, now: datetime, due_by: datetime | None = None) -> bool:
    """Lease and send one batch. Return False if there was nothing to send."""
    due_by = due_by or now
    if not db.any_due(Watch.due_at, due_by):
        return False
    lease = secrets.token_hex(8)
    with db.write(lock="dispatch") as session:
        if not (ids := _select_batch(session, now, due_by)):
            return False
        values = {"lease": lease, "due_at": now + CHECK_LEASE, "wake_at": None, "parked": False}
        session.connection().execute(_TAKE_LEASE, {"ids": ids, "due_by": due_by, **values})
    try:
        send(ids, lease)
    except Exception:
        release_check_leases(db, [lease], now)
        raise
    return True


def release_check_leases(db: Database, leases: list[str], now: datetime, ids: list[int] | None = None) -> None:
    """Make these batches, or only `ids` within them, due again without waiting for their leases to expire."""
    held = sa.update(Watch).where(col(Watch.lease).in_(leases)).values(lease=None, due_at=now)
    with db.write() as session:
        session.exec(held if ids is None else held.where(col(Watch.id).in_(ids)))


def renew_check_lease(db: Database, lease: str, ids: list[int], parked: bool, now: datetime) -> set[int]:
    """Extend a lease on these watches. Return the ids of those that still had it."""
    held = sa.update(Watch).where(col(Watch.id).in_(ids), col(Watch.lease) == lease)
    with db.write() as session:
        return set(session.scalars(held.values(due_at=now + CHECK_LEASE, parked=parked).returning(col(Watch.id))))


def _select_batch(session: Session, now: datetime, due_by: datetime) -> list[int]:
    """Return the ids of the most overdue watches whose hosts are below the per-host limit, across all workers.

    A host with no leased watches may fill a whole batch, because the one worker that gets it limits its own requests.
    Otherwise each of the host's leased watches counts as one request.
    """
    connection = session.connection()
    busy = Counter(host for host, is_active in connection.execute(_SELECT_LEASED_HOSTS, {"now": now}) if is_active)
    if busy.total() >= MAX_LEASED:
        return []
    full = [host for host, requests in busy.items() if requests >= MAX_REQUESTS_PER_HOST]
    ids = []
    expired = 0
    for id_, host, old_lease in connection.execute(_SELECT_MOST_OVERDUE, {"due_by": due_by, "full": full}).all():
        if busy[host] < MAX_REQUESTS_PER_HOST:
            ids.append(id_)
            if busy[host]:
                busy[host] += 1
            expired += old_lease is not None
    counters.add_counts(session, now, claim_expired=expired)
    return ids
