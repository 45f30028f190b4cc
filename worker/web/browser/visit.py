"""Load one page in a fresh browser context with its own proxy, wait until it has settled, and return its HTML."""

import asyncio
import re
import time
from contextlib import suppress
from importlib.metadata import version
from typing import Any, Self

from playwright import async_api as playwright
from playwright.async_api import Browser, BrowserContext, Error, Page
from yarl import URL

from shared.interfaces.connection import url_origin
from shared.reading.errors import SourceError
from worker.web.browser.chromium import proxy_settings
from worker.web.browser.proxy import MAX_TRANSFER_BYTES, GuardedProxy
from worker.web.client import MAX_BODY_BYTES, Document, FetchRequest, SourceUnreachableError
from worker.web.guard import AddressGuard

# Runs in every frame before the page's own scripts. It disables WebRTC, and records when the timers set during start-up
# are due, because content often arrives on such a timer.
_INIT_SCRIPT = """(() => {
  delete window.RTCPeerConnection;
  delete window.webkitRTCPeerConnection;
  const start = performance.now(), native = window.setTimeout, due = Symbol.for("watchgate");
  window.setTimeout = (action, delay, ...rest) => {
    const now = performance.now();
    if (now - start < 2000 && delay <= 3000) window[due] = Math.max(window[due] || 0, now + Number(delay));
    return native(action, delay, ...rest);
  };
})()"""

# Reports whether the page is ready. An invalid selector counts as found, so that `PageSource` can report the error.
_STATE_SCRIPT = """selector => {
  const hasContent = node => node.textContent.trim() !== "" || node.matches?.("img, input, meta, a[href]");
  const byPath = () => {
    const found = document.evaluate(selector, document, null, XPathResult.FIRST_ORDERED_NODE_TYPE).singleNodeValue;
    return Boolean(found && hasContent(found));
  };
  const byCss = (root = document) => [...root.querySelectorAll(selector)].some(hasContent)
    || [...root.querySelectorAll("*")].some(node => node.shadowRoot && byCss(node.shadowRoot));
  let found = true;
  if (selector) try { found = byCss(); } catch { try { found = byPath(); } catch {} }
  const shadows = [...document.querySelectorAll("*")].map(node => node.shadowRoot?.textContent ?? "");
  const text = ((document.body?.innerText ?? "") + shadows.join("")).trim();
  let hash = 0;
  for (let i = 0; i < text.length; i++) hash = (hash * 31 + text.charCodeAt(i)) | 0;
  const leaving = /^\\s*[0-5]\\s*[;,]\\s*\\S/.test(document.querySelector("meta[http-equiv=refresh i]")?.content);
  const due = leaving || performance.now() < window[Symbol.for("watchgate")];
  const parsing = document.readyState === "loading", page = document.contentType.includes("html");
  return {found, due, hash, parsing, page, start: text.slice(0, 300)};
}"""

# Returns the rendered HTML, with the content of web components inlined. Nothing runs or loads in the copy.
_SNAPSHOT_SCRIPT = """limit => {
  const inert = document.implementation.createHTMLDocument("");
  const flat = node => {
    const copy = inert.importNode(node, false), slotted = node.assignedNodes?.({flatten: true});
    for (const child of slotted?.length ? slotted : (node.shadowRoot ?? node).childNodes) copy.appendChild(flat(child));
    return copy;
  };
  return flat(document.documentElement).outerHTML.slice(0, limit + 1);
}"""


LONG_POLL_AFTER = 8.0  # seconds after which a pending request is assumed to be a long poll
_CONTENT_RESOURCE_TYPES = ("document", "script", "stylesheet", "xhr", "fetch")

QUIET_PERIOD = 0.5  # seconds without a request or a text change after which a page has settled

_LOADING = re.compile(r"^(?:loading|please wait|lädt|wird geladen|chargement|cargando)[ .…]*$", re.I | re.M)

_NOT_A_PAGE_MESSAGE = "it is a file, not a page. Leave out “in browser”."


class BrowserCrashedError(Exception):
    """Chromium or its driver has died or hung, and must be restarted."""


async def visit_page(browser: Browser, guard: AddressGuard, request: FetchRequest, deadline: float) -> Document:
    if not request.url.lower().startswith(("http://", "https://")):
        raise SourceError("the URL is not http or https.", permanent=True)
    context = None
    try:
        async with GuardedProxy(guard) as proxy, asyncio.timeout(deadline):
            context = await browser.new_context(
                proxy=proxy_settings(proxy),
                accept_downloads=False,
                service_workers="block",
                user_agent=f"Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) "
                f"Chrome/{browser.version} Safari/537.36 Watchgate/{version('watchgate')}",
            )
            return await _load_page(context, proxy, request, time.monotonic() + deadline / 2)
    except TimeoutError:
        if context is None:
            raise BrowserCrashedError from None
        raise SourceUnreachableError(f"the page did not load within {deadline:g} seconds.") from None
    except SourceError:
        raise
    except Exception as error:  # Playwright raises plain exceptions once its driver has died
        if context is None:
            raise BrowserCrashedError from error
        if not isinstance(error, Error):
            raise
        raise SourceError("the browser crashed while reading it.") from None
    finally:
        if context is not None:
            await _close_context(context)


