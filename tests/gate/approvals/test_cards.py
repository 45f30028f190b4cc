"""What a card shows, and how many are posted."""

import json

import pytest

from bot.views.cards import render_card
from gate.timers import ClockRepair
from shared.errors import UserError
from shared.protocol.proposals import ProposalState
from tests.support.bot import messages_of_kind
from tests.support.gate import OWNER
from tests.support.llm_answers import rss_feed
from tests.support.system import visible_text


def ticket(length):
    text = " ".join(f"word{number}" for number in range(length // 8))[:length].strip()
    return text, f"<rss><channel><item><guid>1</guid><description>{text}</description></item></channel></rss>"


def thread_of_card(system):
    [card] = messages_of_kind("card", system.bot.slack.messages())
    return [
        message for message in system.bot.slack.messages() if message.get("thread_ts") == card["ts"] != message["ts"]
    ]


@pytest.mark.parametrize("length", [2000, 20_000])
def test_a_call_carries_the_whole_text_and_people_see_all_of_it(any_db_system, length):
    text, body = ticket(length)
    any_db_system.watch("then call log", rss_feed())
    any_db_system.check(body)
    parts = [message["blocks"][0]["elements"][1]["elements"][0]["text"] for message in thread_of_card(any_db_system)]
    assert text in any_db_system.posted_cards()[0] + "".join(parts)
    assert "Approve" in any_db_system.posted_cards()[0]
    assert ("Edit" in any_db_system.posted_cards()[0]) == (not parts)
    any_db_system.press()
    [order] = any_db_system.site.orders()
    assert order.json["payload"]["new"].endswith(text)
    if parts:
        assert json.loads("".join(parts)) == order.json["payload"]


def test_a_long_action_has_no_buttons_until_its_thread_is_complete(system):
    system.watch("then call log", rss_feed())
    system.check(ticket(7000)[1], relayed=False)
    system.relay()
    for _ in range(3):  # the card, and two of its three parts
        [parcel] = system.bot.services.gate.take_messages(0)
        system.bot.deliverer._deliver_gate_message(parcel)
        assert "Approve" not in system.posted_cards()[0]
        with pytest.raises(UserError, match="still being posted"):
            system.press()
    system.deliver()
    assert "part 3 of 3" in visible_text(thread_of_card(system)[-1])
    assert "Approve" in system.posted_cards()[0]


@pytest.mark.parametrize("length", [30_000, 900_000])
def test_a_text_past_the_limit_is_refused_aloud_and_never_cut(system, length):
    system.watch("then call log", rss_feed())
    system.check(ticket(length)[1])
    assert system.cards() == []
    assert "longer than the limit of 24,000 characters" in system.notices()
    assert "word0 word1" in system.notices()


def five_cards_with_room_for_two(system):
    system.configure(cards_per_day=2)
    system.watch("then call log", rss_feed())
    system.check(rss_feed(*"ABCDE"))
    assert len(system.posted_cards()) == 2


@pytest.mark.parametrize("command", ["delete 1", 'edit 1 when contains "sale"'])
def test_queued_cards_are_not_posted_when_they_are_withdrawn(system, command):
    five_cards_with_room_for_two(system)
    system.bot.command(command)
    system.run()
    assert set(system.states()) == {ProposalState.WITHDRAWN}
    assert len(system.posted_cards()) == 2


def test_proposing_again_and_asking_for_a_standing_permission_pass_the_cap(system):
    five_cards_with_room_for_two(system)
    system.site.serve("/orders", "", 400)
    first = system.press(card=system.cards()[0])
    assert system.press("again", card=first).state is ProposalState.QUEUED
    system.watch("every 2h then call audit")
    assert system.states()[-1] is ProposalState.QUEUED
    assert len(system.posted_cards()) == 2


def test_a_waiting_card_shows_a_freeze_and_its_end(system):
    system.watch_price("when below 100 then call shop")
    system.check(95)
    system.gate.freeze()
    system.deliver()
    assert "Watchgate is frozen" in system.posted_cards()[0]
    system.gate.freeze(False)
    system.deliver()
    assert "frozen" not in system.posted_cards()[0]


def test_an_owner_who_is_no_approver_is_told_just_that(system):
    system.watch_price("when below 100 then call shop")
    system.check(95)
    with pytest.raises(UserError, match="not an approver of the connection “shop”"):
        system.press(who=OWNER)


def test_an_old_card_keeps_its_source_when_the_watch_gets_another(system):
    system.watch_price("when below 100 then call shop")
    system.check(95)
    system.bot.command(f"edit 1 {system.site.price('/secret-plans', 500)}")
    system.run()
    [card] = system.posted_cards()
    assert "Withdrawn" in card
    assert "secret-plans" not in card


def test_a_grant_that_was_signed_while_the_clock_was_ahead_is_carried_out(system):
    system.watch_price("when below 100 then call shop")
    system.check(95)
    system.bot.wait(days=2)
    system.press(run=False)
    repair = ClockRepair(system.gate.store)
    system.bot.wait(days=-2)
    repair.repair_waits()
    system.run()
    assert system.orders() == ["95"]
    assert "Done" in system.posted_cards()[0]


LONG_TEXTS = {
    "paragraph": ("<html><p>Terms</p><p>{}</p></html>", "text/html"),
    "line": ("Terms\n{}\n", "text/plain"),
    "cell": ("id,terms\n1,{}\n2,none\n", "text/csv"),
}


@pytest.mark.usefixtures("claude")
@pytest.mark.parametrize("rule", ["", 'if "it matters"'])
@pytest.mark.parametrize("length", [2000, 40_000])
@pytest.mark.parametrize("kind", LONG_TEXTS)
def test_an_edit_at_the_end_of_a_long_text_is_sent_whole_or_refused(system, kind, length, rule):
    (document, media_type), text = LONG_TEXTS[kind], ticket(length)[0]
    headers = {"Content-Type": media_type}
    system.watch(f"{rule} then call log", document.format(f"{text} for 30 days"), **headers)
    system.check(document.format(f"{text} for 90 days"), **headers)
    if length > 24_000:
        assert system.cards() == []
        assert "longer than the limit of 24,000 characters" in system.notices()
    else:
        assert "90 days" in system.cards()[0].proposal.evidence.new
        system.press()
        [order] = system.orders()
        assert order.endswith(f"{text} for 90 days")


def unknown_order(system):
    system.watch_price("when below 100 then call shop")
    system.check(95)
    system.site.serve("/orders", "", 303)
    card = system.press()
    assert card.state is ProposalState.UNKNOWN
    return card


@pytest.mark.parametrize("settled", [False, True])
def test_the_card_after_an_unknown_outcome_warns_of_it_until_that_is_settled(system, settled):
    first = unknown_order(system)
    if settled:
        system.press("not_happened")
    again = system.press("again")
    assert again.state is ProposalState.PENDING
    assert (f"the outcome of proposal {first.proposal.id}" in visible_text(vars(render_card(again)))) is not settled


def test_an_unknown_outcome_can_be_settled_as_not_done_after_the_price_has_moved(system):
    unknown_order(system)
    system.check(300)
    card = system.press("not_happened")
    assert (card.state, card.can_propose_again) == (ProposalState.NOT_DONE, False)
    assert "Not done. Confirmed by" in visible_text(vars(render_card(card)))
