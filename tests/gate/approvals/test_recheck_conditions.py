"""A card about a watch's condition is true when it is pressed."""

import pytest

from shared.errors import UserError
from shared.protocol.proposals import ProposalState
from tests.support.gate import APPROVER, SECOND_APPROVER

BELOW = "when below 100 then call shop"


def card_at_95(system, clauses=BELOW):
    system.watch_price(clauses)
    system.check(95)
    assert system.pending_evidence() == ["95"]


def test_an_unchanged_price_is_read_again_and_ordered(any_db_system):
    card_at_95(any_db_system)
    fetches = len(any_db_system.site.requests)
    assert any_db_system.press().state is ProposalState.DONE
    assert [request.method for request in any_db_system.site.requests[fetches:]] == ["GET", "POST"]
    assert [entry["kind"] for entry in any_db_system.gate.ledger()][-4:] == ["granted", "rechecked", "claimed", "done"]


def test_no_grant_is_offered_or_claimed_before_the_fresh_check(system):
    card_at_95(system)
    card = system.press(run=False)
    system.execute()
    system.deliver()
    with pytest.raises(UserError, match="not been read again"):
        system.gate.claim(card)
    assert "reading its source again" in system.posted_cards()[0]
    assert system.orders() == []


@pytest.mark.parametrize("command", [None, "pause 1", "snooze 1 2d"])
def test_a_price_that_rose_with_no_check_since_is_not_ordered(system, command):
    card_at_95(system)
    if command:
        system.bot.command(command)
    before = system.checker.watch_row
    system.price(150)
    card = system.press()
    assert card.state is ProposalState.NOT_DONE
    assert "150" in card.cause
    assert "Propose again" not in system.posted_cards()[0]
    assert system.orders() == []
    if command:
        assert system.checker.watch_row.state == "paused"
        assert system.checker.watch_row.due_at == before.due_at


def test_a_paused_watchs_true_card_is_carried_out(system):
    card_at_95(system)
    system.bot.command("pause 1")
    assert system.press().state is ProposalState.DONE
    assert system.checker.watch_row.state == "paused"


def test_a_price_that_comes_back_after_the_fresh_check_gets_a_new_card(system):
    card_at_95(system)
    system.price(150)
    system.press()
    system.check(95)
    assert system.pending_evidence() == ["95"]


def test_a_watch_that_is_to_act_once_goes_on_when_its_price_was_gone(system):
    card_at_95(system, "when below 100 once then call shop")
    system.price(150)
    system.press()
    system.check(90)
    system.press()
    assert system.orders() == ["90"]
    assert system.checker.watch_row.state == "ended"


def test_the_ended_once_watchs_second_try_is_checked_too(system):
    system.watch('select "p" once then call shop', "<html><p>Closed</p></html>")
    system.check("<html><p>Open</p></html>")
    system.site.serve("/orders", "", 400)
    system.press()
    assert system.checker.watch_row.state == "ended"
    system.press("again")
    assert "400" in system.press().cause
    system.press("again")
    system.checker.serve("<html><p>Closed</p></html>")
    assert "Closed" in system.press().cause
    assert system.orders() == ["Open", "Open"]


@pytest.mark.parametrize(("body", "status"), [('<html><p class="price">Sold out</p></html>', 200), ("Gone", 410)])
def test_a_price_that_is_no_longer_there_is_not_ordered(system, body, status):
    card_at_95(system)
    system.check(body, status)
    card = system.press()
    assert card.state is ProposalState.NOT_DONE
    assert ("Sold out" if status == 200 else "410") in card.cause
    assert system.orders() == []


@pytest.mark.parametrize("snoozed", [False, True])
@pytest.mark.parametrize(("body", "status"), [('<html><p class="price">Sold out</p></html>', 200), ("Gone", 410)])
def test_a_price_that_was_missing_at_the_press_gets_a_new_card_when_it_is_back(system, body, status, snoozed):
    card_at_95(system)
    if snoozed:
        system.bot.command("snooze 1 1h")
    system.checker.serve(body, status)
    card = system.press()
    assert (card.state, card.can_propose_again) == (ProposalState.NOT_DONE, False)
    assert (system.checker.watch_row.failures, system.checker.watch_row.state) == (1, "paused" if snoozed else "active")
    system.check(95)
    assert system.pending_evidence() == ["95"]
    system.press()
    assert system.orders() == ["95"]


