"""The bot's own health, for `/healthz` and for an outside monitor.

Using the main database without depending on it.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from functools import partial
from typing import TypeVar

import httpx
from sqlalchemy import exc

from bot.slack.workspace import Workspace
from shared.database import Database, StorageFault, classify_fault
from shared.jobs.lateness import are_workers_keeping_up, is_redis_down
from shared.logs import log
from shared.protocol.client import GateClient, GateUnavailable
from shared.protocol.queries import GateHealth
from shared.slack import SLACK_ERRORS, error_code
from shared.values import utcnow

T = TypeVar("T")


class StorageError(Exception):
    def __init__(self, fault: StorageFault) -> None:
        super().__init__(fault)
        self.fault = fault


class TimeLimitedDatabase:
    """A database that hangs must not take those who watch it along, so their queries run in another thread."""

    def __init__(self, db: Database, seconds: float) -> None:
        self._db = db
        self._seconds = seconds
        self._thread = ThreadPoolExecutor(1, "watchdog")

    def run(self, queries: Callable[[Database], T]) -> T:
        future = self._thread.submit(queries, self._db)
        try:
            return future.result(self._seconds)
        except (TimeoutError, exc.TimeoutError):
            future.cancel()
            raise StorageError("away") from None
        except exc.DBAPIError as error:  # one that has no class, such as a missing table, leaves it as useless
            raise StorageError(classify_fault(error) or "damaged") from None


MAX_EXECUTOR_SILENCE = timedelta(seconds=45)  # it asks for work every 20


def health_from_database(db: Database, now: datetime) -> dict[str, bool]:
    """The parts whose state the main database shows."""
    with db.read() as session:
        return {
            "database": db.fault is None,
            "worker": are_workers_keeping_up(session, now),
            "queue": not is_redis_down(session, now),
        }


def health_from_gate(pulse: GateHealth | None, now: datetime) -> dict[str, bool]:
    executor_at = pulse.executor_at if pulse else None
    return {
        "gate": pulse is not None and pulse.fault is None,
        "executor": executor_at is not None and abs(now - executor_at) < MAX_EXECUTOR_SILENCE,
    }


class HealthCheck:
    def __init__(self, db: Database, gate: GateClient, workspace: Workspace, ping_url: str | None) -> None:
        self._db = db
        self._gate = gate
        self._workspace = workspace
        self._ping_url = ping_url
        self._storage = TimeLimitedDatabase(db, seconds=4)
        self._token_works = True
        self.is_connected: Callable[[], bool] = lambda: True

    def check_parts(self) -> dict[str, bool]:
        now = utcnow()
        try:
            stored = self._storage.run(partial(health_from_database, now=now))
        except StorageError:
            stored = dict.fromkeys(("database", "worker", "queue"), False)
        try:
            pulse = self._gate.health()
        except GateUnavailable:
            pulse = None
        slack = self._token_works and self.is_connected()
        return stored | {"slack": slack} | health_from_gate(pulse, now)

    def check_slack_and_ping(self) -> None:
        """A dead token cannot be reported in Slack. It shows in the log, in `/healthz`, and as pings that stop."""
        try:
            self._workspace.client.auth_test()
            self._token_works = True
        except SLACK_ERRORS as error:
            self._token_works = error_code(error) == "ratelimited"
            log.error("Slack does not take SLACK_BOT_TOKEN, so messages wait", error=error_code(error))
        if self._ping_url and all(self.check_parts().values()):
            try:
                httpx.get(self._ping_url, timeout=10).raise_for_status()
            except httpx.HTTPError as error:
                log.warning("could not ping WATCHGATE_PING_URL", error=type(error).__name__)
