"""The requests of one page: which are under way, how the page itself was answered, and which get credentials."""

import time
from contextlib import suppress
from typing import Any, Self

from playwright import async_api as playwright

from shared.connections import url_origin
from worker.web.client import FetchRequest

LONG_POLL_AFTER = 8.0  # seconds, after which a request is taken for one that waits for news
_CONTENT_RESOURCE_TYPES = ("document", "script", "stylesheet", "xhr", "fetch")


class PageTraffic:
    def __init__(
        self, page: playwright.Page, session: playwright.CDPSession, frame: str, request: FetchRequest
    ) -> None:
        self.response: playwright.Response | None = None
        self.failure: tuple[str, str] | None = None  # the address of the page that did not load, and Chromium's cause
        self.last_finished_at = time.monotonic()
        self._page, self._session, self._frame, self._request = page, session, frame, request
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
        command, details = "Fetch.continueRequest", {"requestId": event["requestId"]}
        if event["resourceType"] == "Media":
            command, details["errorReason"] = "Fetch.failRequest", "BlockedByClient"
        elif self._is_trusted(event):
            details["headers"] = _with_credentials(event["request"]["headers"], self._request.credentials)
        with suppress(playwright.Error):  # the page has gone meanwhile
            await self._session.send(command, details)

    def _is_trusted(self, event: dict[str, Any]) -> bool:
        """Whether it goes to the watched origin, and is not sent by a foreign page or frame."""
        if event.get("frameId") != self._frame:
            return False
        home, trusted = url_origin(event["request"]["url"]) == url_origin(self._request.url), self._on_watched_origin
        if event["resourceType"] == "Document":
            self._on_watched_origin, trusted = home, trusted or event["request"]["method"] == "GET"
        return home and trusted


def _with_credentials(headers: dict[str, str], credentials: tuple[tuple[str, str], ...]) -> list[dict[str, str]]:
    merged = {name.lower(): value for name, value in headers.items()}
    for name, value in credentials:
        own = merged.get("cookie") if name.lower() == "cookie" else None
        merged[name.lower()] = f"{own}; {value}" if own else value
    return [{"name": name, "value": value} for name, value in merged.items()]
