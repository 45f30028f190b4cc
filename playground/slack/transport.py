"""The two ways from Slack to an app: signed HTTP requests, and Socket Mode."""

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
    body = urlencode(payload if kind == "slash_commands" else {"payload": json.dumps(payload)})
    body, form = (json.dumps(payload), False) if kind == "events_api" else (body, True)
    stamp = str(int(time.time()))
    headers = {
        "Content-Type": "application/x-www-form-urlencoded" if form else "application/json",
        "X-Slack-Request-Timestamp": stamp,
        "X-Slack-Signature": "v0=" + hmac.new(secret.encode(), f"v0:{stamp}:{body}".encode(), "sha256").hexdigest(),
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
        self._tickets.add(ticket := token_hex(16))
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
                async for answer in socket.iter_json():
                    if awaited := self._pending_acks.pop(answer.get("envelope_id"), None):
                        awaited.set_result(answer.get("payload") or {})
        finally:
            self.connections.pop(socket, None)
            self._retiring.discard(socket)
        return None

    def send(self, kind: str, payload: Json) -> Json:
        """To any one connection. After a refresh, the app gets the three seconds to open a new one."""
        deadline = time.monotonic() + ACK_TIMEOUT
        while not (usable := [pair for pair in self.connections.copy().items() if pair[0] not in self._retiring]):
            if time.monotonic() > deadline:
                raise NotAcknowledged("The app has no Socket Mode connection (dispatch_failed).")
            time.sleep(0.02)
        socket, loop = random.choice(usable)
        key = str(uuid.uuid4())
        answer = self._pending_acks[key] = Future()
        answerable = payload.get("type") not in ("block_actions", "event_callback")
        envelope = {"envelope_id": key, "type": kind, "payload": payload, "accepts_response_payload": answerable}
        asyncio.run_coroutine_threadsafe(socket.send_json(envelope), loop)
        try:
            return answer.result(ACK_TIMEOUT)
        except TimeoutError:
            self._pending_acks.pop(key, None)
            raise NotAcknowledged(_TIMEOUT_MESSAGE) from None

    def cut(self) -> None:
        for socket, loop in self.connections.copy().items():
            self._retiring.add(socket)
            loop.call_soon_threadsafe(socket.state.transport.close)

    def refresh(self) -> None:
        for socket, loop in self.connections.copy().items():
            self._retiring.add(socket)
            farewell = {"type": "disconnect", "reason": "refresh_requested", "debug_info": {"host": "playground"}}
            asyncio.run_coroutine_threadsafe(socket.send_json(farewell), loop)
