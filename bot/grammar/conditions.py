"""Parse the `when …` clause: the condition that a watch waits for."""

import re
from typing import Any

from bot.grammar import sources
from bot.grammar.datetimes import read_duration
from bot.grammar.errors import suggest_spelling
from bot.grammar.reader import QUOTED, TEXT_VALUE, NoMatch, TokenReader, read_text_list
from bot.grammar.sentence import SentenceBuilder
from shared.errors import UserError
from shared.reading.amounts import parse_amount
from shared.reading.separators import ambiguous_limit
from shared.watches import LIST_TESTS

_BOARD_ROW = "(?:(?:something|anything|(?:(?:an?|any) )?(?:card|task|item|row)s?) )?"
_BECOMES = "(?:(?:is|are|gets?|becomes?|goes) )?"
_COLUMN = f"(?!(?:my|digest|dms?|direct) )(?:{TEXT_VALUE})"  # `to` and `→` can also introduce where to post

ConditionFields = dict[str, Any]  # the fields of a Condition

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
# `when status is removed` compares a field, so the subject needs an article, a plural or a word for any item.
_LIST_SUBJECT = (
    r"(?:(?:(?:an?|any)(?: new)?|new) (?!is )[a-z]+|items?|[a-z]+(?= are )|something|anything|one)"
    "(?: (?:is|are|gets?|was|were|has been))?"
)
_LIST_EVENT = "(?:added|removed|deleted)"
_LIST_EVENTS = f"{_LIST_EVENT}(?:(?:/| (?:or|and|and/or|[,/&]) (?:(?:when|if) )?(?:is )?){_LIST_EVENT})?"
_ANY_CHANGE = (
    "(?:(?:on|for) )?(?:any|every) changes?|(?:on|for) (?:changes?|updates)(?: (?:or|and) (?:changes|updates))?"
    "|(?:when|whenever|if) (?:anything|something) changes"
)


def read_condition(reader: TokenReader, builder: SentenceBuilder) -> None:
    """Read a condition, along with any source, field or duration that is written as part of it."""
    if builder.editing and reader.position == 0 and (limit := reader.attempt(_read_new_limit)):
        return builder.set_clauses(limit=limit)
    if reader.accept(_ANY_CHANGE):
        return builder.set_clauses(condition=None)
    if events := reader.attempt(_read_list_events):
        return _add_list_events(builder, events)
    if condition := reader.attempt(_read_keywords):
        return builder.set_clauses(condition=condition)
    opener = reader.accept(_OPENER)
    source = None
    if opener and not (builder.sources or builder.editing):
        source = reader.attempt(_read_subject_source)
    price = reader.accept(_PRICE)
    if not (price or source):
        reader.accept(_SUBJECT)
    start = reader.position
    field = None
    opener_text = opener[0].strip() if opener else ""
    if opener and reader.accept("changes|(?:is |has )?(?:changed|updated)"):
        if price:
            raise UserError(
                'For a price, write `when drops` or `when below 100`, or say where it is with `select "…"`.'
            )
        condition = None
    elif price and reader.accept("(?:goes|is|comes) down"):
        condition = {"test": "drops"}
    else:
        condition = reader.attempt(_read_test, bool(opener), False) or reader.attempt(
            _read_board_condition, opener_text
        )
        if not condition:
            has_no_fields = any(not source.startswith("http") for source in builder.sources)
            if (
                price or source or (has_no_fields and opener_text.endswith("if"))
            ):  # `if the customer is angry` is a rule
                raise NoMatch
            field = _read_field(reader, bool(opener))
            start = reader.position
            condition = _read_test(reader, has_opener=True, has_field=True)
    if re.fullmatch(_OPERATOR, reader.tokens[start].text) and (seconds := reader.attempt(_read_for_duration)):
        builder.set_clauses(lasting=seconds)
    elif condition and condition["test"] == "down" and reader.attempt(_read_short_duration):
        raise UserError("Write `for at least 5m` to be alerted only to longer outages, or `until …` to end the watch.")
    if source:
        sources.add_source(builder, source)
    if field:
        builder.set_clauses(select=field)
    if opener and opener["ends"]:
        builder.set_clauses(once=True)
    return builder.set_clauses(condition=condition)


