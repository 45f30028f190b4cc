"""The recheck of a card about one item, and drafts that arrive after a newer reading."""

import json

import pytest

from cli.retry import retry_dead_letters
from gate import drafts
from shared.protocol.proposals import ProposalState
from shared.tables.queues import GateRequestRow
from tests.support.llm_answers import rss_feed
from worker.judging.runner import JudgeLease

pytestmark = pytest.mark.slow_after_first_case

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


def card_for_new_item(approvals, render, clauses, headers, connection="shop"):
    approvals.watch(f"{clauses} then call {connection}", render(*OLD), **headers)
    approvals.check(render(*OLD, ("c", 95)), **headers)
    assert approvals.states() == [ProposalState.PENDING]


@LISTS
def test_an_item_that_is_still_there_is_acted_on_though_others_changed(approvals, render, clauses, headers):
    card_for_new_item(approvals, render, clauses, headers)
    approvals.checker.serve(render(("c", 95), ("a", 11), ("d", 1)), **headers)
    assert approvals.press().state is ProposalState.DONE


@LISTS
@pytest.mark.parametrize("checked", [False, True])
def test_an_item_that_is_gone_is_not_acted_on(approvals, render, clauses, headers, checked):
    card_for_new_item(approvals, render, clauses, headers)
    card = approvals.cards()[0]
    approvals.checker.serve(render(*OLD), **headers)
    if checked:
        approvals.check()
    if approvals.gate.card(card).state is ProposalState.PENDING:
        assert "Gone" in approvals.press(card=card).cause
    assert approvals.gate.card(card).state in (ProposalState.NOT_DONE, ProposalState.REPLACED)
    assert approvals.orders() == []


@LISTS
def test_an_item_whose_price_changed_is_not_paid_for_and_gets_a_new_card(approvals, render, clauses, headers):
    card_for_new_item(approvals, render, clauses, headers)
    approvals.checker.serve(render(*OLD, ("c", 150)), **headers)
    assert approvals.press().state is ProposalState.NOT_DONE
    approvals.check()
    [waiting] = approvals.pending_evidence()
    assert "150" in waiting
    assert approvals.orders() == []


@pytest.mark.parametrize(("render", "headers"), [(listing, {}), (table, CSV)])
def test_a_record_of_a_new_item_is_made_although_a_field_changed(approvals, render, headers):
    card_for_new_item(approvals, render, "new only", headers, "log")
    approvals.checker.serve(render(*OLD, ("c", 96)), **headers)
    card = approvals.press()
    assert card.state is ProposalState.DONE
    assert "96" in card.latest.text


def test_an_edit_beside_the_matching_words_keeps_the_card_and_removing_them_withdraws_it(approvals):
    def alerts(state, value):
        return json.dumps([{"id": "disk", "state": state, "value": value}])

    approvals.watch('by "id" when contains "firing" then call log', alerts("ok", 1))
    approvals.check(alerts("firing", 900))
    approvals.check(alerts("firing", 901))
    assert approvals.states() == [ProposalState.PENDING]
    assert "901" in approvals.cards()[0].latest.text
    approvals.check(alerts("ok", 901))
    assert approvals.states() == [ProposalState.WITHDRAWN]


def test_all_changed_fields_of_an_item_are_in_its_one_card(approvals):
    approvals.watch('by "id" then call log', '[{"id": 1, "size": "S", "colour": "red"}]')
    approvals.check('[{"id": 1, "size": "L", "colour": "blue"}]')
    [waiting] = approvals.pending_evidence()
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
def test_an_item_that_scrolled_out_of_a_feed_is_not_gone_but_a_removed_one_is(approvals, later, outcome, order):
    approvals.watch("then call log", rss_feed(*("Two", "One")[::order]))
    approvals.check(rss_feed(*("Sale", "Two", "One")[::order]))
    card = approvals.cards()[0]
    approvals.check(rss_feed(*later[::order]))
    assert approvals.press(card=card).state is outcome


