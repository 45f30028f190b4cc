"""Where a quotation ends, whatever marks a keyboard put around it and inside it."""

import re

from shared.errors import UserError
from shared.text import shorten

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
    mark, text = quotation[0], re.sub(r"\s", " ", quotation[1:-1])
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
