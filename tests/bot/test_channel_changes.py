"""Channels that take no posts, and channels whose id changes."""

import pytest

from bot.digests import quiet, timetables
from bot.tasks import rows
from shared.pulse import NEEDS_A_PERSON
from shared.tables import Outbox
from shared.watches import TASK
from tests.support import front_desk
from tests.support.desk import APPROVER, CALL, OWNER
from tests.support.front_desk import MAIL
from tests.support.task_room import CONTRACT, buttons
from tests.support.team import shown


@pytest.fixture
def front(office, monkeypatch):
    office.slack.add_channel("G07", "partners", members=[OWNER, APPROVER], private=True)
    with front_desk.opened(office, monkeypatch) as front:
        yield front


@pytest.mark.parametrize(
    ("limit", "value", "cause"),
    [("read_only", True, "is read-only"), ("thread_only", True, "is thread-only"), ("posters", set(), "Only some")],
)
def test_a_watch_is_not_accepted_for_a_channel_that_would_refuse_its_alerts(front, limit, value, cause):
    setattr(front.slack.channels["C01"], limit, value)
    assert cause in front.ask("example.com in #general")
    assert front.office.services.gate.numbered([1]) == []


@pytest.mark.parametrize("limit", ["read_only", "thread_only"])
def test_nor_is_a_watch_that_would_propose_to_post_there(front, limit):
    setattr(front.slack.channels["C01"], limit, True)
    assert "nothing can be posted there" in front.ask("example.com then post in #general")
    assert front.office.services.gate.numbered([1]) == []


@pytest.mark.parametrize("limit", ["read_only", "thread_only"])
def test_an_alert_for_a_channel_that_was_closed_later_is_kept_with_a_cause_for_the_watchdog(front, limit):
    front.imported({})
    setattr(front.slack.channels["C02"], limit, True)
    assert front.finds(1, "news") == []
    [row] = front.office.rounds.all(Outbox)
    assert row.error in NEEDS_A_PERSON
    setattr(front.slack.channels["C02"], limit, False)
    assert "news" in shown(front.settle(minutes=1))


def test_a_restricted_channel_in_which_the_bot_may_post_is_accepted(front):
    front.slack.channels["C01"].posters = {"UBOT01"}
    front.ask("example.com in #general")
    assert front.office.services.gate.mandate(1).channel == "C01"


def test_watches_digest_and_quiet_hours_follow_a_channels_new_id(front):
    front.imported({}, channel="G07", name="prices")
    front.ask("digest fridays 16:00", channel="G07")
    front.ask("quiet 22:00 to 7:00", channel="G07")
    front.slack.share_under_new_id("G07", "C07")
    front.settle()

    assert [message["channel"] for message in front.finds(1, "news")] == ["C07"]
    assert "prices" in front.ask("list", APPROVER, "C07")
    assert "16:00" in str(timetables.of(front.office.db, "C07").timetable.schedule)
    assert timetables.of(front.office.db, "G07") is None
    assert quiet.of(front.office.db, "C07")


def test_a_waiting_card_can_be_approved_once_under_the_new_id(front):
    front.office.desk.propose(front.imported({}, channel="G07", then=CALL))
    front.settle()
    front.slack.share_under_new_id("G07", "C07")
    front.settle()
    assert ["Approve" in buttons(card) for card in front.slack.messages("C07")] == [False, True]


def test_a_task_reports_under_the_new_id(front):
    mandate = front.office.desk.watch(channel="G07", source=TASK, then=None, contract=CONTRACT)
    front.slack.share_under_new_id("G07", "C07")
    front.settle()
    rows.start(front.office.db, mandate, front.office.now)
    assert [message["channel"] for message in front.settle()] == ["C07"]
    front.slack.command(APPROVER, "C07", "/task list")
    front.settle()
    assert CONTRACT.goal in shown(front.slack.ephemerals(APPROVER)[-1])


def test_mail_is_held_under_the_new_id_since_the_channel_is_shared_now(front):
    front.imported(MAIL, channel="G07")
    front.slack.share_under_new_id("G07", "C07")
    [question] = front.finds(1, "secret")
    assert [message["channel"] for message in front.press(question, "Allow")] == ["C07"]


def test_an_app_that_does_not_subscribe_keeps_its_messages_until_the_watch_is_moved(front):
    front.slack.events.remove("channel_id_changed")
    front.imported({}, channel="G07")
    front.slack.share_under_new_id("G07", "C07")
    assert front.finds(1, "news") == []
    front.ask("edit 1 in #partners", channel="C07")
    assert "news" in shown(front.settle(minutes=1))
