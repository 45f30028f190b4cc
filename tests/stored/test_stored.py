"""Data that an earlier release stored opens with nothing lost or changed."""

import json
import re
import shutil
import sqlite3
from contextlib import closing
from datetime import datetime
from pathlib import Path

import pytest
from pydantic import TypeAdapter
from pydantic_core import to_jsonable_python
from sqlmodel import select

from bot.watchdog.findings import Finding
from cli.backups.databases import DATABASES, MAIN_DATABASE
from gate.keys import Keyring
from shared.config import load_config
from shared.database import JsonColumn
from shared.grants import verify_grant
from shared.jobs import llm
from shared.jobs.outbox import OutboxMessage
from shared.protocol.proposals import WorkerRequest
from shared.reading.changes import Item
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
HOMES = ["first", "second"]

# The only stored values that a migration is meant to change: 0007 makes the rules from the Ignore button exact.
EXACT_IGNORE_RULES = {("second", 1): ["^Updated *$"], ("second", 2): ["^count$"]}

each_home = pytest.mark.parametrize("name", HOMES)
each_database = pytest.mark.parametrize("spec", DATABASES, ids=lambda spec: spec.file)


def unpack(name, home):
    """Copy a stored home to `home`, add the secrets that it lacks, and return its about.json."""
    shutil.copytree(HERE / name, home, dirs_exist_ok=True)
    if name == "second":
        write_secrets(home)
    Keyring(Settings(home=home)).create_missing()  # no private key is committed
    return json.loads((home / "about.json").read_text())


@pytest.fixture
def first_home(tmp_path):
    return unpack("first", tmp_path)


def read_tables(file):
    """Return the rows of every table, read with SQLite alone, so that no migration or model can change them."""
    with closing(sqlite3.connect(f"file:{file}?immutable=1", uri=True)) as db:
        db.row_factory = sqlite3.Row
        tables = db.execute("SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE '%_version'")
        return {
            table: [dict(row) for row in db.execute(f'SELECT * FROM "{table}" ORDER BY rowid')]
            for (table,) in tables.fetchall()
        }


def migrate(name, spec, home):
    """Migrate a copy of a stored database, and return its file."""
    unpack(name, home)
    with spec.open_migrated(f"sqlite:///{home / spec.file}"):
        return home / spec.file


def assert_keeps(loaded, stored, path):
    """Assert that the loaded object has every value of the `stored` JSON. Its models may have gained fields."""
    if isinstance(stored, dict):
        fields = dict(loaded)
        for key, value in stored.items():
            assert key in fields, f"{path}.{key}"
            assert_keeps(fields[key], value, f"{path}.{key}")
    elif isinstance(stored, list):
        assert len(loaded) == len(stored), path
        for index, value in enumerate(stored):
            assert_keeps(loaded[index], value, f"{path}[{index}]")
    else:
        assert to_jsonable_python(loaded) == stored, path


def assert_loads_unchanged(kind, document, path):
    """Assert that today's type accepts the stored JSON text, and neither drops nor changes a value in it."""
    assert_keeps(TypeAdapter(kind).validate_json(document), json.loads(document), path)


@each_database
def test_every_released_table_has_rows_in_a_stored_home(spec):
    """Otherwise the tests below would compare nothing for that table. There are no exceptions."""
    first_migration = (spec.migrations / "versions/0001_first_tables.py").read_text()
    released = set(re.findall(r'op\.create_table\(\s*"(\w+)"', first_migration))
    with_rows = {table for name in HOMES for table, rows in read_tables(HERE / name / spec.file).items() if rows}
    assert len(released) == {"main": 30, "gate": 9}[spec.name]
    assert with_rows == released


@each_database
@each_home
def test_migration_keeps_every_value_of_every_row(name, spec, tmp_path):
    migrated = read_tables(migrate(name, spec, tmp_path))
    for table, stored_rows in read_tables(HERE / name / spec.file).items():
        assert len(migrated[table]) == len(stored_rows), table
        for stored, row in zip(stored_rows, migrated[table], strict=True):
            if table == "watch" and (name, stored["id"]) in EXACT_IGNORE_RULES:
                expected_spec = json.loads(stored.pop("spec")) | {"ignore": EXACT_IGNORE_RULES[name, stored["id"]]}
                assert json.loads(row["spec"]) == expected_spec
            if table == "watch":
                # Migration 0007 writes these two again, possibly with other escapes.
                for column in {"spec", "earlier"} & stored.keys():
                    assert json.loads(row[column] or "null") == json.loads(stored.pop(column) or "null")
            assert {column: row[column] for column in stored} == stored, table


@each_database
@each_home
def test_todays_tables_load_every_row_unchanged(name, spec, tmp_path):
    file = migrate(name, spec, tmp_path)
    raw_tables = read_tables(file)
    with spec.open_migrated(f"sqlite:///{file}") as db, db.engine.connect() as connection:
        for table in spec.metadata.sorted_tables:
            raw_rows = raw_tables[table.name]
            assert len(connection.execute(table.select()).all()) == len(raw_rows), table.name
            for column in table.columns:
                if isinstance(column.type, JsonColumn):
                    for document in filter(None, (row[column.name] for row in raw_rows)):
                        assert_loads_unchanged(column.type.kind, document, str(column))


@pytest.mark.parametrize(
    ("table", "column", "kind"),
    [
        (Watch, "cursor", Cursor),
        (ItemRow, "content", Item),
        (Outbox, "message", OutboxMessage),
        (GateRequestRow, "request", WorkerRequest),
        (LlmJob, "request", llm.LlmJobRequest),
        (IncidentReportRow, "content", Finding),
        (Task, "work", WorkState),
    ],
)
def test_json_in_text_columns_loads_unchanged(table, column, kind, tmp_path):
    unpack("second", tmp_path)
    with MAIN_DATABASE.open_migrated(f"sqlite:///{tmp_path}/watchgate.db") as db, db.read() as session:
        documents = session.exec(select(getattr(table, column))).all()
    assert documents
    for document in documents:
        assert_loads_unchanged(kind, document, column)


def test_the_first_home_keeps_its_kinds_of_source(first_home, tmp_path):
    with MAIN_DATABASE.open_migrated(f"sqlite:///{tmp_path}/watchgate.db") as db, db.read() as session:
        cursors = map(Cursor.model_validate_json, session.exec(select(Watch.cursor).order_by(Watch.id)))
        assert [cursor.kind for cursor in cursors] == ["page", "page", "feed"]


def test_the_second_homes_ledger_verifies(tmp_path, watchgate):
    unpack("second", tmp_path)
    assert watchgate("ledger", "verify").status == 0


def test_the_first_homes_ledger_and_receipt_verify(first_home, tmp_path, watchgate):
    assert watchgate("ledger", "verify").status == 0
    assert "done; approved by U02" in watchgate("receipt", "verify", tmp_path / "receipt.json").out
    assert 'if "the customer may leave"' in watchgate("export", "--sentences").out


def test_a_vote_cast_in_the_first_release_still_counts(first_home, tmp_path):
    with closing(GateHarness(tmp_path)) as gate:
        gate.config = load_config(gate.settings.config_file)
        gate.now = datetime.fromisoformat(first_home["at"])
        gate.restart()
        [*_, waiting] = (entry["proposal"] for entry in gate.ledger() if entry["kind"] == "pending")
        card = gate.press(gate.card(waiting), SECOND_APPROVER)
        assert verify_grant(gate.grant(card), gate.store.keys.public_keys(), gate.now).approvers == ["U02", "U03"]
