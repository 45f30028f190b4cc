"""Find the end of a quotation and read its text, whichever marks a keyboard has made of it."""

import json
import re

from shared.errors import UserError
from shared.text import shorten

DOUBLE_QUOTES = '"“”„‟'
_QUOTE_FAMILIES = (DOUBLE_QUOTES, "'‘’‚", "«»", "‹›", "`")
QUOTE_MARKS = "".join(_QUOTE_FAMILIES)

QUOTE_FAMILY = {mark: f"[{family}]" for family in _QUOTE_FAMILIES for mark in family}
_AFTER_QUOTATION = re.compile(rf"[.,;:!?)]{{0,3}}(?:[\s\u200b]|$)|(?:[,;]|or|OR)[{QUOTE_MARKS}]|—|--|→|,\w\w")
_AFTER_FIELD = re.compile(r"[=<>≠≤≥]|!=|&[lg]t;")
_SELECTOR_ARGUMENT = re.compile(r"[=(,\[] ?$")
_SELECTOR_STRING = re.compile(
    rf".(?:[^{QUOTE_MARKS}]|(?<=\w)['’](?=\w)){{0,500}}[{QUOTE_MARKS}](?: ?[\]),]| (?:and|or|i)\b)"
)
_CURLY_QUOTED = re.compile(r"(?<=[=(,\[])( ?)[“„‘‚”’](.{0,500}?)[”“’‘](?= ?[\]),]| (?:and|or|i)\b)")

EXACT_QUOTATION = r'\$"(?:[^"\\]|\\.)*"'


def decode_json_quotation(lexeme: str) -> str:
    try:
        text: str = json.loads(lexeme[1:])
    except ValueError:
        text = "\0"
    if re.search(r"[\0\ud800-\udfff]", text):
        raise UserError('A quotation written `$"…"` must be a JSON string of text. Use plain quotation marks.')
    return text


def find_closing_quote(text: str, start: int, is_selector: bool, is_field: bool) -> int:
    """Return the index of the mark that closes the one at `start`, skipping nested pairs and apostrophes.

    The quotation of a field can end directly before an operator, as in `where "due date"="today"`.
    """
    nested = False
    for mark in re.compile(rf"(?<!\\){QUOTE_FAMILY[text[start]]}").finditer(text, start + 1):
        position = mark.start()
        if text[position - 1].isalpha() and text[position + 1 : position + 2].isalpha() and mark[0] in "'’":
            continue
        if nested:
            nested = False
        elif (
            is_selector
            and _SELECTOR_ARGUMENT.search(text, max(start + 1, position - 2), position)
            and _SELECTOR_STRING.match(text, position)
        ):
            nested = True
        elif _AFTER_QUOTATION.match(text, position + 1) or (is_field and _AFTER_FIELD.match(text, position + 1)):
            return position
        else:
            nested = text[position - 1].isspace()
    opening = shorten(text[start:].split()[0], 60)
    raise UserError(f"The quotation that starts with {opening} is not closed. Add the closing mark.")


def unquote(quotation: str, is_selector: bool) -> str:
    """Return the text between the quotation marks, undoing a phone's smart punctuation in selectors."""
    mark = quotation[0]
    text = re.sub(r"\s", " ", quotation[1:-1])
    if mark in "«»‹›":  # French puts spaces inside these marks
        text = text.strip()
    text = re.sub(rf"\\(?={QUOTE_FAMILY[mark]})", "", text)
    if is_selector and not re.search("[\"']", text):
        text = _CURLY_QUOTED.sub(_straighten_quotes, text)
    if is_selector and not re.search("[\"']", text):
        text = text.replace("—", "--")
    return text


def _straighten_quotes(match: re.Match[str]) -> str:
    return f'{match[1]}"{match[2]}"'
