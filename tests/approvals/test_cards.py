"""What a card shows, and how many are posted."""

import json

import pytest

from bot.drawing.cards import draw_card
from gate.clock import ClockRepair
from shared.errors import Problem
from shared.proposals import State
from tests.support.desk import OWNER
from tests.support.office import of_kind
from tests.support.team import shown
from tests.support.verdicts import feed


def ticket(length):
    text = " ".join(f"word{number}" for number in range(length // 8))[:length].strip()
    return text, f"<rss><channel><item><guid>1</guid><description>{text}</description></item></channel></rss>"


def thread_of_card(team):
    [card] = of_kind("card", team.office.slack.messages())
    return [
        message for message in team.office.slack.messages() if message.get("thread_ts") == card["ts"] != message["ts"]
    ]


@pytest.mark.parametrize("length", [2000, 20_000])
def test_a_call_carries_the_whole_text_and_people_see_all_of_it(any_team, length):
    text, body = ticket(length)
    any_team.watch("then call log", feed())
    any_team.check(body)
    parts = [message["blocks"][0]["elements"][1]["elements"][0]["text"] for message in thread_of_card(any_team)]
    assert text in any_team.posted()[0] + "".join(parts)
    assert "Approve" in any_team.posted()[0]
    assert ("Edit" in any_team.posted()[0]) == (not parts)
    any_team.press()
    [order] = any_team.site.orders()
    assert order.json["payload"]["new"].endswith(text)
    if parts:
        assert json.loads("".join(parts)) == order.json["payload"]


def test_a_long_action_has_no_buttons_until_its_thread_is_complete(team):
    team.watch("then call log", feed())
    team.check(ticket(7000)[1], relayed=False)
    team.relay()
    for _ in range(3):  # the card, and two of its three parts
        [parcel] = team.office.services.gate.parcels(0)
        team.office.deliverer._deliver_parcel(parcel)
        assert "Approve" not in team.posted()[0]
        with pytest.raises(Problem, match="still being posted"):
            team.press()
    team.deliver()
    assert "part 3 of 3" in shown(thread_of_card(team)[-1])
    assert "Approve" in team.posted()[0]


@pytest.mark.parametrize("length", [30_000, 900_000])
def test_a_text_past_the_limit_is_refused_aloud_and_never_cut(team, length):
    team.watch("then call log", feed())
    team.check(ticket(length)[1])
    assert team.cards() == []
    assert "longer than the limit of 24,000 characters" in team.notices()
    assert "word0 word1" in team.notices()


def five_cards_with_room_for_two(team):
    team.configure(cards_per_day=2)
    team.watch("then call log", feed())
    team.check(feed(*"ABCDE"))
    assert len(team.posted()) == 2


@pytest.mark.parametrize("command", ["delete 1", 'edit 1 when contains "sale"'])
def test_queued_cards_are_not_posted_when_they_are_withdrawn(team, command):
    five_cards_with_room_for_two(team)
    team.office.ask(command)
    team.run()
    assert set(team.states()) == {State.WITHDRAWN}
    assert len(team.posted()) == 2


def test_proposing_again_and_asking_for_a_standing_permission_pass_the_cap(team):
    five_cards_with_room_for_two(team)
    team.site.serve("/orders", "", 400)
    first = team.press(card=team.cards()[0])
    assert team.press("again", card=first).state is State.QUEUED
    team.watch("every 2h then call audit")
    assert team.states()[-1] is State.QUEUED
    assert len(team.posted()) == 2


def test_a_waiting_card_shows_a_freeze_and_its_end(team):
    team.watch_price("when below 100 then call shop")
    team.check(95)
    team.desk.freeze()
    team.deliver()
    assert "Watchgate is frozen" in team.posted()[0]
    team.desk.freeze(False)
    team.deliver()
    assert "frozen" not in team.posted()[0]


def test_an_owner_who_is_no_approver_is_told_just_that(team):
    team.watch_price("when below 100 then call shop")
    team.check(95)
    with pytest.raises(Problem, match="not an approver of the connection “shop”"):
        team.press(who=OWNER)


def test_an_old_card_keeps_its_source_when_the_watch_gets_another(team):
    team.watch_price("when below 100 then call shop")
    team.check(95)
    team.office.ask(f"edit 1 {team.site.price('/secret-plans', 500)}")
    team.run()
    [card] = team.posted()
    assert "Withdrawn" in card
    assert "secret-plans" not in card


def test_a_grant_that_was_signed_while_the_clock_was_ahead_is_carried_out(team):
    team.watch_price("when below 100 then call shop")
    team.check(95)
    team.office.wait(days=2)
    team.press(run=False)
    repair = ClockRepair(team.desk.gate)
    team.office.wait(days=-2)
    repair.repair_waits()
    team.run()
    assert team.orders() == ["95"]
    assert "Done" in team.posted()[0]


LONG_TEXTS = {
    "paragraph": ("<html><p>Terms</p><p>{}</p></html>", "text/html"),
    "line": ("Terms\n{}\n", "text/plain"),
    "cell": ("id,terms\n1,{}\n2,none\n", "text/csv"),
}


@pytest.mark.usefixtures("claude")
@pytest.mark.parametrize("rule", ["", 'if "it matters"'])
@pytest.mark.parametrize("length", [2000, 40_000])
@pytest.mark.parametrize("kind", LONG_TEXTS)
def test_an_edit_at_the_end_of_a_long_text_is_sent_whole_or_refused(team, kind, length, rule):
    (document, media_type), text = LONG_TEXTS[kind], ticket(length)[0]
    headers = {"Content-Type": media_type}
    team.watch(f"{rule} then call log", document.format(f"{text} for 30 days"), **headers)
    team.check(document.format(f"{text} for 90 days"), **headers)
    if length > 24_000:
        assert team.cards() == []
        assert "longer than the limit of 24,000 characters" in team.notices()
    else:
        assert "90 days" in team.cards()[0].proposal.evidence.new
        team.press()
        [order] = team.orders()
        assert order.endswith(f"{text} for 90 days")


def unknown_order(team):
    team.watch_price("when below 100 then call shop")
    team.check(95)
    team.site.serve("/orders", "", 303)
    card = team.press()
    assert card.state is State.UNKNOWN
    return card


@pytest.mark.parametrize("settled", [False, True])
def test_the_card_after_an_unknown_outcome_warns_of_it_until_that_is_settled(team, settled):
    first = unknown_order(team)
    if settled:
        team.press("not_happened")
    again = team.press("again")
    assert again.state is State.PENDING
    assert (f"the outcome of proposal {first.proposal.id}" in shown(vars(draw_card(again)))) is not settled


def test_an_unknown_outcome_can_be_settled_as_not_done_after_the_price_has_moved(team):
    unknown_order(team)
    team.check(300)
    card = team.press("not_happened")
    assert (card.state, card.can_propose_again) == (State.NOT_DONE, False)
    assert "Not done. Confirmed by" in shown(vars(draw_card(card)))
