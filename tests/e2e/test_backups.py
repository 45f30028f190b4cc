"""Backup, restore and the move to PostgreSQL, through the real processes."""

import pytest

from tests.support.command_line import run_and_release_lock
from tests.support.gate import APPROVER
from tests.support.storage import Storage
from tests.support.system import running_system, visible_text

pytestmark = pytest.mark.slow


@pytest.fixture
def cli(watchgate, monkeypatch):
    """Return a function that runs a command in this process, with the system's environment."""

    def run(system, *arguments):
        with monkeypatch.context() as patch:
            for name, value in system.env.items():
                patch.setenv(name, value)
            return run_and_release_lock(watchgate, *arguments)

    return run


def test_a_restored_backup_repeats_no_action(tmp_path, storage, cli):
    home = tmp_path / "home"
    home.mkdir()
    with running_system(home, storage) as system:
        card_channel = system.new_channel()
        standing_channel = system.new_channel()
        card = card_channel.watch_until_proposed()
        standing_channel.watch_price("then call log")
        system.slack.press(APPROVER, standing_channel.card(), "approve")
        standing_channel.card(saying="Allowed")
        assert cli(system, "backup", tmp_path / "backup.zip").err == ""
        assert (tmp_path / "backup.zip").stat().st_mode & 0o077 == 0

        system.slack.press(APPROVER, card, "approve")
        standing_channel.change_price(110)
        assert card_channel.card(saying="Done")
        assert standing_channel.card(1, saying="Done")
        assert "running" in cli(system, "restore", tmp_path / "backup.zip").err
        system.stop()
        assert "1 open proposal" in cli(system, "restore", tmp_path / "backup.zip").out
        system.start()

        assert "restored from a backup" in visible_text(card_channel.card(saying="Unknown"))
        assert system.http("/healthz").status_code == 200
        assert system.sql("SELECT frozen_by FROM head", gate=True) == [("operator",)]
        cli(system, "thaw")
        assert "already" in card_channel.ephemeral_after(
            APPROVER, lambda: system.slack.press(APPROVER, card, "approve")
        )
        standing_channel.card(2, saying="without asking")
        standing_channel.change_price(110)
        assert "Needs 1 approval" in visible_text(standing_channel.card(3, saying="may have been done already"))
        assert len(system.site.orders()) == 2
        assert cli(system, "ledger", "verify").status == 0
        assert len(list(home.glob("before-restore-*/*"))) >= 2


def test_after_a_move_to_postgresql_a_pending_card_works_and_new_watches_can_be_added(tmp_path, postgres, redis, cli):
    with running_system(tmp_path) as system:
        slack_channel = system.new_channel()
        card = slack_channel.watch_until_proposed()
        system.stop()
        system.env |= Storage(postgres, redis).environment()
        assert cli(system, "move").status == 0
        assert list(tmp_path.glob("*.db")) == []
        system.start()
        system.slack.press(APPROVER, card, "approve")
        slack_channel.card(saying="Done")
        assert len(slack_channel.orders()) == 1
        assert system.new_channel().watch_price() == 2
        assert cli(system, "ledger", "verify").status == 0
