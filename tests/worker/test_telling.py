"""What is told, and when: conditions, flapping, edits and endings."""

import pytest

from bot import watches
from tests.support.rounds import kinds

DAY = 24 * 60


def price(written):
    return f'<h1>Desk lamp</h1><p class="price">{written}</p>'


def feed(*titles):
    items = "".join(
        f"<item><title>{title}</title><link>https://news.example/{len(title)}</link></item>" for title in titles
    )
    return f"<rss><channel><title>News</title>{items}</channel></rss>"


def story(rounds, *answers, after=30):
    return [kinds(rounds.check(answer, after=after)) for answer in answers]


@pytest.mark.parametrize(
    ("clauses", "no", "yes"),
    [
        ("when above 100", price("100 €"), price("100,01 €")),
        ('when contains "RAG" or "LLM" but not "survey"', "<p>Storage of an LLM survey</p>", "<p>Fast rag, today</p>"),
        ('when gone "sold out"', "<p>SOLD&nbsp;OUT</p>", "<p>In stock</p>"),
        ('ignore "Advert" when contains "sale"', "<p>Lamp</p><p>Advert: sale</p>", "<p>Lamp on sale</p>"),
        ('select "state" when is "done" or "failed"', '{"state": "not done"}', '{"state": "Failed"}'),
        ('select ".book" when exists', "<p>Soon</p>", '<p class="book">Book now</p>'),
    ],
)
def test_a_condition_fires_on_becoming_true_and_rearms(rounds, clauses, no, yes):
    assert rounds.watch(clauses, no)[0].holds is False
    assert story(rounds, yes, yes + " ", no, yes) == [["alert"], [], [], ["alert"]]


def test_a_condition_that_holds_from_the_start_is_said_in_the_confirmation_only(rounds):
    [confirmation] = rounds.watch("when below 100", price("95 €"))
    assert (confirmation.holds, story(rounds, price("95 €"), price("90 €"))) == (True, [[], []])


def test_each_drop_is_told_with_its_percentage_and_nothing_else_is(rounds):
    rounds.watch("when drops", price("1.349,00 €"))
    [alert] = rounds.check(price("1.289,00 €"))
    assert (alert.changes[0].old, alert.changes[0].new, alert.percent) == ("1.349,00 €", "1.289,00 €", -4.4)
    assert story(rounds, price("€1289") + "<p>12 are viewing</p>", price("1.300 €"), price("1.299 €")) == [
        [],
        [],
        ["alert"],
    ]


@pytest.mark.parametrize("written", ["Preis auf Anfrage", "$49.00", "ab 49 €/Monat", ""])
def test_what_is_no_longer_the_price_is_a_failure_not_a_drop(rounds, written):
    rounds.watch('select ".price" when below 1000', price("1.349,00 €"))
    assert story(rounds, price(written), price("1.349,00 €")) == [[], []]
    assert rounds.outcomes == ["baseline", "failed", "unchanged"]


def test_a_limit_in_another_currency_is_refused_at_the_start(rounds):
    [ended] = rounds.watch('select ".price" when below 100 EUR', price("£95"))
    assert (ended.started, "the condition is in EUR" in ended.reason) == (False, True)


def test_a_single_spike_stays_quiet(rounds):
    rounds.watch("depth > 5k for 10 min", '{"depth": 10}')
    depths = [
        '{"depth": 6000}',
        '{"depth": 10}',
        '{"depth": 6000}',
        '{"depth": 7000}',
        '{"depth": 7000}',
        '{"depth": 8000}',
    ]
    assert story(rounds, *depths, after=5) == [[], [], [], [], ["alert"], []]


