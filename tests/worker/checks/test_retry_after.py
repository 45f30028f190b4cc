"""A `Retry-After` applies to the URL that received it, and a delayed check is announced."""

from datetime import timedelta

from shared.tables.watches import Watch
from tests.support.checker import message_kinds
from worker.checks.throttle import MAX_HOST_PAUSE

A_DAY = {"Retry-After": "86400"}


def test_another_watch_on_the_host_pauses_for_a_minute_and_not_for_a_day(checker):
    checker.add("every 1m", checker.site.serve("/other", "<p>Other</p>"))
    checker.watch("every 1m", "<p>one</p>")
    checker.check("Slow down", 429, after=0.5, **A_DAY)
    other, throttled = checker.all_rows(Watch)
    assert other.due_at - checker.now == MAX_HOST_PAUSE
    assert throttled.due_at - checker.now == timedelta(days=1)


def test_one_429_after_another_does_not_keep_the_others_waiting(checker):
    checker.add("every 1m", checker.site.serve("/other", "<p>Other</p>"))
    checker.watch("every 1m", "<p>one</p>")
    for _ in range(5):
        checker.check("Slow down", 429, after=0.5, **A_DAY)
    assert checker.all_rows(Watch)[0].checks == 2


def test_a_delayed_check_is_announced_once_with_its_new_time(checker):
    checker.watch("every 10m", "<p>one</p>")
    [notice] = checker.check("Slow down", 429, **A_DAY)
    assert "429" in notice.text
    assert "delayed until Tue 23 Mar 09:00 UTC" in notice.text
    assert checker.check(after=24 * 60) == []


def test_a_much_longer_wait_is_announced_again(checker):
    checker.watch("every 1m", "<p>one</p>")
    assert message_kinds(checker.check("Later", 503, **{"Retry-After": "600"})) == ["remark"]
    assert message_kinds(checker.check("Later", 503, after=10, **A_DAY)) == ["remark"]


def test_a_wait_that_ends_before_the_next_scheduled_check_is_not_announced(checker):
    checker.watch("every 1h", "<p>one</p>")
    assert checker.check("Slow down", 429, **{"Retry-After": "600"}) == []
