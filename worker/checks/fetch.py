"""Fetch a watch's source with the right credentials and client: HTTP, the browser, a tool, or a reader."""

import asyncio
import threading
import time
from collections.abc import Callable, Hashable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial
from typing import Any

from shared.actions import Action
from shared.config import Config
from shared.database import Database, insert_new
from shared.errors import UserError
from shared.interfaces.reader import OutdatedChange, PollResult, Reader
from shared.interfaces.sign_in import WebConnection
from shared.protocol.client import GateClient, GateUnavailable
from shared.protocol.queries import WritesQuery
from shared.reading.changes import Change, Item
from shared.reading.errors import SourceAuthError, SourceError, SourceRateLimitError
from shared.registry import Connection, can_read_through, is_polled, load_reader
from shared.tables.notion_queue import wake_queue
from shared.tables.watches import ConnectionState
from shared.tools.connection import ToolConnection
from shared.tools.definitions import Schema
from shared.values import utcnow
from shared.watches import AllowedAction, Spec
from worker.checks.paging import PagedUrl, Pager
from worker.checks.state import Cursor, load_items
from worker.checks.tool_reads import ToolReads
from worker.web.browser import BrowserClient
from worker.web.client import MAX_QUEUE_WAIT, Document, FetchRequest, WebClient, defer_if_late
from worker.web.guard import AddressGuard
from worker.web.sign_in import SignedInClient

StartedRequests = dict[Hashable, Future[Document]]


class ConnectionPoller:
    """Polls through one connection, a few watches at a time, at a rate that is shared by all workers."""

    def __init__(
        self, db: Database, name: str, connection: Connection, reader_type: type[Reader], gate: GateClient | None
    ) -> None:
        own_writes = partial(_load_own_writes, gate if connection.approvers else None, name)
        self._reader = reader_type(
            connection, partial(wait_for_rate_limit, db, name, reader_type.request_interval), own_writes
        )
        self._pool = ThreadPoolExecutor(2, name)
        self._last_rejection: tuple[float, SourceError] | None = None

    def poll(
        self,
        spec: Spec,
        position: str | None,
        load_stored_items: Callable[[], list[Item]],
        on_success: Callable[[], None] = lambda: None,
    ) -> Future[PollResult]:
        """Queue a poll. `on_success` is called if it succeeds."""
        return self._pool.submit(self._poll, spec, position, load_stored_items, on_success, time.monotonic())

    def reread_item(self, spec: Spec, position: str, change: Change, now: datetime) -> Future[Change | OutdatedChange]:
        return self._pool.submit(self._reader.read_again, spec, position, change, now)

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)

    def _poll(
        self,
        spec: Spec,
        position: str | None,
        load_stored_items: Callable[[], list[Item]],
        on_success: Callable[[], None],
        queued_at: float,
    ) -> PollResult:
        # Polls that were queued before a rejection would be rejected too, so they are not sent.
        if self._last_rejection and self._last_rejection[0] > queued_at:
            raise self._last_rejection[1]
        defer_if_late(queued_at)
        try:
            poll = self._reader.poll(spec, position, load_stored_items, utcnow())
        except (SourceAuthError, SourceRateLimitError) as error:
            self._last_rejection = time.monotonic(), error
            raise
        on_success()
        return poll


def wait_for_rate_limit(db: Database, connection: str, interval: float) -> None:
    """Reserve the next request slot of this connection, and sleep until it starts."""
    if not interval:
        return
    with db.write() as session:
        insert_new(session, ConnectionState(name=connection))
        state = session.get_one(ConnectionState, connection, with_for_update=True)
        now = utcnow()
        start_at = min(max(state.free_at or now, now), now + timedelta(seconds=MAX_QUEUE_WAIT))
        state.free_at = start_at + timedelta(seconds=interval)
    time.sleep((start_at - now).total_seconds())


def _load_own_writes(gate: GateClient | None, connection: str, since: datetime) -> list[Action]:
    try:
        return gate.recent_writes(WritesQuery(connection=connection, since=since)) if gate else []
    except (GateUnavailable, UserError) as error:
        raise SourceError(f"its changes cannot be distinguished from Watchgate's own writes, since {error}.") from None


