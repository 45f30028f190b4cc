"""The bot's own health, for `/healthz` and for an outside monitor."""

from collections.abc import Callable
from datetime import datetime, timedelta
from functools import partial

import httpx

from bot.watchdog.storage import StorageError, TimeLimitedDatabase
from bot.workspace import Workspace
from shared.database import Database
from shared.gate_client import GateClient, GateUnavailable
from shared.lateness import are_workers_keeping_up, is_redis_down
from shared.logs import log
from shared.pulse import GateHealth
from shared.slack import SLACK_ERRORS, error_code
from shared.values import utcnow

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
        self._db, self._gate, self._workspace, self._ping_url = db, gate, workspace, ping_url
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
                log.exposure_warning("could not ping WATCHGATE_PING_URL", error=type(error).__name__)
