"""A moment or a schedule on its own, as commands take them.

A sentence's sources and clauses. Nothing is guessed: every word is either understood or named.
"""

from collections.abc import Callable
from datetime import datetime
from typing import TypeVar

from bot.grammar import datetimes, sources
from bot.grammar.clauses import CLAUSE_PARSERS, FILLER_WORDS, FIXED_CLAUSES, ClauseParser
from bot.grammar.conditions import read_condition
from bot.grammar.datetimes import ParsedTime, read_datetime
from bot.grammar.errors import NO_SOURCE_HINT, unknown_words_error
from bot.grammar.reader import TokenReader
from bot.grammar.schedules import read_schedule
from bot.grammar.sentence import Sentence, SentenceBuilder
from bot.grammar.tokens import tokenize
from shared.errors import UserError
from shared.schedules import CalendarSchedule, Schedule


def parse_sentence(text: str, now: datetime, zone: str, *, escaped: bool = True, user: str | None = None) -> Sentence:
    """`escaped` says that the text comes from Slack and not from a file. `user` is who `ping me` means."""
    draft = _read_sentence(TokenReader(tokenize(text, escaped)), SentenceBuilder(editing=False, user=user))
    if not draft.sources:
        raise UserError(NO_SOURCE_HINT)
    return draft.build(now, zone)


def parse_edit(text: str, now: datetime, zone: str, *, escaped: bool = True, user: str | None = None) -> Sentence:
    """It needs no source, and a removal gives the field's default."""
    reader = TokenReader(tokenize(text, escaped))
    reader.accept("to(?= (?:every|hourly|daily|weekly|when|if|below|under|above|over) )")  # “change it to …”
    draft = _read_sentence(reader, SentenceBuilder(editing=True, user=user))
    if not (draft.sources or draft.clauses or draft.end_times):
        raise UserError("Say what to change, as in `every 10m` or `when below 100`.")
    return draft.build(now, zone)


def _read_sentence(reader: TokenReader, draft: SentenceBuilder) -> SentenceBuilder:
    unknown: list[int] = []
    while not reader.at_end:
        if not _try_clause(reader, draft):
            unknown.append(reader.position)
            reader.position += 1
    if draft.city_span and not (
        draft.editing or draft.end_times or isinstance(draft.clauses.get("schedule"), CalendarSchedule)
    ):
        unknown = sorted([*unknown, *range(*draft.city_span)])
    if unknown:
        raise unknown_words_error(reader, unknown, "" if draft.sources or draft.editing else NO_SOURCE_HINT)
    sources.resolve_listing(draft)
    return draft


def _try_clause(reader: TokenReader, draft: SentenceBuilder) -> bool:
    if reader.attempt(_apply_parser, "", sources.read_source, draft):
        return True
    for pattern, clauses in FIXED_CLAUSES.items():
        if reader.accept(pattern):
            draft.set_clauses(**clauses)
            return True
    rules = [("", read_condition), *CLAUSE_PARSERS]
    return any(reader.attempt(_apply_parser, *rule, draft) for rule in rules) or bool(reader.accept(FILLER_WORDS))


def _apply_parser(reader: TokenReader, beginning: str, clause: ClauseParser, draft: SentenceBuilder) -> bool:
    if beginning:
        reader.expect(beginning)
    clause(reader, draft)
    return True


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
    found = None
    typed = None
    unknown = []
    while not reader.at_end:
        if found is None and (found := reader.attempt(read)):
            continue
        if typed is None and (typed := reader.attempt(datetimes.read_timezone)):
            continue
        if not reader.accept("[,-]|please"):
            unknown.append(reader.position)
            reader.position += 1
    if unknown:
        raise unknown_words_error(reader, unknown, example)
    if found is None:
        raise UserError(example)
    return found, typed[0] if typed else zone
