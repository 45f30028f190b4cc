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

pytestmark = pytest.mark.slow_after_first_case


def ticket(length):
    """Return a text of about this length, and a feed with that text as its only item."""
    text = " ".join(f"word{number}" for number in range(length // 8))[:length].strip()
    return text, f"<rss><channel><item><guid>1</guid><description>{text}</description></item></channel></rss>"


def thread_of_card(approvals):
    [card] = messages_of_kind("card", approvals.bot.slack.messages())
    return [
        message for message in approvals.bot.slack.messages() if message.get("thread_ts") == card["ts"] != message["ts"]
    ]


@pytest.mark.parametrize("length", [2000, 20_000])
def test_a_call_carries_the_whole_text_and_people_see_all_of_it(any_db_approvals, length):
    text, body = ticket(length)
    any_db_approvals.watch("then call log", rss_feed())
    any_db_approvals.check(body)
    parts = [message["blocks"][0]["elements"][1]["elements"][0]["text"] for message in thread_of_card(any_db_approvals)]
    assert text in any_db_approvals.posted_cards()[0] + "".join(parts)
    assert "Approve" in any_db_approvals.posted_cards()[0]
    assert ("Edit" in any_db_approvals.posted_cards()[0]) == (not parts)
    any_db_approvals.press()
    [order] = any_db_approvals.site.orders()
    assert order.json["payload"]["new"].endswith(text)
    if parts:
        assert json.loads("".join(parts)) == order.json["payload"]


def test_a_long_action_has_no_buttons_until_its_thread_is_complete(approvals):
    approvals.watch("then call log", rss_feed())
    approvals.check(ticket(7000)[1], relayed=False)
    approvals.relay()
    for _ in range(3):  # the card, and two of its three parts
        [message] = approvals.bot.services.gate.take_messages(0)
        approvals.bot.gate_messages._deliver(message)
        assert "Approve" not in approvals.posted_cards()[0]
        with pytest.raises(UserError, match="still being posted"):
            approvals.press()
    approvals.deliver()
    assert "part 3 of 3" in visible_text(thread_of_card(approvals)[-1])
    assert "Approve" in approvals.posted_cards()[0]


@pytest.mark.parametrize("length", [30_000, 900_000])
def test_a_text_over_the_limit_is_refused_with_a_notice_and_never_cut(approvals, length):
    approvals.watch("then call log", rss_feed())
    approvals.check(ticket(length)[1])
    assert approvals.cards() == []
    assert "longer than the limit of 24,000 characters" in approvals.notices()
    assert "word0 word1" in approvals.notices()


def propose_five_with_a_cap_of_two(approvals):
    approvals.configure(cards_per_day=2)
    approvals.watch("then call log", rss_feed())
    approvals.check(rss_feed(*"ABCDE"))
    assert len(approvals.posted_cards()) == 2


@pytest.mark.parametrize("command", ["delete 1", 'edit 1 when contains "sale"'])
def test_queued_cards_are_not_posted_when_they_are_withdrawn(approvals, command):
    propose_five_with_a_cap_of_two(approvals)
    approvals.bot.command(command)
    approvals.run()
    assert set(approvals.states()) == {ProposalState.WITHDRAWN}
    assert len(approvals.posted_cards()) == 2


def test_proposing_again_and_asking_for_a_standing_permission_respect_the_cap(approvals):
    propose_five_with_a_cap_of_two(approvals)
    approvals.site.serve("/orders", "", 400)
    first = approvals.press(card=approvals.cards()[0])
    assert approvals.press("again", card=first).state is ProposalState.QUEUED
    approvals.watch("every 2h then call audit")
    assert approvals.states()[-1] is ProposalState.QUEUED
    assert len(approvals.posted_cards()) == 2


def test_a_pending_card_shows_a_freeze_until_the_thaw(approvals):
    approvals.watch_price("when below 100 then call shop")
    approvals.check(95)
    approvals.gate.freeze()
    approvals.deliver()
    assert "Watchgate is frozen" in approvals.posted_cards()[0]
    approvals.gate.freeze(False)
    approvals.deliver()
    assert "frozen" not in approvals.posted_cards()[0]


def test_an_owner_who_is_not_an_approver_gets_that_as_the_reason(approvals):
    approvals.watch_price("when below 100 then call shop")
    approvals.check(95)
    with pytest.raises(UserError, match="not an approver of the connection “shop”"):
        approvals.press(who=OWNER)


def test_an_old_card_keeps_its_source_when_the_watch_gets_another(approvals):
    approvals.watch_price("when below 100 then call shop")
    approvals.check(95)
    approvals.bot.command(f"edit 1 {approvals.site.price('/secret-plans', 500)}")
    approvals.run()
    [card] = approvals.posted_cards()
    assert "Withdrawn" in card
    assert "secret-plans" not in card


def test_a_grant_that_was_signed_while_the_clock_was_ahead_is_carried_out(approvals):
    approvals.watch_price("when below 100 then call shop")
    approvals.check(95)
    approvals.bot.wait(days=2)
    approvals.press(run=False)
    repair = ClockRepair(approvals.gate.store)
    approvals.bot.wait(days=-2)
    repair.repair_waits()
    approvals.run()
    assert approvals.orders() == ["95"]
    assert "Done" in approvals.posted_cards()[0]


LONG_TEXTS = {
    "paragraph": ("<html><p>Terms</p><p>{}</p></html>", "text/html"),
    "line": ("Terms\n{}\n", "text/plain"),
    "cell": ("id,terms\n1,{}\n2,none\n", "text/csv"),
}


@pytest.mark.usefixtures("approvals_claude")
@pytest.mark.parametrize("rule", ["", 'if "it matters"'])
@pytest.mark.parametrize("length", [2000, 40_000])
@pytest.mark.parametrize("kind", LONG_TEXTS)
def test_an_edit_at_the_end_of_a_long_text_is_sent_whole_or_refused(approvals, kind, length, rule):
    document, media_type = LONG_TEXTS[kind]
    text = ticket(length)[0]
    headers = {"Content-Type": media_type}
    approvals.watch(f"{rule} then call log", document.format(f"{text} for 30 days"), **headers)
    approvals.check(document.format(f"{text} for 90 days"), **headers)
    if length > 24_000:
        assert approvals.cards() == []
        assert "longer than the limit of 24,000 characters" in approvals.notices()
    else:
        assert "90 days" in approvals.cards()[0].proposal.evidence.new
        approvals.press()
        [order] = approvals.orders()
        assert order.endswith(f"{text} for 90 days")


def order_with_unknown_outcome(approvals):
    approvals.watch_price("when below 100 then call shop")
    approvals.check(95)
    approvals.site.serve("/orders", "", 303)
    card = approvals.press()
    assert card.state is ProposalState.UNKNOWN
    return card


@pytest.mark.parametrize("settled", [False, True])
def test_the_card_after_an_unknown_outcome_warns_of_it_until_that_is_settled(approvals, settled):
    first = order_with_unknown_outcome(approvals)
    if settled:
        approvals.press("not_happened")
    again = approvals.press("again")
    assert again.state is ProposalState.PENDING
    assert (f"the outcome of proposal {first.proposal.id}" in visible_text(vars(render_card(again)))) is not settled


def test_an_unknown_outcome_can_be_settled_as_not_done_after_the_price_has_moved(approvals):
    order_with_unknown_outcome(approvals)
    approvals.check(300)
    card = approvals.press("not_happened")
    assert card.state == ProposalState.NOT_DONE
    assert card.can_propose_again is False
    assert "Not done. Confirmed by" in visible_text(vars(render_card(card)))
