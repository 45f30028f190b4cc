"""`POST /hooks/CONNECTION`: verify, remember, wake."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path

import sqlalchemy as sa
from sqlmodel import col

from bot.hooks.events import EVENT_RETENTION, Headers, WebhookEvent, WebhookRefused, WebhookVerifier
from bot.hooks.github import GitHubVerifier
from bot.hooks.notion import NotionVerifier, VerificationTokenFile
from bot.hooks.standard import StandardWebhookVerifier
from bot.hooks.waking import _matching_watch_ids, _wake_watches
from shared import counters
from shared.config import Config
from shared.database import Database, insert_new
from shared.errors import UserError
from shared.logs import log
from shared.settings import read_secret
from shared.tables.hooks import ReceivedWebhook
from shared.values import utcnow

WEBHOOK_VERIFIERS: dict[str, Callable[[str], WebhookVerifier]] = {
    "github": GitHubVerifier,
    "notion": NotionVerifier,
    "http": StandardWebhookVerifier,
    "mail": StandardWebhookVerifier,
}

_StatusAndDetail = tuple[int, str]


class WebhookReceiver:
    def __init__(self, db: Database, config: Config, home: Path, clock: Callable[[], datetime] = utcnow) -> None:
        self._db, self._connections, self._clock = db, config.connections, clock
        self._verifiers: dict[str, WebhookVerifier] = {}
        self._token_files: dict[str, VerificationTokenFile] = {}
        self._next_warning_at: dict[tuple[str, str], datetime] = {}
        for name, connection in config.connections.items():
            if connection.hook_secret_env:
                self._register(name, connection.kind, connection.hook_secret_env, home / "hooks" / f"{name}.txt")

    def receive(self, name: str, headers: Headers, body: bytes) -> _StatusAndDetail:
        name, now = name.lower(), self._clock()
        try:
            if name in self._verifiers:
                return self._store_and_wake(name, self._verifiers[name](headers, body, now), now)
            if name in self._token_files and self._token_files[name].store_token(body, now):
                self._warn(name, "a verification token has come", now, file=str(self._token_files[name].file))
                return 200, "Received."
        except WebhookRefused as refusal:
            self._warn(name, "a webhook was refused", now, cause=str(refusal))
            return 401, str(refusal)
        except (sa.exc.OperationalError, sa.exc.TimeoutError, OSError) as error:
            self._warn(name, "a webhook could not be stored", now, cause=repr(error)[:500])
            return 503, "It could not be stored. Send it again."
        return 404, "There is no such hook."

    def delete_expired(self) -> None:
        with self._db.write() as session:
            session.exec(sa.delete(ReceivedWebhook).where(col(ReceivedWebhook.at) < self._clock() - EVENT_RETENTION))

    def _register(self, name: str, kind: str, variable: str, offered: Path) -> None:
        try:
            if kind not in WEBHOOK_VERIFIERS:
                raise UserError(f"A connection of kind {kind} has no webhooks.")
            self._verifiers[name] = WEBHOOK_VERIFIERS[kind](read_secret(variable))
        except UserError as problem:
            log.exposure_warning(
                "a connection takes no webhooks", connection=name, variable=variable, cause=str(problem)
            )
            if kind == "notion":
                self._token_files[name] = VerificationTokenFile(offered)
        else:
            with suppress(OSError):  # there is none, or the home cannot be written
                offered.unlink()

    def _store_and_wake(self, name: str, event: WebhookEvent, now: datetime) -> _StatusAndDetail:
        with self._db.read() as session:
            ids = _matching_watch_ids(session, name, self._connections[name], event)
        with self._db.write() as session:
            if not insert_new(
                session, ReceivedWebhook(connection=name, key=hashlib.sha256(event.dedupe_id).hexdigest(), at=now)
            ):
                counters.add_counts(session, now, duplicate_suppressed=1)
                return 200, "Received before, and ignored."  # an error would make the sender try again
            _wake_watches(session, name, ids, event.proves_coverage, now)
        return 200, "Received."

    def _warn(self, name: str, what: str, now: datetime, **details: str) -> None:
        """Once a minute, since anyone can cause it."""
        if now >= self._next_warning_at.get((name, what), now):
            self._next_warning_at[name, what] = now + timedelta(minutes=1)
            log.exposure_warning(what, connection=name, **details)