def test_a_withdrawal_does_not_wait_behind_drafts(approvals, monkeypatch):
    monkeypatch.setattr(drafts, "MAX_OPEN_PROPOSALS", 2)
    approvals.watch('by "id" when contains "sale" then call shop', listing(("a", "dear")))
    approvals.check(listing(("a", "dear"), *((id_, "sale") for id_ in "bcde")))
    assert approvals.states() == [ProposalState.PENDING, ProposalState.PENDING]
    approvals.check(listing(("a", "dear"), ("b", "dear"), ("c", "sale"), ("d", "dear"), ("e", "sale")))
    approvals.wait(seconds=20)
    assert approvals.states() == [ProposalState.WITHDRAWN, ProposalState.PENDING, ProposalState.PENDING]
    assert [card.proposal.evidence.new.count("id: e") for card in approvals.cards()] == [0, 0, 1]
    assert "I made no card, since it has changed again" in approvals.notices()


def test_a_replayed_draft_makes_no_card_after_a_later_check(approvals):
    approvals.watch('by "id" when contains "sale" then call shop', listing(("a", "dear")))
    approvals.check(listing(("a", "sale")), relayed=False)
    with approvals.bot.db.write() as session:
        for row in approvals.checker.all_rows(GateRequestRow):
            session.get_one(GateRequestRow, row.id).sqlmodel_update({"due_at": None, "error": "refused"})
    approvals.check(listing(("a", "dear")))
    with approvals.bot.db.write() as session:
        for row in approvals.checker.all_rows(GateRequestRow):
            session.get_one(GateRequestRow, row.id).due_at = approvals.bot.now if row.error else None
    approvals.run()
    assert approvals.cards() == []


def test_a_draft_of_the_earlier_source_makes_no_card_after_an_edit(approvals):
    approvals.watch_price("when below 100 then call shop")
    approvals.check(95, relayed=False)
    approvals.bot.command(f"edit 1 {approvals.site.price('/other', 500)}")
    approvals.run()
    assert approvals.cards() == []


@pytest.mark.usefixtures("approvals_claude")
@pytest.mark.parametrize(("connection", "waiting"), [("shop", "89"), ("log", "92")])
def test_a_judged_card_follows_a_price_that_stays_below(approvals, connection, waiting):
    approvals.watch_price(f"{JUDGED} {connection}")
    approvals.check(92)
    approvals.check(89)
    assert approvals.pending_evidence() == [waiting]
    assert "89" in approvals.posted_cards()[-1]
    assert approvals.press().state is ProposalState.DONE


@pytest.mark.usefixtures("approvals_claude")
@pytest.mark.parametrize(("later", "waiting"), [(300, []), (89, ["89"])])
def test_a_slow_verdict_makes_no_card_from_an_outdated_price(approvals, monkeypatch, later, waiting):
    approvals.watch_price(f"{JUDGED} shop")
    with monkeypatch.context() as patch:
        patch.setattr(JudgeLease, "dispatch", lambda *_, **__: False)
        approvals.check(95)
        approvals.check(later)
    approvals.run()
    assert approvals.pending_evidence() == waiting
    assert len(approvals.cards()) == len(waiting)
    assert ("I made no card" in approvals.notices()) == (not waiting)


def test_watchgate_retry_makes_no_card_from_an_outdated_change(approvals, approvals_claude):
    approvals.watch_price(f"{JUDGED} shop")
    valid_answer = approvals_claude.answer
    approvals_claude.answer = lambda _: {"items": [], "open_points": []}
    approvals.check(95)
    for _ in range(4):
        approvals.wait(hours=1)
    approvals.check(300)
    approvals_claude.answer = valid_answer
    assert retry_dead_letters(approvals.bot.db, ["change-1"], False, approvals.bot.now) == 0
    approvals.run()
    assert approvals.cards() == []
    assert "I made no card" in approvals.notices()
