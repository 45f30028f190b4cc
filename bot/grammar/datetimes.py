"""Time zones by IANA name, abbreviation, offset or city.

Points in time as people write them. They are read first, and placed once the time zone is known.

Lengths of time, times of day and days of the week.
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


def read_duration(reader: TokenReader, single: bool = False) -> int:
    """In seconds: `90m`, `1h30m`, `1.5 hours`, `a day`, and unless `single`, `1 day and 6 hours`."""
    if found := reader.accept(rf"({'|'.join(_NUMBER_WORDS)}) (?=\w\w)({_UNIT})"):
        return int(_NUMBER_WORDS[found[1]] * _unit_seconds(found[2]))
    part = rf"{_NUMBER} ?(?:{_UNIT})"
    text = reader.expect(rf"{part}(?:{' ?' if single else '(?: | and )?'}{part}){{0,4}}")[0]
    parts = re.findall(rf"({_NUMBER}) ?([a-z]+)", text)
    return int(sum(Decimal(number.replace(",", ".")) * _unit_seconds(name) for number, name in parts))


def read_time_unit(reader: TokenReader) -> int:
    return _unit_seconds(reader.expect(rf"(?=\w\w)({_UNIT})(?<!s)")[1])


def weekday_number(word: str) -> int:
    """Monday is 1."""
    return next(number for number, day in enumerate(_WEEKDAYS, 1) if re.match(day, word))


def read_time_of_day(reader: TokenReader, bare: bool = False) -> time:
    """`9am`, `17:30`, `7 Uhr`, `noon`; and `9` or `9.30` only if `bare`, as after “at”."""
    if found := reader.accept("(?:12 )?(noon|midday|midnight)"):
        return time(0 if found[1] == "midnight" else 12)
    start = reader.position
    found = reader.expect(rf"(?P<hour>\d\d?)(?:(?P<mark>[:.h])(?P<minute>\d\d)(?::00)?)?(?P<named>{_CLOCK_SUFFIX})?")
    if not (bare or found["named"] or found["mark"] == ":"):
        raise NoMatch
    hour = int(found["hour"])
    minute = int(found["minute"] or 0)
    if minute > 59 or hour > 23 or (found["half"] and not 1 <= hour <= 12):
        raise UserError(f"“{reader.typed_text(start)}” is not a time of day. Write it like `9am` or `17:30`.")
    return time(hour % 12 + 12 * (found["half"] == "p") if found["half"] else hour, minute)


def _unit_seconds(name: str) -> int:
    return next(size for names, size in _UNITS.items() if re.fullmatch(names, name))


MAX_TIME_AHEAD = timedelta(days=36_500)

MONTHS = (
    *("January", "February", "March", "April", "May", "June", "July"),
    *("August", "September", "October", "November", "December"),
)
_MONTH = "|".join(f"{month}|{month[:3]}" for month in MONTHS).lower() + "|sept"
_DAY_OF_MONTH = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_YEAR = r"(?:(?: ,)? (?P<year>\d{4}))?"
_DATE_FORMATS = (
    r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
    r"(?P<day>\d\d?)\.(?P<month>\d\d?)(?:\.(?P<year>\d{4}|\d\d))?(?! (?:[ap]\.?m|uhr) )",
    rf"(?:the )?{_DAY_OF_MONTH}(?: of | |\.|-)?(?P<month>{_MONTH}){_YEAR}",
    rf"(?P<month>{_MONTH}) (?:the )?{_DAY_OF_MONTH}{_YEAR}",
)


@dataclass(frozen=True)
class ParsedTime:
    typed: str = ""
    exact: datetime | None = None
    seconds: int | None = None  # from now
    ahead: int | None = None  # days from today
    weekday: int | None = None
    year: int | None = None
    date: tuple[int, int] | None = None  # month and day
    clock: time | None = None

    def resolve(self, now: datetime, zone: str, start_of_day: bool = False) -> datetime:
        """The first time after `now` that fits, in UTC."""
        now = now.astimezone(UTC)
        try:
            fits = [fit.astimezone(UTC) for fit in self._candidates(now, ZoneInfo(zone), start_of_day)]
        except (OverflowError, ValueError):
            fits = []
        if not fits:
            raise UserError(f"“{self.typed}” is not in the calendar. Write a date like `3 Feb` or `2027-02-03`.")
        found = next((fit for fit in fits if fit > now), None)
        if found is None:
            raise UserError(f"“{self.typed}” is already past. Give a time in the future.")
        if found - now > MAX_TIME_AHEAD:
            raise UserError(f"“{self.typed}” is more than 100 years away. Give an earlier time.")
        if self.date and self.weekday not in (None, found.astimezone(ZoneInfo(zone)).isoweekday()):
            raise UserError(
                f"In “{self.typed}”, the date does not fall on that day of the week. Give just one of them."
            )
        return found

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
            coming = (today + timedelta(days=ahead) for ahead in range(self.ahead or 0 if self.clock else 1, 8))
            days = [day for day in coming if day.isoweekday() == self.weekday]
        else:
            days = [today + timedelta(days=ahead) for ahead in ((0, 1) if self.ahead is None else (self.ahead,))]
        at = self.clock or (time(0) if start_of_day else time(23, 59, 59))
        if "midnight" in self.typed.lower() and (self.date or self.weekday or self.ahead is not None):
            at = time(23, 59, 59)  # “Friday midnight” ends Friday
        return [datetime.combine(day, at, zone) for day in days]


def read_datetime(reader: TokenReader) -> ParsedTime:
    start = reader.position
    if (seconds := reader.attempt(read_duration)) is not None:
        return ParsedTime(reader.typed_text(start), seconds=seconds)
    if found := reader.accept(
        r"\d{4}-\d\d-\d\d[t ]\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?(?:z|[+-]\d\d:?\d\d)?(?! [ap]\.?m )"
    ):
        try:
            return ParsedTime(reader.typed_text(start), exact=datetime.fromisoformat(found[0].strip().upper()))
        except ValueError:
            return ParsedTime(reader.typed_text(start), year=0, date=(0, 0))
    if day := reader.attempt(_read_day):
        at = reader.attempt(_read_at_time)
    else:
        at = _read_at_time(reader)
        day = reader.attempt(_read_day) or ParsedTime()
    return replace(day, typed=reader.typed_text(start), clock=at)


def _read_at_time(reader: TokenReader) -> time:
    return read_time_of_day(reader, bare=bool(reader.accept("(?:, )?at")))


def _read_day(reader: TokenReader) -> ParsedTime:
    reader.accept("on")
    if found := reader.accept("today|tonight|(tomorrow|tmrw)"):
        return ParsedTime(ahead=1 if found[1] else 0)
    if found := reader.accept(f"(?:this |(next ))?({WEEKDAY})"):
        named = ParsedTime(weekday=weekday_number(found[2]), ahead=1 if found[1] else None)
        dated = reader.attempt(_read_date)
        return replace(dated, weekday=named.weekday) if dated else named
    return _read_date(reader)


def _read_date(reader: TokenReader) -> ParsedTime:
    reader.accept(",")
    if found := reader.accept(r"(\d\d?)[/-](\d\d?)(?:[/-](?P<year>\d{4}|\d\d))?"):
        first = int(found[1])
        second = int(found[2])
        if first != second and 0 < min(first, second) <= max(first, second) <= 12:
            raise UserError(
                f"“{found[0].strip()}” could be {first} {MONTHS[second - 1]} or {second} {MONTHS[first - 1]}. "
                "Write the month's name."
            )
        return ParsedTime(year=_full_year(found), date=(min(first, second), max(first, second)))
    for pattern in _DATE_FORMATS:
        if found := reader.accept(pattern):
            names = [month[:3].lower() for month in MONTHS]
            month = int(found["month"]) if found["month"].isdigit() else names.index(found["month"][:3]) + 1
            return ParsedTime(year=_full_year(found), date=(month, int(found["day"])))
    raise NoMatch


def _full_year(found: re.Match[str]) -> int | None:
    return int(found["year"]) + 2000 * (len(found["year"]) == 2) if found["year"] else None


def _date_or_none(year: int, month: int, day: int) -> date | None:
    try:
        return date(year, month, day)
    except ValueError:
        return None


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
ABBREVIATIONS = {short: zone for zone, shorts in _ABBREVIATIONS_BY_ZONE.items() for short in shorts.split()}
_AMBIGUOUS = {
    "cst": "America/Chicago or Asia/Shanghai",
    "ist": "Asia/Kolkata, Europe/Dublin or Asia/Jerusalem",
    "mst": "America/Denver or America/Phoenix",
    "aest": "Australia/Sydney or Australia/Brisbane",
}
_PLACES = {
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


def read_timezone(reader: TokenReader) -> tuple[str, bool]:
    """The zone's IANA name, and whether the words can mean nothing else: a bare city can."""
    announced = reader.accept("(?:in )?(?:time ?zone|tz|zone)")
    if announced and reader.peek(QUOTED):
        return _canonical_zone(reader.expect_token(QUOTED).text), True
    reader.accept("in")
    name = reader.attempt(_read_zone_name)
    found = name or reader.attempt(_read_city)
    if not found:
        if not announced:
            raise NoMatch
        found = _canonical_zone(reader.expect_token(r"[^\x01-\x03 ]+").text)
    return found, bool(reader.accept("time ?zone|time") or name or announced)


