"""The conditions on a board's cards: that one moves, or is overdue."""

from typing import Any

from bot.sentences.reader import QUOTED, NoMatch, TokenReader
from bot.sentences.texts import TEXT_VALUE, read_text_list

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
