"""The HTTP client for watched URLs and read tools, and the errors that HTTP statuses map to.

It makes its requests on one event loop, each with a total deadline and a size limit.
"""

import asyncio
import hashlib
import socket
import threading
import time
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property, partial
from http import HTTPStatus
from importlib.metadata import version
from typing import Any, TypeVar
from weakref import WeakValueDictionary

import aiohttp
from aiohttp.abc import ResolveResult
from aiohttp.http_exceptions import ContentEncodingError
from yarl import URL

from shared.http import parse_retry_after
from shared.interfaces.connection import url_origin
from shared.reading.errors import Deferred, SourceAuthError, SourceError, SourceMissingError, SourceRateLimitError
from shared.tls import shared_ssl_context
from shared.watches import host_of
from worker.web.compression import GZIP_START, unpack_text, unpacked_content_type
from worker.web.cookies import RedirectCookies, SessionCookies
from worker.web.guard import AddressGuard, AddressRefusedError
from worker.web.memory import MemoryBudgetFull, Reservation, body_budget
from worker.web.urls import request_url

T = TypeVar("T")

FETCH_TIMEOUT = 30.0
MAX_BODY_BYTES = 10_000_000
MAX_REDIRECTS = 10
REDIRECT_STATUSES = (301, 302, 303, 307, 308)
MAX_HEADERS = 500
MAX_REQUESTS_PER_HOST = 6  # concurrent requests, as in browsers
MAX_STARTS_PER_LOOP = 8  # requests that start in one iteration of the event loop
HAPPY_EYEBALLS_DELAY = 0.25  # seconds until a host's next address is tried as well (Happy Eyeballs, RFC 8305)
MAX_QUEUE_WAIT = 30.0  # seconds

_UNKNOWN_ISSUER_CODES = (2, 20, 21)  # OpenSSL's, for a chain of certificates that ends before a trusted root


@dataclass(frozen=True)
class FetchRequest:
    url: str
    etag: str | None = None
    last_modified: str | None = None
    # Headers, sent only to the origin of `url`.
    credentials: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    hosts: tuple[str, ...] | None = None  # allowed hosts, without www; a redirect elsewhere is returned, not followed
    wait_for: str | None = None  # in a browser, the selector to wait for
    method: str = "GET"
    body: bytes | None = field(default=None, repr=False)
    # The operator named a tool's address, so it may be private. It is sent as it is, and never leaves its origin.
    for_tool: bool = False
    session: SessionCookies | None = field(default=None, repr=False)  # responses update it


@dataclass(frozen=True)
class ListLayout:
    """What a tool's settings say about the list in its answer."""

    items: str | None = None  # the path of the list
    id: tuple[str, ...] = ()  # the fields that together identify an item
    show: tuple[str, ...] = ()


@dataclass(frozen=True)
class Document:
    url: str  # after redirects
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)  # with names in lower case
    body: bytes = b""
    packed: bytes = b""  # the gzip file that the server sent, if `body` was unpacked from it
    layout: ListLayout | None = None  # for the answer of a tool that has `items`, `id` or `show`
    from_tool: bool = False
    error_message: str = ""  # what a tool said with an error status, without secrets

    @cached_property
    def body_hash(self) -> str:
        return hashlib.sha256(self.body).hexdigest()

    @property
    def media_type(self) -> str:
        return self.headers.get("content-type", "").partition(";")[0].strip().lower()

    @property
    def is_success(self) -> bool:
        return 200 <= self.status < 300

    @property
    def is_tool_text(self) -> bool:
        """Whether it is a tool's answer in plain text, which is only ever read as lines, and may be empty."""
        return self.from_tool and self.media_type == "text/plain"

    @property
    def retry_after(self) -> float:
        return parse_retry_after(self.headers.get("retry-after")) or 0


Send = Callable[[FetchRequest], Awaitable[Document]]


class SourceUnreachableError(SourceError):
    """The server sent no usable response."""


