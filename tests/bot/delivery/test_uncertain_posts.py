"""Each kind of message is posted exactly once, even if Slack's response is lost. These tests use the real queues."""

import pytest

from bot.tasks import state
from bot.views.blocks import render_text
from shared.jobs.outbox import Alert
from shared.reading.changes import Change
from shared.watches import TASK_SOURCE
from tests.support.gate import CALL, OWNER
from tests.support.slack_ui import slack_ui_harness
from tests.support.tasks import CONTRACT
from tests.support.waiting import eventually
from worker.checks.enqueue import enqueue_outgoing

pytestmark = pytest.mark.slow_after_first_case


@pytest.fixture
def slack_ui(bot, monkeypatch):
    with slack_ui_harness(bot, monkeypatch) as slack_ui:
        yield slack_ui


def queue_alert(slack_ui):
    watch = slack_ui.import_watch({})
    message = Alert(changes=[Change(kind="appeared", new="news")])
    with slack_ui.bot.db.write() as session:
        enqueue_outgoing(session, watch.id, "found", [message], [], slack_ui.bot.now)


def queue_card(slack_ui):
    slack_ui.bot.gate.propose(slack_ui.import_watch({}, then=CALL))


def queue_task(slack_ui):
    mandate = slack_ui.bot.gate.watch(channel="C02", source=TASK_SOURCE, then=None, contract=CONTRACT)
    state.insert_task(slack_ui.bot.db, mandate, slack_ui.bot.now)


def queue_digest(slack_ui):
    with slack_ui.bot.db.write() as session:
        slack_ui.bot.pages.put(session, "C02", "today", [render_text("Digest")], slack_ui.bot.now)


def queue_direct_message(slack_ui):
    with slack_ui.bot.db.write() as session:
        slack_ui.bot.services.replies.queue_direct(session, "paused", OWNER, render_text("Paused"))


KINDS = [queue_alert, queue_card, queue_task, queue_digest, queue_direct_message]


@pytest.mark.parametrize("arrived", [True, False])
@pytest.mark.parametrize("queue_message", KINDS)
def test_minutes_of_internal_errors_and_a_restart_neither_repeat_nor_lose_a_message(slack_ui, queue_message, arrived):
    queue_message(slack_ui)
    slack_ui.slack.fail("chat.postMessage", "internal_error", after_effect=arrived)
    slack_ui.settle()
    assert len(slack_ui.slack.messages()) == arrived

    slack_ui.slack.outage = "internal_error"
    for _ in range(8):
        slack_ui.settle(minutes=1)
    slack_ui.bot.restart()
    slack_ui.slack.outage = None
    for _ in range(3):
        slack_ui.settle(minutes=1)
    assert len(slack_ui.slack.messages()) == 1


@pytest.mark.parametrize("queue_message", [queue_alert, queue_card, queue_task, queue_digest])
def test_a_post_that_appears_after_its_time_out_is_not_repeated(slack_ui, queue_message):
    queue_message(slack_ui)
    slack_ui.bot.sender._post_client.timeout = 0.2
    slack_ui.slack.delay("chat.postMessage", 2)
    slack_ui.settle()
    slack_ui.settle(seconds=15)
    eventually(slack_ui.slack.messages)
    for _ in range(2):
        slack_ui.settle(minutes=1)
    assert len(slack_ui.slack.messages()) == 1
