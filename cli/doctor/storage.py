"""The databases and Redis."""

import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Literal

import redis
import sqlalchemy as sa
from sqlmodel import Session

import gate
import shared
from cli import installation
from cli.doctor.probes import REQUEST_TIMEOUT, Probe, ProbeSkipped, missing_error
from gate import keycheck
from shared.database import Database, known_revisions, stored_revision
from shared.errors import UserError
from shared.settings import Settings
from shared.storage_faults import FAULT_DESCRIPTIONS
from worker.brokers import refuse_cluster

DatabaseName = Literal["main", "gate"]

MIN_FREE_BYTES = 1024 * 1024  # bytes


def storage_probes(settings: Settings) -> list[Probe]:
    return [
        ("main database", partial(_probe_database, settings, "main")),
        ("gate database", partial(_probe_database, settings, "gate")),
        ("pairing", partial(_probe_pairing, settings)),
        ("redis", partial(_probe_redis, settings.redis_url)),
    ]


@contextmanager
def _read_or_skip(settings: Settings, which: DatabaseName) -> Iterator[Session]:
    """For a probe that needs a database whose own probe says what is wrong with it."""
    try:
        _check_revision(settings, which)
    except UserError:
        raise ProbeSkipped(f"it needs the {which} database") from None
    with _open_database(settings, which) as (_, session):
        yield session


@contextmanager
def _open_database(settings: Settings, which: DatabaseName) -> Iterator[tuple[Database, Session]]:
    url = settings.main_database if which == "main" else settings.gate_database
    variable, address = f"WATCHGATE_{'GATE_' * (which == 'gate')}DATABASE_URL", sa.make_url(url)
    if address.get_backend_name() == "sqlite" and not ((file := Path(address.database or "")).is_file()):
        raise missing_error(
            settings, f"There is no {file}. `watchgate up` makes it; or set WATCHGATE_HOME or {variable}."
        )
    db = Database(url)
    try:
        with db.read() as session:
            yield db, session
    except sa.exc.DBAPIError as error:
        mend = "Check its owner and mode, or restore it" if db.is_sqlite else f"Start the server, or correct {variable}"
        raise UserError(f"Cannot read {db}: {str(error.orig).splitlines()[0].rstrip('.')}. {mend}.") from None
    finally:
        db.engine.dispose()


def _check_revision(settings: Settings, which: DatabaseName) -> str:
    known = known_revisions(Path((shared if which == "main" else gate).__path__[0]) / "migrations")
    with _open_database(settings, which) as (db, session):
        stored = stored_revision(session.connection(), f"{which}_version")
    if stored is None:
        raise UserError(f"{db} has no tables yet. `watchgate up` makes them.")
    if stored not in known:
        raise UserError(f"{db} was written by a newer Watchgate (version {stored}). Upgrade this one.")
    if stored != known[-1]:
        raise UserError(f"{db} is at version {stored}, not {known[-1]}. Restart Watchgate, which migrates it.")
    return f"{db}, at version {stored}"


def _probe_database(settings: Settings, which: DatabaseName) -> str:
    description = _check_revision(settings, which)
    with _open_database(settings, which) as (db, _):
        try:
            db.probe_write()
        except sa.exc.DBAPIError as error:
            state = FAULT_DESCRIPTIONS[db.fault] if db.fault else "cannot be written"
            raise UserError(f"{db} {state}: {str(error.orig).splitlines()[0].rstrip('.')}.") from None
    if not db.is_sqlite:
        return description
    free = shutil.disk_usage(Path(db.engine.url.database or "").parent).free
    if free < MIN_FREE_BYTES:  # the probe may have fitted into the file as it is
        raise UserError(f"The disk of {db} is full: {free // 1024:,} kB are left. Free some space.")
    return f"{description}, on SQLite {sqlite3.sqlite_version}"


def _probe_pairing(settings: Settings) -> str:
    with _read_or_skip(settings, "gate") as session:
        if settings.signing_key_file.exists() or not settings.gate_token:
            keycheck.verify_keys_and_bookmark(session, settings)
    with (
        _read_or_skip(settings, "main"),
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
            client.set("watchgate:probe", "", ex=60)  # one that is full or a replica still answers a ping
    except redis.RedisError as error:
        raise UserError(f"{str(error).rstrip('.')}. Start Redis 6 or later, or correct WATCHGATE_REDIS_URL.") from None
    return "it answers"
