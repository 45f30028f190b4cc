"""Quorum, editing, undo, standing permission and incidents, through the real processes."""

import json

import pytest

from tests.support.gate import APPROVER, BYSTANDER, OWNER, SECOND_APPROVER
from tests.support.system import visible_text
from tests.support.waiting import eventually


@pytest.fixture
def slack_channel(system):
    return system.new_channel()


def refusal(slack_channel, user, card, verb="approve"):
    return slack_channel.ephemeral_after(user, lambda: slack_channel.slack.press(user, card, verb))


def test_a_card_says_who_is_still_needed_and_an_edit_voids_the_votes(slack_channel):
    first = slack_channel.watch_until_proposed("call board")
    assert "Needs 2 approvals from @U02 and @U03" in visible_text(first)
    slack_channel.slack.press(APPROVER, first, "approve")
    assert "Approved by @U02" in visible_text(slack_channel.card(saying="Needs 1 more approval from @U03"))
    assert "approved this already" in refusal(slack_channel, APPROVER, first)

    slack_channel.slack.press(SECOND_APPROVER, first, "edit")
    assert "not valid JSON" in slack_channel.slack.submit(SECOND_APPROVER, {"text": "{"})["errors"]["text"]
    payload = {"source": slack_channel.url, "pieces": 3}
    slack_channel.slack.submit(SECOND_APPROVER, {"text": json.dumps(payload)})
    slack_channel.card(0, saying="Replaced by @U03")
    edited = slack_channel.card(1, saying="Needs 2 approvals")
    assert '"pieces": 3' in visible_text(edited)
    assert "Edited by: @U03" in visible_text(edited)
    assert "already replaced" in refusal(slack_channel, SECOND_APPROVER, first)

    for user in (SECOND_APPROVER, APPROVER):
        slack_channel.slack.press(user, edited, "approve")
    slack_channel.card(1, saying="Done")
    assert [order.json["payload"] for order in slack_channel.orders()] == [payload]
    assert "Approved by @U03 and @U02" in slack_channel.command(f"log {slack_channel.number}", BYSTANDER)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"is_restricted": True}, "Guests cannot"),
        ({"team_id": "T99"}, "other organisations cannot"),
        ({"deleted": True}, "Deactivated accounts cannot"),
    ],
)
def test_an_approver_who_is_no_longer_a_full_member_cannot_vote(slack_channel, monkeypatch, change, reason):
    card = slack_channel.watch_until_proposed()
    monkeypatch.setitem(slack_channel.slack.users, SECOND_APPROVER, slack_channel.slack.users[SECOND_APPROVER] | change)
    assert reason in refusal(slack_channel, SECOND_APPROVER, card)
    assert slack_channel.card() == card
    assert slack_channel.orders() == []


def test_a_rejection_takes_a_reason_and_is_forgotten_once_the_condition_has_been_false(slack_channel):
    slack_channel.slack.press(APPROVER, slack_channel.watch_until_proposed(), "reject")
    slack_channel.slack.press(APPROVER, slack_channel.card(saying="Rejected"), "explain")
    slack_channel.slack.submit(APPROVER, {"text": "We have enough <!channel>"})
    slack_channel.card(saying="Reason: We have enough <!channel>")
    slack_channel.change_price(130)
    slack_channel.change_price(95)
    assert "130 → 95" in visible_text(slack_channel.card(1))
    assert "channel" not in slack_channel.slack.pings


def test_hidden_characters_are_spelled_out_on_the_card(slack_channel):
    slack_channel.watch_price("then call shop", price="Pay 100")
    slack_channel.change_price("Pay \u202e001")
    card = visible_text(slack_channel.card())
    assert "Pay ⟨U+202E⟩001" in card
    assert '"Pay \\u202e001"' in card
    assert "\u202e" not in card


def test_a_post_is_undone_by_a_separate_proposal(system, slack_channel):
    target = system.new_channel()
    card = slack_channel.watch_until_proposed(f"post in #room-{target.id[1:]}")
    assert f"Channel: #{target.id}" in visible_text(card)
    assert "Undo deletes the message" in visible_text(card)
    slack_channel.slack.press(APPROVER, card, "approve")
    done = slack_channel.card(saying="Done")
    [posted] = slack_channel.slack.messages(target.id)
    assert visible_text(posted).strip() in visible_text(card)

    slack_channel.slack.press(OWNER, done, "undo")
    undo = slack_channel.card(1, saying="Delete a posted message")
    assert slack_channel.slack.messages(target.id) == [posted]
    slack_channel.slack.press(APPROVER, undo, "approve")
    slack_channel.card(1, saying="Done")
    assert slack_channel.slack.messages(target.id) == []


def test_a_target_that_is_no_longer_as_shown_is_refused(system, slack_channel):
    target = system.new_channel()
    card = slack_channel.watch_until_proposed(f"post in #room-{target.id[1:]}")
    slack_channel.slack.channels[target.id].ext_shared = True
    slack_channel.slack.press(APPROVER, card, "approve")
    assert "shared with another organisation" in visible_text(slack_channel.card(saying="Not done"))
    assert slack_channel.slack.messages(target.id) == []


def test_an_unknown_outcome_is_reported_and_a_person_settles_it(system, slack_channel, monkeypatch):
    card = slack_channel.watch_until_proposed()
    monkeypatch.setitem(system.site.routes, "/orders", lambda handler: handler.answer(502, {}, b""))
    slack_channel.slack.press(APPROVER, card, "approve")
    unknown = slack_channel.card(saying="Unknown")
    assert "It happened" in visible_text(unknown)
    assert "Propose again" in visible_text(unknown)
    assert slack_channel.wait_for_post("notice", 1)["thread_ts"] == card["ts"]
    slack_channel.slack.press(APPROVER, unknown, "happened")
    assert "Confirmed by @U02" in visible_text(slack_channel.card(saying="Done"))
    assert len(slack_channel.orders()) == 1


def test_a_standing_permission_is_approved_once_and_has_a_cap(slack_channel):
    slack_channel.price(120)
    slack_channel.send(f"{slack_channel.url} then call log")
    slack_channel.slack.press(APPROVER, slack_channel.card(saying="without asking"), "approve")
    slack_channel.card(saying="Allowed")
    slack_channel.number = int(visible_text(slack_channel.wait_for_post("notice")).partition("#")[2].split()[0])
    slack_channel.change_price(110)
    assert "Allowed in advance by @U02" in visible_text(slack_channel.card(1, saying="Done"))
    slack_channel.change_price(100)
    slack_channel.card(2, saying="Needs 1 approval")
    assert len(slack_channel.orders()) == 1


def test_an_admin_freezes_from_slack_and_the_operator_thaws_and_gets_a_receipt(system, slack_channel, monkeypatch):
    card = slack_channel.watch_until_proposed()
    assert "Only the workspace's admins" in slack_channel.command("freeze")
    monkeypatch.setitem(slack_channel.slack.users[OWNER], "is_admin", True)
    assert "Nothing is in flight" in slack_channel.command("freeze")
    slack_channel.slack.press(APPROVER, card, "approve")
    slack_channel.card(saying="frozen, so the action is on hold")
    assert "In flight" in slack_channel.command("freeze")
    assert slack_channel.orders() == []

    assert system.cli("thaw").returncode == 0
    slack_channel.card(saying="Done")
    [order] = eventually(slack_channel.orders)
    assert json.loads(system.cli("receipt", order.json["id"]).stdout)["grant"] == order.json["grant"]
