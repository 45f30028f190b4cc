"""The Socket Mode connection to Slack.

slack_sdk's own client is not used: when a connection ends without a close frame, it treats that as an idle connection
and busy-loops.
"""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from slack_bolt import App
from slack_bolt.adapter.socket_mode.internals import run_bolt_app
from slack_sdk.socket_mode.request import SocketModeRequest
from websockets.exceptions import ConnectionClosed, WebSocketException
from websockets.sync.client import ClientConnection, connect

from shared.jobs.backoff import backoff_seconds
from shared.logs import log
from shared.slack import SLACK_ERRORS, error_code, is_transient, retry_after, token_error

PING_INTERVAL = 5  # seconds between pings, and the timeout for each pong
RECONNECT_OVERLAP = 10  # seconds for which Slack may still use a connection after asking us to replace it


class SocketModeConnection:
    def __init__(self, bolt: App, app_token: str, stopping: threading.Event) -> None:
        self._bolt = bolt
        self._app_token = app_token
        self._stopping = stopping
        self._pool = ThreadPoolExecutor(32, "envelope")
        self._connections: set[ClientConnection] = set()

    def start(self) -> None:
        """Connect. Raise UserError if Slack refuses the token; if it is unreachable, keep trying in the background."""
        try:
            first_needs_replacing = self._open()
        except (*SLACK_ERRORS, WebSocketException) as error:
            if not is_transient(error):
                raise token_error(error, self._bolt.client.base_url, "SLACK_APP_TOKEN") from None
            first_needs_replacing = None
        threading.Thread(target=self._stay_connected, args=(first_needs_replacing,), name="socket", daemon=True).start()

    def is_connected(self) -> bool:
        return bool(self._connections)

    def _open(self) -> threading.Event:
        """Open a connection, and return an event that is set when it has to be replaced."""
        client = self._bolt.client
        url = client.apps_connections_open(app_token=self._app_token)["url"]
        connection = connect(
            url,
            ssl=client.ssl if url.startswith("wss:") else None,
            proxy=client.proxy if url.startswith("wss:") else None,
            logger=self._bolt.logger,
            ping_interval=PING_INTERVAL,
            ping_timeout=PING_INTERVAL,
            close_timeout=1,
        )
        self._connections.add(connection)
        needs_replacing = threading.Event()
        threading.Thread(
            target=self._read_envelopes, args=(connection, needs_replacing), name="socket", daemon=True
        ).start()
        return needs_replacing

    def _stay_connected(self, needs_replacing: threading.Event | None) -> None:
        failures = 0
        while not self._stopping.is_set():
            if needs_replacing:
                needs_replacing.wait()
            try:
                needs_replacing = self._open()
                failures = 0
            except (*SLACK_ERRORS, WebSocketException) as error:
                if not failures:
                    log.warning("could not connect to Slack, and will keep trying", error=error_code(error))
                needs_replacing = None
                failures += 1
                self._stopping.wait(
                    retry_after(error)
                    or backoff_seconds(failures, max_seconds=5 if is_transient(error) else 60, initial=0.5)
                )
            else:
                self._stopping.wait(0.5)  # avoid a busy loop if every connection ends at once

    def _read_envelopes(self, connection: ClientConnection, needs_replacing: threading.Event) -> None:
        ends_at = None
        try:
            with connection, suppress(ConnectionClosed, TimeoutError):
                while True:
                    received = connection.recv(None if ends_at is None else max(ends_at - time.monotonic(), 0))
                    envelope = _parse_json_object(received)
                    if envelope.get("type") == "disconnect":
                        ends_at = time.monotonic() + RECONNECT_OVERLAP
                        needs_replacing.set()
                    elif request := SocketModeRequest.from_dict(envelope):
                        self._pool.submit(self._handle_envelope, connection, request)
        finally:
            self._connections.discard(connection)
            needs_replacing.set()

    def _handle_envelope(self, connection: ClientConnection, request: SocketModeRequest) -> None:
        try:
            response = run_bolt_app(self._bolt, request)
            if response.status != 200:  # without an acknowledgement, Slack shows the failure or sends the event again
                return
            acknowledgement: dict[str, Any] = {"envelope_id": request.envelope_id}
            if response.body:
                acknowledgement["payload"] = _parse_json_object(response.body) or {"text": response.body}
            connection.send(json.dumps(acknowledgement))
        except ConnectionClosed:
            log.warning("the connection to Slack ended before an acknowledgement")
        except Exception:  # noqa: BLE001 - the only catch-all for an envelope
            log.exception("could not handle an envelope")


def _parse_json_object(text: str | bytes) -> dict[str, Any]:
    """Parse a JSON object. Return an empty dict for any other text."""
    with suppress(ValueError):
        if isinstance(value := json.loads(text), dict):
            return value
    return {}