def test_for_when_down_the_503_is_the_event_and_being_turned_away_is_not(rounds):
    rounds.watch("when down every 2m", "<p>Fine</p>")
    assert "503 Service Unavailable" in rounds.check("", 503, after=2)[0].changes[0].new
    assert (rounds.check("", 502, after=2), (rounds.row.due_at - rounds.now).seconds < 130) == ([], True)
    assert rounds.check("", 429, after=2) == []
    [cleared] = rounds.check("<p>Fine</p>", after=10)
    assert (cleared.kind, (cleared.at - cleared.since).seconds) == ("cleared", 14 * 60)
    rounds.site.route("/page", lambda handler: None)
    assert kinds(rounds.check(after=60)) == ["alert"]
    assert rounds.outcomes == ["baseline", "changed", "unchanged", "failed", "changed", "changed"]


def test_a_health_check_that_says_down_with_a_503_meets_its_condition_but_an_error_page_does_not(rounds):
    rounds.watch('when status != "ok"', '{"status": "ok"}')
    assert [rounds.check(body, 503) for body in ("<h1>Bad Gateway</h1>", '{"error": "busy"}')] == [[], []]
    assert rounds.check('{"status": "down"}', 503)[-1].changes[0].new == "down"
    assert kinds(rounds.check('{"status": "ok"}')) == ["cleared"]


def test_keywords_pick_among_a_feeds_new_items(rounds):
    [confirmation] = rounds.watch('when contains "RAG"', feed("RAG at scale", "Cheap storage"))
    assert ("Of its 2 items, 1 would match" in confirmation.reading, confirmation.holds) == (True, False)
    [alert] = rounds.check(feed("Average RAG latency", "On the average case", "RAG at scale"))
    assert [change.title for change in alert.changes] == ["Average RAG latency"]


def test_each_new_item_gets_a_draft_of_its_own(rounds):
    rounds.watch("then call shop", feed("One"))
    assert (rounds.drafts(), rounds.check(feed("Three", "Four", "One"))) == ([], [])
    drafts = rounds.drafts()
    assert sorted(draft.action.payload["link"] for draft in drafts) == [
        "https://news.example/4",
        "https://news.example/5",
    ]
    assert drafts[0].subject != drafts[1].subject


def test_a_value_that_flaps_is_told_four_times_and_then_summed_up(rounds):
    rounds.watch("", '{"status": "ok"}')
    flips = ['{"status": "degraded"}', '{"status": "ok"}'] * 4 + ['{"status": "degraded"}']
    assert story(rounds, *flips, after=2) == [["alert"]] * 3 + [["alert", "flaps"]] + [[]] * 5
    assert rounds.check(after=14) == []
    alert, settled = rounds.check(after=1)
    assert (alert.changes[0].new, settled.flips, rounds.check(after=60)) == ("degraded", 5, [])


def test_something_new_is_told_amid_flapping_and_slow_changes_never_flap(rounds):
    rounds.watch("", "<p>A</p>")
    assert story(rounds, *["<p>B</p>", "<p>A</p>"] * 4) == [["alert"]] * 8
    story(rounds, *["<p>B</p>", "<p>A</p>"] * 3, after=1)
    assert story(rounds, "<p>B</p>", "<p>C</p>", after=1) == [[], ["alert"]]
    assert kinds(rounds.check(after=20)) == ["settled"]


@pytest.mark.parametrize(("last", "told"), [(503, ["alert", "settled"]), (200, ["settled"])])
def test_a_condition_that_flaps_ends_with_the_state_it_settles_in(rounds, last, told):
    rounds.watch("when down", "Fine")
    statuses = [503, 200, 503, 200, 503, 200, 503, 200, last]
    said = [kind for status in statuses for kind in kinds(rounds.check("Body", status, after=1))]
    assert said == ["alert", "cleared", "alert", "cleared", "alert", "flaps"]
    assert kinds(rounds.check(after=15)) == told


def test_an_edit_of_the_condition_counts_the_next_change_under_it(rounds):
    rounds.watch("when below 100", price("120 €"))
    rounds.serve(price("105 €"))
    rounds.edit("when below 110")
    confirmation, alert = rounds.run()
    assert (confirmation.edited, alert.changes[0].old, alert.changes[0].new) == (True, "120 €", "105 €")
    rounds.edit("every 5m")
    assert [message.holds for message in rounds.run()] == [True]


