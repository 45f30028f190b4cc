"""Poll with a single query for which of a process's loops have work, so that they need not each poll."""

import threading
from collections.abc import Callable
from typing import Any

import sqlalchemy as sa

from shared.database import Database
from shared.jobs.lifecycle import Lifecycle
from shared.values import utcnow

POLL_INTERVAL = 0.25  # seconds


class Scheduler:
    def __init__(self, lifecycle: Lifecycle, db: Database) -> None:
        self._lifecycle = lifecycle
        self._connection = db.engine.connect()
        self._query: sa.Select[Any] = sa.select()
        self._loops: list[threading.Event] = []
        self._wake = threading.Event()

    def repeat(self, step: Callable[[], object], when: sa.Select[Any], wait_on_stop: bool = True) -> threading.Event:
        """Like `Lifecycle.repeat`, but end the pause as soon as `when` finds a row. It may use the parameter `now`."""
        self._query = self._query.add_columns(when.scalar_subquery().is_not(None))
        self._loops.append(self._lifecycle.repeat(step, pause=10, wait_on_stop=wait_on_stop))
        return self._loops[-1]

    def start(self) -> None:
        self._wake = self._lifecycle.repeat(self.poll_for_work, pause=POLL_INTERVAL)

    def poll_now(self) -> None:
        self._wake.set()

    def poll_for_work(self) -> None:
        with self._connection.begin():  # reconnects if the connection was lost
            found = self._connection.execute(self._query, {"now": utcnow()}).one()
        for loop, has_work in zip(self._loops, found, strict=True):
            if has_work:
                loop.set()
