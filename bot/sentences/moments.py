"""Points in time as people write them. They are read first, and placed once the time zone is known."""

import re
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from bot.sentences.reader import NoMatch, TokenReader
from bot.sentences.spans import WEEKDAY, read_duration, read_time_of_day, weekday_number
from shared.errors import UserError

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
        first, second = int(found[1]), int(found[2])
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
