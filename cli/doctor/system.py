"""Probes for Watchgate's own parts: the databases, Redis, the workers, Chromium, the gate, its keys and its ledger."""

import asyncio
import shlex
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, get_args

import httpx
import redis
import sqlalchemy as sa
from sqlalchemy.orm import aliased
from sqlmodel import Session, col, func, select

from cli import installation
from cli.backups.databases import GATE_DATABASE, MAIN_DATABASE, DatabaseSpec
from cli.doctor.probes import REQUEST_TIMEOUT, Probe, ProbeSkipped, missing_error
from gate import pairing
from gate.keys import Keyring
from gate.store import HEAD_JWT_TYPE
from gate.tables import LedgerEntry, LedgerHead
from shared.config import load_config
from shared.database import FAULT_DESCRIPTIONS, Database, stored_revision
from shared.errors import UserError
from shared.grants import SignatureError, load_public_keys, verify_signed
from shared.http import DeadlineClient, NoResponseError
from shared.jobs import lateness
from shared.jobs.check_requests import HEARTBEAT_TIMEOUT
from shared.reading.errors import SourceError
from shared.settings import Role, Settings
from shared.tables.queues import Heartbeat
from shared.tables.watches import Watch
from shared.text import pluralise
from shared.values import utcnow
from worker.brokers import refuse_cluster
from worker.web.browser.chromium import launch_chromium

MIN_FREE_BYTES = 1024 * 1024

# The gate checks the token first, and only then rejects an empty request to these routes with a 422.
_TOKEN_TEST_ROUTES: dict[Role, str] = {"bot": "/v1/presses", "worker": "/v1/mandate-status", "executor": "/v1/claims"}


def storage_probes(settings: Settings) -> list[Probe]:
    return [
        ("main database", partial(_probe_database, settings, MAIN_DATABASE)),
        ("gate database", partial(_probe_database, settings, GATE_DATABASE)),
        ("pairing", partial(_probe_pairing, settings)),
        ("redis", partial(_probe_redis, settings.redis_url)),
    ]


@contextmanager
def _read_or_skip(settings: Settings, spec: DatabaseSpec) -> Iterator[Session]:
    """Open a database for another probe. Skip that probe if it is unusable, since its own probe reports why."""
    try:
        _check_revision(settings, spec)
    except UserError:
        raise ProbeSkipped(f"it needs the {spec.name} database") from None
    with _open_database(settings, spec) as (_, session):
        yield session


@contextmanager
def _open_database(settings: Settings, spec: DatabaseSpec) -> Iterator[tuple[Database, Session]]:
    if (file := spec.sqlite_file(settings)) and not file.is_file():
        raise missing_error(
            settings, f"There is no {file}. `watchgate up` creates it; or set WATCHGATE_HOME or {spec.variable}."
        )
    db = Database(spec.url(settings))
    try:
        with db.read() as session:
            yield db, session
    except sa.exc.DBAPIError as error:
        advice = (
            "Check its owner and mode, or restore it"
            if db.is_sqlite
            else f"Start the server, or correct {spec.variable}"
        )
        raise UserError(f"Cannot read {db}: {str(error.orig).splitlines()[0].rstrip('.')}. {advice}.") from None
    finally:
        db.engine.dispose()


def _check_revision(settings: Settings, spec: DatabaseSpec) -> str:
    known = spec.known_revisions
    with _open_database(settings, spec) as (db, session):
        stored = stored_revision(session.connection(), f"{spec.name}_version")
    if stored is None:
        raise UserError(f"{db} has no tables yet. `watchgate up` creates them.")
    if stored not in known:
        raise UserError(f"{db} was written by a newer Watchgate (version {stored}). Upgrade this one.")
    if stored != known[-1]:
        raise UserError(f"{db} is at version {stored}, not {known[-1]}. Restart Watchgate, which migrates it.")
    return f"{db}, at version {stored}"


def _probe_database(settings: Settings, spec: DatabaseSpec) -> str:
    description = _check_revision(settings, spec)
    with _open_database(settings, spec) as (db, _):
        try:
            db.probe_write()
        except sa.exc.DBAPIError as error:
            state = FAULT_DESCRIPTIONS[db.fault] if db.fault else "cannot be written"
            raise UserError(f"{db} {state}: {str(error.orig).splitlines()[0].rstrip('.')}.") from None
    if not db.is_sqlite:
        return description
    free = shutil.disk_usage(Path(db.engine.url.database or "").parent).free
    if free < MIN_FREE_BYTES:  # the test write may have fitted into the file's free pages
        raise UserError(f"The disk of {db} is full: {free // 1024:,} kB are left. Free some space.")
    return f"{description}, on SQLite {sqlite3.sqlite_version}"


