"""A card about a watch's condition is true when it is pressed."""

import pytest

from shared.errors import Problem
from shared.proposals import State
from tests.support.desk import APPROVER, SECOND

BELOW = "when below 100 then call shop"


def card_at_95(team, clauses=BELOW):
    team.watch_price(clauses)
    team.check(95)
    assert team.pending() == ["95"]


def test_an_unchanged_price_is_read_again_and_ordered(any_team):
    card_at_95(any_team)
    fetches = len(any_team.site.requests)
    assert any_team.press().state is State.DONE
    assert [request.method for request in any_team.site.requests[fetches:]] == ["GET", "POST"]
    assert [entry["kind"] for entry in any_team.desk.ledger()][-4:] == ["granted", "rechecked", "claimed", "done"]


def test_no_grant_is_offered_or_claimed_before_the_fresh_check(team):
    card_at_95(team)
    card = team.press(run=False)
    team.execute()
    team.deliver()
    with pytest.raises(Problem, match="not been read again"):
        team.desk.claim(card)
    assert "reading its source again" in team.posted()[0]
    assert team.orders() == []


@pytest.mark.parametrize("command", [None, "pause 1", "snooze 1 2d"])
def test_a_price_that_rose_with_no_check_since_is_not_ordered(team, command):
    card_at_95(team)
    if command:
        team.office.ask(command)
    before = team.rounds.row
    team.price(150)
    card = team.press()
    assert card.state is State.NOT_DONE
    assert "150" in card.cause
    assert "Propose again" not in team.posted()[0]
    assert team.orders() == []
    if command:
        assert team.rounds.row.state == "paused"
        assert team.rounds.row.due_at == before.due_at


def test_a_paused_watchs_true_card_is_carried_out(team):
    card_at_95(team)
    team.office.ask("pause 1")
    assert team.press().state is State.DONE
    assert team.rounds.row.state == "paused"


def test_a_price_that_comes_back_after_the_fresh_check_gets_a_new_card(team):
    card_at_95(team)
    team.price(150)
    team.press()
    team.check(95)
    assert team.pending() == ["95"]


def test_a_watch_that_is_to_act_once_goes_on_when_its_price_was_gone(team):
    card_at_95(team, "when below 100 once then call shop")
    team.price(150)
    team.press()
    team.check(90)
    team.press()
    assert team.orders() == ["90"]
    assert team.rounds.row.state == "ended"


def test_the_ended_once_watchs_second_try_is_checked_too(team):
    team.watch('select "p" once then call shop', "<html><p>Closed</p></html>")
    team.check("<html><p>Open</p></html>")
    team.site.serve("/orders", "", 400)
    team.press()
    assert team.rounds.row.state == "ended"
    team.press("again")
    assert "400" in team.press().cause
    team.press("again")
    team.rounds.serve("<html><p>Closed</p></html>")
    assert "Closed" in team.press().cause
    assert team.orders() == ["Open", "Open"]


@pytest.mark.parametrize(("body", "status"), [('<html><p class="price">Sold out</p></html>', 200), ("Gone", 410)])
def test_a_price_that_is_no_longer_there_is_not_ordered(team, body, status):
    card_at_95(team)
    team.check(body, status)
    card = team.press()
    assert card.state is State.NOT_DONE
    assert ("Sold out" if status == 200 else "410") in card.cause
    assert team.orders() == []


@pytest.mark.parametrize("snoozed", [False, True])
@pytest.mark.parametrize(("body", "status"), [('<html><p class="price">Sold out</p></html>', 200), ("Gone", 410)])
def test_a_price_that_was_missing_at_the_press_gets_a_new_card_when_it_is_back(team, body, status, snoozed):
    card_at_95(team)
    if snoozed:
        team.office.ask("snooze 1 1h")
    team.rounds.serve(body, status)
    card = team.press()
    assert (card.state, card.can_propose_again) == (State.NOT_DONE, False)
    assert (team.rounds.row.failures, team.rounds.row.state) == (1, "paused" if snoozed else "active")
    team.check(95)
    assert team.pending() == ["95"]
    team.press()
    assert team.orders() == ["95"]


