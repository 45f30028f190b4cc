"""A card about one item is true when it is pressed, and no card is made from a reading that was overtaken."""

import json

import pytest

from cli.retry import retry_dead_letters
from gate import drafts
from shared.protocol.proposals import ProposalState
from shared.tables.queues import GateRequestRow
from tests.support.llm_answers import rss_feed
from worker.judging.runner import JudgeLease

CSV = {"Content-Type": "text/csv"}
JUDGED = 'when below 100 if "it is a real offer" then call'


def listing(*pairs):
    return json.dumps([{"id": id_, "price": price} for id_, price in pairs])


def table(*pairs):
    return "".join(f"{id_},{price}\n" for id_, price in [("id", "price"), *pairs])


def page(*pairs):
    return "<html><ul>" + "".join(f"<li>Lamp {id_} for {price}</li>" for id_, price in pairs) + "</ul></html>"


LISTS = pytest.mark.parametrize(
    ("render", "clauses", "headers"),
    [(listing, "new only", {}), (listing, 'by "id"', {}), (table, "new only", CSV), (page, "new only", {})],
)
OLD = ("a", 10), ("b", 20)


def card_for_new_item(system, render, clauses, headers, connection="shop"):
    system.watch(f"{clauses} then call {connection}", render(*OLD), **headers)
    system.check(render(*OLD, ("c", 95)), **headers)
    assert system.states() == [ProposalState.PENDING]


@LISTS
def test_an_item_that_is_still_there_is_acted_on_though_others_changed(system, render, clauses, headers):
    card_for_new_item(system, render, clauses, headers)
    system.checker.serve(render(("c", 95), ("a", 11), ("d", 1)), **headers)
    assert system.press().state is ProposalState.DONE


@LISTS
@pytest.mark.parametrize("checked", [False, True])
def test_an_item_that_is_gone_is_not_acted_on(system, render, clauses, headers, checked):
    card_for_new_item(system, render, clauses, headers)
    card = system.cards()[0]
    system.checker.serve(render(*OLD), **headers)
    if checked:
        system.check()
    if system.gate.card(card).state is ProposalState.PENDING:
        assert "Gone" in system.press(card=card).cause
    assert system.gate.card(card).state in (ProposalState.NOT_DONE, ProposalState.REPLACED)
    assert system.orders() == []


@LISTS
def test_an_item_whose_price_changed_is_not_paid_for_and_gets_a_new_card(system, render, clauses, headers):
    card_for_new_item(system, render, clauses, headers)
    system.checker.serve(render(*OLD, ("c", 150)), **headers)
    assert system.press().state is ProposalState.NOT_DONE
    system.check()
    [waiting] = system.pending_evidence()
    assert "150" in waiting
    assert system.orders() == []


@pytest.mark.parametrize(("render", "headers"), [(listing, {}), (table, CSV)])
def test_a_record_of_a_new_item_is_kept_though_a_field_moved(system, render, headers):
    card_for_new_item(system, render, "new only", headers, "log")
    system.checker.serve(render(*OLD, ("c", 96)), **headers)
    card = system.press()
    assert card.state is ProposalState.DONE
    assert "96" in card.latest.text


def test_an_edit_beside_the_matching_words_keeps_the_card_and_their_going_withdraws_it(system):
    def alerts(state, value):
        return json.dumps([{"id": "disk", "state": state, "value": value}])

    system.watch('by "id" when contains "firing" then call log', alerts("ok", 1))
    system.check(alerts("firing", 900))
    system.check(alerts("firing", 901))
    assert system.states() == [ProposalState.PENDING]
    assert "901" in system.cards()[0].latest.text
    system.check(alerts("ok", 901))
    assert system.states() == [ProposalState.WITHDRAWN]


def test_all_changed_fields_of_an_item_are_in_its_one_card(system):
    system.watch('by "id" then call log', '[{"id": 1, "size": "S", "colour": "red"}]')
    system.check('[{"id": 1, "size": "L", "colour": "blue"}]')
    [waiting] = system.pending_evidence()
    assert "L" in waiting
    assert "blue" in waiting


