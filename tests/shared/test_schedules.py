from datetime import UTC, datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import TypeAdapter, ValidationError

from shared.schedules import (
    AdaptiveSchedule,
    CalendarSchedule,
    IntervalSchedule,
    Schedule,
    adapt_interval,
    next_check_time,
)

NOW = datetime(2027, 3, 22, 8, 10, tzinfo=UTC)
# In Santiago and Havana the clocks change at midnight, and on Lord Howe by half an hour.
CLOCK_CHANGES = [
    (zone, datetime.fromisoformat(day).replace(tzinfo=ZoneInfo(zone)))
    for zone, days in {
        "Europe/Berlin": ("2027-03-28", "2027-10-31"),
        "America/Chicago": ("2027-03-14", "2027-11-07"),
        "Australia/Melbourne": ("2027-04-04", "2027-10-03"),
        "Australia/Lord_Howe": ("2027-04-04", "2027-10-03"),
        "America/Santiago": ("2027-04-04", "2027-09-05"),
        "America/Havana": ("2027-03-14", "2027-11-07"),
    }.items()
    for day in days
]


def check_times(schedule, zone, now, count):
    return [now := next_check_time(schedule, zone, now) for _ in range(count)]


def berlin_times(cron, start, count):
    times = check_times(CalendarSchedule(cron=(cron,)), "Europe/Berlin", datetime.fromisoformat(start), count)
    return [f"{at.astimezone(ZoneInfo('Europe/Berlin')):%a %H:%M %Z}" for at in times]


def test_a_schedule_keeps_its_local_time_when_the_clocks_change():
    assert berlin_times("0 9 * * 1-5", "2027-03-26T07:00Z", 2) == ["Fri 09:00 CET", "Mon 09:00 CEST"]


def test_a_skipped_time_runs_when_the_clocks_jump():
    assert berlin_times("30 2 * * *", "2027-03-27T12:00Z", 2) == ["Sun 03:00 CEST", "Mon 02:30 CEST"]
    assert berlin_times("*/20 2 * * *", "2027-03-27T12:00Z", 2) == ["Sun 03:00 CEST", "Mon 02:00 CEST"]


def test_a_repeated_time_runs_once():
    assert berlin_times("30 2 * * *", "2027-10-30T12:00Z", 2) == ["Sun 02:30 CEST", "Mon 02:30 CET"]
    assert berlin_times("30 2 * * *", "2027-10-31T01:10Z", 1) == ["Mon 02:30 CET"]


@pytest.mark.parametrize(("zone", "change"), CLOCK_CHANGES)
def test_an_hourly_expression_has_no_gap_when_the_clocks_change(zone, change):
    times = check_times(CalendarSchedule(cron=("*/15 * * * *",)), zone, change - timedelta(hours=3), 40)
    assert {later - earlier for earlier, later in pairwise(times)} == {timedelta(minutes=15)}


@settings(max_examples=300)
@given(
    st.sampled_from(CLOCK_CHANGES), st.sampled_from([0, 1, 2, 3, 9, 23]), st.integers(0, 59), st.integers(0, 4 * 86_400)
)
def test_a_daily_time_runs_once_a_day_from_any_starting_point(change, hour, minute, offset):
    zone, day = change
    schedule = CalendarSchedule.at([(hour, minute)])
    start = (day - timedelta(days=2, seconds=1)).astimezone(UTC)
    times = check_times(schedule, zone, start, 6)
    for index, at in enumerate(times):
        expected = (day + timedelta(days=index - 2)).replace(hour=hour, minute=minute, tzinfo=None)
        before, shown = (time.astimezone(day.tzinfo).replace(tzinfo=None) for time in (at - timedelta(seconds=1), at))
        assert shown == expected or before < expected < shown
    query_time = start + timedelta(seconds=offset)
    assert next_check_time(schedule, zone, query_time) == min(at for at in times if at > query_time)


def test_several_expressions_are_interleaved():
    times = check_times(CalendarSchedule.at([(17, 0), (9, 30)]), "UTC", NOW, 3)
    assert [f"{at:%d %H:%M}" for at in times] == ["22 09:30", "22 17:00", "23 09:30"]