def test_a_change_whose_page_was_missing_at_the_press_can_be_proposed_again(system):
    system.watch_price("then call shop")
    system.check(95)
    system.checker.serve("Not found", 404)
    assert system.press().state is ProposalState.NOT_DONE
    system.check(95)
    system.press("again")
    system.press()
    assert system.orders() == ["95"]


def test_a_server_that_answers_304_to_every_conditional_request_is_not_believed(system):
    price = ["120"]

    def answer(handler):
        if handler.headers["If-None-Match"] and price[0] == "150":
            return handler.answer(304, {}, b"")
        headers = {"ETag": f'"{price[0]}"', "Content-Type": "text/html"}
        return handler.answer(200, headers, f'<html><p class="price">{price[0]}</p></html>'.encode())

    system.site.route("/page", answer)
    system.watch(f'select ".price" {BELOW}')
    price[0] = "95"
    system.check()
    price[0] = "150"
    assert system.press().state is ProposalState.NOT_DONE


def test_a_failing_source_is_tried_again_and_the_card_says_so(system):
    card_at_95(system)
    system.checker.serve("Down", 503)
    assert system.press().state is ProposalState.GRANTED
    assert "could not be read again: the server answered 503" in system.posted_cards()[0]
    system.price(95)
    system.wait(minutes=1)
    assert system.orders() == ["95"]


def test_a_source_that_fails_while_the_grant_lasts_means_not_done(system):
    card_at_95(system)
    system.checker.serve("Down", 503)
    system.press()
    system.wait(minutes=16)
    assert "Not done" in system.posted_cards()[0]
    assert "503" in system.posted_cards()[0]
    assert system.orders() == []


def test_a_source_that_asks_to_be_left_alone_is_left_alone(system):
    card_at_95(system)
    system.checker.serve("Later", 429, **{"Retry-After": "300"})
    system.press()
    fetches = len(system.site.requests)
    system.wait(minutes=2)
    assert len(system.site.requests) == fetches


def test_a_payment_at_another_price_gets_a_new_card(any_db_system):
    card_at_95(any_db_system)
    any_db_system.price(92)
    assert "A new card replaces it" in (any_db_system.press() and any_db_system.posted_cards()[0])
    assert any_db_system.pending_evidence() == ["92"]
    assert any_db_system.orders() == []
    any_db_system.check()
    any_db_system.press()
    assert any_db_system.orders() == ["92"]
    assert len(any_db_system.cards()) == 2


def test_a_further_drop_found_at_the_press_makes_one_card(system):
    card_at_95(system, "when drops then call shop")
    system.price(92)
    system.press()
    system.press()
    system.check()
    assert system.states() == [ProposalState.NOT_DONE, ProposalState.DONE]


@pytest.mark.parametrize("wait", ["for the thaw", "for the executor"])
def test_a_confirmation_does_not_outlast_a_wait(system, wait):
    card_at_95(system)
    card = system.press(run=False)
    system.gate.recheck(card)
    system.price(150)
    if wait == "for the thaw":
        system.gate.freeze()
        system.gate.freeze(False)
    system.wait(seconds=0 if wait == "for the thaw" else 5)
    assert system.states() == [ProposalState.NOT_DONE]


def test_a_standing_permission_needs_a_fresh_check_only_if_the_draft_is_late(system):
    system.watch_price("when below 100 then call audit")
    system.press()
    fetches = len(system.site.requests)
    system.check(95)
    assert [request.method for request in system.site.requests[fetches:]] == ["GET", "POST"]
    system.check(120)
    system.check(90, relayed=False)
    system.price(150)
    system.wait(minutes=5)
    assert system.orders() == ["95"]


def test_an_edited_card_is_checked_like_any_other(system):
    card_at_95(system)
    system.press("edit", text='{"new": "95", "lamps": 2}')
    system.price(300)
    assert system.press().state is ProposalState.NOT_DONE


