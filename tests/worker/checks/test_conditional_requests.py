"""Conditional requests, and servers that answer 304 whatever has changed."""

from datetime import timedelta

import pytest

from bot import watches
from tests.support.checker import message_kinds


def scheduled(checker, minutes=64):
    checker.now += timedelta(minutes=minutes)
    return checker.run()


def serve_stuck(checker, text, etag='"same"'):
    """Answers 304 to every conditional request."""

    def answer(handler):
        if "If-None-Match" in handler.headers:
            handler.answer(304, {}, b"")
        else:
            handler.answer(200, {"Content-Type": "text/html", "ETag": etag}, f"<p>{text}</p>".encode())

    checker.site.route("/page", answer)


def validators_sent(checker):
    return [seen.headers["If-None-Match"] for seen in checker.site.requests]


def test_validators_come_only_from_good_answers(checker):
    checker.watch("", "<p>one</p>", ETag='"good"')
    for body, status, etag in [("", 200, '"empty"'), ("<p>Oops</p>", 500, '"error"'), ("", 304, '"good"')]:
        checker.serve(body, status, ETag=etag)
        scheduled(checker)
    assert validators_sent(checker) == [None, '"good"', '"good"', '"good"']
    assert checker.outcomes == ["baseline", "failed", "failed", "unchanged"]


def test_a_check_by_hand_is_unconditional_and_the_next_one_is_not(checker):
    serve_stuck(checker, "one")
    checker.watch("")
    serve_stuck(checker, "two", '"other"')
    assert scheduled(checker) == []
    assert message_kinds(checker.check()) == ["alert"]
    scheduled(checker)
    assert validators_sent(checker) == [None, '"same"', None, '"other"']


def test_304_is_believed_for_six_hours_at_most_and_never_again_once_it_was_wrong(checker):
    serve_stuck(checker, "one")
    checker.watch("every 1h")
    serve_stuck(checker, "two")
    assert [message_kinds(scheduled(checker)) for _ in range(6)] == [[], [], [], [], [], ["alert"]]
    serve_stuck(checker, "three")
    assert message_kinds(scheduled(checker)) == ["alert"]


def test_a_daily_watch_never_believes_304(checker):
    serve_stuck(checker, "one")
    checker.watch("daily")
    serve_stuck(checker, "two")
    assert message_kinds(scheduled(checker, 26 * 60)) == ["alert"]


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
    assert message_kinds(scheduled(checker, 49 * 60)) == ["alert"]


def test_an_unasked_304_with_the_stored_etag_is_believed_once(checker):
    checker.watch("", "<p>one</p>", ETag='"one"')
    checker.check("", 304, ETag='"one"')
    scheduled(checker)
    checker.check()
    assert checker.outcomes == ["baseline", "unchanged", "failed", "failed"]
    assert validators_sent(checker) == [None] * 4
