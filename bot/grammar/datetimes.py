"""Parse durations, times of day, weekdays, dates and time zones as people write them.

A point in time is first read into a ParsedTime and resolved later, because its time zone may come after it.
"""

import re
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from functools import cache
from importlib.resources import files
from zoneinfo import ZoneInfo

from bot.grammar.reader import QUOTED, NoMatch, TokenReader
from shared.errors import UserError
from shared.schedules import SECONDS_PER_UNIT
from shared.text import did_you_mean, shorten

_UNITS = {
    "s|secs?|seconds?": 1,
    "m|mins?|minutes?": SECONDS_PER_UNIT["minute"],
    "h|hrs?|hours?": SECONDS_PER_UNIT["hour"],
    "d|days?": SECONDS_PER_UNIT["day"],
    "w|wks?|weeks?": SECONDS_PER_UNIT["week"],
    "mo|months?": 30 * SECONDS_PER_UNIT["day"],
    "y|yrs?|years?": 365 * SECONDS_PER_UNIT["day"],
}
_NUMBER_WORDS: dict[str, int | Decimal] = {
    "one": 1,
    "two": 2,
    "three": 3,
    "four": 4,
    "five": 5,
    "six": 6,
    "seven": 7,
    "eight": 8,
    "nine": 9,
    "ten": 10,
    "a": 1,
    "an": 1,
    "other": 2,
    "twelve": 12,
    "fifteen": 15,
    "twenty": 20,
    "thirty": 30,
    **dict.fromkeys(("half an", "half a", "half"), Decimal("0.5")),
}
_UNIT = "|".join(_UNITS)
_NUMBER = r"\d{1,9}(?:[.,]\d{1,2})?"
_WEEKDAYS = (
    "mon(?:day)?",
    "tue(?:s|sday)?",
    "wed(?:s|nesday)?",
    "thu(?:r|rs|rsday)?",
    "fri(?:day)?",
    "sat(?:urday)?",
    "sun(?:day)?",
)
WEEKDAY = f"(?:{'|'.join(_WEEKDAYS)})"
_CLOCK_SUFFIX = r"(?: ?(?P<half>[ap])\.?m| ?uhr| o'clock)"

MAX_TIME_AHEAD = timedelta(days=36_500)

MONTHS = (
    "January", "February", "March", "April", "May", "June",
    "July", "August", "September", "October", "November", "December",
)  # fmt: skip
_MONTH = "|".join(f"{month}|{month[:3]}" for month in MONTHS).lower() + "|sept"
_DAY_OF_MONTH = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_YEAR = r"(?:(?: ,)? (?P<year>\d{4}))?"
_DATE_FORMATS = (
    r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
    r"(?P<day>\d\d?)\.(?P<month>\d\d?)(?:\.(?P<year>\d{4}|\d\d))?(?! (?:[ap]\.?m|uhr) )",
    rf"(?:the )?{_DAY_OF_MONTH}(?: of | |\.|-)?(?P<month>{_MONTH}){_YEAR}",
    rf"(?P<month>{_MONTH}) (?:the )?{_DAY_OF_MONTH}{_YEAR}",
)

