"""The bot's own health, for `/healthz` and for an outside monitor."""

from collections.abc import Callable
from datetime import datetime, timedelta
from functools import partial

import httpx

from bot.watchdog.storage import StorageFailed, TimeLimited
from bot.workspace import Workspace
from shared.database import Database
from shared.gate_client import GateClient, GateUnavailable
from shared.lateness import redis_is_away, workers_keep_up
from shared.logs import log
from shared.pulse import Pulse
from shared.slack import SlackError, error_code
from shared.values import utcnow

EXECUTOR_SILENT = timedelta(seconds=45)  # it asks for work every 20


def stored_health(db: Database, now: datetime) -> dict[str, bool]:
    """The parts whose state the main database shows."""
    with db.read() as session:
        return {
            "database": db.fault is None,
            "worker": workers_keep_up(session, now),
            "queue": not redis_is_away(session, now),
        }


def gate_health(pulse: Pulse | None, now: datetime) -> dict[str, bool]:
    executor_at = pulse.executor_at if pulse else None
    return {
        "gate": pulse is not None and pulse.fault is None,
        "executor": executor_at is not None and abs(now - executor_at) < EXECUTOR_SILENT,
    }


class Health:
    def __init__(self, db: Database, gate: GateClient, workspace: Workspace, ping_url: str | None) -> None:
        self._db, self._gate, self._workspace, self._ping_url = db, gate, workspace, ping_url
        self._storage = TimeLimited(db, seconds=4)
        self._token_works = True
        self.connected: Callable[[], bool] = lambda: True

    def parts(self) -> dict[str, bool]:
        now = utcnow()
        try:
            stored = self._storage.run(partial(stored_health, now=now))
        except StorageFailed:
            stored = dict.fromkeys(("database", "worker", "queue"), False)
        try:
            pulse = self._gate.pulse()
        except GateUnavailable:
            pulse = None
        slack = self._token_works and self.connected()
        return stored | {"slack": slack} | gate_health(pulse, now)

    def try_slack_and_ping(self) -> None:
        """A dead token cannot be reported in Slack. It shows in the log, in `/healthz`, and as pings that stop."""
        try:
            self._workspace.client.auth_test()
            self._token_works = True
        except SlackError as error:
            self._token_works = error_code(error) == "ratelimited"
            log.error("Slack does not take SLACK_BOT_TOKEN, so messages wait", error=error_code(error))
        if self._ping_url and all(self.parts().values()):
            try:
                httpx.get(self._ping_url, timeout=10).raise_for_status()
            except httpx.HTTPError as error:
                log.warning("could not ping WATCHGATE_PING_URL", error=type(error).__name__)