def _probe_pairing(settings: Settings) -> str:
    with _read_or_skip(settings, GATE_DATABASE) as session:
        if settings.signing_key_file.exists() or not settings.gate_token:
            pairing.verify_keys_and_bookmark(session, settings)
    with (
        _read_or_skip(settings, MAIN_DATABASE),
        Database(settings.gate_database) as gate_db,
        Database(settings.main_database) as main,
    ):
        installation.verify_database_pair(gate_db, main)
    return "the keys and both databases belong together"


def _probe_redis(url: str | None) -> str:
    if url is None:
        raise ProbeSkipped("WATCHGATE_REDIS_URL is not set, so the queue is in the worker's process")
    try:
        with redis.Redis.from_url(
            url, socket_timeout=REQUEST_TIMEOUT, socket_connect_timeout=REQUEST_TIMEOUT, retry=None
        ) as client:
            refuse_cluster(client)
            client.set("watchgate:probe", "", ex=60)  # a full server or a replica would still answer a ping
    except redis.RedisError as error:
        raise UserError(f"{str(error).rstrip('.')}. Start Redis 6 or later, or correct WATCHGATE_REDIS_URL.") from None
    return "it answers"


def worker_probes(settings: Settings) -> list[Probe]:
    probes = {"worker": _probe_worker, "backlog": _probe_backlog, "chromium": _probe_chromium}
    return [(name, partial(probe, settings)) for name, probe in probes.items()]


def _probe_worker(settings: Settings) -> str:
    now = utcnow()
    with _read_or_skip(settings, MAIN_DATABASE) as session:
        recent = col(Heartbeat.at).between(now - HEARTBEAT_TIMEOUT, now + lateness.MAX_CLOCK_SKEW)
        running = session.exec(select(func.count()).where(recent)).one()
        redis_is_down = lateness.is_redis_down(session, now)
    if not running:
        raise UserError("None is running. Start `watchgate up` or `watchgate worker`.")
    if redis_is_down:
        raise UserError(f"{running} running, but without Redis. Start Redis, or correct their WATCHGATE_REDIS_URL.")
    return f"{running} running"


def _probe_backlog(settings: Settings) -> str:
    now = utcnow()
    with _read_or_skip(settings, MAIN_DATABASE) as session:
        late = lateness.overdue_work(session, now)
    if late:
        waits = ", ".join(f"{work} by {(now - at).total_seconds() // 60:,.0f} min" for work, at in late.items())
        raise UserError(f"Overdue: {waits}. Read the log; restart the process that is stuck, or add workers.")
    return "no check, judgement, task step, draft or message is overdue"


def _probe_chromium(settings: Settings) -> str:
    async def start() -> str:
        async with launch_chromium(load_config(settings.config_file).browser.sandbox) as browser:
            return browser.version

    uses_browser = sa.cast(Watch.spec, sa.Text).contains('"browser":true'), col(Watch.state) != "ended"
    with _read_or_skip(settings, MAIN_DATABASE) as session:
        if not (watches := session.exec(select(func.count()).where(*uses_browser)).one()):
            raise ProbeSkipped("no watch needs it")
    try:
        return f"version {asyncio.run(start())} starts, for {pluralise(watches, 'source')}"
    except SourceError as error:
        if error.permanent:
            raise missing_error(settings, str(error)) from None
        raise UserError(str(error)) from None


def gate_probes(settings: Settings) -> list[Probe]:
    probes = {
        "gate": _probe_gate,
        "gate tokens": _probe_gate_tokens,
        "keys": _probe_keys,
        "file modes": _probe_file_modes,
        "ledger": _probe_ledger,
    }
    return [(name, partial(probe, settings)) for name, probe in probes.items()]


def _probe_gate(settings: Settings) -> str:
    response = _request_gate(settings, "/healthz")
    if response.status_code in (500, 503):
        raise UserError(f"It responds at {settings.gate_address}, but cannot use its database. Read its log.")
    frozen = bool(_get_gate_field(settings, "/healthz", "frozen"))
    return f"it responds at {settings.gate_address}" + (", and is frozen until `watchgate thaw`" if frozen else "")