_ABBREVIATIONS_BY_ZONE = {
    "UTC": "utc gmt",
    "Europe/London": "bst",
    "Europe/Berlin": "cet cest mez mesz",
    "Europe/Athens": "eet eest",
    "America/New_York": "et est edt",
    "America/Chicago": "ct cdt",
    "America/Denver": "mt mdt",
    "America/Los_Angeles": "pt pst pdt",
    "Asia/Tokyo": "jst",
    "Asia/Seoul": "kst",
    "Asia/Singapore": "sgt",
    "Asia/Hong_Kong": "hkt",
    "Australia/Sydney": "aet aedt",
    "Australia/Perth": "awst",
    "Pacific/Auckland": "nzt nzst nzdt",
}
ABBREVIATIONS = {name: zone for zone, names in _ABBREVIATIONS_BY_ZONE.items() for name in names.split()}
_AMBIGUOUS_ABBREVIATIONS = {
    "cst": "America/Chicago or Asia/Shanghai",
    "ist": "Asia/Kolkata, Europe/Dublin or Asia/Jerusalem",
    "mst": "America/Denver or America/Phoenix",
    "aest": "Australia/Sydney or Australia/Brisbane",
}
_ZONES_BY_PLACE = {
    "eastern": "America/New_York",
    "central": "America/Chicago",
    "mountain": "America/Denver",
    **dict.fromkeys(("pacific", "san francisco", "seattle"), "America/Los_Angeles"),
    **dict.fromkeys(("munich", "hamburg", "frankfurt", "stuttgart", "german"), "Europe/Berlin"),
    **dict.fromkeys(("delhi", "mumbai", "bangalore", "india"), "Asia/Kolkata"),
    "uk": "Europe/London",
    "boston": "America/New_York",
    "nyc": "America/New_York",
    "beijing": "Asia/Shanghai",
}
_AREAS = ("Africa", "America", "Asia", "Atlantic", "Australia", "Europe", "Indian", "Pacific")


def read_duration(reader: TokenReader, single: bool = False) -> int:
    """Read a duration in seconds: `90m`, `1h30m`, `1.5 hours`, `a day` or, unless `single`, `1 day and 6 hours`."""
    if match := reader.accept(rf"({'|'.join(_NUMBER_WORDS)}) (?=\w\w)({_UNIT})"):
        return int(_NUMBER_WORDS[match[1]] * _unit_seconds(match[2]))
    part = rf"{_NUMBER} ?(?:{_UNIT})"
    text = reader.expect(rf"{part}(?:{' ?' if single else '(?: | and )?'}{part}){{0,4}}")[0]
    parts = re.findall(rf"({_NUMBER}) ?([a-z]+)", text)
    return int(sum(Decimal(number.replace(",", ".")) * _unit_seconds(name) for number, name in parts))


def read_time_unit(reader: TokenReader) -> int:
    """Read a singular unit, such as the `hour` in `every hour`, and return its length in seconds."""
    return _unit_seconds(reader.expect(rf"(?=\w\w)({_UNIT})(?<!s)")[1])


def weekday_number(word: str) -> int:
    """Return the ISO number of a weekday. Monday is 1."""
    return next(number for number, day in enumerate(_WEEKDAYS, 1) if re.match(day, word))


def read_time_of_day(reader: TokenReader, bare: bool = False) -> time:
    """Read `9am`, `17:30`, `7 Uhr` or `noon`. With `bare`, as after “at”, also accept `9` and `9.30`."""
    if match := reader.accept("(?:12 )?(noon|midday|midnight)"):
        return time(0 if match[1] == "midnight" else 12)
    start = reader.position
    match = reader.expect(rf"(?P<hour>\d\d?)(?:(?P<mark>[:.h])(?P<minute>\d\d)(?::00)?)?(?P<named>{_CLOCK_SUFFIX})?")
    if not (bare or match["named"] or match["mark"] == ":"):
        raise NoMatch
    hour = int(match["hour"])
    minute = int(match["minute"] or 0)
    if minute > 59 or hour > 23 or (match["half"] and not 1 <= hour <= 12):
        raise UserError(f"“{reader.typed_text(start)}” is not a time of day. Write it like `9am` or `17:30`.")
    if match["half"]:
        hour = hour % 12 + (12 if match["half"] == "p" else 0)
    return time(hour, minute)


def _unit_seconds(name: str) -> int:
    return next(size for names, size in _UNITS.items() if re.fullmatch(names, name))