class PageTraffic:
    """Tracks a page's pending requests and its main response, and adds credentials where they are allowed."""

    def __init__(
        self, page: playwright.Page, session: playwright.CDPSession, frame: str, request: FetchRequest
    ) -> None:
        self.response: playwright.Response | None = None
        self.failure: tuple[str, str] | None = None  # the URL that failed to load, and Chromium's error
        self.last_finished_at = time.monotonic()
        self._page = page
        self._session = session
        self._frame = frame
        self._request = request
        self._pending: dict[playwright.Request, float] = {}
        self._on_watched_origin = False

    @classmethod
    async def attach(cls, page: playwright.Page, request: FetchRequest) -> Self:
        # Use CDP directly: Playwright's routes miss redirects, and headers that they add follow a redirect to any
        # origin.
        session = await page.context.new_cdp_session(page)
        traffic = cls(page, session, (await session.send("Page.getFrameTree"))["frameTree"]["frame"]["id"], request)
        page.on("request", traffic._on_request)
        page.on("response", traffic._on_response)
        page.on("requestfinished", traffic._on_request_end)
        page.on("requestfailed", traffic._on_request_end)
        session.on("Fetch.requestPaused", traffic._on_request_paused)
        has_credentials = request.credentials or request.session
        await session.send("Fetch.enable", {"patterns": [{} if has_credentials else {"resourceType": "Media"}]})
        return traffic

    def is_busy(self, now: float) -> bool:
        return any(now - started_at < LONG_POLL_AFTER for started_at in self._pending.values())

    def _is_main_navigation(self, request: playwright.Request) -> bool:
        with suppress(playwright.Error):  # raised if the request's frame does not exist yet
            return request.is_navigation_request() and request.frame == self._page.main_frame
        return False

    def _on_request(self, request: playwright.Request) -> None:
        if self._is_main_navigation(request):
            self._pending.clear()
        if request.resource_type in _CONTENT_RESOURCE_TYPES:
            self._pending[request] = time.monotonic()

    def _on_response(self, response: playwright.Response) -> None:
        if self._is_main_navigation(response.request) and not (
            300 <= response.status < 400 and "location" in response.headers
        ):
            self.response = response

    def _on_request_end(self, request: playwright.Request) -> None:
        if self._pending.pop(request, None):
            self.last_finished_at = time.monotonic()
        # A page that navigates to another one aborts its own loading, which is not a failure.
        if request.failure and "ERR_ABORTED" not in request.failure and self._is_main_navigation(request):
            self.failure = request.url, request.failure
            self.response = self.response if self.response and self.response.request == request else None

    async def _on_request_paused(self, event: dict[str, Any]) -> None:
        """Block media and add credentials.

        Called for each hop of a redirect; headers set here apply to that hop only.
        """
        command = "Fetch.continueRequest"
        details = {"requestId": event["requestId"]}
        if event["resourceType"] == "Media":
            command = "Fetch.failRequest"
            details["errorReason"] = "BlockedByClient"
        elif self._is_trusted(event):
            details["headers"] = _with_credentials(event["request"]["headers"], self._credentials_for(event))
        with suppress(playwright.Error):  # the page has closed in the meantime
            await self._session.send(command, details)

    def _credentials_for(self, event: dict[str, Any]) -> dict[str, str]:
        """A session's cookies stay out of Chromium's own store, which would share them with the host's other ports."""
        headers = dict(self._request.credentials)
        session = self._request.session
        return session.add_to(headers, URL(event["request"]["url"], encoded=True)) if session else headers

    def _is_trusted(self, event: dict[str, Any]) -> bool:
        """Return whether a request goes to the watched origin, and is not from another origin's page or frame."""
        if event.get("frameId") != self._frame:
            return False
        to_watched_origin = url_origin(event["request"]["url"]) == url_origin(self._request.url)
        trusted = self._on_watched_origin
        if event["resourceType"] == "Document":
            self._on_watched_origin = to_watched_origin
            trusted = trusted or event["request"]["method"] == "GET"
        return to_watched_origin and trusted


