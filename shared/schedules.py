"""The three kinds of schedule (interval, calendar and adaptive), and the time of a watch's next check."""

import random
import re
from collections.abc import Callable, Iterable
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from math import ceil
from typing import Annotated, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import Field, field_validator, model_validator

from shared.values import Value

SECONDS_PER_UNIT = {"week": 604_800, "day": 86_400, "hour": 3_600, "minute": 60, "second": 1}
WEEKDAY_NAMES = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
MIN_INTERVAL = 60
MAX_INTERVAL = 366 * 86_400
MAX_CRON_EXPRESSIONS = 24
JITTER = 0.05
SLOWDOWN_FACTOR = 1.5

_DAY_SETS = {"*": "day", "1-5": "weekday", "6,7": "weekend", "1,2,3,4,5": "weekday"}
_SIMPLE_CRON = re.compile(r"(\d+) (\d+(?:,\d+)*) (?:\* \* (\*|1-5|[0-7](?:,[0-7])*)|(\d+) \* \*)")

IntervalSeconds = Annotated[int, Field(ge=MIN_INTERVAL, le=MAX_INTERVAL)]


class IntervalSchedule(Value):
    kind: Literal["every"] = "every"
    seconds: IntervalSeconds

    def __str__(self) -> str:
        return f"every {format_duration(self.seconds).removeprefix('1 ')}"


class AdaptiveSchedule(Value):
    """Checks at the `fastest` interval after a change, and slows towards `slowest` while nothing changes."""

    kind: Literal["adaptive"] = "adaptive"
    fastest: IntervalSeconds
    slowest: IntervalSeconds

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.fastest > self.slowest:
            raise ValueError("the shorter interval comes first")
        return self

    def __str__(self) -> str:
        return f"adaptive {format_duration(self.fastest)} to {format_duration(self.slowest)}"


class CalendarSchedule(Value):
    """Due whenever one of its cron expressions matches, in the watch's time zone."""

    kind: Literal["calendar"] = "calendar"
    cron: tuple[Annotated[str, Field(max_length=200)], ...] = Field(min_length=1, max_length=MAX_CRON_EXPRESSIONS)

    @field_validator("cron")
    @classmethod
    def _validate_expressions(cls, cron: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(map(_validate_cron, cron)))

    @classmethod
    def at(cls, times: Iterable[tuple[int, int]], days: Iterable[int] = (), date: int | None = None) -> Self:
        """Run at these (hour, minute) times: on `days` (Monday is 1), on a `date` each month, or daily."""
        week = ",".join(map(str, sorted(set(days))))
        week = {"": "*", "1,2,3,4,5,6,7": "*", "1,2,3,4,5": "1-5"}.get(week, week)
        return cls(cron=tuple(f"{minute} {hour} {date or '*'} * {week}" for hour, minute in sorted(set(times))))

    def __str__(self) -> str:
        matches = [match for match in map(_SIMPLE_CRON.fullmatch, self.cron) if match]
        if len(matches) < len(self.cron) or len({match.group(3, 4) for match in matches}) > 1:
            return " and ".join(f"cron “{expression}”" for expression in self.cron)
        times = sorted({f"{int(hour):02}:{int(match[1]):02}" for match in matches for hour in match[2].split(",")})
        week, date = matches[0].group(3, 4)
        if date:
            return f"every month on day {int(date)} at {_join_with_and(times)}"
        days = _DAY_SETS.get(week) or _join_with_and([WEEKDAY_NAMES[int(day) - 1] for day in week.split(",")])
        return f"every {days} at {_join_with_and(times)}"


Schedule = Annotated[IntervalSchedule | CalendarSchedule | AdaptiveSchedule, Field(discriminator="kind")]