def test_a_change_whose_page_was_missing_at_the_press_can_be_proposed_again(team):
    team.watch_price("then call shop")
    team.check(95)
    team.rounds.serve("Not found", 404)
    assert team.press().state is State.NOT_DONE
    team.check(95)
    team.press("again")
    team.press()
    assert team.orders() == ["95"]


def test_a_server_that_answers_304_to_every_conditional_request_is_not_believed(team):
    price = ["120"]

    def answer(handler):
        if handler.headers["If-None-Match"] and price[0] == "150":
            return handler.answer(304, {}, b"")
        headers = {"ETag": f'"{price[0]}"', "Content-Type": "text/html"}
        return handler.answer(200, headers, f'<html><p class="price">{price[0]}</p></html>'.encode())

    team.site.route("/page", answer)
    team.watch(f'select ".price" {BELOW}')
    price[0] = "95"
    team.check()
    price[0] = "150"
    assert team.press().state is State.NOT_DONE


def test_a_failing_source_is_tried_again_and_the_card_says_so(team):
    card_at_95(team)
    team.rounds.serve("Down", 503)
    assert team.press().state is State.GRANTED
    assert "could not be read again: the server answered 503" in team.posted()[0]
    team.price(95)
    team.wait(minutes=1)
    assert team.orders() == ["95"]


def test_a_source_that_fails_while_the_grant_lasts_means_not_done(team):
    card_at_95(team)
    team.rounds.serve("Down", 503)
    team.press()
    team.wait(minutes=16)
    assert "Not done" in team.posted()[0]
    assert "503" in team.posted()[0]
    assert team.orders() == []


def test_a_source_that_asks_to_be_left_alone_is_left_alone(team):
    card_at_95(team)
    team.rounds.serve("Later", 429, **{"Retry-After": "300"})
    team.press()
    fetches = len(team.site.requests)
    team.wait(minutes=2)
    assert len(team.site.requests) == fetches


def test_a_payment_at_another_price_gets_a_new_card(any_team):
    card_at_95(any_team)
    any_team.price(92)
    assert "A new card replaces it" in (any_team.press() and any_team.posted()[0])
    assert any_team.pending() == ["92"]
    assert any_team.orders() == []
    any_team.check()
    any_team.press()
    assert any_team.orders() == ["92"]
    assert len(any_team.cards()) == 2


def test_a_further_drop_found_at_the_press_makes_one_card(team):
    card_at_95(team, "when drops then call shop")
    team.price(92)
    team.press()
    team.press()
    team.check()
    assert team.states() == [State.NOT_DONE, State.DONE]


@pytest.mark.parametrize("wait", ["for the thaw", "for the executor"])
def test_a_confirmation_does_not_outlast_a_wait(team, wait):
    card_at_95(team)
    card = team.press(run=False)
    team.desk.recheck(card)
    team.price(150)
    if wait == "for the thaw":
        team.desk.freeze()
        team.desk.freeze(False)
    team.wait(seconds=0 if wait == "for the thaw" else 5)
    assert team.states() == [State.NOT_DONE]


def test_a_standing_permission_needs_a_fresh_check_only_if_the_draft_is_late(team):
    team.watch_price("when below 100 then call audit")
    team.press()
    fetches = len(team.site.requests)
    team.check(95)
    assert [request.method for request in team.site.requests[fetches:]] == ["GET", "POST"]
    team.check(120)
    team.check(90, relayed=False)
    team.price(150)
    team.wait(minutes=5)
    assert team.orders() == ["95"]


def test_an_edited_card_is_checked_like_any_other(team):
    card_at_95(team)
    team.press("edit", text='{"new": "95", "lamps": 2}')
    team.price(300)
    assert team.press().state is State.NOT_DONE