def _read_zone_name(reader: TokenReader) -> str:
    if found := reader.accept(r"(?:utc|gmt) ?([+−-])0?(\d\d?)(?::?00)?"):
        return _canonical_zone(f"Etc/GMT{'-' if found[1] == '+' else '+'}{int(found[2])}")  # IANA turns the sign round
    if found := reader.accept(rf"(?:(?<=[\d][ap]m )|(?<=\d )|(?<= [ap]m )|(?<=zone ))({'|'.join(_AMBIGUOUS)})"):
        raise UserError(f"“{found[1].upper()}” could be {_AMBIGUOUS[found[1]]}. Write the one that you mean.")
    name = reader.expect_token(r"[a-z][\w/+-]*").text
    area, slash, _ = name.partition("/")
    if slash and (area.title() in _AREAS or name.lower() in _zone_names()):
        return _canonical_zone(name)
    if name.lower() not in ABBREVIATIONS:
        raise NoMatch
    return ABBREVIATIONS[name.lower()]


def _read_city(reader: TokenReader) -> str:
    for pattern in (r"\S+ \S+ \S+", r"\S+ \S+", r"\S+"):
        if (found := reader.peek(pattern)) and (city := _zones_by_city().get(found[0].strip().replace("_", " "))):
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
    return {city: name for city, name in cities.items() if city not in ("north", "south", "west", "act")} | _PLACES
