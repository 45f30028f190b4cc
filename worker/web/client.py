"""Conditional GETs on one event loop, each with a total deadline and a size limit."""

import asyncio
import hashlib
import socket
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from functools import cached_property, partial
from importlib.metadata import version
from weakref import WeakValueDictionary

import aiohttp
from aiohttp.abc import ResolveResult
from yarl import URL

from shared.connections import origin
from shared.tls import authorities
from shared.values import utcnow
from shared.watches import host_of
from worker.failures import NoTurn, Unreadable
from worker.web.guard import Guard, Refused
from worker.web.memory import NoRoom, Share, bodies

DEADLINE = 30.0
SIZE_LIMIT = 10_000_000
MOST_REDIRECTS = 10
PER_HOST = 6  # requests at once, as browsers make
PER_ROUND = 8  # requests that start in one round of the event loop
NEXT_ADDRESS_AFTER = 0.25  # seconds until a host's next address is tried as well (Happy Eyeballs, RFC 8305)
TURN_WITHIN = 30.0  # seconds


@dataclass(frozen=True)
class Request:
    url: str
    etag: str | None = None
    last_modified: str | None = None
    credentials: tuple[tuple[str, str], ...] = field(default=(), repr=False)  # headers, for the origin of `url` only
    hosts: tuple[str, ...] | None = None  # without www; a redirect to any other is reported, and not followed
    wait_for: str | None = None  # in a browser: the selector of what is to be read


@dataclass(frozen=True)
class Document:
    url: str  # after redirects
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)  # with names in lower case
    body: bytes = b""

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.body).hexdigest()

    @property
    def media_type(self) -> str:
        return self.headers.get("content-type", "").partition(";")[0].strip().lower()

    @property
    def retry_after(self) -> float:
        value = self.headers.get("retry-after", "").strip()
        try:
            seconds = int(value) if value.isdigit() else (parsedate_to_datetime(value) - utcnow()).total_seconds()
        except (ValueError, TypeError, OverflowError):
            return 0
        return max(0, min(seconds, 86_400))


class Unreachable(Unreadable):
    """The server gave no answer at all."""


class _GuardedResolver(aiohttp.ThreadedResolver):
    """Leaves out the addresses that the guard would refuse at the socket: Happy Eyeballs would swallow the cause."""

    def __init__(self, guard: Guard) -> None:
        super().__init__()
        self._guard = guard

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        found = await super().resolve(host, port, family)
        permitted = self._guard.permitted([address["host"] for address in found], port)
        return [address for address in found if address["host"] in permitted]


