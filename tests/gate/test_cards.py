"""Cards over time: they follow their source, wait their turn, expire, and can be undone."""

import pytest

from gate import parcels
from shared.actions import Post
from shared.errors import Problem
from shared.parcels import Delivery, DeliveryReport, Place
from tests.support.desk import APPROVER, OWNER, POST, SECOND


def test_a_card_waits_three_days_with_one_reminder(desk):
    card = desk.propose()
    reminders = []
    for _ in range(71):
        desk.wait(hours=1)
        reminders += desk.notices("reminder")
    assert (desk.card(card).state, [one.people for one in reminders]) == ("pending", [[OWNER, APPROVER, SECOND]])
    desk.wait(hours=1)
    assert desk.card(card).state == "expired"


def test_an_expired_card_cannot_be_approved_even_before_the_timer_has_run(plain_desk):
    card = plain_desk.propose()
    plain_desk.now = card.expires_at
    with pytest.raises(Problem, match="already expired"):
        plain_desk.press(card)


def test_a_card_is_replaced_or_withdrawn_when_the_source_changes_again(desk):
    mandate = desk.watch()
    first = desk.propose(mandate, "95")
    second = desk.propose(mandate, "90", only_if_open=True)
    assert (desk.card(first).state, second.state) == ("replaced", "pending")
    desk.withdraw(mandate)
    assert desk.card(second).state == "withdrawn"
    assert desk.draft(mandate, "85", only_if_open=True).outcome == "nothing open"


def test_an_approved_action_is_stopped_if_the_source_changes_before_it_starts(desk):
    mandate = desk.watch()
    card = desk.press(desk.propose(mandate))
    desk.withdraw(mandate)
    with pytest.raises(Problem, match="is not done"):
        desk.claim(card)
    assert desk.card(card).cause == "The source changed again: “it is 130”."


def test_cards_over_the_daily_cap_wait_visibly_and_come_later(desk):
    desk.configure(policy={"cards_per_day": 2})
    mandate = desk.watch()
    cards = [desk.propose(mandate, str(number), subject=f"item{number}") for number in range(5)]
    assert [card.state for card in cards] == ["pending"] * 2 + ["queued"] * 3
    assert len(desk.notices("queued")) == 1
    with pytest.raises(Problem, match="queued"):
        desk.press(cards[2])

    desk.wait(hours=23)
    assert [desk.card(card).state for card in cards].count("queued") == 3
    desk.wait(hours=1)
    assert [desk.card(card).state for card in cards].count("queued") == 1
    desk.wait(days=1)
    assert [desk.card(card).state for card in cards] == ["pending"] * 5


def test_one_tired_approver_holds_up_no_card_that_others_can_approve(plain_desk):
    plain_desk.configure(policy={"cards_per_day": 1})
    post = Post(connection="chat", channel="C02", text="Now 95")
    plain_desk.propose(plain_desk.watch(then=POST), action=post)
    assert plain_desk.propose().state == "pending"
    assert plain_desk.propose(plain_desk.watch(then=POST), action=post).state == "queued"


def test_undo_is_a_proposal_of_its_own_and_is_offered_once(desk):
    mandate = desk.watch(then=POST)
    done = desk.carry_out(
        desk.propose(mandate, action=Post(connection="chat", channel="C02", text="Hi")), reference="7.1"
    )
    desk.end(mandate)
    undo = desk.press(done, OWNER, "undo")
    assert (undo.state, undo.proposal.effect, undo.proposal.action.ts) == ("pending", "deletion", "7.1")
    assert (done.can_undo, desk.card(done).can_undo) == (True, False)
    with pytest.raises(Problem, match="proposed already"):
        desk.press(done, OWNER, "undo")

    desk.press(undo, APPROVER, "reject")
    assert desk.carry_out(desk.press(done, OWNER, "undo")).state == "done"


def test_a_call_cannot_be_undone(plain_desk):
    done = plain_desk.carry_out(plain_desk.propose(), reference="1")
    with pytest.raises(Problem, match="cannot be undone"):
        plain_desk.press(done, OWNER, "undo")


def test_a_card_that_changed_while_it_was_being_drawn_is_drawn_again(desk):
    card = desk.propose()
    [parcel] = parcels.take(desk.gate)
    desk.press(card)
    assert parcels.take(desk.gate) == []
    place = Place(channel="C01", ts="1.0")
    with desk.gate.write() as tx:
        parcels.delivered(
            tx, parcel.id, DeliveryReport(lease=parcel.lease, revision=parcel.revision, delivery=Delivery(place=place))
        )
    [again] = parcels.take(desk.gate)
    assert (again.place, again.content.state) == (place, "granted")


def test_a_parcel_whose_bot_died_comes_back_as_unsure(desk):
    desk.propose()
    [first] = parcels.take(desk.gate)
    desk.wait(seconds=30)
    [second] = parcels.take(desk.gate)
    assert (first.unsure, second.unsure, second.id) == (False, True, first.id)


def test_a_price_that_keeps_moving_uses_up_nobodys_cards(desk):
    desk.configure({"cards_per_day": 2})
    mandate = desk.watch()
    assert [desk.propose(mandate, str(price)).state for price in range(95, 90, -1)] == ["pending"] * 5
    assert [desk.propose().state for _ in range(2)] == ["pending", "queued"]


def test_a_card_that_can_no_longer_be_updated_holds_up_no_other(desk):
    mandate = desk.watch()
    desk.propose(mandate)
    desk.deliver()
    newer = desk.propose(mandate, "90")
    assert newer.proposal.id in [parcel.content.proposal.id for parcel in parcels.take(desk.gate)]


def test_what_the_source_has_outdated_is_not_proposed_again(desk):
    mandate = desk.watch()
    card = desk.press(desk.propose(mandate))
    desk.withdraw(mandate)
    with pytest.raises(Problem, match="source has changed since"):
        desk.press(card, verb="again")
