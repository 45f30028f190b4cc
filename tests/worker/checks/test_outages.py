"""`when down`, and conditions that become lasting after some flapping."""

import pytest

from tests.support.checker import message_kinds

SHOP = "<title>Shop</title><h1>Desk lamp</h1><p>95 €</p>"
MENU = "".join(f'<a href="/{number}">Category {number}</a>' for number in range(40))


@pytest.mark.parametrize(
    ("body", "media_type"),
    [
        ("<title>Database Error</title><h1>Error establishing a database connection</h1>", "text/html"),
        ("<h1>Database connection failed</h1>", "text/html"),
        ("<p>SQLSTATE[HY000] [2002] Connection refused</p>", "text/html"),
        ("Connection failed: Too many connections", "text/html"),
        ("<title>Shop</title><h1>We'll be back soon</h1>", "text/html"),
        ("<title>Shop</title><h1>Shop</h1><p>Error establishing a database connection</p>", "text/html"),
        (f"<title>Shop</title><nav>{MENU}</nav><main><p>Database error: no route to host</p></main>", "text/html"),
        ("<pre>Traceback (most recent call last):\n  File 'app.py', line 3\nKeyError: 'db'</pre>", "text/html"),
        ("<p>FATAL: sorry, too many clients already</p>", "text/html"),
        ("Database unavailable", "text/plain"),
        ("Unhealthy", "text/plain"),
        ('{"healthy": false, "db": "down"}', "application/json"),
        ('{"status": "fail", "checks": {"db": [{"status": "fail"}]}}', "application/json"),
        ('{"error": "could not connect to the database"}', "application/json"),
        ('{"status": "DOWN", "components": {"db": {"status": "DOWN"}}}', "application/json"),
    ],
)
def test_an_error_with_status_200_is_down(checker, body, media_type):
    checker.watch("when down", SHOP)
    [alert] = checker.check(body, **{"Content-Type": media_type})
    assert alert.changes[0].new.startswith("Down: the server answered 200 OK, but ")
    assert message_kinds(checker.check(SHOP)) == ["cleared"]


@pytest.mark.parametrize(
    "body",
    [
        "",
        "OK",
        '{"status": "ok", "errors": 0}',
        '{"job": 12, "status": "failed"}',
        "<h1>Shop status</h1><p>All systems operational</p><h2>Past incidents</h2><p>Database error</p>",
        '<div id="root"></div><script src="app.js"></script>',
        '<h1>Sign in</h1><form><input name="user"><input type="password"></form>',
        "<h1>Our blog</h1><h2>Fixing “Error establishing a database connection”</h2>" + "<p>Some advice.</p>" * 80,
    ],
)
def test_any_other_successful_response_is_up(checker, body):
    checker.watch("when down", SHOP)
    assert checker.check(body) == []
    assert checker.outcomes[-1] == "unchanged"


def test_a_bot_check_with_status_200_does_not_end_an_outage(checker):
    checker.watch("when down", SHOP)
    checker.check("Bad gateway", 502)
    assert checker.check("<title>Just a moment...</title><p>Checking your browser</p>") == []
    assert checker.outcomes[-1] == "failed"


def check_with_statuses(checker, *codes):
    return [message_kinds(checker.check(SHOP, code, after=1)) for code in codes]


def test_an_outage_after_two_short_ones_is_reported_immediately(checker):
    checker.watch("when down", SHOP)
    assert check_with_statuses(checker, 503, 200, 503, 200, 503) == [["alert"], ["cleared"]] * 2 + [["alert", "flaps"]]


def test_during_flapping_an_outage_is_reported_when_a_second_check_finds_it(checker):
    checker.watch("when down", SHOP)
    check_with_statuses(checker, 503, 200, 503, 200, 503)
    assert check_with_statuses(checker, 200, 503, 200, 503, 503, 503) == [[], [], [], [], ["alert"], []]


def test_during_flapping_a_price_that_stays_low_is_reported_with_its_current_value(checker):
    checker.watch("when below 100", "<h1>Lamp</h1><p class=price>120 €</p>")
    for price in (95, 120, 95, 120, 95, 120, 95):
        checker.check(f"<h1>Lamp</h1><p class=price>{price} €</p>", after=1)
    [alert] = checker.check("<h1>Lamp</h1><p class=price>90 €</p>", after=1)
    assert alert.changes[0].new == "90 €"


@pytest.mark.parametrize(
    ("clauses", "status", "expected_kinds"),
    [
        ("when down", 503, ["confirmation"]),
        ("when below 100", 200, ["confirmation"]),
        ('when contains "lamp"', 200, ["confirmation"]),
        ("when down", 200, []),
        ("when drops", 200, []),
        ("", 200, []),
    ],
)
def test_an_imported_watch_says_so_if_its_condition_already_holds(checker, clauses, status, expected_kinds):
    checker.add(clauses, confirm=False)
    messages = checker.check(SHOP, status)
    assert message_kinds(messages) == expected_kinds
    assert all(message.holds for message in messages)
    assert checker.check() == []
