"""A budget for the response bodies that are in this process's memory, being downloaded or waiting to be read."""

import asyncio
import threading
import weakref
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TypeVar

MAX_TOTAL_BODY_BYTES = 120_000_000  # bytes
HEADROOM = 8  # a body is let in while this many of its size would fit, so large ones never crowd out smaller ones
RETRY_INTERVAL = 0.1  # seconds

T = TypeVar("T")


class MemoryBudgetFull(Exception):
    def __init__(self, size: int) -> None:
        super().__init__(size)
        self.size = size  # of the whole body, or the most that it could be


class MemoryBudget:
    def __init__(self, size: int = MAX_TOTAL_BODY_BYTES) -> None:
        self.free_bytes = size
        self._lock = threading.RLock()  # garbage collection can release a share while its thread holds the lock
        self._waiting = Counter[str]()
        self._queues = weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Lock]()

    async def fetch(self, url: str, download: Callable[["Reservation"], Awaitable[T]]) -> T:
        """A download that raises NoRoom is made again once there is room. The result holds its share while it lives.

        Pausing the download instead would run down its deadline, and downloads could wait for each other for ever.
        """
        share = Reservation(self)
        try:
            while True:
                try:
                    result = await download(share)
                    break
                except MemoryBudgetFull as refusal:
                    size = refusal.size
                share.resize(0)
                await self._wait_for_room(url, share, size)
        except BaseException:
            share.resize(0)
            raise
        weakref.finalize(result, share.resize, 0).atexit = False
        return result

    def is_waiting(self, url: str) -> bool:
        return url in self._waiting

    async def _wait_for_room(self, url: str, share: "Reservation", size: int) -> None:
        with self._lock:
            self._waiting[url] += 1
            queue = self._queues.setdefault(asyncio.get_running_loop(), asyncio.Lock())
        try:
            async with queue:
                while not share.resize(size):
                    await asyncio.sleep(RETRY_INTERVAL)
        finally:
            with self._lock:
                self._waiting -= Counter([url])

    def try_resize(self, old: int, new: int) -> bool:
        with self._lock:
            if new > old and new * HEADROOM > self.free_bytes + old:
                return False
            self.free_bytes += old - new
            return True


@dataclass
class Reservation:
    """One body's part of the budget."""

    budget: MemoryBudget
    size: int = 0

    def resize(self, size: int) -> bool:
        """False if there is no room for it."""
        if not self.budget.try_resize(self.size, size):
            return False
        self.size = size
        return True


body_budget = MemoryBudget()
