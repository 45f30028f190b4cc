"""From text to words, quotations, channels and mentions.

Where a quotation ends, whatever marks a keyboard put around it and inside it.

Undoing what Slack does to typed text.
"""

import json
import re
from dataclasses import dataclass
from typing import Literal
from urllib.parse import unquote

from shared.errors import UserError
from shared.text import shorten
from shared.text.url_secrets import MASK

SLACK_MARKUP = re.compile(r"<((?:[#@!]\w|[a-zA-Z][a-zA-Z+.-]{1,20}://|mailto:|tel:)[^<>|]*)(?:\|([^<>]*))?>")


def undo_autolinks(text: str) -> str:
    """Take back the links that Slack made, which may have swallowed a closing mark or the next address."""
    return SLACK_MARKUP.sub(lambda found: link_as_typed(found[1], found[2]) or found[0], text)


def link_as_typed(target: str, label: str | None) -> str | None:
    """None for a mention, a channel, or a link that was pasted with words of its own."""
    if target[0] in "#@!":
        return None
    if target.startswith(("mailto:", "tel:")):
        return label or target.partition(":")[2]
    if not label:
        return target
    parts = [target, *label.split("|")]
    for cut in (1, len(parts) // 2):  # an address with bars of its own has them in its label too
        address = "|".join(parts[:cut])
        shown = "|".join(parts[cut:])
        if _comparable_url(address) == _comparable_url(shown):
            return address
        if _comparable_url(address) == _comparable_url(f"http://{shown}"):
            return shown
    if re.search(r"\s", parts[1]) or _is_shortened_url(label, target):  # a typed address ends at a space
        return None
    raise UserError(
        f"I cannot tell whether “{shorten(unescape(parts[1]), 60)}” is a link's text, or belongs to its address "
        "after a `|`. Paste the plain address, and write `%7C` for each `|` in it."
    )


def as_typed(quoted: str) -> str:
    return unescape(SLACK_MARKUP.sub(_markup_as_typed, quoted))


def unescape(text: str) -> str:
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def _is_shortened_url(label: str, url: str) -> bool:
    """Slack may show an address without its scheme, and with a gap."""
    shown, whole = (re.sub(r"^(https?://)?(www\.)?", "", _comparable_url(one)) for one in (label, url))
    start, gap, end = shown.replace("...", "…").partition("…")
    return bool(start) and whole.startswith(start) and whole.endswith(end) if gap else shown == whole


def _comparable_url(url: str) -> str:
    url = re.sub(r"xn--([a-z0-9-]{1,59})", _decode_punycode, url.lower())
    return unquote(url).removesuffix("/")


def _decode_punycode(label: re.Match[str]) -> str:
    try:
        return label[1].encode().decode("punycode")
    except UnicodeError:
        return label[0]


def _markup_as_typed(found: re.Match[str]) -> str:
    target = found[1]
    label = found[2]
    if target[0] not in "#@!":
        return label or target
    sign = "#" if target[0] == "#" else "@"
    if not label and (target[0] != "!" or "^" in target):
        raise UserError(
            f"Slack took a {sign}name in your quotation for a {'private channel' if sign == '#' else 'mention'}, "
            "and did not pass the name on. "
            + ("In a selector, write `[id=name]` in place of `#name`." if sign == "#" else "Leave out the @.")
        )
    return sign + (label or target[1:]).removeprefix(sign)


_DOUBLE_QUOTES = '"“”„‟'
_QUOTE_FAMILIES = (_DOUBLE_QUOTES, "'‘’‚", "«»", "‹›", "`")
QUOTE_MARKS = "".join(_QUOTE_FAMILIES)

_QUOTE_FAMILY = {mark: f"[{family}]" for family in _QUOTE_FAMILIES for mark in family}
_AFTER_QUOTATION = re.compile(rf"[.,;:!?)]{{0,3}}(?:[\s\u200b]|$)|(?:[,;]|or|OR)[{QUOTE_MARKS}]|—|--|→|,\w\w")
_SELECTOR_ARGUMENT = re.compile(r"[=(,\[] ?$")
_SELECTOR_STRING = re.compile(
    rf".(?:[^{QUOTE_MARKS}]|(?<=\w)['’](?=\w)){{0,500}}[{QUOTE_MARKS}](?: ?[\]),]| (?:and|or|i)\b)"
)
_CURLY_QUOTED = re.compile(r"(?<=[=(,\[])( ?)[“„‘‚”’](.{0,500}?)[”“’‘](?= ?[\]),]| (?:and|or|i)\b)")


def _find_closing_quote(text: str, start: int, selector: bool) -> int:
    """The place of the mark that closes the one at `start`. Pairs of marks within it, and apostrophes, do not."""
    inner = False
    for mark in re.compile(rf"(?<!\\){_QUOTE_FAMILY[text[start]]}").finditer(text, start + 1):
        at = mark.start()
        if text[at - 1].isalpha() and text[at + 1 : at + 2].isalpha() and mark[0] in "'’":
            continue
        if inner:
            inner = False
        elif (
            selector
            and _SELECTOR_ARGUMENT.search(text, max(start + 1, at - 2), at)
            and _SELECTOR_STRING.match(text, at)
        ):
            inner = True
        elif _AFTER_QUOTATION.match(text, at + 1):
            return at
        else:
            inner = text[at - 1].isspace()
    opening = shorten(text[start:].split()[0], 60)
    raise UserError(f"The quotation that starts with {opening} is not closed. Add the closing mark.")


def _unquote(quotation: str, selector: bool) -> str:
    """What stands between the marks, without what a phone did to it."""
    mark = quotation[0]
    text = re.sub(r"\s", " ", quotation[1:-1])
    if mark in "«»‹›":  # French sets them off with spaces
        text = text.strip()
    text = re.sub(rf"\\(?={_QUOTE_FAMILY[mark]})", "", text)
    if selector and not re.search("[\"']", text):
        text = _CURLY_QUOTED.sub(_straighten_quotes, text)
    if selector and not re.search("[\"']", text):
        text = text.replace("—", "--")
    return text


def _straighten_quotes(found: re.Match[str]) -> str:
    return f'{found[1]}"{found[2]}"'


MAX_SENTENCE_LENGTH = 100_000
MAX_TOKENS = 1_000

_OPERATOR = r"(?:&[gl]t;|[<>=≠≤≥]|!(?==))={0,2}"
_ARROW = r"[→➡]\ufe0f?|[-=–—]{1,2}(?:>|&gt;)"
_INVISIBLE = "\u00ad\u200b\u200e\u200f\u202a\u202c\u2060\ufeff"
_LEXEME = re.compile(
    rf"(?P<space>[\s{_INVISIBLE}]+|[.!?…]+(?!\S))"
    rf"|(?P<markup>{SLACK_MARKUP.pattern})"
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
    text = undo_autolinks(text) if escaped else text
    tokens: list[Token] = []
    at = 0
    while found := _LEXEME.match(text, at):
        kind = found.lastgroup
        lexeme = found[0]
        at = found.end()
        if kind == "quoted":
            selector = bool(tokens) and tokens[-1].text.lower() in ("select", "selector", "css", "xpath")
            at = _find_closing_quote(text, found.start(), selector) + 1
            lexeme = as_typed(text[found.start() : at]) if escaped else text[found.start() : at]
            tokens.append(Token("quoted", _unquote(lexeme, selector)))
        elif kind == "exact":
            tokens.append(Token("quoted", _decode_json_quotation(as_typed(lexeme) if escaped else lexeme)))
        elif kind == "markup":
            tokens.append(_markup_token(lexeme))
        elif kind in ("bracketed", "link", "word", "sign"):
            tokens += _word_tokens(unescape(found[kind]) if escaped else found[kind])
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
    target, _, label = unescape(lexeme[1:-1]).partition("|")
    if target[0] == "#":
        return Token("channel", target[1:])
    if target[0] in "@!":
        return Token("mention", target[1:].removeprefix("subteam^"))
    return Token("word", re.sub(r"\s", "%20", link_as_typed(target, label) or target))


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
