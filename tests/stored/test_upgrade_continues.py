"""Today's processes finish the work that the first release left unfinished in the `second` stored home.

The processes start once for all tests, with the clock six minutes after the home was stored. Each test uses its own
channel.
"""

import json
import shutil
from datetime import datetime, timedelta
from pathlib import Path
from unittest import mock

import pytest

from tests.stored.world import START, running_world
from tests.support.gate import APPROVER, OWNER, SECOND_APPROVER
from tests.support.llm_answers import rss_feed
from tests.support.system import visible_text
from tests.support.tasks import buttons
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

STORED = Path(__file__).with_name("second")
ABOUT = json.loads((STORED / "about.json").read_text())
OUTSIDE = json.loads((STORED / "outside.json").read_text())  # what that release had written to Slack and Notion
TICKETS = ("We are leaving in June", "We are leaving in May", "Thanks", "One")


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    home = shutil.copytree(STORED, tmp_path_factory.mktemp("stored") / "home")
    with running_world(home, datetime.fromisoformat(ABOUT["at"]) + timedelta(minutes=6)) as world:
        restore_services(world)
        shutil.copyfile(STORED / "watchgate.toml", home / "watchgate.toml")
        try:
            world.system.start()
            yield world
        finally:
            world.system.stop()
            print(world.system.log())
        assert "Traceback" not in world.system.log()
        assert world.claude.rejected == []


def restore_services(world):
    world.slack.posted = {message["ts"]: message for message in OUTSIDE["slack"]}
    world.slack.ephemeral_messages = {message["ts"]: message for message in OUTSIDE["task_drafts"]}
    world.change_services(datetime.fromisoformat(ABOUT["services_changed_at"]))
    world.github.now = world.clock().replace(microsecond=0)
    headers = {"Authorization": "Bearer ntn_write", "Notion-Version": "2025-09-03", "Content-Type": "application/json"}
    for write in OUTSIDE["notion"]:
        with mock.patch.object(world.notion, "clock", return_value=datetime.fromisoformat(write["at"])):
            world.notion.answer(write["method"], write["target"], headers, json.dumps(write["body"]))
    for name, slack_channel in world.channels.items():
        slack_channel.price(120 if name == "snoozed" else 95)
    world.show_lines("page", "In stock", "Updated 16")
    world.show_json("json", {"count": 16, "product": {"name": "Lamp", "stock": {"count": 5}}})
    world.show_lines("typed", "In stock", "Now 3 people are viewing this lamp")
    world.site.serve(world.channels["judged"].path, rss_feed(*TICKETS))


def check(world, name):
    return world.channels[name].command(f"check {ABOUT['watches'][name]}")


def new_messages(slack_channel, kind):
    stored = {message["ts"] for message in OUTSIDE["slack"]}
    return [message for message in slack_channel.posted(kind) if message["ts"] not in stored]


def single_new_message(slack_channel, kind):
    [message] = eventually(lambda: new_messages(slack_channel, kind))
    return visible_text(message)


def wait_for_text(slack_channel, kind, words):
    return eventually(
        lambda: [message for message in slack_channel.posted(kind) if words in visible_text(message)], 60
    )[-1]


def test_an_unclaimed_grant_is_executed_once(world):
    slack_channel = world.channels["granted"]
    slack_channel.card(saying="Done")
    [order] = slack_channel.orders()
    assert order.json["payload"]["new"] == "95"


def test_the_second_vote_leads_to_the_action(world):
    slack_channel = world.channels["voted"]
    assert slack_channel.orders() == []
    world.slack.press(SECOND_APPROVER, slack_channel.card(saying="Needs 1 more"), "approve")
    slack_channel.card(saying="Done")
    assert len(slack_channel.orders()) == 1


@pytest.mark.parametrize("name", ["drafted", "carded"])
def test_a_queued_draft_or_card_is_delivered_and_can_be_approved(world, name):
    slack_channel = world.channels[name]
    assert "95" in single_new_message(slack_channel, "card")
    world.slack.press(APPROVER, slack_channel.card(), "approve")
    slack_channel.card(saying="Done")
    assert len(slack_channel.orders()) == 1


def test_a_rejected_card_is_not_offered_again(world):
    slack_channel = world.channels["rejected"]
    assert "unchanged" in check(world, "rejected")
    [card] = slack_channel.posted("card")
    assert "Rejected" in visible_text(card)
    assert slack_channel.orders() == []


def test_an_undelivered_alert_arrives(world):
    assert "120 → 95" in single_new_message(world.channels["undelivered"], "alert")


def test_an_undelivered_digest_arrives(world):
    assert "120 → 95" in visible_text(world.channels["digest"].wait_for_post("digest"))


def test_a_command_that_waited_for_the_gate_creates_its_watch(world):
    assert "Watching #" in single_new_message(world.channels["unanswered"], "notice")


def test_a_waiting_change_is_judged(world):
    alert = single_new_message(world.channels["judged"], "alert")
    assert "leaving in June" in alert
    assert "leaving in May" not in alert


