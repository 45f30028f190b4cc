"""Detecting and repairing keys and databases that do not match. The commands run in the test's process."""

import json
import shutil
import sqlite3
from contextlib import closing
from zipfile import ZipFile

import pytest
from sqlmodel import select

from bot import watches
from cli import installation
from cli.backups.databases import DatabaseSpec
from cli.executor_keys import check_public_keys
from gate import pairing
from gate.tables import ProposalRow, StampRow
from shared.errors import UserError
from shared.jobs.lifecycle import Lifecycle
from shared.jobs.pairing_check import renew_stamp, start_pairing_checks
from shared.protocol.pairing import PairingError
from shared.protocol.proposals import ProposalState
from shared.settings import Settings
from shared.tables import open_main_database
from shared.tables.monitoring import PairingRow
from shared.tables.queues import GateRequestRow
from shared.tables.watches import Watch
from shared.values import utcnow
from tests.stored.test_stored import unpack
from tests.support.checker import CheckHarness
from tests.support.command_line import run_and_release_lock
from tests.support.gate import GateHarness
from tests.support.llm_answers import rss_feed
from tests.support.servers import free_port
from tests.support.storage import Storage

pytestmark = pytest.mark.slow

PARTS = ["gate.db", "watchgate.db", "keys"]


class Home:
    """A gate and a worker's checks, sharing one home."""

    def __init__(self, folder, site):
        self.folder = folder
        self.site = site
        self.gate = GateHarness(folder)
        self.settings = self.gate.settings
        self.checker = CheckHarness(Storage().main_database(folder), site)
        self.db = self.checker.db
        self.entries = ["a"]
        self.checker.serve(rss_feed(*self.entries))

    def watch(self, **spec_fields):
        mandate = self.gate.watch(source=self.checker.url, new_only=True, **spec_fields)
        watches.create_watch(self.db, mandate, self.checker.now)
        self.checker.mandate = mandate
        self.checker.run()
        return mandate

    def publish(self, entry):
        """Add an entry to the feed, check it, and return the gate's responses to the resulting drafts."""
        self.entries.append(entry)
        self.checker.rows_seen[GateRequestRow] = len(self.checker.all_rows(GateRequestRow))
        self.checker.check(rss_feed(*self.entries))
        answers = [self.gate.request(draft) for draft in self.checker.drafts()]
        with self.db.write() as session:
            for row in session.exec(select(GateRequestRow)):
                row.due_at = None
        return answers

    def stop(self, stamp=True):
        """Leave the home as stopped processes would. With `stamp=False`, as the first release did, with no pairing."""
        if stamp:
            installation.mark_as_pair(self.gate.store.db, self.db)
            pairing.advance_bookmark(self.gate.store, self.settings)
        self.gate.close()
        self.db.engine.dispose()

    def copy(self, folder, stamp=True):
        self.stop(stamp)
        return shutil.copytree(self.folder, folder)

    def replace(self, part, source=None):
        """Replace a file or folder with its copy in `source`, or only delete it."""
        path = self.folder / part
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()
        if source is None:
            return
        if (source / part).is_dir():
            shutil.copytree(source / part, path)
        else:
            shutil.copy(source / part, path)

    def states(self):
        return {watch.id: watch.state for watch in self.checker.all_rows(Watch)}


@pytest.fixture
def home(tmp_path, site):
    home = Home(tmp_path / "home", site)
    with closing(home.checker), closing(home.gate):
        yield home


@pytest.fixture
def run(watchgate, monkeypatch, home):
    monkeypatch.setenv("WATCHGATE_HOME", str(home.folder))
    monkeypatch.setenv("WATCHGATE_GATE_PORT", str(free_port()))
    (home.folder / "watchgate.toml").write_text(
        '[connections.shop]\nkind = "http"\nurl = "https://shop.example/orders"\neffect = "payment"\n'
        'users = ["U01"]\napprovers = ["U02"]\n'
    )
    return lambda *arguments: run_and_release_lock(watchgate, *arguments)


