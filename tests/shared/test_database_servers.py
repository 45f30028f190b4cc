"""Behaviour that is specific to SQLite, PostgreSQL or PgBouncer."""

import sqlite3
from contextlib import closing

import pytest
import sqlalchemy as sa

from shared import database
from shared.database import Database
from shared.errors import UserError
from shared.tables import open_main_database
from shared.tables.queues import Heartbeat
from shared.values import utcnow
from tests.support.servers import pgbouncer
from tests.support.storage_faults import disk_full

IDLE_LIMIT = sa.text("SHOW idle_in_transaction_session_timeout")


def write_heartbeat(db, size=1):
    with db.write(lock="beat") as session:
        session.merge(Heartbeat(worker="one", at=utcnow(), model=str(utcnow()) * size))


def test_two_processes_share_one_session_behind_pgbouncer(postgres):
    with pgbouncer(postgres) as pooled:
        url = pooled(postgres.new_database())
        with open_main_database(url) as first, open_main_database(url) as second:
            for _ in range(10):  # psycopg would prepare a statement at its fifth use
                write_heartbeat(first)
                write_heartbeat(second)
            with first.write() as session:
                assert session.scalar(IDLE_LIMIT) == "30s"
            with second.read() as session:
                assert session.scalar(IDLE_LIMIT) == "0"


def test_the_parameters_in_a_postgresql_url_are_kept(postgres):
    url = f"{postgres.new_database()}?options=-csearch_path%3Dours&connect_timeout=17"
    with Database(url) as db, db.engine.connect() as connection:
        assert connection.scalar(sa.text("SHOW search_path")) == "ours"
        assert connection.connection.driver_connection.info.get_parameters()["connect_timeout"] == "17"


def test_sqlite_runs_a_checkpoint_only_while_nobody_can_commit(tmp_path):
    file = tmp_path / "main.db"
    refusals = []

    def try_to_write(_connection, _cursor, statement, *_):
        if "wal_checkpoint" in statement:
            with closing(sqlite3.connect(file, timeout=0)) as other, pytest.raises(sqlite3.OperationalError) as error:
                other.execute("BEGIN IMMEDIATE")
            refusals.append(str(error.value))

    with open_main_database(f"sqlite:///{file}") as db:
        sa.event.listen(db.engine, "before_cursor_execute", try_to_write)
        for _ in range(20):
            write_heartbeat(db, size=30_000)  # about 1 MB
        with db.engine.connect() as connection:
            assert connection.exec_driver_sql("PRAGMA wal_autocheckpoint").scalar() == 0
        assert set(refusals) == {"database is locked"}
        assert (tmp_path / "main.db-wal").stat().st_size < 2 * database.MAX_WAL_BYTES


def test_an_old_sqlite_version_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    with pytest.raises(UserError, match=r"needs 3\.35 or later"):
        Database(f"sqlite:///{tmp_path}/main.db")


def test_a_storage_fault_is_not_cleared_by_a_small_write(tmp_path):
    with open_main_database(f"sqlite:///{tmp_path}/main.db") as db:
        with disk_full(db):
            with pytest.raises(sa.exc.OperationalError):
                write_heartbeat(db, size=1000)
            write_heartbeat(db)
            with pytest.raises(sa.exc.OperationalError):
                db.probe_write()
            assert db.fault == "full"
        db.probe_write()
        assert db.fault is None
