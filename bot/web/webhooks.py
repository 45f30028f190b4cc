"""Receives webhooks at `POST /hooks/CONNECTION`: verifies each event, deduplicates it, and wakes its watches.

An event only brings a watch's next check forward. The watch then reads the source itself.
"""

import hashlib
import threading
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path

import sqlalchemy as sa
from sqlmodel import Session, col, select

from shared.config import Config
from shared.database import Database, insert_new
from shared.errors import UserError
from shared.interfaces.webhook import (
    EVENT_RETENTION,
    Headers,
    WebhookEvent,
    WebhookRefused,
    WebhookVerifier,
)
from shared.jobs.check_requests import force_refetch
from shared.logs import log
from shared.registry import Connection, is_polled, load_webhook_verifier
from shared.schedules import CalendarSchedule
from shared.settings import read_secret
from shared.tables import counters
from shared.tables.watches import CheckRow, ConnectionState, ReceivedWebhook, Watch
from shared.values import utcnow

_WAKE_DELAY = timedelta(seconds=2)  # one user action often sends several events
_MIN_CHECK_GAP = timedelta(seconds=15)
_MIN_JUDGED_CHECK_GAP = timedelta(minutes=10)  # the shortest schedule that a judged watch may have

_MAX_SETUP_TOKENS = 20

_StatusAndDetail = tuple[int, str]


def _matching_watch_ids(session: Session, name: str, connection: Connection, event: WebhookEvent) -> list[int]:
    on_host = sa.or_(*(col(Watch.host).icontains(key, autoescape=True) for key in connection.rate_limit_keys(name)))
    active = session.exec(select(Watch.id, col(Watch.spec)).where(on_host, Watch.state == "active"))
    return [id_ for id_, spec in active if (spec.using or "").lower() == name and event.matches(spec)]


def _wake_watches(session: Session, name: str, ids: list[int], proves_coverage: bool, now: datetime) -> None:
    """Bring forward the watches' next checks, as far as their minimum gaps and the connection's limits allow."""
    state = session.get(ConnectionState, name) or ConnectionState(name=name)
    if state.refused_at:
        return
    # Lock the rows first, in the same order as the worker, so that a check that is being recorded now is seen.
    healthy = select(Watch).where(col(Watch.id).in_(ids), Watch.state == "active", Watch.failures == 0)
    watches = session.exec(healthy.order_by(col(Watch.id)).with_for_update()).all()
    latest = (col(Watch.id) == CheckRow.watch_id) & (col(Watch.checks) == CheckRow.number)
    last_checked_at = dict(
        session.exec(select(Watch.id, CheckRow.at).join(CheckRow, latest).where(col(Watch.id).in_(ids))).all()
    )
    for watch in watches:
        if isinstance(watch.spec.schedule, CalendarSchedule):
            continue
        at = max(now + _WAKE_DELAY, state.free_at or now, state.spared_until or now)
        last_check = now if watch.lease else last_checked_at.get(watch.id)
        if last_check:
            at = max(at, last_check + (_MIN_JUDGED_CHECK_GAP if watch.spec.needs_model else _MIN_CHECK_GAP))
        watch.wake_at = min(at, watch.wake_at or at)
        if not watch.lease:  # while a watch is leased, `due_at` is the lease's expiry
            watch.due_at = min(at, watch.due_at or at)
        if proves_coverage:
            watch.hooked_at = now
    force_refetch(session, [watch.id for watch in watches if watch.wake_at and not is_polled(watch.spec)])


class _SetupTokenFile:
    """Stores the verification tokens that arrive while a connection has no webhook secret.

    They are unsigned, so none is ever used as a secret. The operator pastes one back into the service, which accepts
    only its own. They are kept in a file, since the worker could read and change them in the main database.
    """

    def __init__(self, verifier_type: type[WebhookVerifier], file: Path) -> None:
        self._verifier_type = verifier_type
        self.file = file
        self._lock = threading.Lock()

    def store_token(self, body: bytes, now: datetime) -> bool:
        token = self._verifier_type.setup_token(body)
        if token is None:
            return False
        with self._lock:
            self.file.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            self.file.touch(mode=0o600)
            lines = [*self.file.read_text(errors="replace").splitlines(), f"{now:%Y-%m-%dT%H:%M:%SZ} {token}"]
            self.file.write_text("\n".join(lines[-_MAX_SETUP_TOKENS:]) + "\n")
        return True


class WebhookReceiver:
    def __init__(self, db: Database, config: Config, home: Path, clock: Callable[[], datetime] = utcnow) -> None:
        self._db = db
        self._connections = config.connections
        self._clock = clock
        self._verifiers: dict[str, WebhookVerifier] = {}
        self._token_files: dict[str, _SetupTokenFile] = {}
        self._next_warning_at: dict[tuple[str, str], datetime] = {}
        for name, connection in config.connections.items():
            if connection.hook_secret_env:
                self._register(name, connection.kind, connection.hook_secret_env, home / "hooks" / f"{name}.txt")

    def receive(self, name: str, headers: Headers, body: bytes) -> _StatusAndDetail:
        name = name.lower()
        now = self._clock()
        try:
            if name in self._verifiers:
                return self._store_and_wake(name, self._verifiers[name].verify(headers, body, now), now)
            if name in self._token_files and self._token_files[name].store_token(body, now):
                self._warn(name, "a verification token has arrived", now, file=str(self._token_files[name].file))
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

    def _register(self, name: str, kind: str, variable: str, token_file: Path) -> None:
        verifier_type = load_webhook_verifier(kind)
        try:
            if verifier_type is None:
                raise UserError(f"A connection of kind {kind} has no webhooks.")
            self._verifiers[name] = verifier_type(read_secret(variable))
        except UserError as error:
            log.warning("a connection cannot receive webhooks", connection=name, variable=variable, cause=str(error))
            if verifier_type:
                self._token_files[name] = _SetupTokenFile(verifier_type, token_file)
        else:
            with suppress(OSError):  # the file does not exist, or the home directory is read-only
                token_file.unlink()

    def _store_and_wake(self, name: str, event: WebhookEvent, now: datetime) -> _StatusAndDetail:
        with self._db.read() as session:
            ids = _matching_watch_ids(session, name, self._connections[name], event)
        with self._db.write() as session:
            key = None if event.dedupe_id is None else hashlib.sha256(event.dedupe_id).hexdigest()
            if key and not insert_new(session, ReceivedWebhook(connection=name, key=key, at=now)):
                counters.add_counts(session, now, duplicate_suppressed=1)
                return 200, "Received before, and ignored."  # an error would make the sender try again
            _wake_watches(session, name, ids, event.proves_coverage, now)
        return 200, "Received."

    def _warn(self, name: str, message: str, now: datetime, **details: str) -> None:
        """Log a warning at most once a minute, since anyone can trigger it."""
        if now >= self._next_warning_at.get((name, message), now):
            self._next_warning_at[name, message] = now + timedelta(minutes=1)
            log.warning(message, connection=name, **details)
