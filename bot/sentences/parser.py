"""A sentence's sources and clauses. Nothing is guessed: every word is either understood or named."""

from datetime import datetime

from bot.sentences import github, sources
from bot.sentences.clauses import CLAUSE_PARSERS, FILLER_WORDS, FIXED_CLAUSES, ClauseParser
from bot.sentences.conditions import read_condition
from bot.sentences.reader import TokenReader
from bot.sentences.sentence import ActionClause, Sentence, SentenceBuilder
from bot.sentences.slips import NO_SOURCE_HINT, UnknownWordsError, unknown_words_error
from bot.sentences.tokens import tokenize
from shared.errors import UserError
from shared.schedules import CalendarSchedule

__all__ = ["ActionClause", "Sentence", "UnknownWordsError", "parse_edit", "parse_sentence"]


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
    github.resolve_github_sources(draft)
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
