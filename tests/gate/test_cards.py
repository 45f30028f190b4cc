"""Cards over time: they follow their source, queue behind the daily cap, expire, and can be undone."""

import pytest

from gate import messages
from shared.errors import UserError
from shared.integrations.slack.actions import SlackPost
from shared.protocol.messages import DeliveryReport, DeliveryResult, MessageLocation
from tests.support.gate import APPROVER, OWNER, POST, SECOND_APPROVER


def test_a_card_waits_three_days_with_one_reminder(gate):
    card = gate.propose()
    reminders = []
    for _ in range(71):
        gate.wait(hours=1)
        reminders += gate.notices("reminder")
    assert gate.card(card).state == "pending"
    assert [reminder.people for reminder in reminders] == [[OWNER, APPROVER, SECOND_APPROVER]]
    gate.wait(hours=1)
    assert gate.card(card).state == "expired"


def test_an_expired_card_cannot_be_approved_even_before_the_timer_has_run(sqlite_gate):
    card = sqlite_gate.propose()
    sqlite_gate.now = card.expires_at
    with pytest.raises(UserError, match="already expired"):
        sqlite_gate.press(card)


def test_a_card_is_replaced_or_withdrawn_when_the_source_changes_again(gate):
    mandate = gate.watch()
    first = gate.propose(mandate, "95")
    second = gate.propose(mandate, "90", only_if_open=True)
    assert gate.card(first).state == "replaced"
    assert second.state == "pending"
    gate.withdraw(mandate)
    assert gate.card(second).state == "withdrawn"
    assert gate.submit_draft(mandate, "85", only_if_open=True).outcome == "nothing open"


def test_an_approved_action_is_stopped_if_the_source_changes_before_it_starts(gate):
    mandate = gate.watch()
    card = gate.press(gate.propose(mandate))
    gate.withdraw(mandate)
    with pytest.raises(UserError, match="is not done"):
        gate.claim(card)
    assert gate.card(card).cause == "The source changed again: “it is 130”."


def test_cards_over_the_daily_cap_wait_visibly_and_come_later(gate):
    gate.configure(policy={"cards_per_day": 2})
    mandate = gate.watch()
    cards = [gate.propose(mandate, str(number), subject=f"item{number}") for number in range(5)]
    assert [card.state for card in cards] == ["pending"] * 2 + ["queued"] * 3
    assert len(gate.notices("queued")) == 1
    with pytest.raises(UserError, match="queued"):
        gate.press(cards[2])

    gate.wait(hours=23)
    assert [gate.card(card).state for card in cards].count("queued") == 3
    gate.wait(hours=1)
    assert [gate.card(card).state for card in cards].count("queued") == 1
    gate.wait(days=1)
    assert [gate.card(card).state for card in cards] == ["pending"] * 5


def test_an_approver_at_the_cap_does_not_delay_a_card_that_others_can_approve(sqlite_gate):
    sqlite_gate.configure(policy={"cards_per_day": 1})
    post = SlackPost(connection="chat", channel="C02", text="Now 95")
    sqlite_gate.propose(sqlite_gate.watch(then=POST), action=post)
    assert sqlite_gate.propose().state == "pending"
    assert sqlite_gate.propose(sqlite_gate.watch(then=POST), action=post).state == "queued"


def test_an_undo_is_a_separate_proposal_and_is_offered_once(gate):
    mandate = gate.watch(then=POST)
    done = gate.approve_and_execute(
        gate.propose(mandate, action=SlackPost(connection="chat", channel="C02", text="Hi")), reference="7.1"
    )
    gate.end(mandate)
    undo = gate.press(done, OWNER, "undo")
    assert undo.state == "pending"
    assert undo.proposal.effect == "deletion"
    assert undo.proposal.action.ts == "7.1"
    assert done.can_undo is True
    assert gate.card(done).can_undo is False
    with pytest.raises(UserError, match="proposed already"):
        gate.press(done, OWNER, "undo")

    gate.press(undo, APPROVER, "reject")
    assert gate.approve_and_execute(gate.press(done, OWNER, "undo")).state == "done"


def test_a_call_cannot_be_undone(sqlite_gate):
    done = sqlite_gate.approve_and_execute(sqlite_gate.propose(), reference="1")
    with pytest.raises(UserError, match="cannot be undone"):
        sqlite_gate.press(done, OWNER, "undo")


def test_a_card_that_changed_during_delivery_is_delivered_again(gate):
    card = gate.propose()
    [message] = messages.take_messages(gate.store)
    gate.press(card)
    assert messages.take_messages(gate.store) == []
    place = MessageLocation(channel="C01", ts="1.0")
    with gate.store.write() as tx:
        messages.record_delivery(
            tx,
            message.id,
            DeliveryReport(lease=message.lease, revision=message.revision, delivery=DeliveryResult(place=place)),
        )
    [again] = messages.take_messages(gate.store)
    assert again.place == place
    assert again.content.state == "granted"


def test_a_message_whose_bot_died_is_offered_again_and_marked_unsure(gate):
    gate.propose()
    [first] = messages.take_messages(gate.store)
    gate.wait(seconds=30)
    [second] = messages.take_messages(gate.store)
    assert first.unsure is False
    assert second.unsure is True
    assert second.id == first.id


def test_a_price_that_keeps_changing_counts_once_towards_the_daily_cap(gate):
    gate.configure({"cards_per_day": 2})
    mandate = gate.watch()
    assert [gate.propose(mandate, str(price)).state for price in range(95, 90, -1)] == ["pending"] * 5
    assert [gate.propose().state for _ in range(2)] == ["pending", "queued"]


def test_a_card_that_can_no_longer_be_updated_does_not_block_other_cards(gate):
    mandate = gate.watch()
    gate.propose(mandate)
    gate.deliver()
    newer = gate.propose(mandate, "90")
    assert newer.proposal.id in [message.content.proposal.id for message in messages.take_messages(gate.store)]


def test_an_outdated_card_cannot_be_proposed_again(gate):
    mandate = gate.watch()
    card = gate.press(gate.propose(mandate))
    gate.withdraw(mandate)
    with pytest.raises(UserError, match="source has changed since"):
        gate.press(card, verb="again")
