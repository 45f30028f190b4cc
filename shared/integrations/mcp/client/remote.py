"""Reach a remote server over streamable HTTP.

The SDK posts a call again after a redirect, and after a 401 if it has a login. It also reads a response of any length.
So its requests pass through `_Guard`.
"""

import json
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

import httpx2
from mcp.client.streamable_http import LAST_EVENT_ID, streamable_http_client

from shared.http import parse_retry_after
from shared.integrations.mcp.client import logins
from shared.integrations.mcp.client.errors import CredentialError, RateLimitError, ServerError, SetupError
from shared.integrations.mcp.client.transport import MAX_MESSAGE_BYTES, TOO_LARGE, Streams, Transport
from shared.tls import shared_ssl_context

CONNECT_TIMEOUT = 10  # seconds
# A call with one of these statuses never reached its tool. A 400 or 404 may also carry an error that the tool raised.
_TURNED_AWAY = (401, 403, 429)


class RemoteTransport(Transport):
    _endpoint: httpx2.URL | None = None  # where the last message was accepted, after any redirect
    _refusal: httpx2.Response | None = None

    @asynccontextmanager
    async def connect(self) -> AsyncIterator[Streams]:
        assert self.connection.url
        # Keep no idle connection. If the server had closed it, we could not tell whether a call was sent.
        network = httpx2.AsyncHTTPTransport(
            verify=shared_ssl_context(), limits=httpx2.Limits(max_keepalive_connections=0)
        )
        async with (
            httpx2.AsyncClient(
                transport=_Guard(self, network),
                headers={**self.connection.headers_for(self.access), "Accept-Encoding": "identity"},
                auth=logins.stored_login(self.connection, self.access),
                timeout=httpx2.Timeout(CONNECT_TIMEOUT, read=None),
                max_redirects=5,
            ) as client,
            streamable_http_client(self.connection.url, http_client=client, max_sse_event_size=None) as streams,
        ):
            yield streams

    async def send(self, request: httpx2.Request, network: httpx2.AsyncBaseTransport) -> httpx2.Response:
        if request.method == "GET" and LAST_EVENT_ID not in request.headers:
            return httpx2.Response(405)  # this stream carries only notifications, which we do not need
        if token := request.headers.get("Authorization"):
            self.tokens = self.tokens | {token.rpartition(" ")[2]}  # a new set, since other threads read it
        is_call = request.method == "POST" and json.loads(await request.aread()).get("method") == "tools/call"
        if is_call:
            request.url = self._endpoint or request.url
            self.may_have_acted = True
        try:
            response = await network.handle_async_request(request)
        except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
            self.may_have_acted &= not is_call
            raise ServerError(f"No connection could be made to the server ({error or 'timed out'}).") from None
        if request.method == "POST":
            self._refusal = None if response.is_success else response
            self._endpoint = request.url if response.is_success else self._endpoint
        if is_call and (response.is_redirect or response.status_code in _TURNED_AWAY):
            self.may_have_acted = response.is_redirect
            await response.aclose()
            raise self._error_for(response)
        if response.headers.get("Content-Encoding", "identity") != "identity":
            await response.aclose()
            raise ServerError("The server compressed its answer, although it was asked not to.")
        response.stream = _LimitedStream(response.stream, self.fail)
        return response

    def explain_refusal(self) -> ServerError | None:
        """A 400, or a 404 from a server that has answered before, carries an error that says more."""
        refusal = self._refusal
        if refusal is None or refusal.status_code == 400 or (refusal.status_code == 404 and self._endpoint):
            return None
        return self._error_for(refusal)

    def _error_for(self, response: httpx2.Response) -> ServerError:
        answered = f"The server answered {response.status_code}."
        if response.status_code in (401, 403):
            return CredentialError(f"{answered} {logins.advice(self.connection, self.access)}")
        if response.status_code == 429:
            return RateLimitError(parse_retry_after(response.headers.get("Retry-After")) or 0)
        if self._endpoint is None and (response.status_code in (404, 405) or response.is_redirect):
            return SetupError(f"{answered} Its url must be that of MCP's streamable HTTP, as in /mcp.")
        return ServerError(answered)


class _Guard(httpx2.AsyncBaseTransport):
    def __init__(self, remote: RemoteTransport, network: httpx2.AsyncBaseTransport) -> None:
        self._remote = remote
        self._network = network

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        try:
            return await self._remote.send(request, self._network)
        except ServerError as error:
            self._remote.fail(error)  # the SDK would report only that the connection has closed
            raise

    async def aclose(self) -> None:
        await self._network.aclose()


class _LimitedStream(httpx2.AsyncByteStream):
    def __init__(self, stream: Any, fail: Callable[[ServerError], None]) -> None:
        self._stream = stream
        self._fail = fail

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._stream:
            size += len(chunk)
            if size > MAX_MESSAGE_BYTES:
                self._fail(ServerError(TOO_LARGE))  # the SDK would catch an exception, and resume the stream
                return
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()
