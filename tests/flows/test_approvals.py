"""Quorum, editing, undo, standing permission and incidents, through the real processes."""

import json

import pytest

from tests.support.desk import APPROVER, BYSTANDER, OWNER, SECOND
from tests.support.team import shown
from tests.support.waiting import eventually


@pytest.fixture
def room(plain_team):
    return plain_team.room()


def refusal(room, user, card, verb="approve"):
    return room.whispered(user, lambda: room.slack.press(user, card, verb))


def test_a_card_says_who_is_still_needed_and_an_edit_voids_the_votes(room):
    first = room.watch_until_proposed("call board")
    assert "Needs 2 approvals from @U02 and @U03" in shown(first)
    room.slack.press(APPROVER, first, "approve")
    assert "Approved by @U02" in shown(room.card(saying="Needs 1 more approval from @U03"))
    assert "approved this already" in refusal(room, APPROVER, first)

    room.slack.press(SECOND, first, "edit")
    assert "not valid JSON" in room.slack.submit(SECOND, {"text": "{"})["errors"]["text"]
    payload = {"source": room.url, "pieces": 3}
    room.slack.submit(SECOND, {"text": json.dumps(payload)})
    room.card(0, saying="Replaced by @U03")
    edited = room.card(1, saying="Needs 2 approvals")
    assert ('"pieces": 3' in shown(edited), "Edited by: @U03" in shown(edited)) == (True, True)
    assert "already replaced" in refusal(room, SECOND, first)

    for user in (SECOND, APPROVER):
        room.slack.press(user, edited, "approve")
    room.card(1, saying="Done")
    assert [order.json["payload"] for order in room.orders()] == [payload]
    assert "Approved by @U03 and @U02" in room.ask(f"log {room.number}", BYSTANDER)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"is_restricted": True}, "Guests cannot"),
        ({"team_id": "T99"}, "other organisations cannot"),
        ({"deleted": True}, "Deactivated accounts cannot"),
    ],
)
def test_an_approver_who_is_no_longer_a_full_member_cannot_vote(room, monkeypatch, change, reason):
    card = room.watch_until_proposed()
    monkeypatch.setitem(room.slack.users, SECOND, room.slack.users[SECOND] | change)
    assert reason in refusal(room, SECOND, card)
    assert (room.card(), room.orders()) == (card, [])


def test_a_rejection_takes_a_reason_and_is_forgotten_once_the_condition_has_been_false(room):
    room.slack.press(APPROVER, room.watch_until_proposed(), "reject")
    room.slack.press(APPROVER, room.card(saying="Rejected"), "explain")
    room.slack.submit(APPROVER, {"text": "We have enough <!channel>"})
    room.card(saying="Reason: We have enough <!channel>")
    room.change(130)
    room.change(95)
    assert "130 → 95" in shown(room.card(1))
    assert "channel" not in room.slack.pings


def test_hidden_characters_are_spelled_out_on_the_card(room):
    room.watch_price("then call shop", price="Pay 100")
    room.change("Pay \u202e001")
    card = shown(room.card())
    assert ("Pay ⟨U+202E⟩001" in card, '"Pay \\u202e001"' in card, "\u202e" in card) == (True, True, False)


def test_a_post_is_undone_by_a_proposal_of_its_own(plain_team, room):
    target = plain_team.room()
    card = room.watch_until_proposed(f"post in #room-{target.id[1:]}")
    assert (f"Channel: #{target.id}" in shown(card), "Undo deletes the message" in shown(card)) == (True, True)
    room.slack.press(APPROVER, card, "approve")
    done = room.card(saying="Done")
    [posted] = room.slack.messages(target.id)
    assert shown(posted).strip() in shown(card)

    room.slack.press(OWNER, done, "undo")
    undo = room.card(1, saying="Delete a posted message")
    assert room.slack.messages(target.id) == [posted]
    room.slack.press(APPROVER, undo, "approve")
    room.card(1, saying="Done")
    assert room.slack.messages(target.id) == []


def test_a_target_that_is_no_longer_as_shown_is_refused(plain_team, room):
    target = plain_team.room()
    card = room.watch_until_proposed(f"post in #room-{target.id[1:]}")
    room.slack.channels[target.id].ext_shared = True
    room.slack.press(APPROVER, card, "approve")
    assert "shared with another organisation" in shown(room.card(saying="Not done"))
    assert room.slack.messages(target.id) == []


def test_an_unknown_outcome_is_told_and_a_person_settles_it(plain_team, room, monkeypatch):
    card = room.watch_until_proposed()
    monkeypatch.setitem(plain_team.site.routes, "/orders", lambda handler: handler.answer(502, {}, b""))
    room.slack.press(APPROVER, card, "approve")
    unknown = room.card(saying="Unknown")
    assert ("It happened" in shown(unknown), "Propose again" in shown(unknown)) == (True, True)
    assert room.nth("notice", 1)["thread_ts"] == card["ts"]
    room.slack.press(APPROVER, unknown, "happened")
    assert "Confirmed by @U02" in shown(room.card(saying="Done"))
    assert len(room.orders()) == 1


def test_a_standing_permission_is_approved_once_and_has_a_cap(room):
    room.price(120)
    room.send(f"{room.url} then call log")
    room.slack.press(APPROVER, room.card(saying="without asking"), "approve")
    room.card(saying="Allowed")
    room.number = int(shown(room.nth("notice")).partition("#")[2].split()[0])
    room.change(110)
    assert "Allowed without a press by @U02" in shown(room.card(1, saying="Done"))
    room.change(100)
    room.card(2, saying="Needs 1 approval")
    assert len(room.orders()) == 1


def test_an_admin_freezes_from_slack_and_the_operator_thaws_and_gets_a_receipt(plain_team, room, monkeypatch):
    card = room.watch_until_proposed()
    assert "Only the workspace's admins" in room.ask("freeze")
    monkeypatch.setitem(room.slack.users[OWNER], "is_admin", True)
    assert "Nothing is in flight" in room.ask("freeze")
    room.slack.press(APPROVER, card, "approve")
    room.card(saying="frozen, so it waits")
    assert ("In flight" in room.ask("freeze"), room.orders()) == (True, [])

    assert plain_team.cli("thaw").returncode == 0
    room.card(saying="Done")
    [order] = eventually(room.orders)
    assert json.loads(plain_team.cli("receipt", order.json["id"]).stdout)["grant"] == order.json["grant"]