def test_a_new_price_leaves_an_edit_behind_and_offers_it_again(system):
    card_at_95(system)
    payload = system.cards()[0].proposal.action.editable_text().replace('"watch": 1', '"lamps": 2')
    system.press("edit", text=payload)
    system.check(92)
    system.check(90)
    card = system.cards()[-1]
    assert "lamps" not in card.proposal.action.payload
    assert card.earlier_edit.by == APPROVER
    assert card.earlier_edit.action.payload == {"source": system.checker.url, "old": "92", "new": "90", "lamps": 2}
    assert "was left behind" in system.posted_cards()[-1]
    assert "Edit as before" in system.posted_cards()[-1]


def unknown_at_95(system):
    card_at_95(system)
    system.site.serve("/orders", "", 500)
    assert system.press().state is ProposalState.UNKNOWN
    system.site.serve("/orders", "{}")
    assert "Propose again" in system.posted_cards()[0]


def test_an_unknown_outcome_is_not_proposed_again_after_a_check_read_300(system):
    unknown_at_95(system)
    system.check(300)
    assert "Propose again" not in system.posted_cards()[0]
    with pytest.raises(UserError, match="has changed since"):
        system.press("again")


def test_an_unknown_outcome_is_proposed_again_at_the_latest_price(system):
    unknown_at_95(system)
    system.check(92)
    system.press("again")
    assert system.pending_evidence() == ["92"]
    system.press("happened", card=system.cards()[0])
    assert system.states() == [ProposalState.DONE, ProposalState.WITHDRAWN]


@pytest.mark.parametrize("command", ["delete 1", "edit 1 when below 50"])
def test_propose_again_goes_from_the_card_when_it_would_be_refused(system, command):
    unknown_at_95(system)
    system.bot.command(command)
    system.run()
    assert "Propose again" not in system.posted_cards()[0]


def test_a_moving_metric_keeps_a_messages_card_and_votes(any_db_system):
    any_db_system.watch_price("when above 500 then call pager", 100)
    any_db_system.check(900)
    any_db_system.press()
    any_db_system.check(901)
    [card] = any_db_system.posted_cards()
    assert "100 → 900" in card
    assert "Latest reading, Mon 22 Mar 18:00 CET: 901" in card
    assert "Needs 1 more approval" in card
    any_db_system.price(902)
    assert any_db_system.press(who=SECOND_APPROVER).state is ProposalState.DONE
    assert "902" in any_db_system.posted_cards()[0]
    assert any_db_system.orders() == ["900"]
    assert len(any_db_system.cards()) == 1


def test_a_message_is_not_sent_once_its_condition_is_over(system):
    system.watch("when down then call pager", "<html>Fine</html>")
    system.check("Broken", 503)
    system.press()
    system.checker.serve("<html>Fine</html>")
    assert "Up" in system.press(who=SECOND_APPROVER).cause
    assert "is OK again" in system.notices()
    assert system.orders() == []


def test_a_message_about_an_outage_is_sent_while_it_lasts(system):
    system.watch("when down then call log", "<html>Fine</html>")
    system.check("Broken", 503)
    system.checker.serve("Broken", 502)
    assert system.press().state is ProposalState.DONE


def test_news_that_comes_while_a_card_stays_gets_the_next_card(system):
    system.watch('when contains "fire" or "flood" then call log', "<html><p>Calm</p></html>")
    system.check("<html><p>Fire</p></html>")
    system.check("<html><p>Fire</p><p>Flood</p></html>")
    assert system.states() == [ProposalState.PENDING, ProposalState.QUEUED]
    system.press(card=system.cards()[0])
    system.press()
    assert system.orders() == ["Fire", "Flood"]


def test_with_no_condition_a_card_rests_on_the_value(system):
    system.watch('select "p" then call log', "<html><p>Operational</p></html>")
    system.check("<html><p>Outage</p></html>")
    system.checker.serve("<html><p>Degraded</p></html>")
    assert system.press().state is ProposalState.NOT_DONE
    system.press()
    assert system.orders() == ["Degraded"]


