"""Channels that accept no posts, and channels whose id changes."""

import pytest

from bot.delivery import quiet_hours
from bot.tasks import state
from shared.protocol.queries import UNDELIVERABLE_REASONS
from shared.tables.digests import load_enabled_digest
from shared.tables.queues import Outbox
from shared.watches import TASK_SOURCE
from tests.support.gate import APPROVER, CALL, OWNER
from tests.support.slack_ui import MAIL_SPEC, slack_ui_harness
from tests.support.system import visible_text
from tests.support.tasks import CONTRACT, buttons


@pytest.fixture
def slack_ui(bot, monkeypatch):
    bot.slack.add_channel("G07", "partners", members=[OWNER, APPROVER], private=True)
    with slack_ui_harness(bot, monkeypatch) as slack_ui:
        yield slack_ui


@pytest.mark.parametrize(
    ("limit", "value", "cause"),
    [("read_only", True, "is read-only"), ("thread_only", True, "is thread-only"), ("posters", set(), "Only some")],
)
def test_a_watch_is_not_accepted_for_a_channel_that_would_refuse_its_alerts(slack_ui, limit, value, cause):
    setattr(slack_ui.slack.channels["C01"], limit, value)
    assert cause in slack_ui.command("example.com in #general")
    assert slack_ui.bot.services.gate.mandates_by_id([1]) == []


@pytest.mark.parametrize("limit", ["read_only", "thread_only"])
def test_a_watch_that_would_propose_posts_to_a_closed_channel_is_refused(slack_ui, limit):
    setattr(slack_ui.slack.channels["C01"], limit, True)
    assert "nothing can be posted there" in slack_ui.command("example.com then post in #general")
    assert slack_ui.bot.services.gate.mandates_by_id([1]) == []


@pytest.mark.parametrize("limit", ["read_only", "thread_only"])
def test_an_alert_for_a_channel_that_was_closed_later_is_kept_with_a_cause_for_the_watchdog(slack_ui, limit):
    slack_ui.import_watch({})
    setattr(slack_ui.slack.channels["C02"], limit, True)
    assert slack_ui.send_alert(1, "news") == []
    [row] = slack_ui.bot.checker.all_rows(Outbox)
    assert row.error in UNDELIVERABLE_REASONS
    setattr(slack_ui.slack.channels["C02"], limit, False)
    assert "news" in visible_text(slack_ui.settle(minutes=1))


def test_a_restricted_channel_in_which_the_bot_may_post_is_accepted(slack_ui):
    slack_ui.slack.channels["C01"].posters = {"UBOT01"}
    slack_ui.command("example.com in #general")
    assert slack_ui.bot.services.gate.get_mandate(1).channel == "C01"


def test_watches_digest_and_quiet_hours_follow_a_channels_new_id(slack_ui):
    slack_ui.import_watch({}, channel="G07", name="prices")
    slack_ui.command("digest fridays 16:00", channel="G07")
    slack_ui.command("quiet 22:00 to 7:00", channel="G07")
    slack_ui.slack.share_under_new_id("G07", "C07")
    slack_ui.settle()

    assert [message["channel"] for message in slack_ui.send_alert(1, "news")] == ["C07"]
    assert "prices" in slack_ui.command("list", APPROVER, "C07")
    assert "16:00" in str(load_enabled_digest(slack_ui.bot.db, "C07").timetable.schedule)
    assert load_enabled_digest(slack_ui.bot.db, "G07") is None
    assert quiet_hours.load_quiet_hours(slack_ui.bot.db, "C07")


def test_a_waiting_card_can_be_approved_once_under_the_new_id(slack_ui):
    slack_ui.bot.gate.propose(slack_ui.import_watch({}, channel="G07", then=CALL))
    slack_ui.settle()
    slack_ui.slack.share_under_new_id("G07", "C07")
    slack_ui.settle()
    old_card, new_card = slack_ui.slack.messages("C07")
    assert "Approve" not in buttons(old_card)
    assert "Approve" in buttons(new_card)


def test_a_task_reports_under_the_new_id(slack_ui):
    mandate = slack_ui.bot.gate.watch(channel="G07", source=TASK_SOURCE, then=None, contract=CONTRACT)
    slack_ui.slack.share_under_new_id("G07", "C07")
    slack_ui.settle()
    state.insert_task(slack_ui.bot.db, mandate, slack_ui.bot.now)
    assert [message["channel"] for message in slack_ui.settle()] == ["C07"]
    slack_ui.slack.command(APPROVER, "C07", "/task list")
    slack_ui.settle()
    assert CONTRACT.goal in visible_text(slack_ui.slack.ephemerals(APPROVER)[-1])


def test_mail_is_held_under_the_new_id_since_the_channel_is_shared_now(slack_ui):
    slack_ui.import_watch(MAIL_SPEC, channel="G07")
    slack_ui.slack.share_under_new_id("G07", "C07")
    [question] = slack_ui.send_alert(1, "secret")
    assert [message["channel"] for message in slack_ui.press(question, "Allow")] == ["C07"]


def test_without_the_channel_id_event_messages_are_kept_until_the_watch_is_moved(slack_ui):
    slack_ui.slack.events.remove("channel_id_changed")
    slack_ui.import_watch({}, channel="G07")
    slack_ui.slack.share_under_new_id("G07", "C07")
    assert slack_ui.send_alert(1, "news") == []
    slack_ui.command("edit 1 in #partners", channel="C07")
    assert "news" in visible_text(slack_ui.settle(minutes=1))
