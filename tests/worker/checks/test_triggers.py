"""When a watch alerts: conditions, flapping, edits and the end of a watch."""

import pytest

from bot import watches
from tests.support.checker import message_kinds

DAY = 24 * 60


def price(written):
    return f'<h1>Desk lamp</h1><p class="price">{written}</p>'


def feed(*titles):
    items = "".join(
        f"<item><title>{title}</title><link>https://news.example/{len(title)}</link></item>" for title in titles
    )
    return f"<rss><channel><title>News</title>{items}</channel></rss>"


def check_each(checker, *bodies, after=30):
    """Serve and check each body in turn, and return the message kinds of each check."""
    return [message_kinds(checker.check(body, after=after)) for body in bodies]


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
def test_a_condition_fires_on_becoming_true_and_rearms(checker, clauses, no, yes):
    assert checker.watch(clauses, no)[0].holds is False
    assert check_each(checker, yes, yes + " ", no, yes) == [["alert"], [], ["cleared"], ["alert"]]


def test_a_condition_that_holds_from_the_start_is_reported_only_in_the_confirmation(checker):
    [confirmation] = checker.watch("when below 100", price("95 €"))
    assert confirmation.holds is True
    assert check_each(checker, price("95 €"), price("90 €")) == [[], []]


def test_when_drops_reports_each_drop_with_its_percentage_and_nothing_else(checker):
    checker.watch("when drops", price("1.349,00 €"))
    [alert] = checker.check(price("1.289,00 €"))
    assert alert.changes[0].old == "1.349,00 €"
    assert alert.changes[0].new == "1.289,00 €"
    assert alert.percent == -4.4
    assert check_each(checker, price("€1289") + "<p>12 are viewing</p>", price("1.300 €"), price("1.299 €")) == [
        [],
        [],
        ["alert"],
    ]


@pytest.mark.parametrize("written", ["Preis auf Anfrage", "$49.00", "ab 49 €/Monat", ""])
def test_a_price_that_cannot_be_compared_is_a_failure_and_not_a_drop(checker, written):
    checker.watch('select ".price" when below 1000', price("1.349,00 €"))
    assert check_each(checker, price(written), price("1.349,00 €")) == [[], []]
    assert checker.outcomes == ["baseline", "failed", "unchanged"]


def test_a_limit_in_another_currency_is_refused_at_the_start(checker):
    [ended] = checker.watch('select ".price" when below 100 EUR', price("£95"))
    assert ended.started is False
    assert "the condition is in EUR" in ended.reason


def test_a_single_spike_does_not_alert(checker):
    checker.watch("depth > 5k for 10 min", '{"depth": 10}')
    depths = [
        '{"depth": 6000}',
        '{"depth": 10}',
        '{"depth": 6000}',
        '{"depth": 7000}',
        '{"depth": 7000}',
        '{"depth": 8000}',
    ]
    assert check_each(checker, *depths, after=5) == [[], [], [], [], ["alert"], []]


def test_when_down_alerts_on_a_503_but_not_on_a_429(checker):
    checker.watch("when down every 2m", "<p>Fine</p>")
    assert "503 Service Unavailable" in checker.check("", 503, after=2)[0].changes[0].new
    assert checker.check("", 502, after=2) == []
    assert (checker.watch_row.due_at - checker.now).seconds < 130
    assert checker.check("", 429, after=2) == []
    [cleared] = checker.check("<p>Fine</p>", after=10)
    assert cleared.kind == "cleared"
    assert (cleared.at - cleared.since).seconds == 14 * 60
    checker.site.route("/page", lambda handler: None)
    assert message_kinds(checker.check(after=60)) == ["alert"]
    assert checker.outcomes == ["baseline", "changed", "unchanged", "failed", "changed", "changed"]


def test_a_health_check_that_says_down_with_a_503_meets_its_condition_but_an_error_page_does_not(checker):
    checker.watch('when status != "ok"', '{"status": "ok"}')
    assert [checker.check(body, 503) for body in ("<h1>Bad Gateway</h1>", '{"error": "busy"}')] == [[], []]
    assert checker.check('{"status": "down"}', 503)[-1].changes[0].new == "down"
    assert message_kinds(checker.check('{"status": "ok"}')) == ["cleared"]


def test_keywords_filter_a_feeds_new_items(checker):
    [confirmation] = checker.watch('when contains "RAG"', feed("RAG at scale", "Cheap storage"))
    assert "Of its 2 items, 1 would match" in confirmation.reading
    assert confirmation.holds is False
    [alert] = checker.check(feed("Average RAG latency", "On the average case", "RAG at scale"))
    assert [change.title for change in alert.changes] == ["Average RAG latency"]


def test_each_new_item_gets_its_own_draft(checker):
    checker.watch("then call shop", feed("One"))
    assert checker.drafts() == []
    assert checker.check(feed("Three", "Four", "One")) == []
    drafts = checker.drafts()
    assert sorted(draft.action.payload["link"] for draft in drafts) == [
        "https://news.example/4",
        "https://news.example/5",
    ]
    assert drafts[0].subject != drafts[1].subject


def test_a_flapping_value_is_reported_four_times_and_then_summarised(checker):
    checker.watch("", '{"status": "ok"}')
    flips = ['{"status": "degraded"}', '{"status": "ok"}'] * 4 + ['{"status": "degraded"}']
    assert check_each(checker, *flips, after=2) == [["alert"]] * 3 + [["alert", "flaps"]] + [[]] * 5
    assert checker.check(after=14) == []
    alert, settled = checker.check(after=1)
    assert alert.changes[0].new == "degraded"
    assert settled.flips == 5
    assert checker.check(after=60) == []


