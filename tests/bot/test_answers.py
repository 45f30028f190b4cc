"""No answer to a command is lost, and no command is run again for the sake of its answer."""

from unittest.mock import Mock

import pytest
from sqlalchemy.exc import OperationalError

from bot import inbox
from bot.drawing.blocks import reply
from bot.inbox import Command
from shared.tables.queues import PrivateMessage
from tests.support import front_desk
from tests.support.desk import OWNER
from tests.support.team import shown

COMMAND = Command(key="one", user=OWNER, channel="C01", text="check 1")


@pytest.fixture
def front(office, monkeypatch):
    with front_desk.opened(office, monkeypatch) as front:
        front.inbox._handle = Mock(wraps=front.inbox._handle)
        yield front


def answers(front):
    return [shown(message).strip() for message in front.slack.ephemerals(OWNER)]


@pytest.mark.parametrize("error", ["drop", "http_500", "ratelimited"])
def test_a_refusal_outlasts_an_outage_and_a_restart_and_the_command_runs_once(front, error):
    front.slack.command(OWNER, "C01", "/watch example.com every blue moon")
    for method in ("response_url", "chat.postEphemeral"):
        front.slack.fail(method, error, times=3)
    front.settle()
    front.office.restart()
    for _ in range(4):
        front.settle(seconds=10)
    acknowledgement, refusal = answers(front)
    assert acknowledgement.startswith("Got it")
    assert "Nothing was set up" in refusal
    assert front.inbox._handle.call_count == 1
    assert front.office.rounds.all(PrivateMessage) == []


def test_after_a_long_outage_the_answer_comes_as_a_direct_message(front):
    front.slack.outage = "drop"
    front.office.services.answers.send(COMMAND, reply("No."))
    front.settle(minutes=20)
    front.slack.outage = None
    [message] = front.settle(hours=1)
    assert (message["channel"], message["text"]) == ("D01", "No.")


def test_a_command_whose_end_cannot_be_stored_is_not_run_again(front, monkeypatch):
    front.imported({})
    front.slack.command(OWNER, "C02", "/watch delete 1")
    with monkeypatch.context() as patch:
        patch.setattr(inbox, "_finish", Mock(side_effect=OperationalError(None, None, OSError())))
        with pytest.raises(OperationalError):
            front.settle()
    front.settle(seconds=31)
    [answer] = answers(front)
    assert answer.startswith("Deleted")


def test_a_command_waits_for_retry_after(front):
    front.slack.fail("users.conversations", "ratelimited", retry_after=40)
    front.slack.command(OWNER, "C01", "/watch list")
    front.settle()
    front.settle(seconds=39)
    assert front.inbox._handle.call_count == 1
    front.settle(seconds=2)
    assert "You have no watches" in answers(front)[0]


def test_a_slow_answer_that_a_restart_cut_off_is_reported(front):
    front.office.services.answers.promise(COMMAND)
    front.office.restart()
    front.settle(minutes=5)
    [answer] = answers(front)
    assert "send it again" in answer


def test_a_slow_answer_that_comes_is_the_only_one(front):
    front.office.services.answers.promise(COMMAND)(reply("Unchanged."))
    front.settle(minutes=5)
    assert answers(front) == ["Unchanged."]


def test_a_direct_message_is_sent_once_for_its_key(front):
    front.slack.fail("chat.postMessage", "drop", after_effect=True)
    for _ in range(3):
        front.office.services.answers.send_direct("paused:1", OWNER, reply("Paused."))
        front.settle(minutes=1)
    assert [message["text"] for message in front.slack.messages(OWNER)] == ["Paused."]


def test_a_worker_cannot_copy_an_answer_to_another_row(front):
    front.slack.outage = "drop"
    front.office.services.answers.send(COMMAND, reply("No."))
    front.slack.outage, now = None, front.office.now
    [row] = front.office.rounds.all(PrivateMessage)
    with front.office.db.write() as session:
        session.add(PrivateMessage(key="copy", lane="copy", created_at=now, due_at=now, sealed=row.sealed))
    front.settle(seconds=10)
    assert answers(front) == ["No."]
