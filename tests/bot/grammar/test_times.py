"""Parsing points in time, schedules and time zones."""

from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from bot.grammar.parser import parse_datetime, parse_schedule
from shared.errors import UserError
from tests.support.sentences import NOW, ZONE

DATETIMES = {
    "2027-01-18 10:40:00": ["30m", "for half an hour", "in 30 minutes", "until 10:40"],
    "2027-01-18 11:40:00": ["1h30m", "1.5 hours", "1,5h", "for 1 hour and 30 min"],
    "2027-01-18 12:10:00": ["for 2 hours", "two hours"],
    "2027-01-18 17:00:00": ["until 5pm", "today at 17", "5 p.m. today", "monday 17:00", "until 10am CT"],
    "2027-01-19 09:00:00": ["tomorrow 9am", "until 9am", "tues at 9", "9 Uhr on Tuesday", "2027-01-19T08:00Z"],
    "2027-01-19 23:59:59": ["until tues", "Tomorrow.", "tuesday midnight"],
    "2027-01-25 23:59:59": ["until monday", "next mon"],
    "2027-02-03 23:59:59": ["03.02.", "3.2.27", "3 Feb", "3. Feb. 2027", "Feb 3rd, 2027", "2027-02-03", "Wed, 3 Feb"],
    "2027-02-03 17:30:00": ["2027-02-03 17:30", "2027-02-03 5:30pm", "the 3rd of february at 17.30", "03.02. 17:30"],
    "2027-02-13 23:59:59": ["13/02", "2/13/2027"],
    "2028-01-03 23:59:59": ["3 Jan"],
    "2028-02-29 23:59:59": ["29 Feb"],
}  # fmt: skip
SCHEDULES = {
    "every 10 minutes": ["every 10m", "Every 10 Min.", "each ten minutes", "6 times an hour"],
    "every minute": ["every 1m", "every minute", "every 60s"],
    "every hour": ["hourly", "every hour", "once an hour"],
    "every 12 hours": ["twice a day"],
    "every day": ["daily", "every day", "every 24h"],
    "every 2 weeks": ["every other week"],
    "every weekday at 09:00": ["every weekday at 9am", "weekdays 9:00", "Mon–Fri 9am", "at 9 workdays", "mon to fri"],
    "every Monday at 07:00": ["mondays 7 Uhr", "weekly on Monday at 7", "mon 7am", 'cron "0 7 * * 1"'],
    "every day at 09:30 and 17:00": ["daily at 9:30 and 17:00", "every day at 5pm, 9.30am", "9:30 and 17:00"],
    "every day at 00:00 and 12:00": ["daily at 12am and 12pm", "daily at noon and midnight"],
    "every Tuesday and Thursday at 16:00": ["tuesdays, thu at 4pm", "every tue, every thurs 16:00", "tue/thu 4pm"],
    "every Monday, Friday, Saturday and Sunday at 09:00": ["fri-mon"],
    "every weekend at 10:00": ["weekends at 10", "sat & sun 10am"],
    "every month on day 15 at 09:00": ["monthly on the 15th"],
    "cron “0 * * * *”": ['cron "@hourly"'],
    "cron “*/5 9-17 * * MON-FRI”": ["cron “*/5 9–17 * * mon-fri”"],
    "adaptive 1 minute to 1 day": ["adaptive 1m to 1d", "adaptive 1m-1d", "adaptive between 1 min and 1 day"],
    "adaptive 5 minutes to 1 day": ["adaptive"],
}  # fmt: skip


def local_time(text, **options):
    return f"{parse_datetime(text, NOW, ZONE, **options).astimezone(ZoneInfo(ZONE)):%Y-%m-%d %H:%M:%S}"


@pytest.mark.parametrize(
    ("typed", "expected"), [(typed, expected) for expected, spellings in DATETIMES.items() for typed in spellings]
)
def test_a_time_is_parsed_in_the_users_time_zone(typed, expected):
    assert local_time(typed) == expected


def test_a_pause_ends_when_its_day_begins():
    assert local_time("until tues", start_of_day=True) == "2027-01-19 00:00:00"
    assert local_time("until tues 9am", start_of_day=True) == "2027-01-19 09:00:00"


def test_tomorrow_at_nine_is_nine_after_the_clocks_change():
    eve = datetime.fromisoformat("2027-03-27T12:00Z")
    assert parse_datetime("tomorrow 9am", eve, ZONE).isoformat() == "2027-03-28T07:00:00+00:00"


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("03/02", "could be 3 February or 2 March"),
        ("2026-12-01", "already past"),
        ("today 9am", "already past"),
        ("0m", "already past"),
        ("31 Feb", "not in the calendar"),
        ("2027-13-01 10:00", "not in the calendar"),
        ("Tue 3 Feb", "does not fall on that day"),
        ("25:00", "not a time of day"),
        ("13pm", "not a time of day"),
        ("999 years", "100 years"),
        ("tomorow", "Did you mean “tomorrow”?"),
        ("30", "“30”"),
        ("", "Write a time like"),
    ],
)
def test_an_unclear_or_past_time_is_refused(typed, cause):
    with pytest.raises(UserError, match=cause):
        local_time(typed)


@pytest.mark.parametrize(
    ("typed", "expected"), [(typed, expected) for expected, spellings in SCHEDULES.items() for typed in spellings]
)
def test_a_schedule_is_parsed_in_all_its_spellings(typed, expected):
    schedule, zone = parse_schedule(typed, ZONE)
    assert str(schedule) == expected
    assert zone == ZONE


@pytest.mark.parametrize(
    ("typed", "zone"),
    {
        "CT": "America/Chicago",
        "cet": "Europe/Berlin",
        "UTC": "UTC",
        "UTC+2": "Etc/GMT-2",
        "america/new_york": "America/New_York",
        "(Los Angeles time)": "America/Los_Angeles",
        "in London": "Europe/London",
        "timezone Japan": "Japan",
    }.items(),
)
def test_a_schedule_may_name_its_zone(typed, zone):
    assert parse_schedule(f"mon-fri 8:30 {typed}", "Asia/Tokyo")[1] == zone
