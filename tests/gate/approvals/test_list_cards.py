"""Cards for the items of a list: from the check, through edits of the item, to the recheck."""

import json

import pytest

from tests.support.lists import alert, alerts, ticket
from tests.support.llm_answers import request_data, scripted_judge
from tests.support.tracker import Tracker

pytestmark = pytest.mark.slow_after_first_case

PAGE = 'then call tracker/page(ticket="OPS-1", text="${item.labels.alertname} is ${item.value}")'
BUY = 'where level is "High" when added then call tracker/buy(price="${item.price}", note="${title}")'


@pytest.fixture
def tracker(approvals, monkeypatch):
    tracker = Tracker(approvals, monkeypatch)
    tracker.answer("/purchases", {})
    return tracker


def firing(*listed):
    return json.dumps(alerts(*listed))


def tickets(*listed):
    return json.dumps(listed)


def watch_alerts(approvals, claude=None):
    if claude:
        claude.answer = scripted_judge(tell=True, action="call")
    rule = 'if "it is urgent"' if claude else ""
    approvals.watch(f'where state is "firing" when added {rule} {PAGE}', firing())
    approvals.check(firing(alert("DiskFull", value="91")))


@pytest.mark.parametrize("ending", ["reject", "approve", "undo", "expire", "none"])
def test_the_second_firing_gets_a_second_card(approvals, tracker, ending):
    watch_alerts(approvals)
    if ending == "expire":
        approvals.wait(days=8)
    elif ending != "none":
        approvals.press("reject" if ending == "reject" else "approve")
    if ending == "undo":
        tracker.answer("/incidents/P7", "", 204)
        approvals.press("undo")
        approvals.press()
    approvals.check(firing())
    assert "pending" not in approvals.states()
    approvals.check(firing(alert("DiskFull", value="91")))
    assert approvals.states()[-1] == "pending"
    assert approvals.cards()[-1].proposal.action.arguments["text"] == "DiskFull is 91"


@pytest.mark.parametrize("judged", [True, False])
def test_a_card_outlasts_edits_of_its_item(approvals, approvals_claude, tracker, judged):
    watch_alerts(approvals, judged and approvals_claude)
    approvals.check(firing(alert("DiskFull", value="95")))
    assert approvals.states() == ["pending"]
    assert "value: 95" in approvals.cards()[0].latest.text
    approvals.checker.serve(firing(alert("DiskFull", value="97")))
    assert approvals.press().state == "done"
    assert tracker.writes[0].json["event"]["summary"] == "DiskFull is 91"


@pytest.mark.parametrize("judged", [False, True])
@pytest.mark.parametrize("now", [firing(), firing(alert("DiskFull", state="pending"))], ids=["gone", "pending"])
def test_nothing_is_sent_for_an_item_that_no_longer_counts(approvals, approvals_claude, tracker, judged, now):
    watch_alerts(approvals, judged and approvals_claude)
    approvals.checker.serve(now)
    assert approvals.press().state == "not done"
    assert tracker.writes == []


def test_a_payment_is_replaced_only_if_a_value_that_it_uses_changes(approvals, tracker):
    approvals.watch(BUY, "[]")
    approvals.check(tickets(ticket(1, price=10, views=1)))
    approvals.check(tickets(ticket(1, price=10, views=2)))
    assert approvals.states() == ["pending"]
    approvals.check(tickets(ticket(1, price=12, views=2)))
    assert approvals.states() == ["replaced", "pending"]
    approvals.checker.serve(tickets(ticket(1, price=12, views=3)))
    assert approvals.press().state == "done"
    assert [request.json for request in tracker.writes] == [{"price": 12, "note": "Ticket 1"}]


@pytest.mark.parametrize("clause", ["when added", "new only"])
def test_the_recheck_stops_a_payment_whose_price_has_changed(approvals, tracker, clause):
    approvals.watch(BUY.replace("when added", clause), "[]")
    approvals.check(tickets(ticket(1, price=10)))
    approvals.checker.serve(tickets(ticket(1, price=12)))
    approvals.press()
    approvals.check()
    assert approvals.states() == ["not done", "pending"]
    assert approvals.cards()[-1].proposal.action.arguments["price"] == 12
    assert tracker.writes == []


def test_a_payment_under_a_condition_follows_the_other_fields_of_its_object(approvals, tracker):
    approvals.watch('when stock > 0 then call tracker/buy(price="${item.price}", note="x")', '{"stock": 0, "price": 9}')
    approvals.check('{"stock": 1, "price": 10}')
    approvals.checker.serve('{"stock": 1, "price": 12}')
    approvals.press()
    assert tracker.writes == []
    assert approvals.cards()[-1].proposal.action.arguments["price"] == 12


