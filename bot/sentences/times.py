"""A moment or a schedule on its own, as commands take them."""

from collections.abc import Callable
from datetime import datetime
from typing import TypeVar

from bot.sentences import zones
from bot.sentences.moments import ParsedTime, read_datetime
from bot.sentences.reader import TokenReader
from bot.sentences.rhythms import read_schedule
from bot.sentences.slips import unknown_words_error
from bot.sentences.tokens import tokenize
from shared.errors import UserError
from shared.schedules import Schedule

T = TypeVar("T")


def parse_datetime(text: str, now: datetime, zone: str, *, start_of_day: bool = False) -> datetime:
    """In UTC. A day without a time means its last second, or its first with `start_of_day`."""
    found, zone = _parse_with_zone(
        text, _read_until, zone, "Write a time like `30m`, `until tomorrow 9am` or `until 3 Feb`."
    )
    return found.resolve(now, zone, start_of_day)


def parse_schedule(text: str, zone: str) -> tuple[Schedule, str]:
    """With the zone that was typed, or else the one given."""
    example = "Write a schedule like `every weekday at 9am` or `fridays 16:00`."
    return _parse_with_zone(text, lambda reader: read_schedule(reader, alone=True), zone, example)


def _read_until(reader: TokenReader) -> ParsedTime:
    reader.accept("for(?: the next)?|in|until|'?till?|to")
    return read_datetime(reader)


def _parse_with_zone(text: str, read: Callable[[TokenReader], T], zone: str, example: str) -> tuple[T, str]:
    reader = TokenReader(tokenize(text))
    found, typed, unknown = None, None, []
    while not reader.at_end:
        if found is None and (found := reader.attempt(read)):
            continue
        if typed is None and (typed := reader.attempt(zones.read_timezone)):
            continue
        if not reader.accept("[,-]|please"):
            unknown.append(reader.position)
            reader.position += 1
    if unknown:
        raise unknown_words_error(reader, unknown, example)
    if found is None:
        raise UserError(example)
    return found, typed[0] if typed else zone
