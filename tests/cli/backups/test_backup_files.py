"""What `watchgate backup` and `restore` accept, and where they put files. The commands run in the test's process."""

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

pytestmark = pytest.mark.slow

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
        for spec in DATABASES:
            monkeypatch.setenv(spec.variable, postgres.new_database())

    return use


def create_home(playground=False):
    """Create the keys and databases as a first start would, and return the settings."""
    settings = load_settings()
    prepare_home(settings)
    if playground:
        settings = playground_settings(settings)
        prepare_home(settings)
    Gate(settings, Config()).db.engine.dispose()
    MAIN.open(settings.main_database).engine.dispose()
    return settings


def set_revision(spec, revision):
    with spec.open_unmigrated(spec.url(load_settings())) as db, db.write() as session:
        session.exec(sa.text(f"UPDATE {spec.name}_version SET version_num = '{revision}'"))


def revisions_in(url):
    with MAIN.open_unmigrated(url) as db:
        return [spec.revision(db) for spec in DATABASES]


@pytest.mark.parametrize(
    "damage", [lambda data: data[: len(data) // 2], lambda data: data[:200] + b"x" * 50 + data[250:]]
)
def test_a_damaged_backup_is_refused_and_nothing_is_changed(sqlite_gate, run, tmp_path, file, damage):
    create_home()
    card = sqlite_gate.propose()
    assert run("backup", file).status == 0
    assert "already exists" in run("backup", file).err
    file.write_bytes(damage(file.read_bytes()))
    assert "is damaged" in run("restore", file).err
    assert sqlite_gate.card(card) == card
    assert list(tmp_path.glob("before-*")) == []


def test_public_keys_outside_the_home_must_be_configured_and_are_restored_world_readable(
    run, tmp_path, file, monkeypatch
):
    monkeypatch.setenv("WATCHGATE_PUBLIC_KEYS_FILE", str(public := tmp_path / "public.json"))
    create_home()
    assert run("backup", file).status == 0
    with monkeypatch.context() as patch:
        patch.delenv("WATCHGATE_PUBLIC_KEYS_FILE")
        for result in (run("backup", tmp_path / "other.zip"), run("restore", file)):
            assert result.status == 2
            assert "Set WATCHGATE_PUBLIC_KEYS_FILE" in result.err
    assert list(tmp_path.glob("other*")) == []
    assert list(tmp_path.glob("before-*")) == []
    keys = public.read_text()
    public.unlink()
    original_umask = os.umask(0o077)
    try:
        assert run("restore", file).status == 0
    finally:
        os.umask(original_umask)
    assert public.read_text() == keys
    assert public.stat().st_mode & 0o777 == 0o644


@pytest.mark.parametrize(("spec", "other"), [(MAIN, GATE), (GATE, MAIN)], ids=["main", "gate"])
def test_a_wrong_database_is_not_backed_up_and_gets_no_tables(run, tmp_path, file, monkeypatch, spec, other):
    url = other.url(create_home())
    before = revisions_in(url)
    for wrong in (url, f"sqlite:///{tmp_path}/typo.db"):
        monkeypatch.setenv(spec.variable, wrong)
        assert f"Set {spec.variable} to" in run("backup", file).err
    assert revisions_in(url) == before
    assert not file.exists()
    assert not (tmp_path / "typo.db").exists()


def test_neither_command_mistakes_the_gate_database_for_the_main_one_on_postgresql(
    run, tmp_path, file, monkeypatch, empty_databases
):
    empty_databases()
    url = create_home().gate_database
    assert run("backup", file).status == 0
    monkeypatch.setenv(MAIN.variable, url)
    assert "has never been a main database" in run("backup", tmp_path / "other.zip").err
    assert "WATCHGATE_DATABASE_URL names Watchgate's other database" in run("restore", file).err
    assert revisions_in(url) == [None, GATE.known_revisions[-1]]


@pytest.mark.parametrize(("revision", "age"), [("0000", "an older"), ("9999", "a newer")])
def test_another_versions_database_is_neither_backed_up_nor_migrated(run, file, monkeypatch, revision, age):
    url = create_home().main_database
    monkeypatch.setattr(DatabaseSpec, "known_revisions", ["0000", *MAIN.known_revisions])
    set_revision(MAIN, revision)
    assert f"{age} Watchgate. Make the backup with that version" in run("backup", file).err
    assert revisions_in(url) == [revision, None]
    assert not file.exists()


def test_an_upgrade_is_undone_in_place_on_sqlite(run, file):
    url = create_home().gate_database
    run("backup", file)
    set_revision(GATE, "9999")
    assert run("restore", file).status == 0
    assert revisions_in(url) == [None, GATE.known_revisions[-1]]


def test_an_upgrade_is_undone_in_two_empty_databases_on_postgresql(run, tmp_path, file, empty_databases):
    empty_databases()
    with closing(GateHarness(tmp_path, create_home().gate_database)) as gate:
        gate.propose()
    run("backup", file)
    set_revision(GATE, "9999")
    assert "restore into two empty databases" in run("restore", file).err
    assert list(tmp_path.glob("before-*")) == []
    empty_databases()
    assert "1 open proposal" in run("restore", file).out
    assert run("ledger", "verify").status == 0


def test_data_replaced_by_a_restore_on_postgresql_can_itself_be_restored(run, tmp_path, file, empty_databases):
    empty_databases()
    url = create_home().gate_database
    run("backup", file)
    with closing(GateHarness(tmp_path, url)) as gate:
        gate.propose()
    assert "0 open proposals" in run("restore", file).out
    assert "1 open proposal" in run("restore", *tmp_path.glob("before-*/backup.zip")).out


@pytest.mark.parametrize("playground", [False, True])
@pytest.mark.parametrize("other_kind_exists", [False, True])
def test_a_backup_is_restored_to_its_own_kind_of_home(run, tmp_path, file, monkeypatch, playground, other_kind_exists):
    monkeypatch.setenv("WATCHGATE_HOME", str(home := tmp_path / "home"))
    settings = create_home(playground)
    settings.config_file.write_text("# mine")
    key = settings.signing_key_file.read_text()
    run("backup", file)
    shutil.rmtree(home)
    others = [create_home(not playground)] if other_kind_exists else []
    keys = {other.signing_key_file: other.signing_key_file.read_text() for other in others} | {
        settings.signing_key_file: key
    }
    assert ("a playground's backup" in run("restore", file).out) == playground
    assert {path: path.read_text() for path in home.glob("**/signing.pem")} == keys
    assert settings.config_file.read_text() == "# mine"
    for other in others:
        assert other.config_file.read_text() == CONFIG_TEMPLATE


def test_a_restore_keeps_an_edited_config_file(run, file):
    config = create_home().config_file
    run("backup", file)
    config.write_text("# edited")
    assert "was not changed" in run("restore", file).out
    assert config.read_text() == "# edited"
