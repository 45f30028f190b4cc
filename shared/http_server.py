"""Serve HTTP from a background thread, with a limit on the size of requests."""

import asyncio
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import uvicorn
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from shared.errors import UserError


class BodyLimitMiddleware:
    def __init__(self, app: ASGIApp, limit: int) -> None:
        self.app = app
        self.limit = limit

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        declared = int(dict(scope["headers"]).get(b"content-length", 0))
        body = bytearray()
        more = True
        while more and max(declared, len(body)) <= self.limit:
            message = await receive()
            if message["type"] == "http.disconnect":
                return None
            body += message.get("body", b"")
            more = message.get("more_body", False)
        if max(declared, len(body)) > self.limit:
            refusal = JSONResponse({"detail": f"The request is larger than {self.limit:,} bytes."}, 413)
            return await refusal(scope, receive, send)
        unread: list[Message] = [{"type": "http.request", "body": bytes(body)}]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        return await self.app(scope, replay, send)


class _Server(uvicorn.Server):
    """A server that waits on an event to stop, where uvicorn's own wakes ten times a second to check a flag."""

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        self._loop = asyncio.get_running_loop()
        self._stopping = asyncio.Event()
        await super().startup(sockets)

    async def main_loop(self) -> None:
        while not await self.on_tick(0):  # `on_tick` also refreshes the Date header
            with suppress(TimeoutError):
                await asyncio.wait_for(self._stopping.wait(), 2)

    def stop(self) -> None:
        self.should_exit = True
        with suppress(RuntimeError):  # its loop has ended already
            self._loop.call_soon_threadsafe(self._stopping.set)


def listen(host: str, port: int, setting: str) -> socket.socket:
    """Open a listening socket. If that fails, the error tells the operator to change `setting`."""
    try:
        sock = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        cause = (error.strerror or str(error)).partition(" (while")[0]
        raise UserError(f"Cannot listen on {host}:{port}: {cause}. Stop what is using it, or set {setting}.") from None
    # Accepted sockets inherit this. Without it, each response on a kept-alive connection waits 40 ms for a TCP ACK.
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return sock


@contextmanager
def serve_in_thread(app: ASGIApp, sock: socket.socket, **options: Any) -> Iterator[None]:
    defaults: dict[str, Any] = {"ws": "none", "timeout_graceful_shutdown": 3, "timeout_keep_alive": 30}
    config = uvicorn.Config(app, log_config=None, access_log=False, server_header=False, **defaults | options)
    server = _Server(config)
    thread = threading.Thread(target=server.run, args=([sock],), name="http", daemon=True)
    thread.start()
    while not server.started:
        if not thread.is_alive():
            raise UserError("The HTTP server could not start; the log above says why.")
        time.sleep(0.005)
    try:
        yield
    finally:
        server.stop()
        thread.join(timeout=5)
