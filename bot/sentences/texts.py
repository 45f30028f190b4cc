"""Lists of texts, quoted or bare."""

from bot.sentences.reader import QUOTED, TokenReader
from shared.errors import UserError

TEXT_VALUE = rf"{QUOTED}|(?!(?:not|or|and|but|an?|the) )[\w][\w.+'-]*"
_MAX_LIST_ITEMS = 50


def read_text_list(reader: TokenReader, pattern: str = TEXT_VALUE, joiner: str = "or|, or") -> list[str]:
    """One or more, as in `"a", "b" or c`."""
    found = [reader.expect_token(pattern).text]
    more = f"(?:{joiner}) (?:{pattern})|, {QUOTED}|, (?:{pattern})(?=(?: , \\S+){{0,18}} (?:, )?or )"
    while reader.peek(more):
        found.append(reader.expect_token(more).text)
        if len(found) > _MAX_LIST_ITEMS:
            raise UserError("That list is too long: 20 texts for a condition or filter at most, and 50 to ignore.")
    return found
