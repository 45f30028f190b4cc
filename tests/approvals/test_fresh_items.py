"""A card about one item is true when it is pressed, and no card is made from a reading that was overtaken."""

import json

import pytest

from cli.retrying import retry
from gate import drafts
from shared.proposals import State
from shared.tables import Relay
from tests.support.verdicts import feed
from worker.judging import leases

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


def card_for_new_item(team, render, clauses, headers, connection="shop"):
    team.watch(f"{clauses} then call {connection}", render(*OLD), **headers)
    team.check(render(*OLD, ("c", 95)), **headers)
    assert team.states() == [State.PENDING]


@LISTS
def test_an_item_that_is_still_there_is_acted_on_though_others_changed(team, render, clauses, headers):
    card_for_new_item(team, render, clauses, headers)
    team.rounds.serve(render(("c", 95), ("a", 11), ("d", 1)), **headers)
    assert team.press().state is State.DONE


@LISTS
@pytest.mark.parametrize("checked", [False, True])
def test_an_item_that_is_gone_is_not_acted_on(team, render, clauses, headers, checked):
    card_for_new_item(team, render, clauses, headers)
    card = team.cards()[0]
    team.rounds.serve(render(*OLD), **headers)
    if checked:
        team.check()
    if team.desk.card(card).state is State.PENDING:
        assert "Gone" in team.press(card=card).cause
    assert team.desk.card(card).state in (State.NOT_DONE, State.REPLACED)
    assert team.orders() == []


@LISTS
def test_an_item_whose_price_changed_is_not_paid_for_and_gets_a_new_card(team, render, clauses, headers):
    card_for_new_item(team, render, clauses, headers)
    team.rounds.serve(render(*OLD, ("c", 150)), **headers)
    assert team.press().state is State.NOT_DONE
    team.check()
    [waiting] = team.pending()
    assert "150" in waiting
    assert team.orders() == []


@pytest.mark.parametrize(("render", "headers"), [(listing, {}), (table, CSV)])
def test_a_record_of_a_new_item_is_kept_though_a_field_moved(team, render, headers):
    card_for_new_item(team, render, "new only", headers, "log")
    team.rounds.serve(render(*OLD, ("c", 96)), **headers)
    card = team.press()
    assert card.state is State.DONE
    assert "96" in card.latest.text


def test_an_edit_beside_the_matching_words_keeps_the_card_and_their_going_withdraws_it(team):
    def alerts(state, value):
        return json.dumps([{"id": "disk", "state": state, "value": value}])

    team.watch('by "id" when contains "firing" then call log', alerts("ok", 1))
    team.check(alerts("firing", 900))
    team.check(alerts("firing", 901))
    assert team.states() == [State.PENDING]
    assert "901" in team.cards()[0].latest.text
    team.check(alerts("ok", 901))
    assert team.states() == [State.WITHDRAWN]


def test_all_changed_fields_of_an_item_are_in_its_one_card(team):
    team.watch('by "id" then call log', '[{"id": 1, "size": "S", "colour": "red"}]')
    team.check('[{"id": 1, "size": "L", "colour": "blue"}]')
    [waiting] = team.pending()
    assert "L" in waiting
    assert "blue" in waiting


@pytest.mark.parametrize(
    ("later", "outcome"),
    [
        (("Sale", "Two", "One"), State.DONE),
        (("Five", "Four", "Sale"), State.DONE),
        (("Six", "Five", "Four"), State.DONE),
        (("Two", "One"), State.NOT_DONE),
        (("Four", "Two", "One"), State.NOT_DONE),
        ((), State.NOT_DONE),
    ],
)
@pytest.mark.parametrize("order", [1, -1])
def test_an_item_that_scrolled_out_of_a_feed_is_not_gone_but_a_removed_one_is(team, later, outcome, order):
    team.watch("then call log", feed(*("Two", "One")[::order]))
    team.check(feed(*("Sale", "Two", "One")[::order]))
    card = team.cards()[0]
    team.check(feed(*later[::order]))
    assert team.press(card=card).state is outcome


def test_a_withdrawal_does_not_wait_behind_drafts(team, monkeypatch):
    monkeypatch.setattr(drafts, "MOST_OPEN", 2)
    team.watch('by "id" when contains "sale" then call shop', listing(("a", "dear")))
    team.check(listing(("a", "dear"), *((id_, "sale") for id_ in "bcde")))
    assert team.states() == [State.PENDING, State.PENDING]
    team.check(listing(("a", "dear"), ("b", "dear"), ("c", "sale"), ("d", "dear"), ("e", "sale")))
    team.wait(seconds=20)
    assert team.states() == [State.WITHDRAWN, State.PENDING, State.PENDING]
    assert [card.proposal.evidence.new.count("id: e") for card in team.cards()] == [0, 0, 1]
    assert "I made no card, since it has changed again" in team.notices()


def test_a_replayed_draft_makes_no_card_after_a_later_check(team):
    team.watch('by "id" when contains "sale" then call shop', listing(("a", "dear")))
    team.check(listing(("a", "sale")), relayed=False)
    with team.office.db.write() as session:
        for row in team.rounds.all(Relay):
            session.get_one(Relay, row.id).sqlmodel_update({"due_at": None, "error": "refused"})
    team.check(listing(("a", "dear")))
    with team.office.db.write() as session:
        for row in team.rounds.all(Relay):
            session.get_one(Relay, row.id).due_at = team.office.now if row.error else None
    team.run()
    assert team.cards() == []


def test_a_draft_of_the_earlier_source_makes_no_card_after_an_edit(team):
    team.watch_price("when below 100 then call shop")
    team.check(95, relayed=False)
    team.office.ask(f"edit 1 {team.site.price('/other', 500)}")
    team.run()
    assert team.cards() == []


@pytest.mark.usefixtures("claude")
@pytest.mark.parametrize(("connection", "waiting"), [("shop", "89"), ("log", "92")])
def test_a_judged_card_follows_a_price_that_stays_below(team, connection, waiting):
    team.watch_price(f"{JUDGED} {connection}")
    team.check(92)
    team.check(89)
    assert team.pending() == [waiting]
    assert "89" in team.posted()[-1]
    assert team.press().state is State.DONE


@pytest.mark.usefixtures("claude")
@pytest.mark.parametrize(("later", "waiting"), [(300, []), (89, ["89"])])
def test_a_slow_verdict_makes_no_card_from_an_overtaken_price(team, monkeypatch, later, waiting):
    team.watch_price(f"{JUDGED} shop")
    with monkeypatch.context() as slow:
        slow.setattr(leases, "dispatch", lambda *_, **__: False)
        team.check(95)
        team.check(later)
    team.run()
    assert team.pending() == waiting
    assert len(team.cards()) == len(waiting)
    assert ("I made no card" in team.notices()) == (not waiting)


def test_watchgate_retry_makes_no_card_from_a_change_that_was_overtaken(team, claude):
    team.watch_price(f"{JUDGED} shop")
    sensible, claude.answer = claude.answer, lambda _: {"items": [], "open_points": []}
    team.check(95)
    for _ in range(4):
        team.wait(hours=1)
    team.check(300)
    claude.answer = sensible
    assert retry(team.office.db, ["change-1"], False, team.office.now) == 0
    team.run()
    assert team.cards() == []
    assert "I made no card" in team.notices()