def damage(home, tmp_path, site, part, how, stamp):
    """Create two watches, with a copy of the home taken between them, then empty, roll back or replace `part`."""
    home.watch()
    older = home.copy(tmp_path / "older", stamp)
    home.publish("b")
    home.watch(name="second")
    home.gate.store.keys.rotate()
    home.gate.freeze()  # this signs the ledger's head with the new key
    home.gate.freeze(False)
    home.stop(stamp)
    installation.migrate_and_verify(home.settings)
    if how == "replaced":
        other = Home(tmp_path / "other", site)
        with closing(other.checker):
            other.watch(channel="C07")
            other.watch(channel="C07")
            other.stop(stamp)
        home.checker.serve(rss_feed(*home.entries))
    home.replace(part, {"emptied": None, "older": older, "replaced": tmp_path / "other"}[how])


@pytest.mark.parametrize("stamp", [True, False], ids=["stamped", "first release"])
@pytest.mark.parametrize("how", ["emptied", "older", "replaced"])
@pytest.mark.parametrize("part", PARTS)
def test_mismatched_keys_and_databases_are_refused_until_reconciled(home, run, tmp_path, site, part, how, stamp):
    damage(home, tmp_path, site, part, how, stamp)
    with pytest.raises(PairingError, match="watchgate reconcile"):
        installation.migrate_and_verify(home.settings)
    assert (home.folder / "keys").exists() == ((part, how) != ("keys", "emptied"))

    if how == "replaced" and part != "keys" and stamp:
        assert "two different installations" in run("reconcile").err
        home.replace(part)
    assert "match again" in run("reconcile").out
    installation.migrate_and_verify(home.settings)
    assert run("ledger", "verify").status == 0
    assert "Nothing was changed" in run("reconcile").out

    home.gate.restart()
    with home.gate.store.read() as tx:
        assert tx.head.frozen_by == "operator"
        assert ProposalState.PENDING not in tx.session.exec(select(ProposalRow.state)).all()
    number = home.watch(name="new").id
    assert home.states() == dict.fromkeys(range(1, number + 1), "active")
    assert [answer.outcome for answer in home.publish("c")] == ["proposed"]


def test_watches_of_a_lost_gate_database_can_be_imported_again(home, run, tmp_path, site):
    damage(home, tmp_path, site, "gate.db", "emptied", stamp=True)
    assert "removed or rolled back: 2" in run("reconcile").out
    [lost] = home.folder.glob("before-reconcile-*/lost-watches.jsonl")
    assert "2 imported" in run("import", lost).out
    installation.migrate_and_verify(home.settings)


def test_the_keys_folder_reveals_that_both_databases_were_rolled_back(home, run, tmp_path):
    home.watch()
    older = home.copy(tmp_path / "older")
    home.publish("b")
    home.stop()
    home.replace("gate.db", older)
    home.replace("watchgate.db", older)
    for command, status in [(["up"], 2), (["gate"], 2), (["freeze"], 2), (["ledger", "verify"], 1)]:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("SLACK_BOT_TOKEN", "xoxb-any")
            patch.setattr("cli.up.configure_logs", lambda *_: None)
            patch.setattr("cli.process.run_process", lambda _name, run, *_: run(None))
            result = run(*command)
        assert result.status == status
        assert "is an older copy" in result.err


def test_a_main_database_that_lacks_only_some_checks_is_detected_as_older(home, tmp_path):
    home.watch()
    older = home.copy(tmp_path / "older")
    home.stop()
    home.replace("watchgate.db", older)
    with pytest.raises(PairingError, match="main database is older"):
        installation.migrate_and_verify(home.settings)