def test_an_edit_of_what_is_read_first_tells_what_changed_under_the_old_terms(rounds):
    rounds.watch('select "h1"', "<h1>One</h1><p>Text</p>")
    rounds.serve("<h1>Two</h1><p>Text</p>")
    rounds.edit('select "body"')
    rounds.edit('select "p"')
    alert, confirmation = rounds.run()
    assert (alert.outdated, alert.changes[0].new, confirmation.reading) == (True, "Two", "Text")
    assert story(rounds, "<h1>Three</h1><p>Text</p>", "<h1>Three</h1><p>More</p>") == [[], ["alert"]]
    assert rounds.outcomes == ["baseline", "changed", "baseline", "unchanged", "changed"]


def test_an_edit_mends_a_broken_selector_and_a_wrong_edit_ends_nothing(rounds):
    rounds.watch('select ".old"', '<p class="old">Text</p>')
    rounds.serve('<p class="new">Text</p>')
    rounds.edit('select ".nwe"')
    assert ["matches nothing" in message.failure for message in rounds.run()] == [True]
    rounds.edit('select ".new"')
    assert [message.reading for message in rounds.run()] == ["Text"]


def test_a_new_ignore_rule_silences_its_line_and_no_other(rounds):
    rounds.watch("", "<p>3 online</p><p>Open</p>")
    rounds.serve("<p>4 online</p><p>Closed</p>")
    rounds.edit('ignore "* online"')
    assert [(change.old, change.new) for change in rounds.run()[1].changes] == [("Open", "Closed")]


def test_once_ends_after_its_alert_and_says_so(rounds):
    rounds.watch("once", "<p>A</p>")
    assert (story(rounds, "<p>B</p>", "<p>C</p>"), rounds.row.state) == ([["alert", "ended"], []], "ended")


def test_credentials_that_are_refused_again_and_again_end_the_watch(rounds, monkeypatch):
    monkeypatch.setenv("PORTAL", "session=1")
    rounds.watch("using portal", "<p>Order 7731</p>")
    statuses = [401] * 5 + [500] + [403] * 9
    assert [kind for status in statuses for kind in kinds(rounds.check("No", status))] == ["failing"]
    [ended] = rounds.check("No", 401)
    assert ("“portal” were refused 10 times" in ended.reason, rounds.row.state) == (True, "ended")


def test_a_watch_that_nobody_touches_is_asked_about_once_a_year_and_keeps_running(rounds):
    rounds.watch("", "<p>A</p>")
    assert [kinds(rounds.check(after=days * DAY)) for days in (89, 1, 13)] == [[], ["question"], []]
    watches.note_interest(rounds.db, [1], rounds.now)
    assert [kinds(rounds.check(after=days * DAY)) for days in (90, 15, 349, 1)] == [["question"], [], [], ["question"]]
    assert kinds(rounds.check("<p>B</p>")) == ["alert"]


def test_an_edit_of_the_condition_proposes_afresh_what_still_holds(rounds):
    rounds.watch("when below 100 then call shop", price("120 €"))
    rounds.check(price("95 €"))
    rounds.edit("when below 98")
    rounds.run()
    assert [(draft.kind, draft.evidence.new) for draft in rounds.drafts()] == [("draft", "95 €")] * 2


def test_a_bare_dollar_sign_does_not_bridge_two_currencies(rounds):
    rounds.watch("when drops", price("CA$ 130"))
    assert (story(rounds, price("$130"), price("US$ 95")), rounds.outcomes[-1]) == ([[], []], "failed")


def test_a_bot_check_is_not_an_outage_and_a_file_stores_403_is_the_wait(rounds):
    rounds.watch("when down", "Fine")
    assert (rounds.check("Just a moment", 503, **{"cf-mitigated": "challenge"}), rounds.outcomes[-1]) == ([], "failed")
    rounds.watch("when exists", "<Error><Code>AccessDenied</Code></Error>", 403)
    assert kinds(rounds.check("<p>The report</p>")) == ["alert"]
