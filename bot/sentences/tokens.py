"""From text to words, quotations, channels and mentions."""

import json
import re
from dataclasses import dataclass
from typing import Literal

from bot.sentences import markup, quotations
from bot.sentences.quotations import _DOUBLE_QUOTES, QUOTE_MARKS
from shared.addresses import MASK
from shared.errors import UserError

MAX_SENTENCE_LENGTH, MAX_TOKENS = 100_000, 1_000

_OPERATOR = r"(?:&[gl]t;|[<>=≠≤≥]|!(?==))={0,2}"
_ARROW = r"[→➡]\ufe0f?|[-=–—]{1,2}(?:>|&gt;)"
_INVISIBLE = "\u00ad\u200b\u200e\u200f\u202a\u202c\u2060\ufeff"
_LEXEME = re.compile(
    rf"(?P<space>[\s{_INVISIBLE}]+|[.!?…]+(?!\S))"
    rf"|(?P<markup>{markup.SLACK_MARKUP.pattern})"
    r'|(?P<exact>\$"(?:[^"\\]|\\.)*")'
    rf"|(?P<quoted>(?!['‘’]till? )[{QUOTE_MARKS}])"
    r"|&lt;(?P<bracketed>https?://\S{1,2000}?)&gt;"
    rf"|(?P<arrow>{_ARROW})"
    rf"|(?P<sign>{_OPERATOR})"
    r"|(?P<dash>[-–—•]{1,3}(?=[^\W\d]|\s|$))"
    r"|(?P<comma>[,;()])"
    rf"|(?P<link>[\w.:@%+\[\]-]{{1,260}}[/?#][^\s<>{_DOUBLE_QUOTES}«»]*|\S{{1,260}}@[\w.-]+/\S*)"
    rf"|(?P<word>(?:&amp;|(?<=\d),(?=\d|[-–—])|(?<=\d,)—|(?!{_OPERATOR}|{_ARROW}|—\w)[^\s,;(){_DOUBLE_QUOTES}«»])+)"
)
# Browsers leave commas in an address, so only the clear start of another address ends it.
_NEXT_LINK = re.compile(r"[,;](?=https?://|(?:[\w-]{1,63}\.){1,9}[a-z]{2,24}/)", re.IGNORECASE)
_MASKED_SECRET = re.compile(
    rf"=(?:{MASK}|\.\.\.)|/{MASK}|[\w/]\?{MASK}"
)  # at the end of an address that was copied as it is shown
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0e-\x1b\x7f\ud800-\udfff]")


@dataclass(frozen=True)
class Token:
    kind: Literal["word", "quoted", "channel", "mention"]
    text: str


def tokenize(text: str, escaped: bool = True) -> list[Token]:
    if len(text) > MAX_SENTENCE_LENGTH:
        raise UserError(f"That is too long for one sentence: {MAX_SENTENCE_LENGTH:,} characters at most.")
    if found := _CONTROL_CHARACTER.search(text):
        raise UserError(f"The sentence holds the control character U+{ord(found[0]):04X}. Type it again without.")
    text = markup.undo_autolinks(text) if escaped else text
    tokens: list[Token] = []
    at = 0
    while found := _LEXEME.match(text, at):
        kind, lexeme, at = found.lastgroup, found[0], found.end()
        if kind == "quoted":
            selector = bool(tokens) and tokens[-1].text.lower() in ("select", "selector", "css", "xpath")
            at = quotations._find_closing_quote(text, found.start(), selector) + 1
            lexeme = markup.as_typed(text[found.start() : at]) if escaped else text[found.start() : at]
            tokens.append(Token("quoted", quotations._unquote(lexeme, selector)))
        elif kind == "exact":
            tokens.append(Token("quoted", _decode_json_quotation(markup.as_typed(lexeme) if escaped else lexeme)))
        elif kind == "markup":
            tokens.append(_markup_token(lexeme))
        elif kind in ("bracketed", "link", "word", "sign"):
            tokens += _word_tokens(markup.unescape(found[kind]) if escaped else found[kind])
        elif kind in ("arrow", "dash", "comma"):
            tokens.append(Token("word", {"arrow": "→", "dash": "-", "comma": ","}[kind]))
        if len(tokens) > MAX_TOKENS:
            raise UserError(f"That is too long for one sentence: {MAX_TOKENS:,} words at most.")
    return tokens


def _decode_json_quotation(lexeme: str) -> str:
    try:
        text: str = json.loads(lexeme[1:])
    except ValueError:
        text = "\0"
    if re.search(r"[\0\ud800-\udfff]", text):
        raise UserError('A quotation written `$"…"` must be a JSON string of text. Use plain quotation marks.')
    return text


def _markup_token(lexeme: str) -> Token:
    target, _, label = markup.unescape(lexeme[1:-1]).partition("|")
    if target[0] == "#":
        return Token("channel", target[1:])
    if target[0] in "@!":
        return Token("mention", target[1:].removeprefix("subteam^"))
    return Token("word", re.sub(r"\s", "%20", markup.link_as_typed(target, label) or target))


def _word_tokens(lexeme: str) -> list[Token]:
    """Without the punctuation of the sentence around them."""
    words = []
    for word in _NEXT_LINK.split(re.sub(f"[{_INVISIBLE}]", "", lexeme)):
        bare = word.rstrip(".,;:!?…")
        if re.search("[/=]", bare) and (hidden := _MASKED_SECRET.match(word, len(bare) - 1)):
            bare = word[: hidden.end()].removesuffix("...").removesuffix(MASK) + MASK
        if bare.count(")") > bare.count("("):
            bare = bare.removesuffix(")")
        words += [bare, "," * ("," in word[len(bare) :])]
    return [Token("word", word) for word in words if word]
