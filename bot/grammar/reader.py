"""Match regular expressions against a list of tokens, from left to right."""

import re
from collections.abc import Callable
from functools import cache
from itertools import accumulate
from typing import TypeVar

from bot.grammar.tokens import Token
from shared.errors import UserError

T = TypeVar("T")

# Patterns are matched against the words in lower case, each followed by one space. These placeholders replace the
# other kinds of token.
QUOTED = "\x01"
CHANNEL = "\x02"
MENTION = "\x03"
TOOL = "\x04"
_PLACEHOLDERS = {"quoted": QUOTED, "channel": CHANNEL, "mention": MENTION, "tool": TOOL}

TEXT_VALUE = rf"{QUOTED}|(?!(?:not|or|and|but|an?|the) )[\w][\w.+'-]*"
_MAX_LIST_ITEMS = 50


class NoMatch(Exception):
    """The tokens at the current position do not match what was tried."""


class TokenReader:
    """A position in a list of tokens. `peek` only matches, `accept` also advances, and `expect` also raises NoMatch."""

    def __init__(self, tokens: list[Token]) -> None:
        words = [_PLACEHOLDERS.get(token.kind) or token.text.lower().replace("’", "'") for token in tokens]
        self.tokens = tokens
        self.position = 0
        self._match_text = "".join(f"{word} " for word in words)
        self._starts = [0, *accumulate(len(word) + 1 for word in words)]

    @property
    def at_end(self) -> bool:
        return self.position == len(self.tokens)

    def peek(self, pattern: str) -> re.Match[str] | None:
        return _compiled(pattern).match(self._match_text, self._starts[self.position])

    def accept(self, pattern: str) -> re.Match[str] | None:
        if match := self.peek(pattern):
            self.position += match[0].count(" ")
        return match

    def expect(self, pattern: str) -> re.Match[str]:
        if match := self.accept(pattern):
            return match
        raise NoMatch

    def expect_token(self, pattern: str) -> Token:
        """Consume the pattern, and return the last token that it matched, in its original case."""
        self.expect(pattern)
        return self.tokens[self.position - 1]

    def attempt(self, read: Callable[..., T], *arguments: object) -> T | None:
        """Return the result of `read`. If it raises NoMatch, restore the position and return None."""
        start = self.position
        try:
            return read(self, *arguments)
        except NoMatch:
            self.position = start
            return None

    def typed_text(self, start: int, end: int | None = None) -> str:
        """Rebuild the text of the tokens from `start` to `end`, which defaults to the current position."""
        forms = {"word": "{}", "quoted": '"{}"', "channel": "<#{}>", "mention": "<@{}>", "tool": "{}"}
        tokens = self.tokens[start : self.position if end is None else end]
        return " ".join(forms[token.kind].format(token.text) for token in tokens).replace(" ,", ",")


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(f"(?:{pattern}) ")


def read_text_list(reader: TokenReader, pattern: str = TEXT_VALUE, separator: str = "or|, or") -> list[str]:
    """Read one or more texts, quoted or not, as in `"a", "b" or c`."""
    texts = [reader.expect_token(pattern).text]
    next_item = f"(?:{separator}) (?:{pattern})|, {QUOTED}|, (?:{pattern})(?=(?: , \\S+){{0,18}} (?:, )?or )"
    while reader.peek(next_item):
        texts.append(reader.expect_token(next_item).text)
        if len(texts) > _MAX_LIST_ITEMS:
            raise UserError("That list is too long: 20 texts for a condition or filter at most, and 50 to ignore.")
    return texts
