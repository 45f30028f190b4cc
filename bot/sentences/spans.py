"""Lengths of time, times of day and days of the week."""

import re
from datetime import time
from decimal import Decimal

from bot.sentences.reader import NoMatch, TokenReader
from shared.errors import UserError
from shared.schedules import SECONDS_PER_UNIT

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
    hour, minute = int(found["hour"]), int(found["minute"] or 0)
    if minute > 59 or hour > 23 or (found["half"] and not 1 <= hour <= 12):
        raise UserError(f"“{reader.typed(start)}” is not a time of day. Write it like `9am` or `17:30`.")
    return time(hour % 12 + 12 * (found["half"] == "p") if found["half"] else hour, minute)


def _unit_seconds(name: str) -> int:
    return next(size for names, size in _UNITS.items() if re.fullmatch(names, name))
