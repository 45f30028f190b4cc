"""`when …`: what a watch waits for.

The conditions on a board's cards: that one moves, or is overdue.
"""

import re
from typing import Any

from bot.grammar import sources
from bot.grammar.datetimes import read_duration
from bot.grammar.errors import suggest_spelling
from bot.grammar.reader import QUOTED, TEXT_VALUE, NoMatch, TokenReader, read_text_list
from bot.grammar.sentence import SentenceBuilder
from shared.errors import UserError
from shared.reading.amounts import parse_amount

_BOARD_ROW = "(?:(?:something|anything|(?:(?:an?|any) )?(?:card|task|item|row)s?) )?"
_BECOMES = "(?:(?:is|are|gets?|becomes?|goes) )?"
_COLUMN = f"(?!(?:my|digest|dms?|direct) )(?:{TEXT_VALUE})"  # `to` and `→` also say where to tell


def _read_board_condition(reader: TokenReader, opener: str) -> dict[str, Any]:
    card = _BOARD_ROW if opener else ""
    if reader.accept(f"{card}{_BECOMES}(?:overdue|past due)"):
        return {"test": "overdue"}
    if reader.accept(f"{card}(?:moves?|{_BECOMES}moved)"):
        origin = reader.attempt(_read_from_column)
        words = reader.attempt(_read_to_columns) or []
        return {"test": "moves", "origin": origin or reader.attempt(_read_from_column), "words": words}
    if opener.endswith("if"):  # a quotation after it is a rule
        raise NoMatch
    origin = reader.expect_token(f"(?:{_COLUMN if opener else QUOTED})(?= → )").text
    return {"test": "moves", "origin": origin, "words": _read_to_columns(reader)}


def _read_from_column(reader: TokenReader) -> str:
    return reader.expect_token(f"(?:from|out of) (?:{TEXT_VALUE})").text


def _read_to_columns(reader: TokenReader) -> list[str]:
    reader.expect("to|into|→")
    return read_text_list(reader, _COLUMN)


ConditionFields = dict[str, Any]  # of a Condition

_OPENER = "(?:only )?(?:when|whenever|if|as soon as)|(?P<ends>until|'?till?)"
_IS = "(?:(?:is|are|goes|gets|becomes|stays|rises|climbs) )?"
_BELOW = "(?:below|under|(?:less|lower|fewer|cheaper) than)"
_ABOVE = "(?:above|over|exceeds|(?:more|higher|greater) than)"
_CONTAINS = "(?:contains?|containing|mentions|mentioning|includes|says|shows)"
_LACKS = "(?:no longer|does not|doesn'?t|not) (?:contains?|says?|shows?|mentions?|includes?)"
_OPERATOR = "[<>=≠≤≥]=*|!=+"
_PRICE = "(?:the |its )?price(?:'s)?"
_SUBJECT = (
    f"it|it'?s|(?:the |this )?(?:page|site|website|feed|file|text|value|number)(?! (?:{_OPERATOR}) )"
    "|(?:the |this )?(?:server|service|api|endpoint|host|app|shop)(?= (?:is|goes) (?:down|offline|unreachable) )"
)
_FIELD = r"(?!(?:not|no|never|is|it|and|or|when|if|the) )[a-z_$.][a-z0-9_$.\[\]*-]*"
_VAGUE = "there|here|back|gone|available|out|in|on|off|up|over|under|below|above|no|still|too|very|cheap(?:er)?|changed"
_ANY_CHANGE = (
    "(?:(?:on|for) )?(?:any|every) changes?|(?:on|for) (?:changes?|updates)(?: (?:or|and) (?:changes|updates))?"
    "|(?:when|whenever|if) (?:anything|something) changes"
)


def read_condition(reader: TokenReader, draft: SentenceBuilder) -> None:
    if draft.editing and reader.position == 0 and (limit := reader.attempt(_read_new_limit)):
        return draft.set_clauses(limit=limit)
    if reader.accept(_ANY_CHANGE):
        return draft.set_clauses(condition=None)
    if found := reader.attempt(_read_keywords):
        return draft.set_clauses(condition=found)
    opener = reader.accept(_OPENER)
    source = reader.attempt(_read_subject_source) if opener and not (draft.sources or draft.editing) else None
    price = reader.accept(_PRICE)
    if not (price or source):
        reader.accept(_SUBJECT)
    start = reader.position
    field = None
    opening = opener[0].strip() if opener else ""
    if opener and reader.accept("changes|(?:is |has )?(?:changed|updated)"):
        if price:
            raise UserError('For a price, write `when drops` or `when below 100`, or name its place with `select "…"`.')
        found = None
    elif price and reader.accept("(?:goes|is|comes) down"):
        found = {"test": "drops"}
    elif not (
        found := reader.attempt(_read_test, bool(opener), False) or reader.attempt(_read_board_condition, opening)
    ):
        fieldless = any(not source.startswith("http") for source in draft.sources)
        if price or source or (fieldless and opening.endswith("if")):  # `if the customer is angry` is a rule
            raise NoMatch
        field = _read_field(reader, bool(opener))
        start = reader.position
        found = _read_test(reader, True, True)
    if re.fullmatch(_OPERATOR, reader.tokens[start].text) and (seconds := reader.attempt(_read_for_duration)):
        draft.set_clauses(lasting=seconds)
    elif found and found["test"] == "down" and reader.attempt(_read_short_duration):
        raise UserError("Write `for at least 5m` to hear only of a longer outage, or `until …` to end the watch.")
    if source:
        sources.add_source(draft, source)
    draft.set_clauses(**{"select": field} if field else {}, **{"once": True} if opener and opener["ends"] else {})
    return draft.set_clauses(condition=found)


