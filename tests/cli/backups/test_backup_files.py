"""What `backup` and `restore` accept, and where they put things. All in this process."""

import os
import shutil
from contextlib import closing
from functools import partial

import pytest
import sqlalchemy as sa

from cli.backups.databases import DATABASES, DatabaseSpec
from cli.home import CONFIG_TEMPLATE, playground_settings, prepare_home
from gate.store import Gate
from shared.config import Config
from shared.settings import load_settings
from tests.support.command_line import run_and_release_lock
from tests.support.gate import GateHarness
from tests.support.servers import free_port

MAIN, GATE = DATABASES


@pytest.fixture
def run(watchgate, monkeypatch):
    monkeypatch.setenv("WATCHGATE_GATE_PORT", str(free_port()))
    return partial(run_and_release_lock, watchgate)


@pytest.fixture
def file(tmp_path):
    return tmp_path / "backup.zip"


@pytest.fixture
def empty_databases(postgres, monkeypatch):
    def use():
        for store in DATABASES:
            monkeypatch.setenv(store.variable, postgres.new_database())

    return use


def started(playground=False):
    """As a first start leaves the home."""
    prepare_home(settings := load_settings())
    if playground:
        prepare_home(settings := playground_settings(settings))
    Gate(settings, Config()).db.engine.dispose()
    MAIN.open(settings.main_database).engine.dispose()
    return settings


def stamp(store, revision):
    with store.open_unmigrated(store.url(load_settings())) as db, db.write() as session:
        session.exec(sa.text(f"UPDATE {store.name}_version SET version_num = '{revision}'"))


def revisions_in(url):
    with MAIN.open_unmigrated(url) as db:
        return [store.revision(db) for store in DATABASES]


@pytest.mark.parametrize(
    "damage", [lambda data: data[: len(data) // 2], lambda data: data[:200] + b"x" * 50 + data[250:]]
)
def test_a_damaged_backup_is_refused_and_nothing_is_changed(sqlite_gate, run, tmp_path, file, damage):
    started()
    card = sqlite_gate.propose()
    assert run("backup", file).status == 0
    assert "there already" in run("backup", file).err
    file.write_bytes(damage(file.read_bytes()))
    assert "is damaged" in run("restore", file).err
    assert sqlite_gate.card(card) == card
    assert list(tmp_path.glob("before-*")) == []


def test_public_keys_outside_the_home_must_be_named_and_come_back_readable(run, tmp_path, file, monkeypatch):
    monkeypatch.setenv("WATCHGATE_PUBLIC_KEYS_FILE", str(public := tmp_path / "public.json"))
    started()
    assert run("backup", file).status == 0
    with monkeypatch.context() as patch:
        patch.delenv("WATCHGATE_PUBLIC_KEYS_FILE")
        for ran in (run("backup", tmp_path / "other.zip"), run("restore", file)):
            assert ran.status == 2
            assert "Set WATCHGATE_PUBLIC_KEYS_FILE" in ran.err
    assert [*tmp_path.glob("other*"), *tmp_path.glob("before-*")] == []
    keys = public.read_text()
    public.unlink()
    usual = os.umask(0o077)
    try:
        assert run("restore", file).status == 0
    finally:
        os.umask(usual)
    assert public.read_text() == keys
    assert public.stat().st_mode & 0o777 == 0o644


@pytest.mark.parametrize(("store", "other"), [(MAIN, GATE), (GATE, MAIN)], ids=["main", "gate"])
def test_a_wrong_database_is_not_backed_up_and_gets_no_tables(run, tmp_path, file, monkeypatch, store, other):
    url = other.url(started())
    before = revisions_in(url)
    for wrong in (url, f"sqlite:///{tmp_path}/typo.db"):
        monkeypatch.setenv(store.variable, wrong)
        assert f"Set {store.variable} to" in run("backup", file).err
    assert revisions_in(url) == before
    assert not file.exists()
    assert not (tmp_path / "typo.db").exists()


def test_on_postgresql_neither_command_takes_the_gates_database_for_the_main_one(
    run, tmp_path, file, monkeypatch, empty_databases
):
    empty_databases()
    url = started().gate_database
    assert run("backup", file).status == 0
    monkeypatch.setenv(MAIN.variable, url)
    assert "has never been a main database" in run("backup", tmp_path / "other.zip").err
    assert "WATCHGATE_DATABASE_URL names Watchgate's other database" in run("restore", file).err
    assert revisions_in(url) == [None, GATE.known_revisions[-1]]


@pytest.mark.parametrize(("revision", "age"), [("0000", "an older"), ("9999", "a newer")])
def test_another_versions_database_is_neither_backed_up_nor_migrated(run, file, monkeypatch, revision, age):
    url = started().main_database
    monkeypatch.setattr(DatabaseSpec, "known_revisions", ["0000", *MAIN.known_revisions])
    stamp(MAIN, revision)
    assert f"{age} Watchgate. Make the backup with that version" in run("backup", file).err
    assert revisions_in(url) == [revision, None]
    assert not file.exists()


def test_an_upgrade_is_undone_in_place_on_sqlite(run, file):
    url = started().gate_database
    run("backup", file)
    stamp(GATE, "9999")
    assert run("restore", file).status == 0
    assert revisions_in(url) == [None, GATE.known_revisions[-1]]


def test_an_upgrade_is_undone_in_two_empty_databases_on_postgresql(run, tmp_path, file, empty_databases):
    empty_databases()
    with closing(GateHarness(tmp_path, started().gate_database)) as gate:
        gate.propose()
    run("backup", file)
    stamp(GATE, "9999")
    assert "restore into two empty databases" in run("restore", file).err
    assert list(tmp_path.glob("before-*")) == []
    empty_databases()
    assert "1 open proposal" in run("restore", file).out
    assert run("ledger", "verify").status == 0


def test_what_a_restore_replaces_on_postgresql_can_be_restored(run, tmp_path, file, empty_databases):
    empty_databases()
    url = started().gate_database
    run("backup", file)
    with closing(GateHarness(tmp_path, url)) as gate:
        gate.propose()
    assert "0 open proposals" in run("restore", file).out
    assert "1 open proposal" in run("restore", *tmp_path.glob("before-*/backup.zip")).out


@pytest.mark.parametrize("playground", [False, True])
@pytest.mark.parametrize("other_kind_is_there", [False, True])
def test_a_backup_is_restored_to_its_own_kind_of_home(
    run, tmp_path, file, monkeypatch, playground, other_kind_is_there
):
    monkeypatch.setenv("WATCHGATE_HOME", str(home := tmp_path / "home"))
    own = started(playground)
    own.config_file.write_text("# mine")
    key = own.signing_key_file.read_text()
    run("backup", file)
    shutil.rmtree(home)
    others = [started(not playground)] if other_kind_is_there else []
    keys = {one.signing_key_file: one.signing_key_file.read_text() for one in others} | {own.signing_key_file: key}
    assert ("a playground's backup" in run("restore", file).out) == playground
    assert {path: path.read_text() for path in home.glob("**/signing.pem")} == keys
    assert [one.config_file.read_text() for one in (own, *others)] == ["# mine", *[CONFIG_TEMPLATE] * len(others)]


def test_an_edited_settings_file_stays(run, file):
    config = started().config_file
    run("backup", file)
    config.write_text("# edited")
    assert "is as it was" in run("restore", file).out
    assert config.read_text() == "# edited"
