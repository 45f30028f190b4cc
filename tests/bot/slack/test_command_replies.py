"""No reply to a command is lost, and no command is run again just to resend its reply."""

from unittest.mock import Mock

import pytest
from sqlalchemy.exc import OperationalError

from bot.commands import inbox
from bot.commands.inbox import Command
from bot.views.blocks import render_text
from shared.tables.queues import PrivateMessage
from tests.support.gate import OWNER
from tests.support.slack_ui import slack_ui_harness
from tests.support.system import visible_text

COMMAND = Command(key="one", user=OWNER, channel="C01", text="check 1")


@pytest.fixture
def slack_ui(bot, monkeypatch):
    with slack_ui_harness(bot, monkeypatch) as slack_ui:
        slack_ui.inbox._handle = Mock(wraps=slack_ui.inbox._handle)
        yield slack_ui


def replies(slack_ui):
    return [visible_text(message).strip() for message in slack_ui.slack.ephemerals(OWNER)]


@pytest.mark.parametrize("error", ["drop", "http_500", "ratelimited"])
def test_a_refusal_outlasts_an_outage_and_a_restart_and_the_command_runs_once(slack_ui, error):
    slack_ui.slack.command(OWNER, "C01", "/watch example.com every blue moon")
    for method in ("response_url", "chat.postEphemeral"):
        slack_ui.slack.fail(method, error, times=3)
    slack_ui.settle()
    slack_ui.bot.restart()
    for _ in range(4):
        slack_ui.settle(seconds=10)
    acknowledgement, refusal = replies(slack_ui)
    assert acknowledgement.startswith("Got it")
    assert "Nothing was set up" in refusal
    assert slack_ui.inbox._handle.call_count == 1
    assert slack_ui.bot.checker.all_rows(PrivateMessage) == []


def test_after_a_long_outage_the_reply_comes_as_a_direct_message(slack_ui):
    slack_ui.slack.outage = "drop"
    slack_ui.bot.services.replies.send(COMMAND, render_text("No."))
    slack_ui.settle(minutes=20)
    slack_ui.slack.outage = None
    [message] = slack_ui.settle(hours=1)
    assert message["channel"] == "D01"
    assert message["text"] == "No."


def test_a_command_whose_completion_cannot_be_stored_is_not_run_again(slack_ui, monkeypatch):
    slack_ui.import_watch({})
    slack_ui.slack.command(OWNER, "C02", "/watch delete 1")
    with monkeypatch.context() as patch:
        patch.setattr(inbox, "_finish_row", Mock(side_effect=OperationalError(None, None, OSError())))
        with pytest.raises(OperationalError):
            slack_ui.settle()
    slack_ui.settle(seconds=31)
    [reply] = replies(slack_ui)
    assert reply.startswith("Deleted")


def test_a_command_waits_for_retry_after(slack_ui):
    slack_ui.slack.fail("users.conversations", "ratelimited", retry_after=40)
    slack_ui.slack.command(OWNER, "C01", "/watch list")
    slack_ui.settle()
    slack_ui.settle(seconds=39)
    assert slack_ui.inbox._handle.call_count == 1
    slack_ui.settle(seconds=2)
    assert "You and your channels have no watches" in replies(slack_ui)[0]


def test_a_deferred_reply_that_is_lost_in_a_restart_is_reported(slack_ui):
    slack_ui.bot.services.replies.defer_reply(COMMAND)
    slack_ui.bot.restart()
    slack_ui.settle(minutes=5)
    [reply] = replies(slack_ui)
    assert "send it again" in reply


def test_a_deferred_reply_cancels_the_timeout_notice(slack_ui):
    slack_ui.bot.services.replies.defer_reply(COMMAND)(render_text("Unchanged."))
    slack_ui.settle(minutes=5)
    assert replies(slack_ui) == ["Unchanged."]


def test_a_direct_message_is_sent_once_for_its_key(slack_ui):
    slack_ui.slack.fail("chat.postMessage", "drop", after_effect=True)
    for _ in range(3):
        slack_ui.bot.services.replies.send_direct("paused:1", OWNER, render_text("Paused."))
        slack_ui.settle(minutes=1)
    assert [message["text"] for message in slack_ui.slack.messages(OWNER)] == ["Paused."]


def test_a_worker_cannot_copy_a_reply_to_another_row(slack_ui):
    slack_ui.slack.outage = "drop"
    slack_ui.bot.services.replies.send(COMMAND, render_text("No."))
    slack_ui.slack.outage = None
    now = slack_ui.bot.now
    [row] = slack_ui.bot.checker.all_rows(PrivateMessage)
    with slack_ui.bot.db.write() as session:
        session.add(PrivateMessage(key="copy", lane="copy", created_at=now, due_at=now, sealed=row.sealed))
    slack_ui.settle(seconds=10)
    assert replies(slack_ui) == ["No."]
