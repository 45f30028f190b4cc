"""Lists of texts, quoted or bare.

Matching patterns against tokens, from left to right.
"""

import re
from collections.abc import Callable
from functools import cache
from itertools import accumulate
from typing import TypeVar

from bot.grammar.tokens import Token
from shared.errors import UserError

T = TypeVar("T")

# Patterns see the words in lower case with one space after each, and these in place of the other tokens.
QUOTED = "\x01"
CHANNEL = "\x02"
MENTION = "\x03"
_PLACEHOLDERS = {"quoted": QUOTED, "channel": CHANNEL, "mention": MENTION}


class NoMatch(Exception):
    """The words here are not of the form that was tried."""


class TokenReader:
    def __init__(self, tokens: list[Token]) -> None:
        shapes = [_PLACEHOLDERS.get(token.kind) or token.text.lower().replace("’", "'") for token in tokens]
        self.tokens = tokens
        self.position = 0
        self._match_text = "".join(f"{shape} " for shape in shapes)
        self._starts = [0, *accumulate(len(shape) + 1 for shape in shapes)]

    @property
    def at_end(self) -> bool:
        return self.position == len(self.tokens)

    def peek(self, pattern: str) -> re.Match[str] | None:
        return _compiled(pattern).match(self._match_text, self._starts[self.position])

    def accept(self, pattern: str) -> re.Match[str] | None:
        if found := self.peek(pattern):
            self.position += found[0].count(" ")
        return found

    def expect(self, pattern: str) -> re.Match[str]:
        if found := self.accept(pattern):
            return found
        raise NoMatch

    def expect_token(self, pattern: str) -> Token:
        """The last token that the pattern needs, as it was typed."""
        self.expect(pattern)
        return self.tokens[self.position - 1]

    def attempt(self, read: Callable[..., T], *arguments: object) -> T | None:
        """What `read` makes of the words here; or None, with nothing taken."""
        start = self.position
        try:
            return read(self, *arguments)
        except NoMatch:
            self.position = start
            return None

    def typed_text(self, start: int, end: int | None = None) -> str:
        forms = {"word": "{}", "quoted": '"{}"', "channel": "<#{}>", "mention": "<@{}>"}
        tokens = self.tokens[start : self.position if end is None else end]
        return " ".join(forms[token.kind].format(token.text) for token in tokens).replace(" ,", ",")


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(f"(?:{pattern}) ")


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