@pytest.mark.parametrize(
    ("later", "outcome"),
    [
        (("Sale", "Two", "One"), ProposalState.DONE),
        (("Five", "Four", "Sale"), ProposalState.DONE),
        (("Six", "Five", "Four"), ProposalState.DONE),
        (("Two", "One"), ProposalState.NOT_DONE),
        (("Four", "Two", "One"), ProposalState.NOT_DONE),
        ((), ProposalState.NOT_DONE),
    ],
)
@pytest.mark.parametrize("order", [1, -1])
def test_an_item_that_scrolled_out_of_a_feed_is_not_gone_but_a_removed_one_is(system, later, outcome, order):
    system.watch("then call log", rss_feed(*("Two", "One")[::order]))
    system.check(rss_feed(*("Sale", "Two", "One")[::order]))
    card = system.cards()[0]
    system.check(rss_feed(*later[::order]))
    assert system.press(card=card).state is outcome


def test_a_withdrawal_does_not_wait_behind_drafts(system, monkeypatch):
    monkeypatch.setattr(drafts, "MAX_OPEN_PROPOSALS", 2)
    system.watch('by "id" when contains "sale" then call shop', listing(("a", "dear")))
    system.check(listing(("a", "dear"), *((id_, "sale") for id_ in "bcde")))
    assert system.states() == [ProposalState.PENDING, ProposalState.PENDING]
    system.check(listing(("a", "dear"), ("b", "dear"), ("c", "sale"), ("d", "dear"), ("e", "sale")))
    system.wait(seconds=20)
    assert system.states() == [ProposalState.WITHDRAWN, ProposalState.PENDING, ProposalState.PENDING]
    assert [card.proposal.evidence.new.count("id: e") for card in system.cards()] == [0, 0, 1]
    assert "I made no card, since it has changed again" in system.notices()


def test_a_replayed_draft_makes_no_card_after_a_later_check(system):
    system.watch('by "id" when contains "sale" then call shop', listing(("a", "dear")))
    system.check(listing(("a", "sale")), relayed=False)
    with system.bot.db.write() as session:
        for row in system.checker.all_rows(GateRequestRow):
            session.get_one(GateRequestRow, row.id).sqlmodel_update({"due_at": None, "error": "refused"})
    system.check(listing(("a", "dear")))
    with system.bot.db.write() as session:
        for row in system.checker.all_rows(GateRequestRow):
            session.get_one(GateRequestRow, row.id).due_at = system.bot.now if row.error else None
    system.run()
    assert system.cards() == []


def test_a_draft_of_the_earlier_source_makes_no_card_after_an_edit(system):
    system.watch_price("when below 100 then call shop")
    system.check(95, relayed=False)
    system.bot.command(f"edit 1 {system.site.price('/other', 500)}")
    system.run()
    assert system.cards() == []


@pytest.mark.usefixtures("claude")
@pytest.mark.parametrize(("connection", "waiting"), [("shop", "89"), ("log", "92")])
def test_a_judged_card_follows_a_price_that_stays_below(system, connection, waiting):
    system.watch_price(f"{JUDGED} {connection}")
    system.check(92)
    system.check(89)
    assert system.pending_evidence() == [waiting]
    assert "89" in system.posted_cards()[-1]
    assert system.press().state is ProposalState.DONE


@pytest.mark.usefixtures("claude")
@pytest.mark.parametrize(("later", "waiting"), [(300, []), (89, ["89"])])
def test_a_slow_verdict_makes_no_card_from_an_overtaken_price(system, monkeypatch, later, waiting):
    system.watch_price(f"{JUDGED} shop")
    with monkeypatch.context() as slow:
        slow.setattr(JudgeLease, "dispatch", lambda *_, **__: False)
        system.check(95)
        system.check(later)
    system.run()
    assert system.pending_evidence() == waiting
    assert len(system.cards()) == len(waiting)
    assert ("I made no card" in system.notices()) == (not waiting)


def test_watchgate_retry_makes_no_card_from_a_change_that_was_overtaken(system, claude):
    system.watch_price(f"{JUDGED} shop")
    sensible, claude.answer = claude.answer, lambda _: {"items": [], "open_points": []}
    system.check(95)
    for _ in range(4):
        system.wait(hours=1)
    system.check(300)
    claude.answer = sensible
    assert retry_dead_letters(system.bot.db, ["change-1"], False, system.bot.now) == 0
    system.run()
    assert system.cards() == []
    assert "I made no card" in system.notices()