def test_a_rule_from_the_ignore_button_still_hides_its_line(world):
    world.show_lines("page", "In stock", "Updated 17")
    check(world, "page")
    world.show_lines("page", "Sold out", "Updated 18")
    check(world, "page")
    alert = single_new_message(world.channels["page"], "alert")
    assert "Sold out" in alert
    assert "Updated 1" not in alert


def test_a_rule_from_the_ignore_button_still_hides_its_field(world):
    world.show_json("json", {"count": 777, "product": {"name": "Lamp", "stock": {"count": 5}}})
    check(world, "json")
    world.show_json("json", {"count": 778, "product": {"name": "Torch", "stock": {"count": 5}}})
    check(world, "json")
    alert = single_new_message(world.channels["json"], "alert")
    assert "Torch" in alert
    assert "778" not in alert


def test_a_typed_rule_still_matches_inside_a_line(world):
    world.show_lines("typed", "Sold out", "Now 9 people are viewing this lamp")
    check(world, "typed")
    alert = single_new_message(world.channels["typed"], "alert")
    assert "Sold out" in alert
    assert "viewing" not in alert


def test_the_github_watch_reports_only_the_next_issue(world):
    world.repository.open("New issue", "It hangs.")
    check(world, "github")
    alert = single_new_message(world.channels["github"], "alert")
    assert "New issue" in alert
    assert "Told issue" not in alert
    assert "Old issue" not in alert


def test_the_notion_watch_reports_only_the_next_edit(world):
    world.search.edit(Stage="Doing")
    check(world, "notion")
    alert = single_new_message(world.channels["notion"], "alert")
    assert "Faster search" in alert
    assert "Invoice export" not in alert


def test_the_mail_watch_sends_its_waiting_reply_and_proposes_only_for_the_next_mail(world):
    slack_channel = world.channels["mail"]
    world.slack.press(APPROVER, slack_channel.card(), "approve")
    slack_channel.card(saying="Done")
    [sent] = world.account.submitted
    assert sent.mail["In-Reply-To"] == "<told-mail@customer.example>"

    world.deliver("New mail", "We are leaving too.", world.clock())
    check(world, "mail")
    assert "New mail" in single_new_message(slack_channel, "card")
    assert slack_channel.posted("alert") == []


def test_a_running_task_finishes(world):
    wait_for_text(world.channels["running"], "task", "is completed")
    assert "Completed" in visible_text(world.channels["running"].posted("task")[0])


def test_a_task_with_an_open_question_takes_the_answer_and_finishes(world):
    slack_channel = world.channels["asking"]
    question = wait_for_text(slack_channel, "task", "asks:")
    world.slack.press(OWNER, question, buttons(question)["Answer"])
    world.slack.submit(OWNER, {"text": "Two, please"})
    wait_for_text(slack_channel, "task", "is completed")


def test_a_task_with_a_pending_card_orders_and_finishes(world):
    slack_channel = world.channels["proposing"]
    world.slack.press(APPROVER, slack_channel.card(), "approve")
    slack_channel.card(saying="Done")
    world.clock.set(world.clock() + timedelta(seconds=30))  # the task's next poll of its proposal
    wait_for_text(slack_channel, "task", "is completed")
    assert len(slack_channel.orders()) == 1


def test_a_drafted_task_can_be_started(world):
    slack_channel = world.channels["unstarted"]
    [draft] = slack_channel.ephemerals(OWNER)
    world.slack.press(OWNER, draft, buttons(draft)["Start"])
    wait_for_text(slack_channel, "task", "is completed")


def test_the_notion_queue_finishes_its_page_and_takes_the_next(world):
    assert world.first_job["Status"] == "InProgress"
    assert world.second_job["Status"] == "Todo"
    comment = wait_for_text(world.channels["queue"], "card", "Comment in Notion")
    world.slack.press(APPROVER, comment, "approve")
    eventually(lambda: world.first_job.comments)
    world.clock.set(world.clock() + timedelta(seconds=30))  # the task's next poll of its proposal
    eventually(lambda: world.second_job["Status"] == "Complete", 90)
    assert world.first_job["Status"] == "Complete"
    assert len(world.first_job.comments) == 1


def test_the_next_morning_ends_the_snooze_and_the_quiet_hours_and_brings_the_digest(world):
    """This test must come last, since it moves the clock by hours."""
    snoozed, quiet, digest = (world.channels[name] for name in ("snoozed", "quiet", "digest"))
    assert [request for request in world.site.requests if request.path == snoozed.path] == []
    assert quiet.posted("alert") == []
    digest.wait_for_post("digest")
    snoozed.price(80)

    world.clock.set(START + timedelta(hours=10, minutes=35))

    assert "120 → 80" in single_new_message(snoozed, "alert")
    assert "120 → 95" in single_new_message(quiet, "alert")
    assert "120 → 95" in visible_text(digest.wait_for_post("digest", 1))