def _read_new_limit(reader: TokenReader) -> ConditionFields:
    reader.expect("to")
    return _read_amount(reader)


def _read_short_duration(reader: TokenReader) -> bool:
    """`when down for 5 minutes` hardly means a watch that ends so soon."""
    if _read_for_duration(reader) > 3600:
        raise NoMatch
    return True


def _read_subject_source(reader: TokenReader) -> str:
    return sources.normalise_source(reader.expect_token(r"[^\x01-\x03 ]+").text)


def _read_field(reader: TokenReader, opened: bool) -> str:
    """Without a sign after it, a word that is nearly one of ours is more likely a slip than a field."""
    name = reader.expect_token(f"(?:the )?{_FIELD}").text
    if reader.peek(_OPERATOR):
        return name
    if not opened or suggest_spelling(name.lower(), ("price", "drops", "falls", "goes", "page", "site")):
        raise NoMatch
    return name


def _read_test(reader: TokenReader, opened: bool, field: bool) -> ConditionFields:
    if reader.accept("[<>]=|[≤≥]"):
        raise UserError("I compare with `<` and `>` only. Move the number a little, and use one of those.")
    if reader.accept(f"{_IS}{_BELOW}|<"):
        return {"test": "below", **_read_amount(reader)}
    if reader.accept(f"{_IS}{_ABOVE}|>"):
        return {"test": "above", **_read_amount(reader)}
    if reader.accept("drops?|falls|decreases|(?:gets |is )?cheaper" + "|goes down" * field):
        return {"test": "drops", **(_read_amount(reader) if reader.accept(f"{_BELOW}|<") else {})}
    if reader.accept(f"{_LACKS}|gone(?= {QUOTED} )" + "|gone" * opened):
        return {"test": "gone", "words": read_text_list(reader)}
    if reader.accept(_CONTAINS):
        return _finish_contains(reader, read_text_list(reader))
    if found := reader.accept("(!==?|≠)|={1,3}"):
        return {"test": "not" if found[1] else "is", "words": _read_values(reader, TEXT_VALUE + r"|-\d[\d.,]*")}
    if not field and (found := reader.accept("exists|(?:is |goes )?(down|offline|unreachable)")):
        return {"test": "down" if found[1] else "exists"}
    if opened and (found := reader.accept("(is not|isn'?t|is no longer|not)|is|equals|becomes")):
        value = f"{QUOTED}|(?!(?:{_VAGUE}) )(?:{TEXT_VALUE})" if field else rf"{QUOTED}|true|false|\d[\d.,]*k?"
        return {"test": "not" if found[1] else "is", "words": _read_values(reader, value)}
    if field:
        raise NoMatch
    words = read_text_list(reader, QUOTED)
    if reader.accept("disappears|vanishes|goes away|(?:is|are) (?:gone|missing|removed)"):
        return {"test": "gone", "words": words}
    reader.expect("appears|shows up|is there|is mentioned")
    return _finish_contains(reader, words)


def _read_keywords(reader: TokenReader) -> ConditionFields:
    """A lone bare word after `for` could as well be a slip in a length of time."""
    reader.expect(f"for(?= {QUOTED} | [^\\W\\d]\\S* (?:or|but not) )")
    return _finish_contains(reader, read_text_list(reader))


def _finish_contains(reader: TokenReader, words: list[str]) -> ConditionFields:
    unless = reader.accept(f"(?:, )?(?:but not|except|unless)|(?:, |and )?not(?= {QUOTED} )")
    return {"test": "contains", "words": words, "unless": read_text_list(reader) if unless else []}


def _read_values(reader: TokenReader, pattern: str) -> list[str]:
    start = reader.position
    words = read_text_list(reader, pattern)
    bare = {token.text for token in reader.tokens[start : reader.position] if token.kind == "word"}
    amounts = {word: parse_amount(word) for word in bare if re.fullmatch(r"[\d.,]{1,20}[kK]", word)}
    return [f"{amount.number.normalize():f}" if (amount := amounts.get(word)) else word for word in words]


def _read_amount(reader: TokenReader) -> ConditionFields:
    """The most words that are one amount, as in `EUR 1 299,00`."""
    start = reader.position
    for end in range(min(start + 6, len(reader.tokens)), start, -1):
        text = reader.typed_text(start, end)
        amount = parse_amount(text.removesuffix("%").strip()) if len(text) < 80 and text[-1] != "," else None
        if amount and not amount.per:
            reader.position = end
            return {"number": amount.number, "currency": amount.currency}
    raise NoMatch


def _read_for_duration(reader: TokenReader) -> int:
    reader.expect("for")
    return read_duration(reader)
