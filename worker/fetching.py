"""Asking a watch's source for what it has, with the right credentials and the right client."""

import threading
from concurrent.futures import Future
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import Any

from shared.changes import Change
from shared.config import Config
from shared.connections import Connection, HttpConnection
from shared.database import Database
from shared.errors import UserError
from shared.gate_client import GateClient
from shared.values import utcnow
from shared.watches import Spec
from worker.boards.leases import wake_queue
from worker.cursor import Cursor
from worker.failures import SourceError
from worker.items import load_items
from worker.polling import ConnectionPoller
from worker.services.base import OutdatedChange
from worker.web.browser import BrowserClient
from worker.web.client import Document, FetchRequest, WebClient
from worker.web.guard import AddressGuard

StartedRequests = dict[tuple[FetchRequest, bool], Future[Document]]


class Fetcher:
    def __init__(self, db: Database, guard: AddressGuard, config: Config, gate: GateClient | None = None) -> None:
        self._db, self._config, self._gate = db, config, gate
        self._web, self._browser = WebClient(guard), BrowserClient(guard, sandbox=config.browser.sandbox)
        self._pollers: dict[str, ConnectionPoller] = {}
        self._lock = threading.Lock()

    def fetch(
        self,
        watch: int,
        spec: Spec,
        cursor: Cursor | None,
        started: StartedRequests,
        hosts: tuple[str, ...] | None = None,
    ) -> Future[Any]:
        """A Document, or a service's Poll. The very same request, credentials included, is `started` only once."""
        try:
            connection = self._find_connection(spec.using, spec) if spec.using else None
            if spec.integration and spec.using and connection:
                poller = self._poller_for(spec.using, connection)
                position, seen = cursor.position if cursor else None, partial(load_items, self._db, watch)
                return poller.poll(spec, position, seen, partial(self._wake_queue, watch, spec))
            headers = connection.headers_for("read") if isinstance(connection, HttpConnection) else {}
        except UserError as problem:
            failed: Future[Document] = Future()
            failed.set_exception(SourceError(str(problem), permanent=True))
            return failed
        request = _build_request(spec, cursor, tuple(headers.items()))
        request = request if hosts is None else replace(request, hosts=hosts)
        if (request, spec.browser) not in started:
            started[request, spec.browser] = (self._browser if spec.browser else self._web).get(request)
        return started[request, spec.browser]

    def reread_item(self, spec: Spec, position: str, change: Change, now: datetime) -> Future[Change | OutdatedChange]:
        """One item of a service, after `fetch` has polled it."""
        assert spec.using
        return self._poller_for(spec.using, self._find_connection(spec.using, spec)).reread_item(
            spec, position, change, now
        )

    def close(self) -> None:
        self._web.close()
        self._browser.close()
        for poller in self._pollers.values():
            poller.close()

    def _wake_queue(self, watch: int, spec: Spec) -> None:
        if spec.is_notion_queue:
            wake_queue(self._db, watch, utcnow())

    def _find_connection(self, name: str, spec: Spec) -> Connection:
        connection = self._config.connections.get(name)
        if connection is None or connection.kind != (spec.integration or "http"):
            raise UserError(f"The connection “{name}” is no longer in watchgate.toml.")
        connection.check_can_read(name, spec)
        return connection

    def _poller_for(self, name: str, connection: Connection) -> ConnectionPoller:
        with self._lock:
            if name not in self._pollers:
                self._pollers[name] = ConnectionPoller(self._db, name, connection, self._gate)
            return self._pollers[name]


def _build_request(spec: Spec, cursor: Cursor | None, credentials: tuple[tuple[str, str], ...]) -> FetchRequest:
    if spec.browser:  # the document may be the same while what its scripts load is not
        return FetchRequest(
            spec.source, credentials=credentials, wait_for=None if spec.test == "exists" else spec.select
        )
    if cursor is None or not cursor.is_conditional:
        return FetchRequest(spec.source, credentials=credentials)
    return FetchRequest(spec.source, cursor.etag, cursor.last_modified, credentials)