def test_a_new_price_leaves_an_edit_behind_and_offers_it_again(team):
    card_at_95(team)
    payload = team.cards()[0].proposal.action.to_edit().replace('"watch": 1', '"lamps": 2')
    team.press("edit", text=payload)
    team.check(92)
    team.check(90)
    card = team.cards()[-1]
    assert "lamps" not in card.proposal.action.payload
    assert card.earlier_edit.by == APPROVER
    assert card.earlier_edit.action.payload == {"source": team.rounds.url, "old": "92", "new": "90", "lamps": 2}
    assert "was left behind" in team.posted()[-1]
    assert "Edit as before" in team.posted()[-1]


def unknown_at_95(team):
    card_at_95(team)
    team.site.serve("/orders", "", 500)
    assert team.press().state is State.UNKNOWN
    team.site.serve("/orders", "{}")
    assert "Propose again" in team.posted()[0]


def test_an_unknown_outcome_is_not_proposed_again_after_a_check_read_300(team):
    unknown_at_95(team)
    team.check(300)
    assert "Propose again" not in team.posted()[0]
    with pytest.raises(Problem, match="has changed since"):
        team.press("again")


def test_an_unknown_outcome_is_proposed_again_at_the_latest_price(team):
    unknown_at_95(team)
    team.check(92)
    team.press("again")
    assert team.pending() == ["92"]
    team.press("happened", card=team.cards()[0])
    assert team.states() == [State.DONE, State.WITHDRAWN]


@pytest.mark.parametrize("command", ["delete 1", "edit 1 when below 50"])
def test_propose_again_goes_from_the_card_when_it_would_be_refused(team, command):
    unknown_at_95(team)
    team.office.ask(command)
    team.run()
    assert "Propose again" not in team.posted()[0]


def test_a_moving_metric_keeps_a_messages_card_and_votes(any_team):
    any_team.watch_price("when above 500 then call pager", 100)
    any_team.check(900)
    any_team.press()
    any_team.check(901)
    [card] = any_team.posted()
    assert "100 → 900" in card
    assert "Latest reading, Mon 22 Mar 18:00 CET: 901" in card
    assert "Needs 1 more approval" in card
    any_team.price(902)
    assert any_team.press(who=SECOND).state is State.DONE
    assert "902" in any_team.posted()[0]
    assert any_team.orders() == ["900"]
    assert len(any_team.cards()) == 1


def test_a_message_is_not_sent_once_its_condition_is_over(team):
    team.watch("when down then call pager", "<html>Fine</html>")
    team.check("Broken", 503)
    team.press()
    team.rounds.serve("<html>Fine</html>")
    assert "Up" in team.press(who=SECOND).cause
    assert "is OK again" in team.notices()
    assert team.orders() == []


def test_a_message_about_an_outage_is_sent_while_it_lasts(team):
    team.watch("when down then call log", "<html>Fine</html>")
    team.check("Broken", 503)
    team.rounds.serve("Broken", 502)
    assert team.press().state is State.DONE


def test_news_that_comes_while_a_card_stays_gets_the_next_card(team):
    team.watch('when contains "fire" or "flood" then call log', "<html><p>Calm</p></html>")
    team.check("<html><p>Fire</p></html>")
    team.check("<html><p>Fire</p><p>Flood</p></html>")
    assert team.states() == [State.PENDING, State.QUEUED]
    team.press(card=team.cards()[0])
    team.press()
    assert team.orders() == ["Fire", "Flood"]


def test_with_no_condition_a_card_rests_on_the_value(team):
    team.watch('select "p" then call log', "<html><p>Operational</p></html>")
    team.check("<html><p>Outage</p></html>")
    team.rounds.serve("<html><p>Degraded</p></html>")
    assert team.press().state is State.NOT_DONE
    team.press()
    assert team.orders() == ["Degraded"]


def test_a_ticking_time_is_no_other_value(team):
    team.watch("then call shop", "<html><p>Closed</p><p>Posted 5 minutes ago</p></html>")
    team.check("<html><p>Open</p><p>Posted 5 minutes ago</p></html>")
    team.rounds.serve("<html><p>Open</p><p>Posted 6 minutes ago</p></html>")
    assert team.press().state is State.DONE


