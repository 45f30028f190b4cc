import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import timedelta
from pathlib import Path
from types import SimpleNamespace

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

import gate.tables
import shared.tables.base
from shared import database
from shared.database import insert_new
from shared.errors import UserError
from shared.jobs import queue
from shared.tables import open_main_database
from shared.tables.queues import GateRequestRow
from shared.values import utcnow

DATABASES = {
    "main_version": (open_main_database, shared.tables.base.metadata),
    "gate_version": (gate.tables.open_gate_database, gate.tables.metadata),
}


@pytest.fixture
def url(storage, tmp_path):
    return storage.empty_database(tmp_path)


@pytest.mark.parametrize("version_table", DATABASES)
def test_the_migrations_yield_the_declared_schema(url, version_table):
    open_, metadata = DATABASES[version_table]
    with open_(url).engine.connect() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": version_table, "compare_type": True})
        assert compare_metadata(context, metadata) == []


def test_a_database_from_a_newer_version_is_refused(url):
    with open_main_database(url).write() as session:
        session.exec(sa.text("UPDATE main_version SET version_num = '9999'"))
    with pytest.raises(UserError, match="newer Watchgate"):
        open_main_database(url)


def test_startup_waits_while_another_process_migrates_sqlite(tmp_path, monkeypatch):
    db = open_main_database(f"sqlite:///{tmp_path}/main.db")
    sa.event.listen(db.engine, "checkout", lambda connection, *_: connection.execute("PRAGMA busy_timeout=0"))
    with closing(sqlite3.connect(tmp_path / "main.db", isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        monkeypatch.setattr(database, "time", SimpleNamespace(sleep=lambda _: other.rollback()))
        db.migrate(Path(database.__file__).with_name("migrations"), "main_version")
        assert not other.in_transaction


@pytest.mark.slow
def test_processes_that_start_together_migrate_once_and_lose_no_update(url):
    script = f"""
from sqlmodel import select
from shared.database import insert_new
from shared.tables import open_main_database
from shared.tables.queues import GateRequestRow
from shared.values import utcnow
db = open_main_database({url!r})
for _ in range(50):
    with db.write() as session:
        insert_new(session, GateRequestRow(mandate=1, key="k", lane="1", created_at=utcnow(), due_at=None, request=""))
        session.exec(select(GateRequestRow).with_for_update()).one().failures += 1
"""
    processes = [subprocess.Popen([sys.executable, "-c", script]) for _ in range(3)]
    assert [process.wait() for process in processes] == [0, 0, 0]
    with open_main_database(url).read() as session:
        assert session.exec(sa.text("SELECT failures FROM relay")).all() == [(150,)]


def test_a_queue_keeps_each_lane_in_order_and_rejects_an_expired_lease(url):
    db = open_main_database(url)
    now = utcnow()
    rows = [
        GateRequestRow(mandate=1, key=key, lane=key[0], created_at=now, due_at=now, request="")
        for key in ("a1", "a2", "b1", "a1")
    ]
    with db.write() as session:
        assert insert_new(session, *rows) == 3

    first = {row.key: row for row in queue.lease_due_rows(db, GateRequestRow, now, 10)}
    assert set(first) == {"a1", "b1"}
    assert queue.lease_due_rows(db, GateRequestRow, now, 10) == []
    with db.write() as session:
        assert queue.postpone_row(session, first["b1"], now + timedelta(hours=1), "busy")

    [again] = queue.lease_due_rows(db, GateRequestRow, now + queue.LEASE_DURATION, 10)
    assert again.key == "a1"
    assert again.unsure is True
    with db.write() as session:
        assert queue.finish_row(session, first["a1"]) is False
        assert queue.finish_row(session, again) is True
    assert [row.key for row in queue.lease_due_rows(db, GateRequestRow, now + queue.LEASE_DURATION, 10)] == ["a2"]
