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
from cli.backups.copying import STORES
from gate.keys import Keyring
from shared import errands
from shared.config import load_config
from shared.grants import verify
from shared.outbox import Message
from shared.proposals import Request
from shared.settings import Settings
from shared.tables import Errand, Item, Outbox, Relay, Watch
from shared.tables.tasks import Task
from shared.tables.troubles import Report
from tests.stored.world import write_secrets
from tests.support.desk import SECOND, Desk
from worker.cursor import Cursor
from worker.sources.base import Item as SourceItem
from worker.tasks.work import Work

HERE = Path(__file__).parent


def unpack(name, home):
    shutil.copytree(HERE / name, home, dirs_exist_ok=True)
    if name == "second":
        write_secrets(home)
    Keyring(Settings(home=home)).create_missing()  # no private key is committed
    return json.loads((home / "about.json").read_text())


@pytest.fixture
def about(tmp_path):
    return unpack("first", tmp_path)


def count_rows(file):
    """Counts with SQLite alone, so that neither a migration nor `about.json` can hide a row."""
    with closing(sqlite3.connect(f"file:{file}?immutable=1", uri=True)) as db:
        tables = db.execute("SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE '%_version'")
        return {table: db.execute(f'SELECT count(*) FROM "{table}"').fetchone()[0] for (table,) in tables.fetchall()}


@pytest.mark.parametrize("store", STORES, ids=lambda store: store.file)
def test_the_second_home_has_no_empty_table(store):
    rows = count_rows(HERE / "second" / store.file)
    assert len(rows) == {"watchgate.db": 30, "gate.db": 9}[store.file]
    assert [table for table, number in rows.items() if number == 0] == []


@pytest.mark.parametrize("store", STORES, ids=lambda store: store.file)
@pytest.mark.parametrize("name", ["first", "second"])
def test_every_row_is_read(name, store, tmp_path):
    unpack(name, tmp_path)
    stored = {table: number for table, number in count_rows(HERE / name / store.file).items() if number}
    assert stored
    with store.opened(f"sqlite:///{tmp_path / store.file}") as db, db.engine.connect() as connection:
        read = {table: len(connection.execute(store.metadata.tables[table].select()).all()) for table in stored}
    assert read == stored


@pytest.mark.parametrize(
    ("table", "column", "kind"),
    [
        (Watch, "cursor", Cursor),
        (Item, "content", SourceItem),
        (Outbox, "message", Message),
        (Relay, "request", Request),
        (Errand, "request", errands.Request),
        (Report, "content", Finding),
        (Task, "work", Work),
    ],
)
def test_json_in_text_columns_is_read(table, column, kind, tmp_path):
    unpack("second", tmp_path)
    with STORES[0].opened(f"sqlite:///{tmp_path}/watchgate.db") as db, db.read() as session:
        documents = session.exec(select(getattr(table, column))).all()
    assert documents
    for document in documents:
        TypeAdapter(kind).validate_json(document)


def test_the_first_home_keeps_its_kinds_of_source(about, tmp_path):
    with STORES[0].opened(f"sqlite:///{tmp_path}/watchgate.db") as db, db.read() as session:
        cursors = map(Cursor.model_validate_json, session.exec(select(Watch.cursor).order_by(Watch.id)))
        assert [cursor.kind for cursor in cursors] == ["page", "page", "feed"]


def test_the_second_homes_ledger_verifies(tmp_path, watchgate):
    unpack("second", tmp_path)
    assert watchgate("ledger", "verify").status == 0


def test_its_ledger_and_receipt_verify(about, tmp_path, watchgate):
    assert watchgate("ledger", "verify").status == 0
    assert "done; approved by U02" in watchgate("receipt", "verify", tmp_path / "receipt.json").out
    assert 'if "the customer may leave"' in watchgate("export", "--sentences").out


def test_a_vote_that_was_cast_then_still_counts(about, tmp_path):
    with closing(Desk(tmp_path)) as desk:
        desk.config, desk.now = load_config(desk.settings.config_file), datetime.fromisoformat(about["at"])
        desk.restart()
        [*_, waiting] = (entry["proposal"] for entry in desk.ledger() if entry["kind"] == "pending")
        card = desk.press(desk.card(waiting), SECOND)
        assert verify(desk.grant(card), desk.gate.keys.public(), desk.now).approvers == ["U02", "U03"]
