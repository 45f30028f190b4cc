"""Conditional requests, and servers that return 304 even after a change."""

from datetime import timedelta

import pytest

from bot import watches
from tests.support.checker import message_kinds


def run_scheduled_check(checker, minutes=64):
    checker.now += timedelta(minutes=minutes)
    return checker.run()


def serve_stuck(checker, text, etag='"same"'):
    """Serve a page that returns 304 to every conditional request."""

    def respond(handler):
        if "If-None-Match" in handler.headers:
            handler.answer(304, {}, b"")
        else:
            handler.answer(200, {"Content-Type": "text/html", "ETag": etag}, f"<p>{text}</p>".encode())

    checker.site.route("/page", respond)


def validators_sent(checker):
    return [request.headers["If-None-Match"] for request in checker.site.requests]


def test_validators_are_stored_only_from_successful_checks(checker):
    checker.watch("", "<p>one</p>", ETag='"good"')
    for body, status, etag in [("", 200, '"empty"'), ("<p>Oops</p>", 500, '"error"'), ("", 304, '"good"')]:
        checker.serve(body, status, ETag=etag)
        run_scheduled_check(checker)
    assert validators_sent(checker) == [None, '"good"', '"good"', '"good"']
    assert checker.outcomes == ["baseline", "failed", "failed", "unchanged"]


def test_a_manual_check_is_unconditional_and_the_next_one_is_not(checker):
    serve_stuck(checker, "one")
    checker.watch("")
    serve_stuck(checker, "two", '"other"')
    assert run_scheduled_check(checker) == []
    assert message_kinds(checker.check()) == ["alert"]
    run_scheduled_check(checker)
    assert validators_sent(checker) == [None, '"same"', None, '"other"']


def test_304_is_trusted_for_at_most_six_hours_and_never_again_after_it_was_wrong(checker):
    serve_stuck(checker, "one")
    checker.watch("every 1h")
    serve_stuck(checker, "two")
    assert [message_kinds(run_scheduled_check(checker)) for _ in range(6)] == [[], [], [], [], [], ["alert"]]
    serve_stuck(checker, "three")
    assert message_kinds(run_scheduled_check(checker)) == ["alert"]


def test_a_daily_watch_never_trusts_304(checker):
    serve_stuck(checker, "one")
    checker.watch("daily")
    serve_stuck(checker, "two")
    assert message_kinds(run_scheduled_check(checker, 26 * 60)) == ["alert"]


@pytest.mark.parametrize("headers", [{}, {"ETag": '"one"'}])
def test_304_to_an_unconditional_request_fails_the_check(checker, headers):
    checker.watch("", "<p>one</p>", **headers)
    checker.check("", 304)
    assert checker.outcomes == ["baseline", "failed"]


def test_the_check_after_a_snooze_is_unconditional(checker):
    serve_stuck(checker, "one")
    checker.watch("")
    watches.pause_watch(checker.db, 1, checker.now + timedelta(days=2))
    serve_stuck(checker, "two")
    assert message_kinds(run_scheduled_check(checker, 49 * 60)) == ["alert"]


def test_a_304_to_an_unconditional_request_is_trusted_once_if_it_has_the_stored_etag(checker):
    checker.watch("", "<p>one</p>", ETag='"one"')
    checker.check("", 304, ETag='"one"')
    run_scheduled_check(checker)
    checker.check()
    assert checker.outcomes == ["baseline", "unchanged", "failed", "failed"]
    assert validators_sent(checker) == [None] * 4
