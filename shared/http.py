"""Outgoing HTTP requests: within one total deadline, limited in size, never repeated and never redirected.

Watched pages are fetched by `worker.web` instead, which also guards against private addresses.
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
MAX_RESPONSE_BYTES = 30_000_000  # bytes in one answer; a hundred releases with many files each come near half of that


class NoResponseError(Exception):
    """Its text is for people. `sent` is false if the service cannot have had the request."""

    def __init__(self, cause: str, *, sent: bool = True) -> None:
        super().__init__(cause)
        self.sent = sent


class DeadlineExceededError(NoResponseError):
    """The time for all of a client's requests ran out."""


class UntrustedCertificateError(NoResponseError):
    """The server's certificate could not be verified."""


class ResponseTooLargeError(NoResponseError):
    """The status and headers arrived, but the body is over the size limit."""

    def __init__(self, service: str, response: httpx.Response) -> None:
        super().__init__(f"{service}'s answer is larger than the limit of {MAX_RESPONSE_BYTES / 10**6:g} MB.")
        self.status = response.status_code
        self.headers = response.headers


class DeadlineMixin:
    """Gives all requests of an `AsyncClient` one shared deadline, and turns their failures into NoResponseError.

    It is asynchronous inside because httpx's own timeouts apply to each read, and so never end a slow response. It is
    a mixin because Anthropic's SDK accepts only clients of httpx2, which has the same API but its own classes.
    """

    library: ModuleType  # httpx or httpx2
    server_time: datetime | None = None  # when the first answer was given, by the service's clock

    def __init__(
        self,
        service: str,
        seconds: float,
        turn: Callable[[], None] = lambda: None,
        *,
        proxy: str | None = None,
        verify: SSLContext | bool | None = None,
        read_body: bool = True,
    ) -> None:
        """`turn` is called before each request, and returns when that may be sent."""
        verify = shared_ssl_context() if verify is None else verify
        super().__init__(verify=verify, proxy=proxy, trust_env=False, follow_redirects=False)  # type: ignore[call-arg]
        self._service = service
        self._wait_for_turn = turn
        self._read_body = read_body
        self._runner = asyncio.Runner()
        self._deadline = time.monotonic() + seconds
        self._timeout_message = f"{service} took longer than the limit of {seconds:g} seconds."

    @property
    def seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    def run(self, request: Awaitable[T]) -> T:
        async def wait() -> T:  # a Runner takes only coroutines
            return await request

        return self._runner.run(wait())

    def close(self) -> None:
        with self._runner:
            self._runner.run(super().aclose())  # type: ignore[misc]

    async def send(self, request: Any, **_: Any) -> Any:
        self._wait_for_turn()
        if (left := self.seconds_left) <= 0:
            raise DeadlineExceededError(self._timeout_message, sent=False)
        request.extensions["timeout"] = httpx.Timeout(None, connect=CONNECT_TIMEOUT).as_dict()
        try:
            return await asyncio.wait_for(self._send_and_read(request), left)
        except (self.library.ConnectError, self.library.ConnectTimeout) as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                cause = f"{self._service}'s certificate is not trusted. For a private authority, set SSL_CERT_FILE."
                raise UntrustedCertificateError(cause, sent=False) from None
            raise NoResponseError(f"{self._service} could not be reached.", sent=False) from None
        except TimeoutError:
            raise DeadlineExceededError(self._timeout_message) from None
        except self.library.HTTPError:
            raise NoResponseError(f"{self._service}'s answer broke off or could not be read.") from None

    async def _send_and_read(self, request: Any) -> Any:
        response, content = await super().send(request, stream=True), bytearray()  # type: ignore[misc]
        try:
            if not self._read_body:
                return response
            async for piece in response.aiter_bytes():
                content += piece
                if len(content) > MAX_RESPONSE_BYTES:
                    raise ResponseTooLargeError(self._service, response)
        finally:
            await response.aclose()
        self.server_time = self.server_time or _parse_http_date(response.headers.get("Date", ""))
        response.headers.pop("Content-Encoding", None)  # it is decoded already
        return self.library.Response(
            response.status_code, headers=response.headers, content=bytes(content), request=request
        )


class DeadlineClient(DeadlineMixin, httpx.AsyncClient):
    library = httpx

    def request_once(self, method: str, url: str, **options: Any) -> httpx.Response:
        """Send one request, then close the client and its connection."""
        with closing(self):
            return self.run(self.request(method, url, **options))


def parse_retry_after(value: str | None, max_seconds: float) -> float | None:
    """The wait that a Retry-After header asks for, from 0 to `max_seconds`. None if it is missing or invalid."""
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
