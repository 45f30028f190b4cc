"""Using the main database without depending on it."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from sqlalchemy import exc

from shared.database import Database
from shared.storage_faults import StorageFault, classify_fault

T = TypeVar("T")


class StorageError(Exception):
    def __init__(self, fault: StorageFault) -> None:
        super().__init__(fault)
        self.fault = fault


class TimeLimitedDatabase:
    """A database that hangs must not take those who watch it along, so their queries run in another thread."""

    def __init__(self, db: Database, seconds: float) -> None:
        self._db, self._seconds, self._thread = db, seconds, ThreadPoolExecutor(1, "watchdog")

    def run(self, queries: Callable[[Database], T]) -> T:
        future = self._thread.submit(queries, self._db)
        try:
            return future.result(self._seconds)
        except (TimeoutError, exc.TimeoutError):
            future.cancel()
            raise StorageError("away") from None
        except exc.DBAPIError as error:  # one that has no class, such as a missing table, leaves it as useless
            raise StorageError(classify_fault(error) or "damaged") from None