@pytest.mark.parametrize("condition", ['when is "down"', ""])
def test_a_rejection_is_forgotten_once_the_condition_has_been_false(team, condition):
    team.watch(f'select "status" {condition} then call log', '{"status": "ok"}')
    team.check('{"status": "down"}')
    team.press("reject")
    team.check('{"status": "ok"}')
    team.check('{"status": "down"}')
    assert team.pending() == ["status: down"]


def test_a_rejected_card_is_not_replaced_while_the_condition_holds(team):
    card_at_95(team)
    team.press("reject")
    team.check(94)
    team.check(95)
    assert team.states() == [State.REJECTED]


@pytest.mark.parametrize("checked", [False, True])
@pytest.mark.parametrize(
    ("before", "after", "ordered"),
    [
        ("2 people are looking at this", "3 people are looking at this", True),
        ("Offer ends in 02:13:11", "Offer ends in 02:12:40", True),
        ("Now 95 EUR", "Now 300 EUR", False),
        ("Price: 95", "Price: 300", False),
        ("Nur 95,00", "Nur 300,00", False),
        ("95", "300", False),
        ("Now only 95", "Now only 300", False),
        ("Hinta 95,-", "Hinta 300,-", False),
        ("Only 3 left", "Only 0 left", False),
        ("Sold by Acme", "Sold by Bolt", False),
    ],
)
def test_a_counter_beside_the_awaited_phrase_stops_no_payment_but_a_price_does(team, before, after, ordered, checked):
    page = "<html><h1>Desk lamp</h1><p>{}</p><p>A fine lamp for any desk.</p><p>{}</p></html>".format
    team.watch('when contains "In stock" then call shop', page("Sold out", before))
    team.check(page("In stock", before))
    team.rounds.serve(page("In stock", after))
    if checked:
        team.check()
    if team.states()[0] is State.PENDING:
        team.press(card=team.cards()[0])
    assert len(team.orders()) == ordered
    assert team.pending() == ([] if ordered else [team.cards()[-1].proposal.evidence.new])
    assert ordered or after in team.pending()[0]


def test_a_number_that_has_held_for_long_enough_is_ordered(team):
    team.watch('select "prices" when below 100 for at least 1h then call shop', '{"prices": [120]}')
    team.check('{"prices": [95]}')
    team.check()
    team.press()
    assert team.orders() == ["95"]


def test_a_card_that_flapping_held_back_has_the_latest_text(team):
    page = "<html><h1>Desk lamp</h1><p>{}</p></html>".format
    team.watch('when contains "In stock" every 1m then call shop', page("Sold out"))
    for text in ["In stock at 95 EUR", "Sold out"] * 3 + ["In stock at 95 EUR", "In stock at 300 EUR"]:
        assert team.pending() == [] or text == "Sold out"
        team.rounds.serve(page(text))
        team.wait(minutes=2)
    assert team.pending() == ["In stock at 300 EUR"]


def test_an_edit_is_offered_again_however_often_its_card_was_proposed_again(team):
    card_at_95(team)
    payload = team.cards()[0].proposal.action.to_edit().replace('"watch": 1', '"lamps": 2')
    edited = team.press("edit", text=payload)
    for again in (1, 1, 2):
        team.wait(days=4)
        team.press("again", card=team.cards()[again])
    team.check(92)
    card = team.cards()[-1]
    assert card.earlier_edit.action.payload == edited.proposal.action.payload | {"old": "95", "new": "92"}


def test_an_edit_of_the_watch_posts_no_card_past_the_cap_for_a_standing_grant(team):
    team.configure(cards_per_day=1)
    team.watch_price("when below 100 then call audit")
    team.press()
    team.desk.freeze()
    team.check(95)
    assert team.states()[-1] is State.GRANTED
    team.office.ask("edit 1 every 2h")
    team.run()
    assert team.pending() == []
