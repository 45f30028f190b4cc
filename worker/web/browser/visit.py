"""One check in the browser: a fresh context behind a proxy of its own, from the address to the settled page.

Waiting until a page has shown what it is going to show.

The requests of one page: which are under way, how the page itself was answered, and which get credentials.

The JavaScript that runs in a watched page.
"""

import asyncio
import re
import time
from contextlib import suppress
from importlib.metadata import version
from typing import Any, Self

from playwright import async_api as playwright
from playwright.async_api import Browser, BrowserContext, Error, Page

from shared.interfaces.connection import url_origin
from shared.reading.errors import SourceError
from worker.web.browser.chromium import proxy_settings
from worker.web.browser.proxy import MAX_TRANSFER_BYTES, GuardedProxy
from worker.web.client import MAX_BODY_BYTES, Document, FetchRequest, SourceUnreachableError
from worker.web.guard import AddressGuard

# Runs before the page's own, in every frame. Content often comes on a timer that the page sets as it starts.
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

# A selector that is neither CSS nor XPath counts as found: the page source says what is wrong with it.
_STATE_SCRIPT = """selector => {
  const says = node => node.textContent.trim() !== "" || node.matches?.("img, input, meta, a[href]");
  const byPath = () => {
    const found = document.evaluate(selector, document, null, XPathResult.FIRST_ORDERED_NODE_TYPE).singleNodeValue;
    return Boolean(found && says(found));
  };
  const byCss = (root = document) => [...root.querySelectorAll(selector)].some(says)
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

# The page as it is drawn, with the content of web components in place. Nothing runs or loads in the copy.
_SNAPSHOT_SCRIPT = """limit => {
  const inert = document.implementation.createHTMLDocument("");
  const flat = node => {
    const copy = inert.importNode(node, false), slotted = node.assignedNodes?.({flatten: true});
    for (const child of slotted?.length ? slotted : (node.shadowRoot ?? node).childNodes) copy.appendChild(flat(child));
    return copy;
  };
  return flat(document.documentElement).outerHTML.slice(0, limit + 1);
}"""


LONG_POLL_AFTER = 8.0  # seconds, after which a request is taken for one that waits for news
_CONTENT_RESOURCE_TYPES = ("document", "script", "stylesheet", "xhr", "fetch")


class PageTraffic:
    def __init__(
        self, page: playwright.Page, session: playwright.CDPSession, frame: str, request: FetchRequest
    ) -> None:
        self.response: playwright.Response | None = None
        self.failure: tuple[str, str] | None = None  # the address of the page that did not load, and Chromium's cause
        self.last_finished_at = time.monotonic()
        self._page = page
        self._session = session
        self._frame = frame
        self._request = request
        self._pending: dict[playwright.Request, float] = {}
        self._on_watched_origin = False

    @classmethod
    async def attach(cls, page: playwright.Page, request: FetchRequest) -> Self:
        # Playwright's own routes miss redirects, and the headers that they add follow one to any origin.
        session = await page.context.new_cdp_session(page)
        traffic = cls(page, session, (await session.send("Page.getFrameTree"))["frameTree"]["frame"]["id"], request)
        page.on("request", traffic._on_request)
        page.on("response", traffic._on_response)
        page.on("requestfinished", traffic._on_request_end)
        page.on("requestfailed", traffic._on_request_end)
        session.on("Fetch.requestPaused", traffic._on_request_paused)
        await session.send("Fetch.enable", {"patterns": [{} if request.credentials else {"resourceType": "Media"}]})
        return traffic

    def is_busy(self, now: float) -> bool:
        return any(now - began < LONG_POLL_AFTER for began in self._pending.values())

    def _is_main_navigation(self, request: playwright.Request) -> bool:
        with suppress(playwright.Error):  # that of a frame which is not there yet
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
        # A page that sends the browser on to another aborts its own loading.
        if request.failure and "ERR_ABORTED" not in request.failure and self._is_main_navigation(request):
            self.failure = request.url, request.failure
            self.response = self.response if self.response and self.response.request == request else None

    async def _on_request_paused(self, event: dict[str, Any]) -> None:
        """Called for each step of a redirect. Headers that are set here hold for that step alone."""
        command = "Fetch.continueRequest"
        details = {"requestId": event["requestId"]}
        if event["resourceType"] == "Media":
            command = "Fetch.failRequest"
            details["errorReason"] = "BlockedByClient"
        elif self._is_trusted(event):
            details["headers"] = _with_credentials(event["request"]["headers"], self._request.credentials)
        with suppress(playwright.Error):  # the page has gone meanwhile
            await self._session.send(command, details)

    def _is_trusted(self, event: dict[str, Any]) -> bool:
        """Whether it goes to the watched origin, and is not sent by a foreign page or frame."""
        if event.get("frameId") != self._frame:
            return False
        home = url_origin(event["request"]["url"]) == url_origin(self._request.url)
        trusted = self._on_watched_origin
        if event["resourceType"] == "Document":
            self._on_watched_origin = home
            trusted = trusted or event["request"]["method"] == "GET"
        return home and trusted


def _with_credentials(headers: dict[str, str], credentials: tuple[tuple[str, str], ...]) -> list[dict[str, str]]:
    merged = {name.lower(): value for name, value in headers.items()}
    for name, value in credentials:
        own = merged.get("cookie") if name.lower() == "cookie" else None
        merged[name.lower()] = f"{own}; {value}" if own else value
    return [{"name": name, "value": value} for name, value in merged.items()]


QUIET_PERIOD = 0.5  # seconds without a request or a change of text, after which a page has settled

_LOADING = re.compile(r"^(?:loading|please wait|lädt|wird geladen|chargement|cargando)[ .…]*$", re.I | re.M)


async def _wait_until_settled(page: Page, traffic: PageTraffic, selector: str | None, patience: float) -> None:
    """A page that never comes to rest is taken as it is when patience ends, if it has more than a spinner."""
    last: dict[str, Any] | None = None
    since = time.monotonic()
    while not traffic.failure:
        now = time.monotonic()
        state = await _page_state(page, selector)
        if state is None or state != last or traffic.is_busy(now):
            last = state
            since = now
        if state and not state["parsing"]:
            failed = traffic.response is not None and not traffic.response.ok
            spinning = len(state["start"]) < 300 and _LOADING.search(state["start"]) is not None
            ready = (
                failed or not state["page"] or (state["found"] and state["start"] and not spinning and not state["due"])
            )
            if now >= patience and spinning and not (failed or (selector and state["found"])):
                raise SourceError("the page never got past “loading”.")
            if now >= patience or (ready and now - max(since, traffic.last_finished_at) >= QUIET_PERIOD):
                return
        await asyncio.sleep(0.1)


async def _page_state(page: Page, selector: str | None) -> dict[str, Any] | None:
    """None while the page is replacing itself with another."""
    try:
        state: dict[str, Any] = await page.evaluate(_STATE_SCRIPT, selector)
    except Error as error:
        if "navigat" not in error.message:
            raise
        return None
    return state


_NOT_A_PAGE_MESSAGE = "it is a file, not a page. Leave out “in browser”."


class BrowserCrashedError(Exception):
    """Chromium or its driver died or hangs, and must be started anew."""


async def visit_page(browser: Browser, guard: AddressGuard, request: FetchRequest, deadline: float) -> Document:
    if not request.url.lower().startswith(("http://", "https://")):
        raise SourceError("the address is not http or https.", permanent=True)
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


async def _close_context(context: BrowserContext) -> None:
    try:
        await asyncio.wait_for(context.close(), 5)
    except Exception as error:
        raise BrowserCrashedError from error


async def _load_page(context: BrowserContext, proxy: GuardedProxy, request: FetchRequest, patience: float) -> Document:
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
    await _wait_until_settled(page, traffic, request.wait_for, patience)
    if proxy.transferred_bytes > MAX_TRANSFER_BYTES:
        raise SourceError(f"the page loads more than the limit of {MAX_TRANSFER_BYTES // 10**6} MB.", permanent=True)
    return await _build_document(page, traffic, proxy)


async def _build_document(page: Page, traffic: PageTraffic, proxy: GuardedProxy) -> Document:
    answer = traffic.response
    if answer is None:
        raise _load_error(proxy, *(traffic.failure or (page.url, "")))
    # The validators are those of the page's shell, and say nothing of what its scripts fetch.
    headers = {name: value for name, value in answer.headers.items() if name not in ("etag", "last-modified")}
    if traffic.failure:
        if answer.ok and answer.status != 204:
            raise _load_error(proxy, *traffic.failure)
        return Document(answer.url, answer.status, headers)
    if answer.ok and "html" not in await page.evaluate("document.contentType"):
        raise SourceError(_NOT_A_PAGE_MESSAGE, permanent=True)
    body = b"<!doctype html>" + (await page.evaluate(_SNAPSHOT_SCRIPT, MAX_BODY_BYTES)).encode(errors="replace")
    if len(body) > MAX_BODY_BYTES:
        raise SourceError(f"it is larger than the limit of {MAX_BODY_BYTES // 10**6} MB.", permanent=True)
    return Document(page.url, answer.status, headers | {"content-type": "text/html; charset=utf-8"}, body)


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
    if any(sign in error for sign in ("ERR_UNSAFE", "URL_SCHEME", "INVALID_URL")):
        return SourceError("the address, or one that it redirects to, is not one that a browser opens.", permanent=True)
    return SourceUnreachableError("the server broke off its answer, or garbled it.")