def _read_list_events(reader: TokenReader) -> str:
    """Read `when added` or `when removed`, unless that word is a field or a column, as in `when added > 5`."""
    reader.expect("(?:only )?(?:when|whenever|if|as soon as|(?:each|every) time(?: that)?)")
    if match := reader.accept(f"{_LIST_SUBJECT} (dis)?appears?"):
        return "removed" if match[1] else "added"
    events = reader.expect(f"(?:{_LIST_SUBJECT} )?({_LIST_EVENTS})")[1]
    if reader.attempt(_read_test, True, True) or reader.peek(f"→ (?:{_COLUMN})"):
        raise NoMatch
    return events.replace("deleted", "removed")


def _add_list_events(builder: SentenceBuilder, events: str) -> None:
    """Set the condition. `when added` and `when removed` in one sentence combine."""
    if (builder.clauses.get("condition") or {}).get("test") in LIST_TESTS:
        events += builder.clauses.pop("condition")["test"]
    builder.set_clauses(condition={"test": " or ".join(event for event in ("added", "removed") if event in events)})


def _read_new_limit(reader: TokenReader) -> ConditionFields:
    reader.expect("to")
    return _read_amount(reader)


def _read_short_duration(reader: TokenReader) -> bool:
    """Match `for` with up to an hour. `when down for 5 minutes` is unlikely to mean a watch that ends so soon."""
    if _read_for_duration(reader) > 3600:
        raise NoMatch
    return True


def _read_subject_source(reader: TokenReader) -> str:
    return sources.source_of(reader.expect_token(r"[^\x01-\x03 ]+"))


def _read_field(reader: TokenReader, has_opener: bool) -> str:
    """Read a field's name. Unless an operator follows, a word that resembles a keyword is treated as a typo."""
    name = reader.expect_token(f"(?:the )?{_FIELD}").text
    if reader.peek(_OPERATOR):
        return name
    if not has_opener or suggest_spelling(name.lower(), ("price", "drops", "falls", "goes", "page", "site")):
        raise NoMatch
    return name


def _read_test(reader: TokenReader, has_opener: bool, has_field: bool) -> ConditionFields:
    """Read the comparison itself, such as `below 100`.

    `has_opener` means that a word such as `when` came before it, and `has_field` that a field's name did.
    """
    if reader.accept("[<>]=|[≤≥]"):
        raise UserError("I compare with `<` and `>` only. Adjust the number a little, and use one of those.")
    if reader.accept(f"{_IS}{_BELOW}|<"):
        return {"test": "below", **_read_amount(reader)}
    if reader.accept(f"{_IS}{_ABOVE}|>"):
        return {"test": "above", **_read_amount(reader)}
    if reader.accept("drops?|falls|decreases|(?:gets |is )?cheaper" + ("|goes down" if has_field else "")):
        return {"test": "drops", **(_read_amount(reader) if reader.accept(f"{_BELOW}|<") else {})}
    if reader.accept(f"{_LACKS}|gone(?= {QUOTED} )" + ("|gone" if has_opener else "")):
        return {"test": "gone", "words": read_text_list(reader)}
    if reader.accept(_CONTAINS):
        return _finish_contains(reader, read_text_list(reader))
    if match := reader.accept("(!==?|≠)|={1,3}"):
        return {"test": "not" if match[1] else "is", "words": _read_values(reader, TEXT_VALUE + r"|-\d[\d.,]*")}
    if not has_field and (match := reader.accept("exists|(?:is |goes )?(down|offline|unreachable)")):
        return {"test": "down" if match[1] else "exists"}
    if has_opener and (match := reader.accept("(is not|isn'?t|is no longer|not)|is|equals|becomes")):
        value_pattern = (
            f"{QUOTED}|(?!(?:{_VAGUE}) )(?:{TEXT_VALUE})" if has_field else rf"{QUOTED}|true|false|\d[\d.,]*k?"
        )
        return {"test": "not" if match[1] else "is", "words": _read_values(reader, value_pattern)}
    if has_field:
        raise NoMatch
    words = read_text_list(reader, QUOTED)
    if reader.accept("disappears|vanishes|goes away|(?:is|are) (?:gone|missing|removed)"):
        return {"test": "gone", "words": words}
    reader.expect("appears|shows up|is there|is mentioned")
    return _finish_contains(reader, words)