def _probe_gate_tokens(settings: Settings) -> str:
    try:
        _probe_gate(settings)
    except UserError:
        raise ProbeSkipped("it needs the gate") from None
    accepted = [
        role
        for role, route in _TOKEN_TEST_ROUTES.items()
        if _request_gate(settings, route, settings.token(role)).status_code == 422
    ]
    if settings.gate_token and not accepted:
        raise UserError("The gate refuses WATCHGATE_GATE_TOKEN. Copy this process's from keys/ in the gate's home.")
    if not settings.gate_token and (refused := [role for role in _TOKEN_TEST_ROUTES if role not in accepted]):
        raise UserError(
            f"The gate refuses keys/{refused[0]}.token. Restart Watchgate, which reads the tokens at start."
        )
    return f"accepted for: {', '.join(accepted)}"


def _probe_keys(settings: Settings) -> str:
    if not settings.public_keys_path.exists():
        cause = f"There is no {settings.public_keys_path}. The gate creates it, as does `watchgate up`."
        raise UserError(cause) if settings.public_keys_file else missing_error(settings, cause)
    public_keys = load_public_keys(settings.public_keys_path)
    keyring = Keyring(settings)
    published: list[Any] = []
    with suppress(UserError):  # `_probe_gate` reports an unreachable gate
        published = _get_gate_field(settings, "/.well-known/jwks.json", "keys")
    if any(key not in keyring.jwks()["keys"] for key in published):
        raise UserError(
            f"{settings.public_keys_path} lacks one of the gate's keys. Copy it again from the gate's home."
        )
    if not settings.signing_key_file.exists():
        if settings.gate_token:
            return "the public keys can be read; the signing key is not here"
        raise UserError(f"There is no {settings.signing_key_file}. Restore it, or restart Watchgate to get a new one.")
    try:
        verify_signed(keyring.sign("watchgate-doctor", {}), "watchgate-doctor", public_keys)
    except SignatureError:
        raise UserError("The signing key is not in keys/public.json. Restart the gate, which publishes it.") from None
    return "the signing key matches the public keys"


def _probe_file_modes(settings: Settings) -> str:
    secret_files = [settings.signing_key_file, *map(settings.token_file, get_args(Role)), settings.admin_token_file]
    rules = {
        "chmod 600": (secret_files, 0o077),
        "chmod go-w": ([settings.keys_dir, settings.public_keys_path, settings.config_file], 0o022),
    }
    fixes = [
        f"{command} {shlex.join(exposed)}"
        for command, (files, forbidden_bits) in rules.items()
        if (exposed := [str(file) for file in files if file.exists() and file.stat().st_mode & forbidden_bits])
    ]
    if fixes:
        raise UserError(f"Other users can read a secret, or change what is trusted. Run: {' && '.join(fixes)}")
    return "no other user can read a key or token"


def _probe_ledger(settings: Settings) -> str:
    # Read the head and the last entry in one statement, since the gate may be writing.
    last = select(func.max(aliased(LedgerEntry).seq)).scalar_subquery()
    last_hash = select(LedgerEntry.hash).where(LedgerEntry.seq == last).scalar_subquery()
    with _read_or_skip(settings, GATE_DATABASE) as session:
        seq, hash_, signed, stored = session.exec(
            select(LedgerHead.seq, LedgerHead.hash, LedgerHead.signed, last_hash)
        ).one()
    if (seq, hash_, signed, stored) == (0, "", "", None):
        return "it is still empty"
    with suppress(SignatureError):
        head = verify_signed(signed, HEAD_JWT_TYPE, load_public_keys(settings.public_keys_path))
        if (head["seq"], head["hash"], head["hash"]) == (seq, hash_, stored):
            return f"its head is signed, at entry {seq:,}"
    raise UserError(
        "Its head is not the one that the gate signed. `watchgate ledger verify` says where it was changed."
    )


def _get_gate_field(settings: Settings, path: str, field: str) -> Any:
    try:
        return _request_gate(settings, path).json()[field]
    except (ValueError, LookupError, TypeError):
        raise UserError(
            f"The server at {settings.gate_address} is not a working gate. Check WATCHGATE_GATE_URL."
        ) from None


def _request_gate(settings: Settings, path: str, token: str | None = None) -> httpx.Response:
    url = settings.gate_address
    client = DeadlineClient("The gate", REQUEST_TIMEOUT, verify=url.startswith("https:"))
    client.base_url = httpx.URL(url)
    try:
        if token:
            return client.request_once("POST", path, json={}, headers={"Authorization": f"Bearer {token}"})
        return client.request_once("GET", path)
    except NoResponseError:
        raise UserError(f"No response from {url}. Start `watchgate up`, or correct WATCHGATE_GATE_URL.") from None
