"""Fetch pages that need JavaScript, in a Chromium that runs only while it is needed.

`chromium` launches the browser, `visit` loads one page, and `proxy` routes its traffic through the address guard.
"""

import asyncio
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AsyncExitStack, suppress
from functools import partial
from typing import TYPE_CHECKING, Any, cast

from shared.reading.errors import SourceError
from worker.web.browser.chromium import CleanEnvEventLoop, launch_chromium
from worker.web.client import FETCH_TIMEOUT, Document, FetchRequest, defer_if_late
from worker.web.guard import AddressGuard
from worker.web.memory import MemoryBudgetFull, Reservation, body_budget

if TYPE_CHECKING:
    from playwright.async_api import Browser as Chromium

MAX_OPEN_PAGES = 2
IDLE_TIMEOUT = 90.0  # seconds; longer than the shortest interval, so that frequent checks do not restart Chromium


class BrowserClient:
    def __init__(
        self, guard: AddressGuard, deadline: float = FETCH_TIMEOUT, idle: float = IDLE_TIMEOUT, sandbox: bool = True
    ) -> None:
        self._guard = guard
        self._deadline = deadline
        self._idle_timeout = idle
        self._sandbox = sandbox
        self._page_slots = asyncio.Semaphore(MAX_OPEN_PAGES)
        self._start_stop_lock = asyncio.Lock()
        self._chromium: Chromium | None = None
        self._stack = AsyncExitStack()
        self._checks: set[asyncio.Task[Any]] = set()
        self._idle_timer: asyncio.Task[None] | None = None
        self._loop = CleanEnvEventLoop()
        self._loop.set_default_executor(ThreadPoolExecutor(32))  # for DNS lookups, which may hang
        self._thread = threading.Thread(target=self._loop.run_forever, name="browser", daemon=True)
        self._thread.start()

    def get(self, request: FetchRequest) -> Future[Document]:
        """Fetch a page. Any response becomes a Document, whatever its status. The deadline excludes queueing."""
        return asyncio.run_coroutine_threadsafe(body_budget.fetch(request.url, partial(self._get, request)), self._loop)

    def close(self) -> None:
        asyncio.run_coroutine_threadsafe(self._close(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _get(self, request: FetchRequest, reservation: Reservation) -> Document:
        self._checks.add(check := cast(asyncio.Task[Any], asyncio.current_task()))
        if self._idle_timer:
            self._idle_timer.cancel()
        try:
            queued_at = time.monotonic()
            async with self._page_slots:
                defer_if_late(queued_at)
                document = await self._visit(request)
            if not reservation.resize(size := len(document.body)):
                raise MemoryBudgetFull(size)
            return document
        finally:
            self._checks.discard(check)
            if not self._checks:
                self._idle_timer = asyncio.create_task(self._stop_when_idle())

    async def _visit(self, request: FetchRequest) -> Document:
        chromium = await asyncio.shield(self._start())  # a cancelled start would leave the driver running
        from worker.web.browser.visit import BrowserCrashedError, visit_page

        try:
            return await visit_page(chromium, self._guard, request, self._deadline)
        except BrowserCrashedError:
            await self._stop(chromium)
            raise SourceError("the browser crashed while reading it.") from None

    async def _start(self) -> "Chromium":
        async with self._start_stop_lock:
            if not (self._chromium and self._chromium.is_connected()):
                await self._close_chromium()
                self._chromium = await self._stack.enter_async_context(launch_chromium(self._sandbox))
            return self._chromium

    async def _stop_when_idle(self) -> None:
        await asyncio.sleep(self._idle_timeout)
        await asyncio.shield(self._stop())

    async def _stop(self, only: "Chromium | None" = None) -> None:
        """Stop Chromium. With `only`, do so only if that instance has not been replaced in the meantime."""
        async with self._start_stop_lock:
            if only in (None, self._chromium):
                await self._close_chromium()

    async def _close_chromium(self) -> None:
        self._chromium = None
        with suppress(Exception):  # Playwright raises plain exceptions once its driver has died
            await self._stack.aclose()

    async def _close(self) -> None:
        checks = list(self._checks)
        for check in checks:
            check.cancel()
        await asyncio.gather(*checks, return_exceptions=True)
        await self._stop()
        for task in (remaining := asyncio.all_tasks() - {asyncio.current_task()}):
            task.cancel()
        await asyncio.gather(*remaining, return_exceptions=True)