def _read_board_condition(reader: TokenReader, opener: str) -> dict[str, Any]:
    """Read a condition on a board's rows: that one moves between columns, or is overdue."""
    row = _BOARD_ROW if opener else ""
    if reader.accept(f"{row}{_BECOMES}(?:overdue|past due)"):
        return {"test": "overdue"}
    if reader.accept(f"{row}(?:moves?|{_BECOMES}moved)"):
        origin = reader.attempt(_read_from_column)
        columns = reader.attempt(_read_to_columns) or []
        return {"test": "moves", "origin": origin or reader.attempt(_read_from_column), "words": columns}
    if opener.endswith("if"):  # quoted text after `if` is a model rule
        raise NoMatch
    origin = reader.expect_token(f"(?:{_COLUMN if opener else QUOTED})(?= → )").text
    return {"test": "moves", "origin": origin, "words": _read_to_columns(reader)}


def _read_from_column(reader: TokenReader) -> str:
    return reader.expect_token(f"(?:from|out of) (?:{TEXT_VALUE})").text


def _read_to_columns(reader: TokenReader) -> list[str]:
    reader.expect("to|into|→")
    return read_text_list(reader, _COLUMN)


def _read_keywords(reader: TokenReader) -> ConditionFields:
    """Read `for "keyword"`. A single unquoted word is not accepted, since it could be a mistyped duration."""
    reader.expect(f"for(?= {QUOTED} | [^\\W\\d]\\S* (?:or|but not) )")
    return _finish_contains(reader, read_text_list(reader))


def _finish_contains(reader: TokenReader, words: list[str]) -> ConditionFields:
    """Build a `contains` condition, reading any `but not …` that follows."""
    unless = reader.accept(f"(?:, )?(?:but not|except|unless)|(?:, |and )?not(?= {QUOTED} )")
    return {"test": "contains", "words": words, "unless": read_text_list(reader) if unless else []}


def _read_values(reader: TokenReader, pattern: str) -> list[str]:
    """Read the values to compare with, expanding an unquoted number such as `1.5k`."""
    start = reader.position
    words = read_text_list(reader, pattern)
    unquoted = {token.text for token in reader.tokens[start : reader.position] if token.kind == "word"}
    amounts = {word: parse_amount(word) for word in unquoted if re.fullmatch(r"[\d.,]{1,20}[kK]", word)}
    return [f"{amount.number.normalize():f}" if (amount := amounts.get(word)) else word for word in words]


def _read_amount(reader: TokenReader) -> ConditionFields:
    """Read the longest run of tokens that forms one amount, as in `EUR 1 299,00`."""
    start = reader.position
    for end in range(min(start + 6, len(reader.tokens)), start, -1):
        text = reader.typed_text(start, end)
        amount = parse_amount(text.removesuffix("%").strip()) if len(text) < 80 and text[-1] != "," else None
        if amount and not amount.per:
            reader.position = end
            return {"number": amount.number, "ambiguous_number": ambiguous_limit(amount), "currency": amount.currency}
    raise NoMatch


def _read_for_duration(reader: TokenReader) -> int:
    reader.expect("for")
    return read_duration(reader)
