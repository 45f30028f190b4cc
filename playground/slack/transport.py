"""Slack's two ways of delivering requests to an app: signed HTTP requests and Socket Mode."""

import asyncio
import hmac
import json
import random
import time
import uuid
from concurrent.futures import Future
from contextlib import suppress
from secrets import token_hex
from urllib.parse import urlencode

import httpx
from starlette.websockets import WebSocket, WebSocketDisconnect

from playground.slack.errors import NotAcknowledged
from playground.slack.schema import Json
from playground.slack.workspace import APP_ID

ACK_TIMEOUT = 3
_TIMEOUT_MESSAGE = f"The app did not answer within {ACK_TIMEOUT} seconds (operation_timeout)."


def send_signed_request(client: httpx.Client, url: str, secret: str, kind: str, payload: Json) -> Json:
    content_type = "application/x-www-form-urlencoded"
    if kind == "events_api":
        content_type = "application/json"
        body = json.dumps(payload)
    elif kind == "slash_commands":
        body = urlencode(payload)
    else:
        body = urlencode({"payload": json.dumps(payload)})
    timestamp = str(int(time.time()))
    headers = {
        "Content-Type": content_type,
        "X-Slack-Request-Timestamp": timestamp,
        "X-Slack-Signature": "v0=" + hmac.new(secret.encode(), f"v0:{timestamp}:{body}".encode(), "sha256").hexdigest(),
    }
    try:
        response = client.post(url, content=body, headers=headers, timeout=ACK_TIMEOUT)
    except httpx.TimeoutException:
        raise NotAcknowledged(_TIMEOUT_MESSAGE) from None
    except httpx.HTTPError as error:
        raise NotAcknowledged(f"The app could not be reached (dispatch_failed): {error}") from None
    if response.elapsed.total_seconds() > ACK_TIMEOUT:
        raise NotAcknowledged(_TIMEOUT_MESSAGE)
    if response.status_code != 200:
        raise NotAcknowledged(f"The app answered HTTP {response.status_code} (dispatch_failed).")
    if response.content and "json" in response.headers.get("content-type", ""):
        return dict(response.json())
    return {"text": response.text} if response.text else {}


class SocketModeServer:
    MAX_CONNECTIONS = 10

    def __init__(self) -> None:
        self.connections: dict[WebSocket, asyncio.AbstractEventLoop] = {}
        self._retiring: set[WebSocket] = set()
        self._tickets: set[str] = set()
        self._pending_acks: dict[str, Future[Json]] = {}

    def issue_ticket(self) -> str:
        ticket = token_hex(16)
        self._tickets.add(ticket)
        return ticket

    async def serve(self, socket: WebSocket) -> None:
        ticket = socket.query_params.get("ticket", "")
        if ticket not in self._tickets or len(self.connections) >= self.MAX_CONNECTIONS:
            return await socket.close()
        self._tickets.remove(ticket)
        await socket.accept()
        hello = {"type": "hello", "num_connections": len(self.connections) + 1, "connection_info": {"app_id": APP_ID}}
        try:
            with suppress(WebSocketDisconnect):
                await socket.send_json(hello)
                self.connections[socket] = asyncio.get_running_loop()
                async for ack in socket.iter_json():
                    if pending := self._pending_acks.pop(ack.get("envelope_id"), None):
                        pending.set_result(ack.get("payload") or {})
        finally:
            self.connections.pop(socket, None)
            self._retiring.discard(socket)
        return None

    def send(self, kind: str, payload: Json) -> Json:
        """Send over a random connection and return the acknowledgement. Wait up to three seconds for a connection."""
        deadline = time.monotonic() + ACK_TIMEOUT
        while not (usable := [pair for pair in self.connections.copy().items() if pair[0] not in self._retiring]):
            if time.monotonic() > deadline:
                raise NotAcknowledged("The app has no Socket Mode connection (dispatch_failed).")
            time.sleep(0.02)
        socket, loop = random.choice(usable)
        envelope_id = str(uuid.uuid4())
        ack = self._pending_acks[envelope_id] = Future()
        accepts_response = payload.get("type") not in ("block_actions", "event_callback")
        envelope = {
            "envelope_id": envelope_id,
            "type": kind,
            "payload": payload,
            "accepts_response_payload": accepts_response,
        }
        asyncio.run_coroutine_threadsafe(socket.send_json(envelope), loop)
        try:
            return ack.result(ACK_TIMEOUT)
        except TimeoutError:
            self._pending_acks.pop(envelope_id, None)
            raise NotAcknowledged(_TIMEOUT_MESSAGE) from None

    def cut(self) -> None:
        for socket, loop in self.connections.copy().items():
            self._retiring.add(socket)
            loop.call_soon_threadsafe(socket.state.transport.close)

    def refresh(self) -> None:
        for socket, loop in self.connections.copy().items():
            self._retiring.add(socket)
            disconnect = {"type": "disconnect", "reason": "refresh_requested", "debug_info": {"host": "playground"}}
            asyncio.run_coroutine_threadsafe(socket.send_json(disconnect), loop)