class Fetcher:
    def __init__(
        self,
        db: Database,
        guard: AddressGuard,
        config: Config,
        gate: GateClient | None = None,
        contact: str | None = None,
    ) -> None:
        self._db = db
        self._config = config
        self._gate = gate
        self._web = WebClient(guard, contact=contact)
        self._browser = BrowserClient(guard, sandbox=config.browser.sandbox)
        self._pager = Pager()
        self._tools = ToolReads(self._pager)
        self._pollers: dict[str, ConnectionPoller] = {}
        self._signed_in: dict[str, SignedInClient] = {}  # used only on the web client's event loop
        self._lock = threading.Lock()

    def fetch(
        self,
        watch: int,
        spec: Spec,
        cursor: Cursor | None,
        started: StartedRequests,
        hosts: tuple[str, ...] | None = None,
    ) -> Future[Any]:
        """Start fetching, and return a future `Document` or `PollResult`.

        Identical requests, including their credentials, share one future through `started`.
        """
        try:
            connection = self._find_connection(spec.using, spec) if spec.using else None
            if is_polled(spec) and spec.using and connection:
                poller = self._poller_for(spec, connection)
                position = cursor.position if cursor else None
                load_stored_items = partial(load_items, self._db, watch)
                return poller.poll(spec, position, load_stored_items, partial(self._wake_queue, watch, spec))
            if spec.reads_tool:
                return self._fetch_tool(spec, connection, started)
            headers = connection.headers_for("read") if connection else {}
        except UserError as error:
            failed: Future[Document] = Future()
            failed.set_exception(SourceError(str(error), permanent=True))
            return failed
        # An unchanged first page says nothing about the others, so `all pages` is never conditional.
        request = _build_request(spec, None if spec.all_pages else cursor, tuple(headers.items()))
        if hosts is not None:
            request = replace(request, hosts=hosts)
        key = request, spec.using, spec.browser, spec.all_pages
        if key not in started:
            if spec.all_pages:
                reading = self._pager.read(PagedUrl(request, spec, connection), partial(self._send, spec))
            else:
                reading = self._send(spec, request)
            started[key] = self._web.run(reading)
        return started[key]

    def check_owner(self, owner: str, spec: Spec) -> None:
        """Raise SourceError if the operator has since removed the watch's owner from its connection's `users`."""
        connection = self._config.connections.get(spec.using or "")
        if connection and connection.users != "everyone" and owner not in connection.users:
            raise SourceError(
                f"its owner may no longer use the connection “{spec.using}”. Someone who may use it can take the "
                "watch over with `/watch give`, or the operator can add the owner to its `users`.",
                permanent=True,
            )

    def fetch_params(self, then: AllowedAction | None) -> Future[dict[str, Schema]] | None:
        """If `then` calls a tool that is listed without params, start asking its server for them.

        The future fails with SourceError if the arguments do not fit.
        """
        connection = self._config.connections.get(then.connection) if then else None
        if not (then and isinstance(connection, ToolConnection)):
            return None
        tool = connection.tools.get(then.tool or "")
        return self._web.run(self._tools.check_call(connection, then)) if tool and tool.params is None else None

    def sign_in(self, name: str) -> Future[None]:
        """Sign in to a connection that has `login` or `oauth`, without reading a source."""

        async def sign_in() -> None:
            if client := self._signed_in_client(name):
                await client.sign_in()

        return self._web.run(sign_in())

    def reread_item(self, spec: Spec, position: str, change: Change, now: datetime) -> Future[Change | OutdatedChange]:
        """Read one item of an integration again, after `fetch` has polled it."""
        assert spec.using
        return self._poller_for(spec, self._find_connection(spec.using, spec)).reread_item(spec, position, change, now)

    def close(self) -> None:
        self._web.close()
        self._browser.close()
        self._tools.close()
        for poller in self._pollers.values():
            poller.close()

    def _fetch_tool(self, spec: Spec, connection: Connection | None, started: StartedRequests) -> Future[Document]:
        assert spec.using
        assert isinstance(connection, ToolConnection)
        if spec.source not in started:
            reading = self._tools.read(spec.using, connection, spec.source, partial(self._send, spec))
            started[spec.source] = self._web.run(reading)
        return started[spec.source]

    async def _send(self, spec: Spec, request: FetchRequest) -> Document:
        """Send one request for a watch. Every page of a URL or an HTTP tool passes through here."""
        send = self._send_in_browser if spec.browser and not request.for_tool else self._web.send
        if spec.using and (client := self._signed_in_client(spec.using)):
            return await client.send(request, send)
        return await send(request)

    async def _send_in_browser(self, request: FetchRequest) -> Document:
        return await asyncio.wrap_future(self._browser.get(request))

    def _signed_in_client(self, name: str) -> SignedInClient | None:
        connection = self._config.connections[name]
        if name not in self._signed_in and isinstance(connection, WebConnection) and connection.signs_in_to_read:
            try:
                self._signed_in[name] = SignedInClient(self._db, name, connection, self._web.send)
            except UserError as error:
                raise SourceError(str(error), permanent=True) from None
        return self._signed_in.get(name)

    def _wake_queue(self, watch: int, spec: Spec) -> None:
        if spec.runs_tasks:
            wake_queue(self._db, watch, utcnow())

    def _find_connection(self, name: str, spec: Spec) -> Connection:
        connection = self._config.connections.get(name)
        if connection is None or not can_read_through(connection, spec.source):
            raise UserError(f"The connection “{name}” is no longer in watchgate.toml.")
        try:
            connection.check_can_read(name, spec)
        except UserError as error:
            raise UserError(f"it no longer fits watchgate.toml. {error}") if spec.reads_tool else error from None
        return connection

    def _poller_for(self, spec: Spec, connection: Connection) -> ConnectionPoller:
        name = spec.using or ""
        with self._lock:
            if name not in self._pollers:
                self._pollers[name] = ConnectionPoller(self._db, name, connection, load_reader(spec.source), self._gate)
            return self._pollers[name]


def _build_request(spec: Spec, cursor: Cursor | None, credentials: tuple[tuple[str, str], ...]) -> FetchRequest:
    if spec.browser:  # never conditional: the HTML may be unchanged while the data that its scripts load is not
        return FetchRequest(
            spec.source, credentials=credentials, wait_for=None if spec.test == "exists" else spec.select
        )
    if cursor is None or not cursor.is_conditional:
        return FetchRequest(spec.source, credentials=credentials)
    return FetchRequest(spec.source, cursor.etag, cursor.last_modified, credentials)