async def _load_page(
    context: BrowserContext, proxy: GuardedProxy, request: FetchRequest, settle_deadline: float
) -> Document:
    await context.add_init_script(_INIT_SCRIPT)
    page = await context.new_page()
    context.on("page", lambda popup: popup.close())
    traffic = await PageTraffic.attach(page, request)
    try:
        await page.goto(request.url, wait_until="commit", timeout=0)
    except Error as error:
        if "net::" not in error.message and "Download" not in error.message:
            raise
        traffic.failure = traffic.failure or (request.url, error.message)
    await _wait_until_settled(page, traffic, request.wait_for, settle_deadline)
    if proxy.transferred_bytes > MAX_TRANSFER_BYTES:
        raise SourceError(f"the page loads more than the limit of {MAX_TRANSFER_BYTES // 10**6} MB.", permanent=True)
    return await _build_document(page, traffic, proxy)


async def _wait_until_settled(page: Page, traffic: PageTraffic, selector: str | None, settle_deadline: float) -> None:
    """Wait until the page stops changing. At the deadline, accept it as it is, unless it still says “loading”."""
    last_state: dict[str, Any] | None = None
    changed_at = time.monotonic()
    while not traffic.failure:
        now = time.monotonic()
        state = await _page_state(page, selector)
        if state is None or state != last_state or traffic.is_busy(now):
            last_state = state
            changed_at = now
        if state and not state["parsing"]:
            failed = traffic.response is not None and not traffic.response.ok
            is_loading = len(state["start"]) < 300 and _LOADING.search(state["start"]) is not None
            ready = (
                failed
                or not state["page"]
                or (state["found"] and state["start"] and not is_loading and not state["due"])
            )
            if now >= settle_deadline and is_loading and not (failed or (selector and state["found"])):
                raise SourceError("the page still showed “loading” when the time ran out.")
            if now >= settle_deadline or (ready and now - max(changed_at, traffic.last_finished_at) >= QUIET_PERIOD):
                return
        await asyncio.sleep(0.1)


async def _page_state(page: Page, selector: str | None) -> dict[str, Any] | None:
    """Return the result of `_STATE_SCRIPT`, or None while the page is navigating."""
    try:
        state: dict[str, Any] = await page.evaluate(_STATE_SCRIPT, selector)
    except Error as error:
        if "navigat" not in error.message:
            raise
        return None
    return state


async def _build_document(page: Page, traffic: PageTraffic, proxy: GuardedProxy) -> Document:
    response = traffic.response
    if response is None:
        raise _load_error(proxy, *(traffic.failure or (page.url, "")))
    # The validators describe only the page's HTML shell, not the data that its scripts fetch.
    headers = {name: value for name, value in response.headers.items() if name not in ("etag", "last-modified")}
    if traffic.failure:
        if response.ok and response.status != 204:
            raise _load_error(proxy, *traffic.failure)
        return Document(response.url, response.status, headers)
    if response.ok and "html" not in await page.evaluate("document.contentType"):
        raise SourceError(_NOT_A_PAGE_MESSAGE, permanent=True)
    body = b"<!doctype html>" + (await page.evaluate(_SNAPSHOT_SCRIPT, MAX_BODY_BYTES)).encode(errors="replace")
    if len(body) > MAX_BODY_BYTES:
        raise SourceError(f"it is larger than the limit of {MAX_BODY_BYTES // 10**6} MB.", permanent=True)
    return Document(page.url, response.status, headers | {"content-type": "text/html; charset=utf-8"}, body)


def _load_error(proxy: GuardedProxy, url: str, error: str) -> SourceError:
    with suppress(ValueError):
        _, host, port = url_origin(url)
        if failure := proxy.failures.get((host or "", port)):
            return failure
    if "Download" in error or "ERR_ABORTED" in error:
        return SourceError(_NOT_A_PAGE_MESSAGE, permanent=True)
    if "ERR_CERT" in error:
        return SourceUnreachableError("the server's certificate is not valid.")
    if "ERR_SSL" in error:
        return SourceUnreachableError("no secure connection could be made. Does the server speak only http://?")
    if "TOO_MANY_REDIRECTS" in error:
        return SourceError("it redirects too many times.")
    if any(marker in error for marker in ("ERR_UNSAFE", "URL_SCHEME", "INVALID_URL")):
        return SourceError("the browser refuses to open the URL, or one that it redirects to.", permanent=True)
    return SourceUnreachableError("the server's response was incomplete or malformed.")


async def _close_context(context: BrowserContext) -> None:
    try:
        await asyncio.wait_for(context.close(), 5)
    except Exception as error:
        raise BrowserCrashedError from error


def _with_credentials(headers: dict[str, str], credentials: dict[str, str]) -> list[dict[str, str]]:
    merged = {name.lower(): value for name, value in headers.items()}
    for name, value in credentials.items():
        page_cookies = merged.get("cookie") if name.lower() == "cookie" else None
        merged[name.lower()] = f"{page_cookies}; {value}" if page_cookies else value
    return [{"name": name, "value": value} for name, value in merged.items()]
