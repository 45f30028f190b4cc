"""Polling through one connection: a few watches at a time, and at a rate that holds across all workers."""

import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from datetime import datetime, timedelta
from functools import partial

from shared.actions import Action
from shared.changes import Change
from shared.connections import Connection
from shared.database import Database, insert_new
from shared.errors import UserError
from shared.gate_client import GateClient, GateUnavailable
from shared.inquiries import WritesQuery
from shared.tables import ConnectionState
from shared.values import utcnow
from shared.watches import Spec
from worker.failures import SourceAuthError, SourceError, SourceRateLimitError
from worker.services import get_reader_class
from worker.services.base import OutdatedChange, PollResult
from worker.sources.base import Item
from worker.web.client import MAX_QUEUE_WAIT, defer_if_late


class ConnectionPoller:
    def __init__(self, db: Database, name: str, connection: Connection, gate: GateClient | None = None) -> None:
        kind = get_reader_class(connection.kind)
        written = partial(_load_own_writes, gate if connection.approvers else None, name)
        self._reader = kind(connection, partial(wait_for_rate_limit, db, name, kind.request_interval), written)
        self._pool = ThreadPoolExecutor(2, name)
        self._last_rejection: tuple[float, SourceError] | None = None

    def poll(
        self, spec: Spec, position: str | None, seen: Callable[[], list[Item]], read: Callable[[], None] = lambda: None
    ) -> Future[PollResult]:
        """`read` is called if it succeeds."""
        return self._pool.submit(self._poll, spec, position, seen, read, time.monotonic())

    def reread_item(self, spec: Spec, position: str, change: Change, now: datetime) -> Future[Change | OutdatedChange]:
        return self._pool.submit(self._reader.read_again, spec, position, change, now)

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)

    def _poll(
        self, spec: Spec, position: str | None, seen: Callable[[], list[Item]], read: Callable[[], None], asked: float
    ) -> PollResult:
        if self._last_rejection and self._last_rejection[0] > asked:  # what waited behind a refusal would get the same
            raise self._last_rejection[1]
        defer_if_late(asked)
        try:
            poll = self._reader.poll(spec, position, seen, utcnow())
        except (SourceAuthError, SourceRateLimitError) as error:
            self._last_rejection = time.monotonic(), error
            raise
        read()
        return poll


def wait_for_rate_limit(db: Database, connection: str, spacing: float) -> None:
    """Returns when the next request through this connection may be made."""
    if not spacing:
        return
    with db.write() as session:
        insert_new(session, ConnectionState(name=connection))
        state, now = session.get_one(ConnectionState, connection, with_for_update=True), utcnow()
        turn = min(max(state.free_at or now, now), now + timedelta(seconds=MAX_QUEUE_WAIT))
        state.free_at = turn + timedelta(seconds=spacing)
    time.sleep((turn - now).total_seconds())


def _load_own_writes(gate: GateClient | None, connection: str, since: datetime) -> list[Action]:
    try:
        return gate.recent_writes(WritesQuery(connection=connection, since=since)) if gate else []
    except (GateUnavailable, UserError) as error:
        raise SourceError(f"its changes cannot be told from Watchgate's own writes, since {error}.") from None