class WebClient:
    def __init__(self, guard: Guard, deadline: float = DEADLINE) -> None:
        self._guard, self._deadline = guard, deadline
        self._turns: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()
        self._starting = asyncio.Semaphore(PER_ROUND)
        self._loop = asyncio.new_event_loop()
        self._loop.set_default_executor(ThreadPoolExecutor(64))  # names are resolved there, and may hang
        threading.Thread(target=self._loop.run_forever, name="web", daemon=True).start()
        self._session = asyncio.run_coroutine_threadsafe(self._open(), self._loop).result()

    def get(self, request: Request) -> Future[Document]:
        """Any answer is a Document, whatever its status. No answer is an Unreadable."""
        return asyncio.run_coroutine_threadsafe(bodies.fetch(request.url, partial(self._in_turn, request)), self._loop)

    def close(self) -> None:
        asyncio.run_coroutine_threadsafe(self._close(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)

    async def _open(self) -> aiohttp.ClientSession:
        tls = authorities()
        tls.set_alpn_protocols(["http/1.1"])
        connector = aiohttp.TCPConnector(
            limit=0,
            ssl=tls,
            resolver=_GuardedResolver(self._guard),
            socket_factory=self._guard.open_socket,
            happy_eyeballs_delay=NEXT_ADDRESS_AFTER,
        )
        return aiohttp.ClientSession(
            connector=connector,
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(sock_connect=10),
            headers={"User-Agent": f"Mozilla/5.0 (compatible; Watchgate/{version('watchgate')})"},
            max_line_size=65_536,
            max_field_size=65_536,
        )

    async def _close(self) -> None:
        for task in asyncio.all_tasks() - {asyncio.current_task()}:
            task.cancel()
        await self._session.close()

    async def _in_turn(self, request: Request, share: Share) -> Document:
        if (turns := self._turns.get(host := host_of(request.url))) is None:
            turns = self._turns[host] = asyncio.Semaphore(PER_HOST)
        asked = time.monotonic()
        async with turns:
            async with self._starting:  # a backlog waits here, where no deadline runs that would blame the server
                await asyncio.sleep(0)
            check_turn(asked)
            return await self._get(request, share)

    async def _get(self, request: Request, share: Share) -> Document:
        try:
            async with asyncio.timeout(self._deadline):
                return await self._follow(request, share)
        except Refused as refusal:
            raise Unreadable(f"{refusal}.", hopeless=True) from None
        except aiohttp.ConnectionTimeoutError:
            raise Unreachable("the server did not accept a connection within 10 seconds.") from None
        except TimeoutError:
            raise Unreachable(f"the server did not answer in full within {self._deadline:g} seconds.") from None
        except aiohttp.ClientConnectorDNSError as error:
            unknown = error.os_error.errno in (socket.EAI_NONAME, socket.EAI_NODATA)
            raise Unreachable(f"the name {error.host} was not found. Check its spelling.", hopeless=unknown) from None
        except aiohttp.ClientConnectorCertificateError as error:
            why = getattr(error.certificate_error, "verify_message", "it could not be verified")
            raise Unreachable(f"the server's certificate is not valid ({why}).") from None
        except aiohttp.ClientSSLError:
            raise Unreachable("no secure connection could be made. Does the server speak only http://?") from None
        except aiohttp.ClientConnectorError:
            raise Unreachable("the server refused the connection, or cannot be reached.") from None
        except (aiohttp.InvalidURL, ValueError):
            raise Unreadable("the address, or one that it redirects to, is not a valid URL.", hopeless=True) from None
        except (aiohttp.ClientError, OSError):
            raise Unreachable("the server broke off its answer, or garbled it.") from None

    async def _follow(self, request: Request, share: Share) -> Document:
        url = first = URL(request.url)
        conditions = {"If-None-Match": request.etag, "If-Modified-Since": request.last_modified}
        headers = {name: value for name, value in conditions.items() if value}
        for _ in range(MOST_REDIRECTS + 1):
            if url.scheme not in ("http", "https"):
                raise Unreadable("it redirects to an address that is not http or https.", hopeless=True)
            own = dict(request.credentials) if request.credentials and origin(str(url)) == origin(str(first)) else {}
            async with self._session.get(url, headers=headers | own, allow_redirects=False) as response:
                if response.status in (301, 302, 303, 307, 308) and "Location" in response.headers:
                    url = url.join(URL(response.headers["Location"]))
                    if request.hosts is not None and (url.raw_host or "").removeprefix("www.") not in request.hosts:
                        return Document(str(url), response.status)
                    continue
                answer = {name.lower(): value for name, value in response.headers.items()}
                return Document(str(url), response.status, answer, await _read(response, share))
        raise Unreadable(f"it redirects more than {MOST_REDIRECTS} times.")


def check_turn(asked: float) -> None:
    """A request whose turn comes late is put back, so that another worker can take it."""
    if time.monotonic() - asked > TURN_WITHIN:
        raise NoTurn


async def _read(response: aiohttp.ClientResponse, share: Share) -> bytes:
    too_large = f"it is larger than the limit of {SIZE_LIMIT // 1_000_000} MB."
    declared = 0 if response.status == 304 else response.content_length or 0
    if declared > SIZE_LIMIT:
        raise Unreadable(too_large, hopeless=True)
    most = declared if declared and "Content-Encoding" not in response.headers else SIZE_LIMIT
    body = bytearray()
    try:
        async for chunk in response.content.iter_any():  # already decompressed
            body += chunk
            if len(body) > SIZE_LIMIT:
                raise Unreadable(too_large, hopeless=True)
            if not share.resize(max(share.size, declared, len(body))):
                raise NoRoom(most)
        share.resize(len(body))
        return bytes(body)
    finally:
        body.clear()  # an error's traceback keeps this frame
