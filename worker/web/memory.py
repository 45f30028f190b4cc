"""A memory budget for the response bodies that this process is downloading or has not parsed yet."""

import asyncio
import threading
import weakref
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TypeVar

MAX_TOTAL_BODY_BYTES = 120_000_000
HEADROOM = 8  # a body is admitted only if this many of its size would fit, so large ones cannot starve small ones
RETRY_INTERVAL = 0.1  # seconds

T = TypeVar("T")


class MemoryBudgetFull(Exception):
    """A download was abandoned because its body does not fit in the budget."""

    def __init__(self, size: int) -> None:
        super().__init__(size)
        self.size = size  # the size of the whole body, or an upper bound


class MemoryBudget:
    def __init__(self, size: int = MAX_TOTAL_BODY_BYTES) -> None:
        self.free_bytes = size
        self._lock = threading.RLock()  # garbage collection can release a reservation while its thread holds the lock
        self._waiting = Counter[str]()
        self._queues = weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Lock]()

    async def fetch(self, url: str, download: Callable[["Reservation"], Awaitable[T]]) -> T:
        """Run a download, and retry it once there is space if it raises MemoryBudgetFull.

        The result holds its reservation until it is garbage-collected. Pausing a download instead would use up its
        deadline, and paused downloads could deadlock.
        """
        reservation = Reservation(self)
        try:
            while True:
                try:
                    result = await download(reservation)
                    break
                except MemoryBudgetFull as error:
                    size = error.size
                reservation.resize(0)
                await self._wait_for_space(url, reservation, size)
        except BaseException:
            reservation.resize(0)
            raise
        weakref.finalize(result, reservation.resize, 0).atexit = False
        return result

    async def admit(self, url: str, result: T, size: int) -> T:
        """Wait until there is space for a body that was not downloaded as such, and count it as `fetch` does."""

        async def reserve(reservation: Reservation) -> T:
            if not reservation.resize(size):
                raise MemoryBudgetFull(size)
            return result

        return await self.fetch(url, reserve)

    def is_waiting(self, url: str) -> bool:
        return url in self._waiting

    async def _wait_for_space(self, url: str, reservation: "Reservation", size: int) -> None:
        with self._lock:
            self._waiting[url] += 1
            queue = self._queues.setdefault(asyncio.get_running_loop(), asyncio.Lock())
        try:
            async with queue:
                while not reservation.resize(size):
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
        """Change the reserved size. Return False if the budget has no space for it."""
        if not self.budget.try_resize(self.size, size):
            return False
        self.size = size
        return True


body_budget = MemoryBudget()