def test_a_rotated_or_lost_signing_key_is_accepted_but_a_restored_old_key_is_not(home, run, tmp_path):
    home.watch()
    older = home.copy(tmp_path / "older")
    assert run("keys", "rotate").status == 0
    installation.migrate_and_verify(home.settings)
    home.replace("keys/signing.pem")
    installation.migrate_and_verify(home.settings)
    shutil.copy(older / "keys/signing.pem", home.settings.signing_key_file)
    with pytest.raises(PairingError, match="an earlier key"):
        installation.migrate_and_verify(home.settings)


def test_empty_databases_may_be_replaced(home):
    home.stop()
    home.replace("watchgate.db")
    installation.migrate_and_verify(home.settings)


@pytest.fixture
def restore_skewed(home, run, tmp_path):
    """Return a function that restores a first-release backup, with `meanwhile` run between its two database copies."""

    def restore(meanwhile):
        before = home.copy(tmp_path / "before", stamp=False)
        meanwhile()
        home.stop(stamp=False)
        with ZipFile(file := tmp_path / "backup.zip", "w") as archive:
            archive.writestr("backup.json", json.dumps({"version": 1, "at": home.gate.now.isoformat()}))
            archive.write(before / "watchgate.db", "watchgate.db")
            for member in ("gate.db", "keys/signing.pem", "keys/public.json"):
                archive.write(home.folder / member, member)
        home.stop()
        assert run("restore", file).status == 0
        installation.migrate_and_verify(home.settings)
        home.gate.restart()

    return restore


def test_after_a_restore_a_new_item_gets_its_card(home, restore_skewed):
    home.watch()
    restore_skewed(lambda: home.publish("between"))
    home.entries.remove("between")
    [answer] = home.publish("after")
    card = home.gate.card(answer.proposal)
    assert card.state is ProposalState.PENDING
    assert "after" in card.proposal.evidence.new


def test_a_restore_applies_watch_changes_made_between_the_two_copies(home, restore_skewed):
    deleted = home.watch()
    edited = home.watch()
    moved = home.watch()

    def meanwhile():
        home.gate.end(deleted)
        home.gate.watch(source=home.checker.url, new_only=True, name="renamed", replaces=edited)
        home.gate.watch(source=home.site.url("/public"), channel="C05", replaces=moved)
        home.watch()

    restore_skewed(meanwhile)
    assert home.states() == {1: "ended", 2: "active", 3: "active", 4: "active"}
    _, renamed, elsewhere, _ = home.checker.all_rows(Watch)
    assert renamed.spec.name == "renamed"
    assert elsewhere.channel == "C05"
    assert elsewhere.earlier is None  # otherwise the old source's last change would be posted in the new channel


def test_a_deleted_watch_restored_by_the_first_release_ends_at_the_first_pairing(home):
    home.gate.end(home.watch())
    home.stop(stamp=False)
    with home.gate.store.db as gate:
        renew_stamp(home.db, installation.verify_keys_and_databases(home.settings, gate, home.db))
    assert home.states() == {1: "ended"}


def test_a_backup_snapshots_both_databases_before_copying_either(home, run, tmp_path, monkeypatch):
    home.watch()
    home.stop()
    copy_snapshot = DatabaseSpec.copy_snapshot

    def copy_then_add_watch(spec, *arguments):
        copy_snapshot(spec, *arguments)
        home.watch()

    monkeypatch.setattr(DatabaseSpec, "copy_snapshot", copy_then_add_watch)
    assert run("backup", tmp_path / "backup.zip").err == ""
    with (
        ZipFile(tmp_path / "backup.zip") as archive,
        closing(sqlite3.connect(archive.extract("gate.db", tmp_path))) as db,
    ):
        assert db.execute("SELECT id FROM mandate").fetchall() == [(1,)]


