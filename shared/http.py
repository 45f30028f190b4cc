"""HTTP for one check or one action: within one deadline, bounded in size, and never repeated."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any, TypeVar

import httpx

from shared.tls import shared_ssl_context

T = TypeVar("T")

MAX_RESPONSE_BYTES = 30_000_000  # bytes in one answer; a hundred releases with many files each come near half of that


class NoResponseError(Exception):
    """Its text is for people. `sent` is false if the service cannot have had the request."""

    def __init__(self, cause: str, *, sent: bool = True) -> None:
        super().__init__(cause)
        self.sent = sent


class DeadlineClient(httpx.AsyncClient):
    """Asynchronous inside, since only cancelling gives a deadline to a whole exchange and not to each read."""

    server_time: datetime | None = None  # when the first answer was given, by the service's clock

    def __init__(self, service: str, seconds: float, turn: Callable[[], None], proxy: str | None = None) -> None:
        super().__init__(verify=shared_ssl_context(), trust_env=False, proxy=proxy)
        self._service, self._wait_for_turn, self._runner = service, turn, asyncio.Runner()
        self._deadline = time.monotonic() + seconds
        self._timeout_message = f"{service} took longer than the limit of {seconds:g} seconds."

    @property
    def seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    def run(self, request: Coroutine[Any, Any, T]) -> T:
        return self._runner.run(request)

    def close(self) -> None:
        with self._runner:
            self._runner.run(self.aclose())

    async def send(self, request: httpx.Request, **_: Any) -> httpx.Response:
        self._wait_for_turn()
        if (left := self.seconds_left) <= 0:
            raise NoResponseError(self._timeout_message, sent=False)
        request.extensions["timeout"] = httpx.Timeout(None, connect=10).as_dict()
        try:
            return await asyncio.wait_for(self._send_and_read(request), left)
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            untrusted = "'s certificate is not trusted. For a private authority, set SSL_CERT_FILE."
            fault = untrusted if "CERTIFICATE_VERIFY_FAILED" in str(error) else " could not be reached."
            raise NoResponseError(self._service + fault, sent=False) from None
        except TimeoutError:
            raise NoResponseError(self._timeout_message) from None
        except httpx.HTTPError:
            raise NoResponseError(f"{self._service}'s answer broke off or could not be read.") from None

    async def _send_and_read(self, request: httpx.Request) -> httpx.Response:
        response, content = await super().send(request, stream=True), bytearray()
        try:
            async for piece in response.aiter_bytes():
                content += piece
                if len(content) > MAX_RESPONSE_BYTES:
                    raise NoResponseError(
                        f"{self._service}'s answer is larger than the limit of {MAX_RESPONSE_BYTES / 10**6:g} MB."
                    )
        finally:
            await response.aclose()
        with suppress(ValueError):
            self.server_time = self.server_time or parsedate_to_datetime(response.headers.get("Date", "")).astimezone(
                UTC
            )
        response.headers.pop("Content-Encoding", None)  # it is decoded already
        return httpx.Response(response.status_code, headers=response.headers, content=bytes(content), request=request)
