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
from shared.errors import Problem
from shared.gate_client import GateClient, GateUnavailable
from shared.inquiries import Writes
from shared.tables import ConnectionState
from shared.values import utcnow
from shared.watches import Spec
from worker.failures import Refusal, Throttled, Unreadable
from worker.services import service
from worker.services.base import Outdated, Poll
from worker.sources.base import Item
from worker.web.client import TURN_WITHIN, check_turn


class Poller:
    def __init__(self, db: Database, name: str, connection: Connection, gate: GateClient | None = None) -> None:
        kind = service(connection.kind)
        written = partial(_written, gate if connection.approvers else None, name)
        self._service = kind(connection, partial(take_turn, db, name, kind.spacing), written)
        self._pool = ThreadPoolExecutor(2, name)
        self._halted: tuple[float, Unreadable] | None = None

    def poll(
        self, spec: Spec, position: str | None, seen: Callable[[], list[Item]], read: Callable[[], None] = lambda: None
    ) -> Future[Poll]:
        """`read` is called if it succeeds."""
        return self._pool.submit(self._poll, spec, position, seen, read, time.monotonic())

    def read_again(self, spec: Spec, position: str, change: Change, now: datetime) -> Future[Change | Outdated]:
        return self._pool.submit(self._service.read_again, spec, position, change, now)

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)

    def _poll(
        self, spec: Spec, position: str | None, seen: Callable[[], list[Item]], read: Callable[[], None], asked: float
    ) -> Poll:
        if self._halted and self._halted[0] > asked:  # what waited behind a refusal would get the same
            raise self._halted[1]
        check_turn(asked)
        try:
            poll = self._service.poll(spec, position, seen, utcnow())
        except (Refusal, Throttled) as error:
            self._halted = time.monotonic(), error
            raise
        read()
        return poll


def take_turn(db: Database, connection: str, spacing: float) -> None:
    """Returns when the next request through this connection may be made."""
    if not spacing:
        return
    with db.write() as session:
        insert_new(session, ConnectionState(name=connection))
        state, now = session.get_one(ConnectionState, connection, with_for_update=True), utcnow()
        turn = min(max(state.free_at or now, now), now + timedelta(seconds=TURN_WITHIN))
        state.free_at = turn + timedelta(seconds=spacing)
    time.sleep((turn - now).total_seconds())


def _written(gate: GateClient | None, connection: str, since: datetime) -> list[Action]:
    try:
        return gate.writes(Writes(connection=connection, since=since)) if gate else []
    except (GateUnavailable, Problem) as error:
        raise Unreadable(f"its changes cannot be told from Watchgate's own writes, since {error}.") from None
