"""Split text into words, quotations, channels, mentions and tool calls."""

import re
from dataclasses import dataclass, field
from typing import Literal

from bot.grammar.calls import read_call
from bot.grammar.markup import SLACK_MARKUP, as_typed, link_as_typed, undo_autolinks, unescape
from bot.grammar.quotations import (
    DOUBLE_QUOTES,
    EXACT_QUOTATION,
    QUOTE_MARKS,
    decode_json_quotation,
    find_closing_quote,
    unquote,
)
from shared.errors import UserError
from shared.text.characters import CONTROL_CHARACTER, INVISIBLE_IN_COMMANDS
from shared.text.url_secrets import MASK
from shared.tools.sources import ToolSource

MAX_SENTENCE_LENGTH = 100_000
MAX_TOKENS = 1_000

_OPERATOR = r"(?:&[gl]t;|[<>=≠≤≥]|!(?==))={0,2}"
_ARROW = r"[→➡]\ufe0f?|[-=–—]{1,2}(?:>|&gt;)"
_LEXEME = re.compile(
    rf"(?P<space>[\s{INVISIBLE_IN_COMMANDS}]+|[.!?…]+(?!\S))"
    rf"|(?P<markup>{SLACK_MARKUP.pattern})"
    rf"|(?P<exact>{EXACT_QUOTATION})"
    rf"|(?P<quoted>(?!['‘’]till? )[{QUOTE_MARKS}])"
    r"|&lt;(?P<bracketed>(?:https?|webcals?)://\S{1,2000}?)&gt;"
    rf"|(?P<arrow>{_ARROW})"
    rf"|(?P<sign>{_OPERATOR})"
    r"|(?P<dash>[-–—•]{1,3}(?=[^\W\d]|\s|$))"
    r"|(?P<comma>[,;()])"
    rf"|(?P<link>[\w.:@%+\[\]-]{{1,260}}[/?#][^\s<>{DOUBLE_QUOTES}«»]*|\S{{1,260}}@[\w.-]+/\S*)"
    rf"|(?P<word>(?:&amp;|(?<=\d),(?=\d|[-–—])|(?<=\d,)—|(?!{_OPERATOR}|{_ARROW}|—\w)[^\s,;(){DOUBLE_QUOTES}«»])+)"
)
# A URL may contain commas, so a comma ends it only if another URL clearly follows.
_NEXT_LINK = re.compile(r"[,;](?=(?:https?|webcals?)://|(?:[\w-]{1,63}\.){1,9}[a-z]{2,24}/)", re.IGNORECASE)
# The mask at the end of a URL that was copied from one of the bot's messages.
_MASKED_SECRET = re.compile(rf"=(?:{MASK}|\.\.\.)|/{MASK}|[\w/]\?{MASK}")


@dataclass(frozen=True)
class Token:
    kind: Literal["word", "quoted", "channel", "mention", "tool"]
    text: str
    call: ToolSource | None = None  # for a tool, whose `text` has no arguments
    parenthesis: str = field(default="", compare=False)  # outside `where`, a parenthesis counts as a comma


def tokenize(text: str, escaped: bool = True) -> list[Token]:
    """Split the text into tokens. `escaped` means that it comes from Slack rather than a file."""
    if len(text) > MAX_SENTENCE_LENGTH:
        raise UserError(f"That is too long for one sentence: {MAX_SENTENCE_LENGTH:,} characters at most.")
    if match := CONTROL_CHARACTER.search(text):
        raise UserError(f"The sentence contains the control character U+{ord(match[0]):04X}. Retype it without that.")
    text = undo_autolinks(text) if escaped else text
    tokens: list[Token] = []
    position = 0
    while match := _LEXEME.match(text, position):
        kind = match.lastgroup
        lexeme = match[0]
        position = match.end()
        previous = tokens[-1].text.lower() if tokens else ""
        is_selector = previous in ("select", "selector", "css", "xpath")
        if not is_selector and (found := read_call(text, match.start(), escaped, previous)):
            call, position = found
            tokens.append(Token("tool", call.title.removesuffix("/"), call))
        elif kind == "quoted":
            is_field = previous in ("where", "and", "or") and any(token.text.lower() == "where" for token in tokens)
            position = find_closing_quote(text, match.start(), is_selector, is_field) + 1
            lexeme = as_typed(text[match.start() : position]) if escaped else text[match.start() : position]
            tokens.append(Token("quoted", unquote(lexeme, is_selector)))
        elif kind == "exact":
            tokens.append(Token("quoted", decode_json_quotation(as_typed(lexeme) if escaped else lexeme)))
        elif kind == "markup":
            tokens.append(_markup_token(lexeme))
        elif kind in ("bracketed", "link", "word", "sign"):
            tokens += _word_tokens(unescape(match[kind]) if escaped else match[kind])
        elif lexeme in ("(", ")"):
            tokens.append(Token("word", ",", parenthesis=lexeme))
        elif kind in ("arrow", "dash", "comma"):
            tokens.append(Token("word", {"arrow": "→", "dash": "-", "comma": ","}[kind]))
        if len(tokens) > MAX_TOKENS:
            raise UserError(f"That is too long for one sentence: {MAX_TOKENS:,} words at most.")
    return tokens


def _markup_token(lexeme: str) -> Token:
    target, _, label = unescape(lexeme[1:-1]).partition("|")
    if target[0] == "#":
        return Token("channel", target[1:])
    if target[0] in "@!":
        return Token("mention", target[1:].removeprefix("subteam^"))
    return Token("word", re.sub(r"\s", "%20", link_as_typed(target, label) or target))


def _word_tokens(lexeme: str) -> list[Token]:
    """Return the words in a lexeme without their trailing punctuation. A trailing comma becomes its own token."""
    tokens = []
    for word in _NEXT_LINK.split(re.sub(f"[{INVISIBLE_IN_COMMANDS}]", "", lexeme)):
        bare = word.rstrip(".,;:!?…")
        if re.search("[/=]", bare) and (masked := _MASKED_SECRET.match(word, len(bare) - 1)):
            bare = word[: masked.end()].removesuffix("...").removesuffix(MASK) + MASK
        closes_parenthesis = bare.count(")") > bare.count("(") and bare.endswith(")")
        tokens.append(Token("word", bare[:-1] if closes_parenthesis else bare))
        if closes_parenthesis:
            tokens.append(Token("word", ",", parenthesis=")"))
        elif "," in word[len(bare) :]:
            tokens.append(Token("word", ","))
    return [token for token in tokens if token.text]