def next_check_time(
    schedule: Schedule, zone: str, now: datetime, interval: int | None = None, rand: Callable[[], float] = random.random
) -> datetime:
    """Return the next check's time in UTC. `interval` is the current interval of an adaptive schedule.

    Intervals are jittered, so that watches that were created together drift apart.
    """
    now = now.astimezone(UTC)
    if isinstance(schedule, CalendarSchedule):
        return min(_next_match(expression, ZoneInfo(zone), now) for expression in schedule.cron)
    seconds = schedule.seconds if isinstance(schedule, IntervalSchedule) else _clamp_interval(schedule, interval or 0)
    return now + timedelta(seconds=max(MIN_INTERVAL, seconds * (1 + JITTER * (2 * rand() - 1))))


def adapt_interval(schedule: Schedule, interval: int | None, changed: bool) -> int | None:
    """Return an adaptive schedule's next interval in seconds, or None for other schedules.

    Changes come in bursts, so a single change resets it to the fastest.
    """
    if not isinstance(schedule, AdaptiveSchedule):
        return None
    if changed:
        return schedule.fastest
    current = _clamp_interval(schedule, interval or 0)
    return _clamp_interval(schedule, ceil(current * SLOWDOWN_FACTOR))


def format_duration(seconds: int) -> str:
    """Format a duration in the largest unit that divides it: `90 minutes`, `2 days`."""
    unit, size = next((unit, size) for unit, size in SECONDS_PER_UNIT.items() if seconds % size == 0)
    return f"{seconds // size} {unit}{'' if seconds == size else 's'}"


def parse_duration(text: object) -> int:
    """Return the seconds of a setting such as "90s", "1h 30m" or "2 days", or raise ValueError."""
    part = r"([0-9]{1,6}) *(s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:(?:ou)?rs?)?|d(?:ays?)?) *"
    if not (isinstance(text, str) and re.fullmatch(f"(?:{part})+", text.strip().lower())):
        raise ValueError('must be a length of time in quotation marks, such as "90s", "10m" or "1h"')
    seconds = {unit[0]: size for unit, size in SECONDS_PER_UNIT.items()}
    return sum(int(number) * seconds[unit[0]] for number, unit in re.findall(part, text.lower()))


def _clamp_interval(schedule: AdaptiveSchedule, interval: int) -> int:
    return min(max(interval, schedule.fastest), schedule.slowest)


def _join_with_and(words: list[str]) -> str:
    return " and ".join(filter(None, (", ".join(words[:-1]), words[-1])))


@lru_cache(maxsize=1024)  # a stored watch is validated at every check
def _validate_cron(expression: str) -> str:
    from cronsim import CronSim, CronSimError

    fields = expression.upper().split()
    if len(fields) != 5:
        raise ValueError("needs five fields: minute, hour, day of month, month and day of week")
    try:
        next(CronSim(" ".join(fields), datetime(2000, 1, 1, tzinfo=UTC)))
    except CronSimError as error:
        raise ValueError(f"has a {str(error).lower().replace('-', ' ')}") from None
    except AssertionError:  # cronsim raises this for a step after `5L` or `5#2`
        raise ValueError("has a bad day of week") from None
    except StopIteration:
        raise ValueError("never matches a date") from None
    return " ".join(fields)


def _next_match(expression: str, zone: ZoneInfo, now: datetime) -> datetime:
    from cronsim import CronSim

    local = now.astimezone(zone)
    if expression.split()[1] == "*":  # an hourly expression also runs in the hour that repeats when the clocks go back
        times = (match.astimezone(UTC) for match in CronSim(expression, local))
    else:
        times = (_first_occurrence(match, zone) for match in CronSim(expression, local.replace(tzinfo=None)))
    return next(time for time in times if time > now)


def _first_occurrence(wall_time: datetime, zone: ZoneInfo) -> datetime:
    """Return the time, in UTC, at which the zone's clocks first show `wall_time` or skip over it."""
    while True:
        time = wall_time.replace(tzinfo=zone, fold=0).astimezone(UTC)
        if time.astimezone(zone).replace(tzinfo=None) == wall_time:
            return time
        wall_time += timedelta(minutes=1)
