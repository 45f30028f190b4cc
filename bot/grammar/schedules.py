"""Parse schedules: intervals, calendar times, cron expressions and adaptive ranges."""

import re
from datetime import time

from pydantic import ValidationError

from bot.grammar.datetimes import WEEKDAY, read_duration, read_time_of_day, read_time_unit, weekday_number
from bot.grammar.reader import QUOTED, NoMatch, TokenReader
from bot.grammar.tokens import Token
from shared.errors import UserError
from shared.schedules import (
    MAX_CRON_EXPRESSIONS,
    MAX_INTERVAL,
    MIN_INTERVAL,
    SECONDS_PER_UNIT,
    AdaptiveSchedule,
    CalendarSchedule,
    IntervalSchedule,
    Schedule,
    format_duration,
)
from shared.text import shorten

DEFAULT_TIME = time(9)  # for days that are named without a time

_ADVERBS = {"hourly": SECONDS_PER_UNIT["hour"], "daily": SECONDS_PER_UNIT["day"], "weekly": SECONDS_PER_UNIT["week"]}
_CRON_ALIASES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_EVERY = "(?:every|each)"
_AND = "(?:, and|and|,|&)"
_RANGE = rf"{WEEKDAY}s?(?:(?: ?[-–] ?| to | through | thru ){WEEKDAY}s?)?"
_DAYS = rf"(?:week ?days?|work(?:ing )?days?|business days?|weekends?|{_RANGE})"
_DATE = r"on (?:day |the )?(\d\d?)(?:st|nd|rd|th)?"


def read_schedule(reader: TokenReader, alone: bool = False) -> Schedule:
    """Read a schedule. Pass `alone` if the text can only be a schedule: `friday 4pm` and `9am` then repeat."""
    for read in (_read_cron, _read_adaptive):
        if schedule := reader.attempt(read):
            return schedule
    return reader.attempt(_read_calendar, alone) or IntervalSchedule(seconds=_checked_interval(_read_interval(reader)))


def _read_interval(reader: TokenReader) -> int:
    if match := reader.accept("|".join(_ADVERBS)):
        return _ADVERBS[match[0].strip()]
    if match := reader.accept(r"(?:once|(twice)|([1-9]\d{0,3}) ?(?:times|x)) (?:an?|per)"):
        return read_time_unit(reader) // int(match[2] or (2 if match[1] else 1))
    reader.expect(_EVERY)
    return reader.attempt(read_time_unit) or read_duration(reader)


def _checked_interval(seconds: int) -> int:
    if seconds < MIN_INTERVAL:
        raise UserError(
            f"That is too often: the shortest interval is {format_duration(MIN_INTERVAL)}. Write `every 1m`."
        )
    if seconds > MAX_INTERVAL:
        raise UserError(f"That is too infrequent: the longest interval is {format_duration(MAX_INTERVAL)}.")
    return seconds


def _read_adaptive(reader: TokenReader) -> Schedule:
    reader.expect("adaptive(?:ly)?")
    if not reader.accept("from|between") and not reader.peek(r"\d\S*"):
        return AdaptiveSchedule(fastest=5 * SECONDS_PER_UNIT["minute"], slowest=SECONDS_PER_UNIT["day"])
    if joined := reader.accept(r"(\w+)(?:[-–]|\.\.)(\w+)"):
        bounds = [read_duration(TokenReader([Token("word", bound)])) for bound in joined.groups()]
    else:
        bounds = [read_duration(reader, single=True)]
        reader.expect("to|and|-|→")
        bounds.append(read_duration(reader))
    return AdaptiveSchedule(fastest=_checked_interval(min(bounds)), slowest=_checked_interval(max(bounds)))


def _read_cron(reader: TokenReader) -> Schedule:
    expressions = [reader.expect_token(f"cron {QUOTED}").text]
    while reader.peek(f"and cron {QUOTED}"):
        expressions.append(reader.expect_token(f"and cron {QUOTED}").text)
    if len(expressions) > MAX_CRON_EXPRESSIONS:
        raise UserError(f"A schedule takes {MAX_CRON_EXPRESSIONS} cron expressions at most.")
    checked: list[str] = []
    for typed in expressions:
        try:
            checked += CalendarSchedule(
                cron=(_CRON_ALIASES.get(typed.strip().lower(), re.sub("[–—]", "-", typed)),)
            ).cron
        except ValidationError as error:
            cause = error.errors()[0].get("ctx", {}).get("error", "is too long")
            example = 'Write it like `cron "0 9 * * 1-5"`.'
            raise UserError(f"The cron expression “{shorten(typed, 60)}” {cause}. {example}") from None
    return CalendarSchedule(cron=tuple(checked))


def _read_calendar(reader: TokenReader, alone: bool) -> Schedule:
    start = reader.position
    date = None
    days: list[int] = []
    times = reader.attempt(_read_times)
    if reader.accept(f"monthly|{_EVERY} month"):
        date = int(match[1]) if (match := reader.accept(_DATE)) else 1
    elif not reader.accept(f"daily|everyday|{_EVERY} day"):
        reader.accept(f"(?:weekly|{_EVERY} week)(?= on )|{_EVERY}")
        days = reader.attempt(_read_weekdays) or []
        repeats = re.search(
            r"every|each|weekly|days|ends|[a-z] ?[-–] ?[a-z]| to | thr", reader.typed_text(start).lower()
        )
        on_weekdays = days and (repeats or alone)
        only_times = alone and times and not repeats
        if not (on_weekdays or only_times):
            raise NoMatch
    times = times or reader.attempt(_read_times)
    if not (times or days or date is not None):
        raise NoMatch
    if date is not None and not 1 <= date <= 31:
        raise UserError(f"No month has a day {date}.")
    if len(times or ()) > MAX_CRON_EXPRESSIONS:
        raise UserError(
            f"A schedule takes {MAX_CRON_EXPRESSIONS} times of day at most. Use an interval, such as `every 30m`."
        )
    return CalendarSchedule.at([(at.hour, at.minute) for at in times or [DEFAULT_TIME]], days, date)


def _read_weekdays(reader: TokenReader) -> list[int]:
    reader.accept("on")
    text = reader.expect(rf"{_DAYS}(?:(?: {_AND}(?: every)? | |/){_DAYS}){{0,6}}")[0]
    days: list[int] = []
    for part in re.findall(_DAYS, text):
        if part.startswith(("week", "work", "business")):
            days += (6, 7) if "end" in part else range(1, 6)
        else:
            bounds = [weekday_number(name) for name in re.findall(rf"\b{WEEKDAY}(?=s?\b)", part)]
            days += ((bounds[0] - 1 + step) % 7 + 1 for step in range((bounds[-1] - bounds[0]) % 7 + 1))
    return days


def _read_times(reader: TokenReader) -> list[time]:
    bare = bool(reader.accept("(?:, )?(?:at|@|um)"))
    times = [read_time_of_day(reader, bare)]
    while len(times) <= MAX_CRON_EXPRESSIONS and (next_time := reader.attempt(_read_next_time, bare)):
        times.append(next_time)
    return times


def _read_next_time(reader: TokenReader, bare: bool) -> time:
    reader.expect(f"{_AND}(?: at)?")
    return read_time_of_day(reader, bare)