def test_a_new_value_is_reported_during_flapping_and_slow_changes_never_flap(checker):
    checker.watch("", "<p>A</p>")
    assert check_each(checker, *["<p>B</p>", "<p>A</p>"] * 4) == [["alert"]] * 8
    check_each(checker, *["<p>B</p>", "<p>A</p>"] * 3, after=1)
    assert check_each(checker, "<p>B</p>", "<p>C</p>", after=1) == [[], ["alert"]]
    assert message_kinds(checker.check(after=20)) == ["settled"]


@pytest.mark.parametrize(("last", "expected_kinds"), [(503, ["alert", "settled"]), (200, ["settled"])])
def test_a_condition_that_flaps_ends_with_the_state_it_settles_in(checker, last, expected_kinds):
    checker.watch("when down", "Fine")
    statuses = [503, 200, 503, 200, 503, 200, 503, 200, last]
    kinds = [kind for status in statuses for kind in message_kinds(checker.check("Body", status, after=1))]
    assert kinds == ["alert", "cleared", "alert", "cleared", "alert", "flaps"]
    assert message_kinds(checker.check(after=15)) == expected_kinds


def test_the_first_change_after_an_edit_is_tested_against_the_new_condition(checker):
    checker.watch("when below 100", price("120 €"))
    checker.serve(price("105 €"))
    checker.edit("when below 110")
    confirmation, alert = checker.run()
    assert confirmation.edited is True
    assert alert.changes[0].old == "120 €"
    assert alert.changes[0].new == "105 €"
    checker.edit("every 5m")
    assert [message.holds for message in checker.run()] == [True]


def test_an_edit_of_the_selector_first_reports_what_changed_under_the_old_one(checker):
    checker.watch('select "h1"', "<h1>One</h1><p>Text</p>")
    checker.serve("<h1>Two</h1><p>Text</p>")
    checker.edit('select "body"')
    checker.edit('select "p"')
    alert, confirmation = checker.run()
    assert alert.outdated is True
    assert alert.changes[0].new == "Two"
    assert confirmation.reading == "Text"
    assert check_each(checker, "<h1>Three</h1><p>Text</p>", "<h1>Three</h1><p>More</p>") == [[], ["alert"]]
    assert checker.outcomes == ["baseline", "changed", "baseline", "unchanged", "changed"]


def test_an_edit_fixes_a_broken_selector_and_a_wrong_edit_does_not_end_the_watch(checker):
    checker.watch('select ".old"', '<p class="old">Text</p>')
    checker.serve('<p class="new">Text</p>')
    checker.edit('select ".nwe"')
    [confirmation] = checker.run()
    assert "matches nothing" in confirmation.failure
    checker.edit('select ".new"')
    assert [message.reading for message in checker.run()] == ["Text"]


def test_a_new_ignore_rule_silences_its_line_and_no_other(checker):
    checker.watch("", "<p>3 online</p><p>Open</p>")
    checker.serve("<p>4 online</p><p>Closed</p>")
    checker.edit('ignore "* online"')
    assert [(change.old, change.new) for change in checker.run()[1].changes] == [("Open", "Closed")]


def test_once_ends_after_its_alert_and_says_so(checker):
    checker.watch("once", "<p>A</p>")
    assert check_each(checker, "<p>B</p>", "<p>C</p>") == [["alert", "ended"], []]
    assert checker.watch_row.state == "ended"


def test_repeatedly_refused_credentials_end_the_watch(checker, monkeypatch):
    monkeypatch.setenv("PORTAL", "session=1")
    checker.watch("using portal", "<p>Order 7731</p>")
    statuses = [401] * 5 + [500] + [403] * 9
    assert [kind for status in statuses for kind in message_kinds(checker.check("No", status))] == ["failing"]
    [ended] = checker.check("No", 401)
    assert "“portal” were refused 10 times" in ended.reason
    assert checker.watch_row.state == "ended"


def test_an_idle_watch_prompts_a_question_once_a_year_and_keeps_running(checker):
    checker.watch("", "<p>A</p>")
    assert [message_kinds(checker.check(after=days * DAY)) for days in (89, 1, 13)] == [[], ["question"], []]
    watches.record_interest(checker.db, [1], checker.now)
    assert [message_kinds(checker.check(after=days * DAY)) for days in (90, 15, 349, 1)] == [
        ["question"],
        [],
        [],
        ["question"],
    ]
    assert message_kinds(checker.check("<p>B</p>")) == ["alert"]


def test_an_edit_of_the_condition_proposes_again_if_it_still_holds(checker):
    checker.watch("when below 100 then call shop", price("120 €"))
    checker.check(price("95 €"))
    checker.edit("when below 98")
    checker.run()
    assert [(draft.kind, draft.evidence.new) for draft in checker.drafts()] == [("draft", "95 €")] * 2


def test_a_bare_dollar_sign_does_not_make_two_currencies_comparable(checker):
    checker.watch("when drops", price("CA$ 130"))
    assert check_each(checker, price("$130"), price("US$ 95")) == [[], []]
    assert checker.outcomes[-1] == "failed"


def test_a_bot_check_is_not_an_outage_and_a_file_stores_403_means_not_there_yet(checker):
    checker.watch("when down", "Fine")
    assert checker.check("Just a moment", 503, **{"cf-mitigated": "challenge"}) == []
    assert checker.outcomes[-1] == "failed"
    checker.watch("when exists", "<Error><Code>AccessDenied</Code></Error>", 403)
    assert message_kinds(checker.check("<p>The report</p>")) == ["alert"]
