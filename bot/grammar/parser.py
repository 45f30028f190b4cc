"""The parser's entry points: a sentence, an edit, a point in time or a schedule.

Nothing is guessed: every word is either understood or reported in an error.
"""

from collections.abc import Callable
from datetime import datetime
from typing import TypeVar

from bot.grammar import datetimes, sources
from bot.grammar.clauses import CLAUSE_PARSERS, FILLER_WORDS, FIXED_CLAUSES, ClauseParser
from bot.grammar.conditions import read_condition
from bot.grammar.datetimes import ParsedTime, read_datetime
from bot.grammar.errors import NO_SOURCE_HINT, unknown_words_error
from bot.grammar.lists import LIST_PARSERS
from bot.grammar.reader import TokenReader
from bot.grammar.schedules import read_schedule
from bot.grammar.sentence import Sentence, SentenceBuilder
from bot.grammar.tokens import tokenize
from shared.errors import UserError
from shared.schedules import CalendarSchedule, Schedule

T = TypeVar("T")


def parse_sentence(text: str, now: datetime, zone: str, *, escaped: bool = True, user: str | None = None) -> Sentence:
    """Parse the sentence for a new watch.

    `escaped` means that the text comes from Slack rather than a file. `user` is who `ping me` refers to.
    """
    builder = _read_sentence(TokenReader(tokenize(text, escaped)), SentenceBuilder(editing=False, user=user))
    if not builder.sources:
        raise UserError(NO_SOURCE_HINT)
    return builder.build(now, zone)


def parse_edit(text: str, now: datetime, zone: str, *, escaped: bool = True, user: str | None = None) -> Sentence:
    """Parse the changes to a watch. No source is needed, and a removal such as `no ping` gives the field's default."""
    reader = TokenReader(tokenize(text, escaped))
    reader.accept("to(?= (?:every|hourly|daily|weekly|when|if|below|under|above|over) )")  # “change it to …”
    builder = _read_sentence(reader, SentenceBuilder(editing=True, user=user))
    if not (builder.sources or builder.clauses or builder.end_times):
        raise UserError("Say what to change, as in `every 10m` or `when below 100`.")
    return builder.build(now, zone)


def _read_sentence(reader: TokenReader, builder: SentenceBuilder) -> SentenceBuilder:
    unknown: list[int] = []
    while not reader.at_end:
        if not _try_clause(reader, builder):
            unknown.append(reader.position)
            reader.position += 1
    has_time = builder.end_times or isinstance(builder.clauses.get("schedule"), CalendarSchedule)
    if builder.city_span and not (builder.editing or has_time):
        unknown = sorted([*unknown, *range(*builder.city_span)])
    if unknown:
        raise unknown_words_error(reader, unknown, "" if builder.sources or builder.editing else NO_SOURCE_HINT)
    sources.resolve_listing(builder)
    return builder


def _try_clause(reader: TokenReader, builder: SentenceBuilder) -> bool:
    """Consume one source, clause or filler word. Return False if none matches here."""
    if reader.attempt(_apply_parser, "", sources.read_source, builder):
        return True
    for pattern, clauses in FIXED_CLAUSES.items():
        if reader.accept(pattern):
            builder.set_clauses(**clauses)
            return True
    parsers = [*LIST_PARSERS, ("", read_condition), *CLAUSE_PARSERS]
    return any(reader.attempt(_apply_parser, *parser, builder) for parser in parsers) or bool(
        reader.accept(FILLER_WORDS)
    )


def _apply_parser(reader: TokenReader, prefix: str, clause: ClauseParser, builder: SentenceBuilder) -> bool:
    if prefix:
        reader.expect(prefix)
    clause(reader, builder)
    return True


def parse_datetime(text: str, now: datetime, zone: str, *, start_of_day: bool = False) -> datetime:
    """Parse a future time into UTC. A day without a time means its last second, or its first with `start_of_day`."""
    value, zone = _parse_with_zone(
        text, _read_until, zone, "Write a time like `30m`, `until tomorrow 9am` or `until 3 Feb`."
    )
    return value.resolve(now, zone, start_of_day)


def parse_schedule(text: str, zone: str) -> tuple[Schedule, str]:
    """Parse a schedule. Return it with the time zone in the text, or with `zone` if the text has none."""
    example = "Write a schedule like `every weekday at 9am` or `fridays 16:00`."
    return _parse_with_zone(text, lambda reader: read_schedule(reader, alone=True), zone, example)


def _read_until(reader: TokenReader) -> ParsedTime:
    reader.accept("for(?: the next)?|in|until|'?till?|to")
    return read_datetime(reader)


def _parse_with_zone(text: str, read: Callable[[TokenReader], T], zone: str, example: str) -> tuple[T, str]:
    """Parse one value with `read`, and an optional time zone before or after it."""
    reader = TokenReader(tokenize(text))
    value = None
    typed_zone = None
    unknown = []
    while not reader.at_end:
        if value is None and (value := reader.attempt(read)):
            continue
        if typed_zone is None and (typed_zone := reader.attempt(datetimes.read_timezone)):
            continue
        if not reader.accept("[,-]|please"):
            unknown.append(reader.position)
            reader.position += 1
    if unknown:
        raise unknown_words_error(reader, unknown, example)
    if value is None:
        raise UserError(example)
    return value, typed_zone[0] if typed_zone else zone