@dataclass(frozen=True)
class ParsedTime:
    """A point in time as it was typed, before the current time and the time zone are applied."""

    typed: str = ""
    exact: datetime | None = None
    seconds: int | None = None  # from now
    ahead: int | None = None  # days from today
    weekday: int | None = None
    year: int | None = None
    date: tuple[int, int] | None = None  # month and day
    clock: time | None = None

    def resolve(self, now: datetime, zone: str, start_of_day: bool = False) -> datetime:
        """Return the first matching time after `now`, in UTC."""
        now = now.astimezone(UTC)
        try:
            candidates = [
                candidate.astimezone(UTC) for candidate in self._candidates(now, ZoneInfo(zone), start_of_day)
            ]
        except (OverflowError, ValueError):
            candidates = []
        if not candidates:
            raise UserError(f"“{self.typed}” is not in the calendar. Write a date like `3 Feb` or `2027-02-03`.")
        result = next((candidate for candidate in candidates if candidate > now), None)
        if result is None:
            raise UserError(f"“{self.typed}” is already past. Give a time in the future.")
        if result - now > MAX_TIME_AHEAD:
            raise UserError(f"“{self.typed}” is more than 100 years away. Give an earlier time.")
        if self.date and self.weekday not in (None, result.astimezone(ZoneInfo(zone)).isoweekday()):
            raise UserError(
                f"In “{self.typed}”, the date does not fall on that day of the week. Give just one of them."
            )
        return result

    def _candidates(self, now: datetime, zone: ZoneInfo, start_of_day: bool) -> list[datetime]:
        if self.exact:
            return [self.exact if self.exact.tzinfo else self.exact.replace(tzinfo=zone)]
        if self.seconds is not None:
            return [now + timedelta(seconds=self.seconds)]
        today = now.astimezone(zone).date()
        if self.date:
            years = [self.year] if self.year is not None else range(today.year, today.year + 9)
            days = [day for year in years if (day := _date_or_none(year, *self.date))]
        elif self.weekday:  # on a Tuesday, a bare “Tuesday” is the next one
            first = (self.ahead or 0) if self.clock else 1
            coming = (today + timedelta(days=ahead) for ahead in range(first, 8))
            days = [day for day in coming if day.isoweekday() == self.weekday]
        else:
            days = [today + timedelta(days=ahead) for ahead in ((0, 1) if self.ahead is None else (self.ahead,))]
        clock = self.clock or (time(0) if start_of_day else time(23, 59, 59))
        if "midnight" in self.typed.lower() and (self.date or self.weekday or self.ahead is not None):
            clock = time(23, 59, 59)  # “Friday midnight” is the end of Friday
        return [datetime.combine(day, clock, zone) for day in days]


def read_datetime(reader: TokenReader) -> ParsedTime:
    start = reader.position
    if (seconds := reader.attempt(read_duration)) is not None:
        return ParsedTime(reader.typed_text(start), seconds=seconds)
    if match := reader.accept(
        r"\d{4}-\d\d-\d\d[t ]\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?(?:z|[+-]\d\d:?\d\d)?(?! [ap]\.?m )"
    ):
        try:
            return ParsedTime(reader.typed_text(start), exact=datetime.fromisoformat(match[0].strip().upper()))
        except ValueError:
            return ParsedTime(reader.typed_text(start), year=0, date=(0, 0))
    if day := reader.attempt(_read_day):
        clock = reader.attempt(_read_at_time)
    else:
        clock = _read_at_time(reader)
        day = reader.attempt(_read_day) or ParsedTime()
    return replace(day, typed=reader.typed_text(start), clock=clock)


def _read_at_time(reader: TokenReader) -> time:
    return read_time_of_day(reader, bare=bool(reader.accept("(?:, )?at")))


def _read_day(reader: TokenReader) -> ParsedTime:
    reader.accept("on")
    if match := reader.accept("today|tonight|(tomorrow|tmrw)"):
        return ParsedTime(ahead=1 if match[1] else 0)
    if match := reader.accept(f"(?:this |(next ))?({WEEKDAY})"):
        day = ParsedTime(weekday=weekday_number(match[2]), ahead=1 if match[1] else None)
        dated = reader.attempt(_read_date)
        return replace(dated, weekday=day.weekday) if dated else day
    return _read_date(reader)