def test_a_ticking_time_is_no_other_value(system):
    system.watch("then call shop", "<html><p>Closed</p><p>Posted 5 minutes ago</p></html>")
    system.check("<html><p>Open</p><p>Posted 5 minutes ago</p></html>")
    system.checker.serve("<html><p>Open</p><p>Posted 6 minutes ago</p></html>")
    assert system.press().state is ProposalState.DONE


@pytest.mark.parametrize("condition", ['when is "down"', ""])
def test_a_rejection_is_forgotten_once_the_condition_has_been_false(system, condition):
    system.watch(f'select "status" {condition} then call log', '{"status": "ok"}')
    system.check('{"status": "down"}')
    system.press("reject")
    system.check('{"status": "ok"}')
    system.check('{"status": "down"}')
    assert system.pending_evidence() == ["status: down"]


def test_a_rejected_card_is_not_replaced_while_the_condition_holds(system):
    card_at_95(system)
    system.press("reject")
    system.check(94)
    system.check(95)
    assert system.states() == [ProposalState.REJECTED]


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
def test_a_counter_beside_the_awaited_phrase_stops_no_payment_but_a_price_does(system, before, after, ordered, checked):
    page = "<html><h1>Desk lamp</h1><p>{}</p><p>A fine lamp for any desk.</p><p>{}</p></html>".format
    system.watch('when contains "In stock" then call shop', page("Sold out", before))
    system.check(page("In stock", before))
    system.checker.serve(page("In stock", after))
    if checked:
        system.check()
    if system.states()[0] is ProposalState.PENDING:
        system.press(card=system.cards()[0])
    assert len(system.orders()) == ordered
    assert system.pending_evidence() == ([] if ordered else [system.cards()[-1].proposal.evidence.new])
    assert ordered or after in system.pending_evidence()[0]


def test_a_number_that_has_held_for_long_enough_is_ordered(system):
    system.watch('select "prices" when below 100 for at least 1h then call shop', '{"prices": [120]}')
    system.check('{"prices": [95]}')
    system.check()
    system.press()
    assert system.orders() == ["95"]


def test_a_card_that_flapping_held_back_has_the_latest_text(system):
    page = "<html><h1>Desk lamp</h1><p>{}</p></html>".format
    system.watch('when contains "In stock" every 1m then call shop', page("Sold out"))
    for text in ["In stock at 95 EUR", "Sold out"] * 3 + ["In stock at 95 EUR", "In stock at 300 EUR"]:
        assert system.pending_evidence() == [] or text == "Sold out"
        system.checker.serve(page(text))
        system.wait(minutes=2)
    assert system.pending_evidence() == ["In stock at 300 EUR"]


def test_an_edit_is_offered_again_however_often_its_card_was_proposed_again(system):
    card_at_95(system)
    payload = system.cards()[0].proposal.action.editable_text().replace('"watch": 1', '"lamps": 2')
    edited = system.press("edit", text=payload)
    for again in (1, 1, 2):
        system.wait(days=4)
        system.press("again", card=system.cards()[again])
    system.check(92)
    card = system.cards()[-1]
    assert card.earlier_edit.action.payload == edited.proposal.action.payload | {"old": "95", "new": "92"}


def test_an_edit_of_the_watch_posts_no_card_past_the_cap_for_a_standing_grant(system):
    system.configure(cards_per_day=1)
    system.watch_price("when below 100 then call audit")
    system.press()
    system.gate.freeze()
    system.check(95)
    assert system.states()[-1] is ProposalState.GRANTED
    system.bot.command("edit 1 every 2h")
    system.run()
    assert system.pending_evidence() == []


@pytest.mark.parametrize("checked_first", [False, True])
def test_a_change_that_an_upgrade_may_explain_still_stops_the_order(system, checked_first):
    system.watch("then call shop", "<p>Size S</p>")
    system.check("<p>Size M</p>")
    system.checker.forget_reader_version()
    system.site.serve("/page", "<p>Größe L</p>".encode("cp1252"), 200, {"Content-Type": "text/html"})
    if checked_first:
        system.check()
    else:
        system.press()
    assert len(system.cards()) == 1
    assert system.pending_evidence() == []
    assert system.orders() == []
