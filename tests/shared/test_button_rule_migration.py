"""Migrating the first release's ignore rules, where those added with a button looked like typed ones."""

import json
import sqlite3
from contextlib import closing

from shared.reading.ignore_rules import restore_exact_rules
from shared.tables import open_main_database
from shared.tables.watches import Watch
from tests.stored.test_stored import unpack


def test_a_rule_from_a_button_becomes_exact_and_a_typed_one_is_unchanged(tmp_path):
    unpack("first", tmp_path)
    with closing(sqlite3.connect(tmp_path / "watchgate.db")) as db, db:
        id_, spec = db.execute("SELECT id, spec FROM watch WHERE state = 'active'").fetchone()
        db.execute(
            "UPDATE watch SET spec = ? WHERE id = ?",
            (json.dumps(json.loads(spec) | {"ignore": ["seen", "count"]}), id_),
        )
        db.execute(
            "INSERT INTO change (watch_id, check_number, at, change, fate, attempts, error)"
            " VALUES (?, 2, '2026-12-01 09:00:00', ?, 'told', 0, '\"\"')",
            (id_, json.dumps({"kind": "edited", "title": "count", "old": "1", "new": "2", "noise": "count"})),
        )

    database = open_main_database(f"sqlite:///{tmp_path / 'watchgate.db'}")
    with database.read() as session:
        migrated = session.get_one(Watch, id_).spec
    database.engine.dispose()

    assert migrated.ignore == ("seen", "^count$")
    gate_spec = migrated.model_copy(update={"ignore": ("seen", "count", "new")})
    assert restore_exact_rules(gate_spec, migrated).ignore == ("seen", "^count$", "new")