def _read_date(reader: TokenReader) -> ParsedTime:
    reader.accept(",")
    if match := reader.accept(r"(\d\d?)[/-](\d\d?)(?:[/-](?P<year>\d{4}|\d\d))?"):
        first = int(match[1])
        second = int(match[2])
        if first != second and 0 < min(first, second) <= max(first, second) <= 12:
            raise UserError(
                f"“{match[0].strip()}” could be {first} {MONTHS[second - 1]} or {second} {MONTHS[first - 1]}. "
                "Write the month's name."
            )
        return ParsedTime(year=_full_year(match), date=(min(first, second), max(first, second)))
    for pattern in _DATE_FORMATS:
        if match := reader.accept(pattern):
            names = [month[:3].lower() for month in MONTHS]
            month = int(match["month"]) if match["month"].isdigit() else names.index(match["month"][:3]) + 1
            return ParsedTime(year=_full_year(match), date=(month, int(match["day"])))
    raise NoMatch


def _full_year(match: re.Match[str]) -> int | None:
    if not match["year"]:
        return None
    year = int(match["year"])
    return year + 2000 if len(match["year"]) == 2 else year


def _date_or_none(year: int, month: int, day: int) -> date | None:
    try:
        return date(year, month, day)
    except ValueError:
        return None


def read_timezone(reader: TokenReader) -> tuple[str, bool]:
    """Read a time zone given as an IANA name, abbreviation, offset or city.

    Return its IANA name, and whether the words can only mean a time zone. A city on its own could mean something else.
    """
    has_keyword = reader.accept("(?:in )?(?:time ?zone|tz|zone)")
    if has_keyword and reader.peek(QUOTED):
        return _canonical_zone(reader.expect_token(QUOTED).text), True
    reader.accept("in")
    name = reader.attempt(_read_zone_name)
    zone = name or reader.attempt(_read_city)
    if not zone:
        if not has_keyword:
            raise NoMatch
        zone = _canonical_zone(reader.expect_token(r"[^\x01-\x03 ]+").text)
    return zone, bool(reader.accept("time ?zone|time") or name or has_keyword)


def _read_zone_name(reader: TokenReader) -> str:
    if match := reader.accept(r"(?:utc|gmt) ?([+−-])0?(\d\d?)(?::?00)?"):
        return _canonical_zone(f"Etc/GMT{'-' if match[1] == '+' else '+'}{int(match[2])}")  # IANA inverts the sign
    if match := reader.accept(
        rf"(?:(?<=[\d][ap]m )|(?<=\d )|(?<= [ap]m )|(?<=zone ))({'|'.join(_AMBIGUOUS_ABBREVIATIONS)})"
    ):
        raise UserError(
            f"“{match[1].upper()}” could be {_AMBIGUOUS_ABBREVIATIONS[match[1]]}. Write the one that you mean."
        )
    name = reader.expect_token(r"[a-z][\w/+-]*").text
    area, slash, _ = name.partition("/")
    if slash and (area.title() in _AREAS or name.lower() in _zone_names()):
        return _canonical_zone(name)
    if name.lower() not in ABBREVIATIONS:
        raise NoMatch
    return ABBREVIATIONS[name.lower()]


def _read_city(reader: TokenReader) -> str:
    for pattern in (r"\S+ \S+ \S+", r"\S+ \S+", r"\S+"):
        if (match := reader.peek(pattern)) and (city := _zones_by_city().get(match[0].strip().replace("_", " "))):
            reader.accept(pattern)
            return city
    raise NoMatch


def _canonical_zone(name: str) -> str:
    if name.lower() not in _zone_names():
        hint = did_you_mean(name[:60], _zone_names().values())
        raise UserError(f"“{shorten(name, 60)}” is not a time zone.{hint or ' Write it like `Europe/Berlin`.'}")
    return _zone_names()[name.lower()]


@cache
def _zone_names() -> dict[str, str]:
    return {name.lower(): name for name in files("tzdata").joinpath("zones").read_text("utf-8").split()}


@cache
def _zones_by_city() -> dict[str, str]:
    zones = sorted(name for name in _zone_names().values() if name.startswith(tuple(f"{area}/" for area in _AREAS)))
    cities = {name.rpartition("/")[2].lower().replace("_", " "): name for name in zones}
    return {
        city: name for city, name in cities.items() if city not in ("north", "south", "west", "act")
    } | _ZONES_BY_PLACE
