"""The bot's health check, for `/healthz` and for an external monitor."""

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

MAX_EXECUTOR_SILENCE = timedelta(seconds=45)  # the executor polls for work every 20 seconds


class StorageError(Exception):
    """The main database failed or timed out."""

    def __init__(self, fault: StorageFault) -> None:
        super().__init__(fault)
        self.fault = fault


class TimeLimitedDatabase:
    """Runs queries in another thread with a timeout, so that a hanging database cannot hang the watchdog."""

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
        except exc.DBAPIError as error:
            # An unclassified error, such as a missing table, leaves the database just as unusable.
            raise StorageError(classify_fault(error) or "damaged") from None


def health_from_database(db: Database, now: datetime) -> dict[str, bool]:
    """Return the health of the parts whose state is recorded in the main database."""
    with db.read() as session:
        return {
            "database": db.fault is None,
            "worker": are_workers_keeping_up(session, now),
            "queue": not is_redis_down(session, now),
        }


def health_from_gate(gate_health: GateHealth | None, now: datetime) -> dict[str, bool]:
    executor_at = gate_health.executor_at if gate_health else None
    return {
        "gate": gate_health is not None and gate_health.fault is None,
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
            gate_health = self._gate.health()
        except GateUnavailable:
            gate_health = None
        slack = self._token_works and self.is_connected()
        return stored | {"slack": slack} | health_from_gate(gate_health, now)

    def check_slack_and_ping(self) -> None:
        """Test the Slack token, and ping the external monitor if every part is healthy.

        A revoked token cannot be reported in Slack. It shows in the log, in `/healthz`, and as missing pings.
        """
        try:
            self._workspace.client.auth_test()
            self._token_works = True
        except SLACK_ERRORS as error:
            self._token_works = error_code(error) == "ratelimited"
            log.error("Slack does not accept SLACK_BOT_TOKEN, so messages are on hold", error=error_code(error))
        if self._ping_url and all(self.check_parts().values()):
            try:
                httpx.get(self._ping_url, timeout=10).raise_for_status()
            except httpx.HTTPError as error:
                log.warning("could not ping WATCHGATE_PING_URL", error=type(error).__name__)