@given(st.integers(60, 366 * 86_400), st.floats(0, 1))
def test_jitter_is_within_five_per_cent_and_never_below_a_minute(seconds, chance):
    waited = (
        next_check_time(IntervalSchedule(seconds=seconds), "Asia/Tokyo", NOW, rand=lambda: chance) - NOW
    ).total_seconds()
    assert max(60, seconds * 0.95) - 0.001 <= waited <= seconds * 1.05 + 0.001


def test_jittered_intervals_use_elapsed_time_across_a_clock_change():
    eve = datetime(2027, 3, 27, 12, tzinfo=ZoneInfo("Europe/Berlin"))
    times = [
        next_check_time(IntervalSchedule(seconds=86_400), "UTC", eve, rand=lambda chance=chance: chance) - eve
        for chance in (0, 0.5, 1)
    ]
    assert [wait.total_seconds() for wait in times] == [82_080, 86_400, 90_720]


def test_an_adaptive_watch_slows_down_when_quiet_and_speeds_up_after_a_change():
    schedule = AdaptiveSchedule(fastest=60, slowest=300)
    interval = None
    assert [interval := adapt_interval(schedule, interval, changed=False) for _ in range(5)] == [90, 135, 203, 300, 300]
    assert adapt_interval(schedule, interval, changed=True) == 60
    waits = [next_check_time(schedule, "UTC", NOW, interval, lambda: 0.5) - NOW for interval in (None, 135, 9_999)]
    assert [wait.seconds for wait in waits] == [60, 135, 300]


@pytest.mark.parametrize(
    ("schedule", "wait"), [(IntervalSchedule(seconds=600), 600), (CalendarSchedule.at([(9, 0)]), 3000)]
)
def test_other_schedules_never_adapt(schedule, wait):
    assert adapt_interval(schedule, 120, changed=True) is None
    assert (next_check_time(schedule, "UTC", NOW, 120, lambda: 0.5) - NOW).seconds == wait


@pytest.mark.parametrize(
    ("schedule", "words"),
    [
        (IntervalSchedule(seconds=3600), "every hour"),
        (IntervalSchedule(seconds=5400), "every 90 minutes"),
        (AdaptiveSchedule(fastest=60, slowest=86_400), "adaptive 1 minute to 1 day"),
        (CalendarSchedule(cron=("0 9 * * 1-5",)), "every weekday at 09:00"),
        (CalendarSchedule(cron=("0 9,17 * * 0",)), "every Sunday at 09:00 and 17:00"),
        (CalendarSchedule.at([(9, 30), (17, 0)]), "every day at 09:30 and 17:00"),
        (CalendarSchedule.at([(7, 0)], [5, 1, 3]), "every Monday, Wednesday and Friday at 07:00"),
        (CalendarSchedule.at([(7, 0)], date=15), "every month on day 15 at 07:00"),
        (CalendarSchedule(cron=("*/5  9-17 * * mon",)), "cron “*/5 9-17 * * MON”"),
    ],
)
def test_a_schedule_is_formatted_and_round_trips_through_json(schedule, words):
    assert str(schedule) == words
    assert TypeAdapter(Schedule).validate_json(schedule.model_dump_json()) == schedule


@pytest.mark.parametrize(
    ("cron", "cause"),
    [
        ("61 * * * *", "bad minute"),
        ("* * * * * *", "five fields"),
        ("0 0 30 2 *", "bad day of month"),
        ("0 0 * * 5L/2", "bad day of week"),
        ("0 0 */31 * 1#2", "never matches"),
    ],
)
def test_a_wrong_cron_expression_is_refused(cron, cause):
    with pytest.raises(ValidationError, match=cause):
        CalendarSchedule(cron=(cron,))


def test_intervals_out_of_bounds_are_refused():
    with pytest.raises(ValidationError, match="60"):
        IntervalSchedule(seconds=59)
    with pytest.raises(ValidationError, match="shorter interval comes first"):
        AdaptiveSchedule(fastest=120, slowest=60)
