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
from cli.doctor.probes import SECONDS, Probe, Skipped, lacking
from gate import keycheck
from shared.database import Database, revisions, stored_revision
from shared.errors import Problem
from shared.settings import Settings
from shared.storage_faults import DESCRIPTIONS
from worker.brokers import refuse_cluster

Which = Literal["main", "gate"]

LEAST_FREE = 1024 * 1024  # bytes


def probes(settings: Settings) -> list[Probe]:
    return [
        ("main database", partial(_writable_database, settings, "main")),
        ("gate database", partial(_writable_database, settings, "gate")),
        ("pairing", partial(_pairing, settings)),
        ("redis", partial(_redis, settings.redis_url)),
    ]


@contextmanager
def reading(settings: Settings, which: Which) -> Iterator[Session]:
    """For a probe that needs a database whose own probe says what is wrong with it."""
    try:
        _database(settings, which)
    except Problem:
        raise Skipped(f"it needs the {which} database") from None
    with _opened(settings, which) as (_, session):
        yield session


@contextmanager
def _opened(settings: Settings, which: Which) -> Iterator[tuple[Database, Session]]:
    url = settings.main_database if which == "main" else settings.gate_database
    variable, address = f"WATCHGATE_{'GATE_' * (which == 'gate')}DATABASE_URL", sa.make_url(url)
    if address.get_backend_name() == "sqlite" and not ((file := Path(address.database or "")).is_file()):
        raise lacking(settings, f"There is no {file}. `watchgate up` makes it; or set WATCHGATE_HOME or {variable}.")
    db = Database(url)
    try:
        with db.read() as session:
            yield db, session
    except sa.exc.DBAPIError as error:
        mend = "Check its owner and mode, or restore it" if db.embedded else f"Start the server, or correct {variable}"
        raise Problem(f"Cannot read {db}: {str(error.orig).splitlines()[0].rstrip('.')}. {mend}.") from None
    finally:
        db.engine.dispose()


def _database(settings: Settings, which: Which) -> str:
    known = revisions(Path((shared if which == "main" else gate).__path__[0]) / "migrations")
    with _opened(settings, which) as (db, session):
        stored = stored_revision(session.connection(), f"{which}_version")
    if stored is None:
        raise Problem(f"{db} has no tables yet. `watchgate up` makes them.")
    if stored not in known:
        raise Problem(f"{db} was written by a newer Watchgate (version {stored}). Upgrade this one.")
    if stored != known[-1]:
        raise Problem(f"{db} is at version {stored}, not {known[-1]}. Restart Watchgate, which migrates it.")
    return f"{db}, at version {stored}"


def _writable_database(settings: Settings, which: Which) -> str:
    description = _database(settings, which)
    with _opened(settings, which) as (db, _):
        try:
            db.probe()
        except sa.exc.DBAPIError as error:
            state = DESCRIPTIONS[db.fault] if db.fault else "cannot be written"
            raise Problem(f"{db} {state}: {str(error.orig).splitlines()[0].rstrip('.')}.") from None
    if not db.embedded:
        return description
    free = shutil.disk_usage(Path(db.engine.url.database or "").parent).free
    if free < LEAST_FREE:  # the probe may have fitted into the file as it is
        raise Problem(f"The disk of {db} is full: {free // 1024:,} kB are left. Free some space.")
    return f"{description}, on SQLite {sqlite3.sqlite_version}"


def _pairing(settings: Settings) -> str:
    with reading(settings, "gate") as session:
        if settings.signing_key.exists() or not settings.gate_token:
            keycheck.verify(session, settings)
    with (
        reading(settings, "main"),
        Database(settings.gate_database) as gate_db,
        Database(settings.main_database) as main,
    ):
        installation.verify_pair(gate_db, main)
    return "the keys and both databases belong together"


def _redis(url: str | None) -> str:
    if url is None:
        raise Skipped("WATCHGATE_REDIS_URL is not set, so the queue is in the worker's process")
    try:
        with redis.Redis.from_url(url, socket_timeout=SECONDS, socket_connect_timeout=SECONDS, retry=None) as client:
            refuse_cluster(client)
            client.set("watchgate:probe", "", ex=60)  # one that is full or a replica still answers a ping
    except redis.RedisError as error:
        raise Problem(f"{str(error).rstrip('.')}. Start Redis 6 or later, or correct WATCHGATE_REDIS_URL.") from None
    return "it answers"
