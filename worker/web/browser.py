"""Pages that need JavaScript, read in a Chromium that runs only while it is needed."""

import asyncio
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AsyncExitStack, suppress
from functools import partial
from typing import TYPE_CHECKING, Any, cast

from worker.failures import Unreadable
from worker.web.chromium import DiscreetLoop, chromium
from worker.web.client import DEADLINE, Document, Request, check_turn
from worker.web.guard import Guard
from worker.web.memory import NoRoom, Share, bodies

if TYPE_CHECKING:
    from playwright.async_api import Browser as Chromium

MOST_PAGES = 2
IDLE = 90.0  # seconds; longer than the shortest interval, so that such a watch does not start it each time


class Browser:
    def __init__(self, guard: Guard, deadline: float = DEADLINE, idle: float = IDLE, sandbox: bool = True) -> None:
        self._guard, self._deadline, self._idle, self._sandbox = guard, deadline, idle, sandbox
        self._turns, self._switching = asyncio.Semaphore(MOST_PAGES), asyncio.Lock()
        self._running: Chromium | None = None
        self._stack = AsyncExitStack()
        self._checks: set[asyncio.Task[Any]] = set()
        self._resting: asyncio.Task[None] | None = None
        self._loop = DiscreetLoop()
        self._loop.set_default_executor(ThreadPoolExecutor(32))  # names are resolved there, and may hang
        self._thread = threading.Thread(target=self._loop.run_forever, name="browser", daemon=True)
        self._thread.start()

    def get(self, request: Request) -> Future[Document]:
        """Any answer is a Document, whatever its status. The deadline runs from the page's turn."""
        return asyncio.run_coroutine_threadsafe(bodies.fetch(request.url, partial(self._get, request)), self._loop)

    def close(self) -> None:
        asyncio.run_coroutine_threadsafe(self._close(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _get(self, request: Request, share: Share) -> Document:
        self._checks.add(check := cast(asyncio.Task[Any], asyncio.current_task()))
        if self._resting:
            self._resting.cancel()
        try:
            asked = time.monotonic()
            async with self._turns:
                check_turn(asked)
                document = await self._visit(request)
            if not share.resize(size := len(document.body)):
                raise NoRoom(size)
            return document
        finally:
            self._checks.discard(check)
            if not self._checks:
                self._resting = asyncio.create_task(self._rest())

    async def _visit(self, request: Request) -> Document:
        running = await asyncio.shield(self._start())  # a start that is cut short would leave the driver behind
        from worker.web.visit import Crashed, visit  # it imports Playwright, which is optional

        try:
            return await visit(running, self._guard, request, self._deadline)
        except Crashed:
            await self._stop(running)
            raise Unreadable("the browser crashed while reading it.") from None

    async def _start(self) -> "Chromium":
        async with self._switching:
            if not (self._running and self._running.is_connected()):
                await self._shut()
                self._running = await self._stack.enter_async_context(chromium(self._sandbox))
            return self._running

    async def _rest(self) -> None:
        await asyncio.sleep(self._idle)
        await asyncio.shield(self._stop())

    async def _stop(self, only: "Chromium | None" = None) -> None:
        async with self._switching:
            if only in (None, self._running):
                await self._shut()

    async def _shut(self) -> None:
        self._running = None
        with suppress(Exception):  # Playwright raises plain exceptions once its driver has died
            await self._stack.aclose()

    async def _close(self) -> None:
        checks = list(self._checks)
        for check in checks:
            check.cancel()
        await asyncio.gather(*checks, return_exceptions=True)
        await self._stop()
        for task in (rest := asyncio.all_tasks() - {asyncio.current_task()}):
            task.cancel()
        await asyncio.gather(*rest, return_exceptions=True)
