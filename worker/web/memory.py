"""A budget for the response bodies that are in this process's memory, being downloaded or waiting to be read."""

import asyncio
import threading
import weakref
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TypeVar

BUDGET = 120_000_000  # bytes
HEADROOM = 8  # a body is let in while this many of its size would fit, so large ones never crowd out smaller ones
RETRY = 0.1  # seconds

T = TypeVar("T")


class NoRoom(Exception):
    def __init__(self, size: int) -> None:
        super().__init__(size)
        self.size = size  # of the whole body, or the most that it could be


class Budget:
    def __init__(self, size: int = BUDGET) -> None:
        self.free = size
        self._lock = threading.RLock()  # garbage collection can release a share while its thread holds the lock
        self._waiting = Counter[str]()
        self._queues = weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Lock]()

    async def fetch(self, url: str, download: Callable[["Share"], Awaitable[T]]) -> T:
        """A download that raises NoRoom is made again once there is room. The result holds its share while it lives.

        Pausing the download instead would run down its deadline, and downloads could wait for each other for ever.
        """
        share = Share(self)
        try:
            while True:
                try:
                    result = await download(share)
                    break
                except NoRoom as refusal:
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

    async def _wait_for_room(self, url: str, share: "Share", size: int) -> None:
        with self._lock:
            self._waiting[url] += 1
            queue = self._queues.setdefault(asyncio.get_running_loop(), asyncio.Lock())
        try:
            async with queue:
                while not share.resize(size):
                    await asyncio.sleep(RETRY)
        finally:
            with self._lock:
                self._waiting -= Counter([url])

    def exchange(self, old: int, new: int) -> bool:
        with self._lock:
            if new > old and new * HEADROOM > self.free + old:
                return False
            self.free += old - new
            return True


@dataclass
class Share:
    """One body's part of the budget."""

    budget: Budget
    size: int = 0

    def resize(self, size: int) -> bool:
        """False if there is no room for it."""
        if not self.budget.exchange(self.size, size):
            return False
        self.size = size
        return True


bodies = Budget()