def test_queued_proposals_get_cards_with_a_warning_after_a_restore(home, run, tmp_path):
    home.gate.now = utcnow()
    home.gate.configure(policy={"cards_per_day": 1})
    home.watch()
    [shown], *queued = map(home.publish, "bcd")
    home.stop()
    assert run("backup", tmp_path / "backup.zip").err == ""
    assert "1 open proposal" in run("restore", tmp_path / "backup.zip").out
    home.gate.restart()
    assert home.gate.card(shown.proposal).state is ProposalState.UNKNOWN
    assert [home.gate.card(answer.proposal).state for [answer] in queued] == [ProposalState.QUEUED] * 2

    for _ in queued:
        home.gate.wait(hours=25)
        cards = [home.gate.card(answer.proposal) for [answer] in queued]
        [card] = [card for card in cards if card.state is ProposalState.PENDING]
        assert card.restored_from  # it may have been shown and approved after the backup
        home.gate.press(card, verb="reject")
    with home.gate.store.read() as tx:
        assert tx.mandate(1).restored_from is None


def test_a_restore_keeps_a_watch_whose_rule_is_exact_only_in_the_main_database(home, restore_skewed):
    home.watch(ignore=("Updated *",))
    with home.db.write() as session:
        watch = session.get_one(Watch, 1)
        watch.spec = watch.spec.model_copy(update={"ignore": ("^Updated *$",)})
    restore_skewed(lambda: None)
    [watch] = home.checker.all_rows(Watch)
    assert watch.spec.ignore == ("^Updated *$",)
    assert watch.checks == 1


@pytest.mark.parametrize("name", ["first", "second"])
def test_a_home_of_the_first_release_is_paired_at_its_first_start(tmp_path, name):
    unpack(name, tmp_path)
    installation.migrate_and_verify(Settings(home=tmp_path))
    with closing(GateHarness(tmp_path)) as gate, gate.serving(), open_main_database(gate.settings.main_database) as db:
        lifecycle = Lifecycle()
        lifecycle.stopping.set()
        start_pairing_checks(lifecycle, db, gate.client("bot"), "bot")
        with db.read() as main, gate.store.db.read() as gate_session:
            assert main.get_one(PairingRow, 1).installation == gate_session.get_one(StampRow, 1).installation
    installation.migrate_and_verify(Settings(home=tmp_path))


def test_a_running_worker_stops_when_the_main_database_is_rolled_back(home, monkeypatch):
    monkeypatch.setattr("shared.jobs.pairing_check.PAIRING_CHECK_INTERVAL", 0.05)
    home.watch()
    installation.mark_as_pair(home.gate.store.db, home.db)
    with home.gate.serving():
        start_pairing_checks(lifecycle := Lifecycle(), home.db, home.gate.client("worker"), "worker")
        with home.db.write() as session:
            session.get_one(PairingRow, 1).generation -= 1
        assert lifecycle.stopping.wait(20)
    assert "main database is older" in str(lifecycle.failure)


def test_an_executor_without_the_gates_current_public_key_is_refused(home, tmp_path):
    shutil.copy(home.settings.public_keys_path, pinned := tmp_path / "public.json")
    with home.gate.serving():
        settings = Settings(home=tmp_path, public_keys_file=pinned, gate_url=home.gate.url)
        check_public_keys(settings)
        home.gate.store.keys.rotate()
        with pytest.raises(UserError, match="lacks one of the gate's keys"):
            check_public_keys(settings)


@pytest.mark.parametrize("name", ["first", "second"])
def test_a_backup_of_the_first_release_is_restored_with_all_its_watches(home, run, tmp_path, name):
    about = unpack(name, old := tmp_path / "old")
    with ZipFile(file := tmp_path / "backup.zip", "w") as archive:
        archive.writestr("backup.json", json.dumps({"version": 1, "at": about["at"]}))
        for member in ("watchgate.db", "gate.db", "watchgate.toml", "keys/signing.pem", "keys/public.json"):
            archive.write(old / member, member)
    with closing(sqlite3.connect(old / "watchgate.db")) as db:
        states = dict(db.execute("SELECT id, state FROM watch"))
    home.stop()
    restored = run("restore", file)
    assert restored.status == 0, restored.err
    installation.migrate_and_verify(home.settings)
    assert home.states() == states
