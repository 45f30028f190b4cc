"""Conditional requests, and servers that answer 304 whatever has changed."""

from datetime import timedelta

import pytest

from bot import watches
from tests.support.rounds import kinds


def scheduled(rounds, minutes=64):
    rounds.now += timedelta(minutes=minutes)
    return rounds.run()


def serve_stuck(rounds, text, etag='"same"'):
    """Answers 304 to every conditional request."""

    def answer(handler):
        if "If-None-Match" in handler.headers:
            handler.answer(304, {}, b"")
        else:
            handler.answer(200, {"Content-Type": "text/html", "ETag": etag}, f"<p>{text}</p>".encode())

    rounds.site.route("/page", answer)


def validators_sent(rounds):
    return [seen.headers["If-None-Match"] for seen in rounds.site.requests]


def test_validators_come_only_from_good_answers(rounds):
    rounds.watch("", "<p>one</p>", ETag='"good"')
    for body, status, etag in [("", 200, '"empty"'), ("<p>Oops</p>", 500, '"error"'), ("", 304, '"good"')]:
        rounds.serve(body, status, ETag=etag)
        scheduled(rounds)
    assert validators_sent(rounds) == [None, '"good"', '"good"', '"good"']
    assert rounds.outcomes == ["baseline", "failed", "failed", "unchanged"]


def test_a_check_by_hand_is_unconditional_and_the_next_one_is_not(rounds):
    serve_stuck(rounds, "one")
    rounds.watch("")
    serve_stuck(rounds, "two", '"other"')
    assert scheduled(rounds) == []
    assert kinds(rounds.check()) == ["alert"]
    scheduled(rounds)
    assert validators_sent(rounds) == [None, '"same"', None, '"other"']


def test_304_is_believed_for_six_hours_at_most_and_never_again_once_it_was_wrong(rounds):
    serve_stuck(rounds, "one")
    rounds.watch("every 1h")
    serve_stuck(rounds, "two")
    assert [kinds(scheduled(rounds)) for _ in range(6)] == [[], [], [], [], [], ["alert"]]
    serve_stuck(rounds, "three")
    assert kinds(scheduled(rounds)) == ["alert"]


def test_a_daily_watch_never_believes_304(rounds):
    serve_stuck(rounds, "one")
    rounds.watch("daily")
    serve_stuck(rounds, "two")
    assert kinds(scheduled(rounds, 26 * 60)) == ["alert"]


@pytest.mark.parametrize("headers", [{}, {"ETag": '"one"'}])
def test_304_to_an_unconditional_request_fails_the_check(rounds, headers):
    rounds.watch("", "<p>one</p>", **headers)
    rounds.check("", 304)
    assert rounds.outcomes == ["baseline", "failed"]


def test_the_check_after_a_snooze_is_unconditional(rounds):
    serve_stuck(rounds, "one")
    rounds.watch("")
    watches.pause(rounds.db, 1, rounds.now + timedelta(days=2))
    serve_stuck(rounds, "two")
    assert kinds(scheduled(rounds, 49 * 60)) == ["alert"]


def test_an_unasked_304_with_the_stored_etag_is_believed_once(rounds):
    rounds.watch("", "<p>one</p>", ETag='"one"')
    rounds.check("", 304, ETag='"one"')
    scheduled(rounds)
    rounds.check()
    assert rounds.outcomes == ["baseline", "unchanged", "failed", "failed"]
    assert validators_sent(rounds) == [None] * 4