class _GuardedResolver(aiohttp.ThreadedResolver):
    """Filters out addresses that the guard would refuse at the socket, where Happy Eyeballs would hide the reason."""

    def __init__(self, guard: AddressGuard) -> None:
        super().__init__()
        self._guard = guard

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        addresses = await super().resolve(host, port, family)
        permitted = self._guard.filter_permitted([address["host"] for address in addresses], port)
        return [address for address in addresses if address["host"] in permitted]


class WebClient:
    def __init__(self, guard: AddressGuard, deadline: float = FETCH_TIMEOUT, contact: str | None = None) -> None:
        self._contact = contact
        self._deadline = deadline
        self._host_slots: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()
        self._start_slots = asyncio.Semaphore(MAX_STARTS_PER_LOOP)
        self._loop = asyncio.new_event_loop()
        self._loop.set_default_executor(ThreadPoolExecutor(64))  # for DNS lookups, which may hang
        threading.Thread(target=self._loop.run_forever, name="web", daemon=True).start()
        # Two pools of connections, so that no watched URL reuses one that only a tool may open.
        self._session, self._tool_session = (
            asyncio.run_coroutine_threadsafe(self._open_session(own_guard), self._loop).result()
            for own_guard in (guard, guard.allowing_private_addresses())
        )

    def get(self, request: FetchRequest) -> Future[Document]:
        return self.run(self.send(request))

    def run(self, reading: Coroutine[Any, Any, T]) -> Future[T]:
        """Run a coroutine on the client's event loop, which is the only place where `send` works."""
        return asyncio.run_coroutine_threadsafe(reading, self._loop)

    async def send(self, request: FetchRequest) -> Document:
        """Any response becomes a Document, whatever its status. Raise SourceError if there is no response."""
        return await body_budget.fetch(request.url, partial(self._get_with_host_limit, request))

    def close(self) -> None:
        asyncio.run_coroutine_threadsafe(self._close(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)

    async def _open_session(self, guard: AddressGuard) -> aiohttp.ClientSession:
        tls = shared_ssl_context()
        tls.set_alpn_protocols(["http/1.1"])
        connector = aiohttp.TCPConnector(
            limit=0,
            ssl=tls,
            resolver=_GuardedResolver(guard),
            socket_factory=guard.open_socket,
            happy_eyeballs_delay=HAPPY_EYEBALLS_DELAY,
        )
        contact = f"; +{self._contact}" if self._contact else ""
        return aiohttp.ClientSession(
            connector=connector,
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(sock_connect=10),
            headers={"User-Agent": f"Mozilla/5.0 (compatible; Watchgate/{version('watchgate')}{contact})"},
            max_headers=MAX_HEADERS,
            max_line_size=65_536,
            max_field_size=65_536,
        )

    async def _close(self) -> None:
        for task in asyncio.all_tasks() - {asyncio.current_task()}:
            task.cancel()
        await self._session.close()
        await self._tool_session.close()

    async def _get_with_host_limit(self, request: FetchRequest, reservation: Reservation) -> Document:
        if (host_slots := self._host_slots.get(host := host_of(request.url))) is None:
            host_slots = self._host_slots[host] = asyncio.Semaphore(MAX_REQUESTS_PER_HOST)
        queued_at = time.monotonic()
        async with host_slots:
            # A backlog waits here, before the deadline starts, so that the delay is not blamed on the server.
            async with self._start_slots:
                await asyncio.sleep(0)
            defer_if_late(queued_at)
            return await self._get(request, reservation)

    async def _get(self, request: FetchRequest, reservation: Reservation) -> Document:
        try:
            async with asyncio.timeout(self._deadline):
                return await self._follow_redirects(request, reservation)
        except AddressRefusedError as error:
            raise SourceError(f"{error}.", permanent=True) from None
        except aiohttp.ConnectionTimeoutError:
            raise SourceUnreachableError("the server did not accept a connection within 10 seconds.") from None
        except TimeoutError:
            raise SourceUnreachableError(
                f"the server did not answer in full within {self._deadline:g} seconds."
            ) from None
        except aiohttp.ClientConnectorDNSError as error:
            is_unknown_name = error.os_error.errno in (socket.EAI_NONAME, socket.EAI_NODATA)
            raise SourceUnreachableError(
                f"the name {error.host} was not found. Check its spelling.", permanent=is_unknown_name
            ) from None
        except aiohttp.ClientConnectorCertificateError as error:
            raise SourceUnreachableError(_describe_certificate_error(error.certificate_error)) from None
        except aiohttp.ClientSSLError:
            raise SourceUnreachableError(
                "no secure connection could be made. Does the server speak only http://?"
            ) from None
        except aiohttp.ClientConnectorError:
            raise SourceUnreachableError("the server refused the connection, or cannot be reached.") from None
        except (aiohttp.InvalidURL, ValueError):
            raise SourceError("the URL, or one that it redirects to, is not valid.", permanent=True) from None
        except (aiohttp.ClientError, OSError) as error:
            raise SourceUnreachableError(_describe_bad_response(error)) from None

    async def _follow_redirects(self, request: FetchRequest, reservation: Reservation) -> Document:
        url = first_url = URL(request.url, encoded=True) if request.for_tool else request_url(request.url)
        session = self._tool_session if request.for_tool else self._session
        method, body = request.method, request.body
        cookies = request.session or RedirectCookies(dict(request.credentials))
        conditions = {"If-None-Match": request.etag, "If-Modified-Since": request.last_modified}
        headers = {name: value for name, value in conditions.items() if value}
        for _ in range(MAX_REDIRECTS + 1):
            if url.scheme not in ("http", "https"):
                raise SourceError("it redirects to a URL that is not http or https.", permanent=True)
            has_left_origin = url is not first_url and url_origin(str(url)) != url_origin(str(first_url))
            if has_left_origin and (request.for_tool or body is not None):
                if request.session:  # the site may be sending us to its sign-in page
                    return Document(str(url), 302)
                raise SourceError(f"it redirects to {url.origin()}, which is not the address of its connection.")
            credentials = {} if has_left_origin else dict(request.credentials)
            all_headers = cookies.add_to(headers | credentials, url)
            async with session.request(method, url, headers=all_headers, data=body, allow_redirects=False) as response:
                is_redirect = response.status in REDIRECT_STATUSES and "Location" in response.headers
                if is_redirect or request.session:
                    cookies.store(url, response.headers.getall("Set-Cookie", []))
                if is_redirect:
                    url = request_url(response.headers["Location"], url)
                    if request.hosts is not None and (url.raw_host or "").removeprefix("www.") not in request.hosts:
                        return Document(str(url), response.status)
                    # Browsers drop the body at a 301 or 302 too, but without it a tool would ask another question.
                    if response.status == 303 or (response.status < 303 and not request.for_tool):
                        method, body = "GET", None
                    continue
                return await _read_document(url, response, reservation)
        raise SourceError(f"it redirects more than {MAX_REDIRECTS} times.")


def defer_if_late(queued_at: float) -> None:
    """Raise Deferred if a request has been queued for too long, so that another worker can take it."""
    if time.monotonic() - queued_at > MAX_QUEUE_WAIT:
        raise Deferred


async def _read_document(url: URL, response: aiohttp.ClientResponse, reservation: Reservation) -> Document:
    # Stored links are resolved against this URL, so it has one spelling however its escapes were written.
    address = str(URL(str(url)))
    headers = {name.lower(): value for name, value in response.headers.items()}
    if "link" in headers:
        headers["link"] = ", ".join(response.headers.getall("Link"))
    body = await _read_body(response, reservation)
    if body.startswith(GZIP_START) and (text := await asyncio.to_thread(unpack_text, body, MAX_BODY_BYTES)):
        if not reservation.resize(min(len(body) + len(text), MAX_BODY_BYTES)):
            raise MemoryBudgetFull(MAX_BODY_BYTES)
        headers["content-type"] = unpacked_content_type(headers.get("content-type", ""), url.path)
        return Document(address, response.status, headers, text, packed=body)
    return Document(address, response.status, headers, body)


async def _read_body(response: aiohttp.ClientResponse, reservation: Reservation) -> bytes:
    too_large = f"it is larger than the limit of {MAX_BODY_BYTES // 1_000_000} MB."
    declared = 0 if response.status == 304 else response.content_length or 0
    if declared > MAX_BODY_BYTES:
        raise SourceError(too_large, permanent=True)
    max_size = declared if declared and "Content-Encoding" not in response.headers else MAX_BODY_BYTES
    body = bytearray()
    try:
        async for chunk in response.content.iter_any():  # already decompressed
            body += chunk
            if len(body) > MAX_BODY_BYTES:
                raise SourceError(too_large, permanent=True)
            if not reservation.resize(max(reservation.size, declared, len(body))):
                raise MemoryBudgetFull(max_size)
        reservation.resize(len(body))
        return bytes(body)
    finally:
        body.clear()  # an exception's traceback would keep this frame, and so the body, alive


def _describe_certificate_error(error: Exception) -> str:
    problem = f"the server's certificate is not valid ({getattr(error, 'verify_message', 'it could not be verified')})."
    if getattr(error, "verify_code", None) not in _UNKNOWN_ISSUER_CODES:
        return problem
    return (
        f"{problem} If a browser accepts it, the server probably omits an intermediate certificate, or has a private "
        "authority. Ask its owner to send the full chain, or the operator to add the missing one to SSL_CERT_FILE."
    )


def _describe_bad_response(error: BaseException) -> str:
    cause: BaseException | None = error
    while cause:
        if isinstance(cause, ContentEncodingError):
            return "the server's response is compressed in a way that could not be unpacked."
        if "Too many headers" in str(cause):
            return f"the server sent more than the limit of {MAX_HEADERS} headers."
        cause = cause.__cause__
    return "the server's response was incomplete or malformed."


def describe_status(status: int) -> str:
    phrase = next((f" {known.phrase}" for known in HTTPStatus if known == status), "")
    return f"the server answered {status}{phrase}"


def describe_response(document: Document) -> str:
    return describe_status(document.status) + (f": “{document.error_message}”" if document.error_message else "")


def error_for_status(document: Document) -> SourceError:
    if document.from_tool:
        return _error_for_tool_status(document)
    description = describe_status(document.status)
    match document.status:
        case 404 | 410:
            return SourceMissingError(f"{description}.")
        case 403 if b"<Code>AccessDenied</Code>" in document.body[:500]:  # S3's response for a missing file
            return SourceMissingError(f"{description}, as file stores do for a file that is not there.")
        case 401 | 403:
            return SourceAuthError(f"{description}. It requires a sign-in (see `using`), or blocks automated clients.")
        case 429:
            return SourceRateLimitError(f"{description}.", wait=document.retry_after)
    return SourceError(f"{description}.", wait=document.retry_after)


def _error_for_tool_status(document: Document) -> SourceError:
    """Only a 401 is about the connection's credential. A 403 says that this one tool or record is not allowed."""
    cause = f"{describe_response(document)}."
    is_out_of_requests = document.retry_after or document.headers.get("x-ratelimit-remaining") == "0"
    if document.status == 429 or (document.status == 403 and is_out_of_requests):
        return SourceRateLimitError(cause, wait=document.retry_after)
    if document.status in (404, 410):
        return SourceMissingError(cause)
    if document.status == 401:
        return SourceAuthError(cause)
    return SourceError(cause, permanent=document.status in (400, 405, 422), wait=document.retry_after)
