from datetime import timedelta

from shared.jobs.backoff import backoff_seconds, poll_interval


def test_backoff_grows_by_its_factor_up_to_its_limit():
    assert [backoff_seconds(failures, max_seconds=10) for failures in range(6)] == [1, 2, 4, 8, 10, 10]
    assert [backoff_seconds(failures, 960, initial=15, factor=4) for failures in range(5)] == [15, 60, 240, 960, 960]


def test_very_many_failures_do_not_overflow():
    assert backoff_seconds(10**6, max_seconds=30, initial=0.25) == 30


def test_the_poll_interval_is_a_fraction_of_the_wait_within_its_limits():
    limits = timedelta(seconds=5), timedelta(seconds=60)
    intervals = [poll_interval(timedelta(seconds=waited), 2, *limits) for waited in (-10, 0, 40, 1000)]
    assert [interval.total_seconds() for interval in intervals] == [5, 5, 20, 60]
