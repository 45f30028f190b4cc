"""The client for outgoing HTTP requests. It enforces a total deadline and a size limit, and never retries or redirects.

Watched pages are fetched by `worker.web` instead, which also blocks private addresses.
"""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable
from contextlib import closing
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from ssl import SSLContext
from types import ModuleType
from typing import Any, TypeVar

import httpx

from shared.tls import shared_ssl_context
from shared.values import utcnow

T = TypeVar("T")

CONNECT_TIMEOUT = 10  # seconds
MAX_RETRY_AFTER = 86_400  # seconds
MAX_RESPONSE_BYTES = 30_000_000  # a page of 100 GitHub releases with many files each can reach half of this


class NoResponseError(Exception):
    """A request got no usable response. The message can be shown to users.

    `sent` is False only if the service cannot have received the request.
    """

    def __init__(self, cause: str, *, sent: bool = True) -> None:
        super().__init__(cause)
        self.sent = sent


class DeadlineExceededError(NoResponseError):
    """The deadline that all of a client's requests share has passed."""


class UntrustedCertificateError(NoResponseError):
    """The server's certificate could not be verified."""


class ResponseTooLargeError(NoResponseError):
    """The status and headers arrived, but the body is over the size limit."""

    def __init__(self, service: str, response: httpx.Response) -> None:
        super().__init__(f"{service}'s response is larger than the limit of {MAX_RESPONSE_BYTES / 10**6:g} MB.")
        self.status = response.status_code
        self.headers = response.headers


class DeadlineMixin:
    """Gives all requests of an `AsyncClient` one shared deadline, and turns their failures into NoResponseError.

    It uses asyncio because httpx's own timeouts apply to each read, and so never end a response that trickles in. It is
    a mixin because Anthropic's SDK accepts only clients of httpx2, which has the same API but its own classes.
    """

    library: ModuleType  # httpx or httpx2
    server_time: datetime | None = None  # the Date header of the first response

    def __init__(
        self,
        service: str,
        seconds: float,
        wait_for_turn: Callable[[], None] = lambda: None,
        *,
        proxy: str | None = None,
        verify: SSLContext | bool | None = None,
        read_body: bool = True,
    ) -> None:
        """`service` names the server in error messages.

        `wait_for_turn` is called before each request to throttle it.
        """
        verify = shared_ssl_context() if verify is None else verify
        super().__init__(verify=verify, proxy=proxy, trust_env=False, follow_redirects=False)  # type: ignore[call-arg]
        self._service = service
        self._wait_for_turn = wait_for_turn
        self._read_body = read_body
        self._runner = asyncio.Runner()
        self._deadline = time.monotonic() + seconds
        self._timeout_message = f"{service} took longer than the limit of {seconds:g} seconds."

    @property
    def seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    def run(self, request: Awaitable[T]) -> T:
        """Run one of this client's asynchronous requests from synchronous code, and return its result."""

        async def wait() -> T:  # a Runner takes only coroutines
            return await request

        return self._runner.run(wait())

    def close(self) -> None:
        with self._runner:
            self._runner.run(super().aclose())  # type: ignore[misc]

    async def send(self, request: Any, **_: Any) -> Any:
        self._wait_for_turn()
        if (seconds_left := self.seconds_left) <= 0:
            raise DeadlineExceededError(self._timeout_message, sent=False)
        request.extensions["timeout"] = httpx.Timeout(None, connect=CONNECT_TIMEOUT).as_dict()
        try:
            return await asyncio.wait_for(self._send_and_read(request), seconds_left)
        except (self.library.ConnectError, self.library.ConnectTimeout) as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                cause = f"{self._service}'s certificate is not trusted. For a private authority, set SSL_CERT_FILE."
                raise UntrustedCertificateError(cause, sent=False) from None
            raise NoResponseError(f"{self._service} could not be reached.", sent=False) from None
        except TimeoutError:
            raise DeadlineExceededError(self._timeout_message) from None
        except self.library.HTTPError:
            raise NoResponseError(f"{self._service}'s response was incomplete or could not be read.") from None

    async def _send_and_read(self, request: Any) -> Any:
        response, content = await super().send(request, stream=True), bytearray()  # type: ignore[misc]
        try:
            if not self._read_body:
                return response
            async for chunk in response.aiter_bytes():
                content += chunk
                if len(content) > MAX_RESPONSE_BYTES:
                    raise ResponseTooLargeError(self._service, response)
        finally:
            await response.aclose()
        self.server_time = self.server_time or _parse_http_date(response.headers.get("Date", ""))
        response.headers.pop("Content-Encoding", None)  # the content is already decompressed
        return self.library.Response(
            response.status_code, headers=response.headers, content=bytes(content), request=request
        )


class DeadlineClient(DeadlineMixin, httpx.AsyncClient):
    """The httpx client that integrations use. Call `request_once`, or `run` several requests and then `close`."""

    library = httpx

    def request_once(self, method: str, url: str, **options: Any) -> httpx.Response:
        """Send one request, then close the client and its connection."""
        with closing(self):
            return self.run(self.request(method, url, **options))


def parse_retry_after(value: str | None, max_seconds: float = MAX_RETRY_AFTER) -> float | None:
    """Return the seconds that a Retry-After header asks for, capped at `max_seconds`, or None if it is invalid."""
    value = (value or "").strip()
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", value):
        return min(float(value), max_seconds)
    if moment := _parse_http_date(value):
        return min(max((moment - utcnow()).total_seconds(), 0), max_seconds)
    return None


def _parse_http_date(value: str) -> datetime | None:
    try:
        moment = parsedate_to_datetime(value)
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        return None