def test_a_card_for_a_removal_is_withdrawn_when_the_item_is_back(approvals, tracker):
    approvals.watch('when removed then call tracker/page(ticket="${item.value}", text="${title}")', '["web"]')
    approvals.check("[]")
    assert approvals.cards()[0].proposal.action.arguments == {"ticket": "web", "text": "web", "level": 2}
    approvals.check('["web"]')
    assert approvals.states() == ["withdrawn"]


def test_new_has_all_the_shown_fields(approvals, tracker):
    approvals.watch('show "key", "title" when added then call tracker/page(ticket="${title}", text="${new}")', "[]")
    approvals.check(tickets(ticket(1)))
    [card] = approvals.cards()
    assert card.proposal.action.arguments == {"ticket": "Ticket 1", "text": "key: OPS-1\ntitle: Ticket 1", "level": 2}
    assert "High" not in approvals.posted_cards()[0]


def job(state, **fields):
    return {"name": "a", "state": state} | fields


@pytest.mark.parametrize(
    ("clauses", "text", "before", "after", "sent"),
    [
        ("when added", "${new}", [], [job("failed")], "a\nstate: failed"),
        ("when removed", "${old}", [job("failed")], [], "a\nstate: failed"),
        (
            "where state is failed when removed",
            "${old}/${new}",
            [job("failed")],
            [job("ok")],
            "a\nstate: failed/a\nstate: ok",
        ),
        ("where name is a", "${new}", [job("ok")], [job("failed")], "a\nstate: failed"),
        ("when added show name", "${title}", [], [job("ok", summary="Long")], "a"),
        ("when added show key, summary", "${title}", [], [{"key": "A-1", "fields": {"summary": "Fire"}}], "Fire"),
        ("when added", "${item}", [], ["web"], "web"),
        ("when added", "${item}", [], [job("ok")], '{"name": "a", "state": "ok"}'),
        ("when errors > 5", "At ${ITEM}", {"errors": 1}, {"errors": 9}, 'At {"errors": 9}'),
    ],
)
def test_placeholders_identify_the_item(approvals, tracker, clauses, text, before, after, sent):
    approvals.watch(f'{clauses} then call tracker/page(ticket="OPS-1", text="{text}")', json.dumps(before))
    approvals.check(json.dumps(after))
    assert approvals.cards()[0].proposal.action.arguments["text"] == sent


def test_a_card_says_that_its_item_lacks_a_field_or_no_longer_matches(approvals, tracker):
    approvals.watch('where state is failed when added then call tracker/page(ticket="T", text="x${item.nope}")', "[]")
    approvals.check(tickets(job("failed", tries=1)))
    [card] = approvals.cards()
    assert "The item has no field “nope”" in card.proposal.reason
    assert card.proposal.evidence.new == "a · state: failed · tries: 1"
    approvals.check(tickets(job("ok", tries=2)))
    assert "“No longer matches: a · state: ok · tries: 2”" in approvals.cards()[0].cause


def test_a_value_that_is_too_long_is_refused_and_not_cut(approvals, tracker):
    approvals.watch('when added then call tracker/page(ticket="OPS-1", text="${item.text}")', "[]")
    approvals.check(tickets(ticket(1, text="x" * 30_000)))
    assert approvals.cards() == []
    assert "long" in approvals.notices()


def test_an_entry_that_scrolled_out_of_its_feed_can_still_be_acted_on(approvals, tracker):
    def feed(*names):
        return f"<rss><channel>{''.join(f'<item><title>{name}</title></item>' for name in names)}</channel></rss>"

    approvals.watch('when added then call tracker/page(ticket="OPS-1", text="${item.title}")', feed("First"))
    approvals.check(feed("Second"))
    approvals.check(feed("Third"))
    assert approvals.press(card=approvals.cards()[0]).state == "done"


def test_the_model_reads_an_item_without_cuts(approvals, approvals_claude):
    prompts = []
    approvals_claude.answer = lambda body: prompts.append(request_data(body)) or scripted_judge()(body)
    approvals.watch('when added if "they may leave"', "[]")
    approvals.check(tickets(ticket(1, text="Hello. " * 100 + "We are leaving.")))
    assert "We are leaving." in json.dumps(prompts[0]["changes"])


@pytest.mark.parametrize("clause", ["when added", "new only"])
def test_the_last_vote_tells_an_item_that_no_longer_matches_from_one_that_is_gone(approvals, tracker, clause):
    approvals.watch(f'where state is failed {clause} then call tracker/page(ticket="T", text="x")', "[]")
    approvals.check(tickets(job("failed")))
    approvals.checker.serve(tickets(job("ok")))
    assert "No longer matches: a · state: ok" in approvals.press().cause
    assert tracker.writes == []
