"""What an earlier version stored opens whole."""

import json
import shutil
import sqlite3
from contextlib import closing
from datetime import datetime
from pathlib import Path

import pytest
from pydantic import TypeAdapter
from sqlmodel import select

from bot.watchdog.findings import Finding
from cli.backups.databases import DATABASES
from gate.keys import Keyring
from shared.config import load_config
from shared.grants import verify_grant
from shared.jobs import llm
from shared.jobs.outbox import OutboxMessage
from shared.protocol.proposals import WorkerRequest
from shared.reading.changes import Item as SourceItem
from shared.settings import Settings
from shared.tables.monitoring import IncidentReportRow
from shared.tables.queues import GateRequestRow, LlmJob, Outbox
from shared.tables.tasks import Task
from shared.tables.watches import ItemRow, Watch
from tests.stored.world import write_secrets
from tests.support.gate import SECOND_APPROVER, GateHarness
from worker.checks.state import Cursor
from worker.tasks.state import WorkState

HERE = Path(__file__).parent


def unpack(name, home):
    shutil.copytree(HERE / name, home, dirs_exist_ok=True)
    if name == "second":
        write_secrets(home)
    Keyring(Settings(home=home)).create_missing()  # no private key is committed
    return json.loads((home / "about.json").read_text())


@pytest.fixture
def first_home(tmp_path):
    return unpack("first", tmp_path)


def count_rows(file):
    """Counts with SQLite alone, so that neither a migration nor `about.json` can hide a row."""
    with closing(sqlite3.connect(f"file:{file}?immutable=1", uri=True)) as db:
        tables = db.execute("SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE '%_version'")
        return {table: db.execute(f'SELECT count(*) FROM "{table}"').fetchone()[0] for (table,) in tables.fetchall()}


@pytest.mark.parametrize("store", DATABASES, ids=lambda store: store.file)
def test_the_second_home_has_no_empty_table(store):
    rows = count_rows(HERE / "second" / store.file)
    assert len(rows) == {"watchgate.db": 30, "gate.db": 9}[store.file]
    assert [table for table, number in rows.items() if number == 0] == []


@pytest.mark.parametrize("store", DATABASES, ids=lambda store: store.file)
@pytest.mark.parametrize("name", ["first", "second"])
def test_every_row_is_read(name, store, tmp_path):
    unpack(name, tmp_path)
    stored = {table: number for table, number in count_rows(HERE / name / store.file).items() if number}
    assert stored
    with store.open_migrated(f"sqlite:///{tmp_path / store.file}") as db, db.engine.connect() as connection:
        read = {table: len(connection.execute(store.metadata.tables[table].select()).all()) for table in stored}
    assert read == stored


@pytest.mark.parametrize(
    ("table", "column", "kind"),
    [
        (Watch, "cursor", Cursor),
        (ItemRow, "content", SourceItem),
        (Outbox, "message", OutboxMessage),
        (GateRequestRow, "request", WorkerRequest),
        (LlmJob, "request", llm.LlmJobRequest),
        (IncidentReportRow, "content", Finding),
        (Task, "work", WorkState),
    ],
)
def test_json_in_text_columns_is_read(table, column, kind, tmp_path):
    unpack("second", tmp_path)
    with DATABASES[0].open_migrated(f"sqlite:///{tmp_path}/watchgate.db") as db, db.read() as session:
        documents = session.exec(select(getattr(table, column))).all()
    assert documents
    for document in documents:
        TypeAdapter(kind).validate_json(document)


def test_the_first_home_keeps_its_kinds_of_source(first_home, tmp_path):
    with DATABASES[0].open_migrated(f"sqlite:///{tmp_path}/watchgate.db") as db, db.read() as session:
        cursors = map(Cursor.model_validate_json, session.exec(select(Watch.cursor).order_by(Watch.id)))
        assert [cursor.kind for cursor in cursors] == ["page", "page", "feed"]


def test_the_second_homes_ledger_verifies(tmp_path, watchgate):
    unpack("second", tmp_path)
    assert watchgate("ledger", "verify").status == 0


def test_its_ledger_and_receipt_verify(first_home, tmp_path, watchgate):
    assert watchgate("ledger", "verify").status == 0
    assert "done; approved by U02" in watchgate("receipt", "verify", tmp_path / "receipt.json").out
    assert 'if "the customer may leave"' in watchgate("export", "--sentences").out


def test_a_vote_that_was_cast_then_still_counts(first_home, tmp_path):
    with closing(GateHarness(tmp_path)) as gate:
        gate.config = load_config(gate.settings.config_file)
        gate.now = datetime.fromisoformat(first_home["at"])
        gate.restart()
        [*_, waiting] = (entry["proposal"] for entry in gate.ledger() if entry["kind"] == "pending")
        card = gate.press(gate.card(waiting), SECOND_APPROVER)
        assert verify_grant(gate.grant(card), gate.store.keys.public_keys(), gate.now).approvers == ["U02", "U03"]
