"""From a document's bytes to JSON values that are equal exactly when they mean the same."""

import json
import re
from decimal import MAX_EMAX, MAX_PREC, MIN_EMIN, Context, DecimalException
from typing import NoReturn, TypeAlias

from worker.failures import Unreadable
from worker.sources.decoding import decode
from worker.web.client import Document

DEEPEST = 200
_CHUNK = 10_000

# A number is the bytes of its one plain spelling. As an int it would equal `true`, and as a float lose digits.
Number: TypeAlias = bytes
Data: TypeAlias = "dict[str, Data] | list[Data] | str | Number | bool | None"

_EXACT = Context(prec=MAX_PREC, Emax=MAX_EMAX, Emin=MIN_EMIN)
_PLAIN_DECIMAL = re.compile(r"-?[0-9]{1,19}\.[0-9]{0,19}[1-9]").fullmatch
_SPACE = re.compile(r"[\s\ufeff]*")
_GUARD = re.compile(r"[\s\ufeff]*(?:\)\]\}',?|while ?\(1\);|for ?\(;;\);)?\s*")  # against inclusion as a script
_SCALAR = r'(?:-?\d[\d.eE+-]*|true|false|null|"(?:[^"\\\n]|\\.)*")'
_OPENING = re.compile(rf'[\[\s]*\{{\s*["}}]|\[[\[\s]*(?:{_SCALAR}\s*,|(?:{_SCALAR}|\])[\]\s]*(?:,|\Z))')
_LINES = re.compile(r"(?:nd-?json|jsonl|json-?lines)$")


def is_json(document: Document) -> bool:
    """Text that only starts with a bracket, as logs and INI files do, is not JSON. JSON that breaks off is."""
    if document.media_type.endswith(("/json", "+json", "-json")) or _LINES.search(document.media_type):
        return True
    head = document.body[:2000]
    return bool(_OPENING.match(_unguarded(head.decode(json.detect_encoding(head), "replace"))))


def parse(document: Document) -> Data:
    """JSON Lines are read as a list."""
    text = _unguarded(_text(document))
    if not text:
        raise Unreadable("the answer is empty.")
    try:
        values = _values(text)
    except json.JSONDecodeError as error:
        if error.pos >= len(text.rstrip()) or error.msg.startswith("Unterminated"):
            raise Unreadable("the JSON breaks off before its end.") from None
        raise Unreadable(f"it is not valid JSON (line {error.lineno}, column {error.colno}).") from None
    except DecimalException:
        raise Unreadable("the JSON has a number that is too large to read.") from None
    except RecursionError:
        _too_deep()
    lines = len(values) > 1 or _LINES.search(document.media_type) or _LINES.search(document.url.partition("?")[0])
    value = values if lines else values[0]
    _check_depth(value)
    return value


def stored(value: Data) -> str:
    """One spelling for each value, which `restored` reads back."""
    return _written(value).encode(errors="backslashreplace").decode()  # JSON may hold half a surrogate pair


def restored(text: str) -> Data:
    value: Data = json.loads(text, parse_int=str.encode, parse_float=str.encode)
    return value


def _written(value: Data) -> str:
    if isinstance(value, str):
        return json.encoder.encode_basestring(value)
    if isinstance(value, Number):
        return value.decode()
    if isinstance(value, dict):
        return "{" + ", ".join([f"{_written(key)}: {_written(value[key])}" for key in sorted(value)]) + "}"
    if isinstance(value, list):
        if len(value) > _CHUNK:  # in pieces, so that there is never a string for each of a million elements
            pieces = (_written(value[start : start + _CHUNK])[1:-1] for start in range(0, len(value), _CHUNK))
            return "[" + ", ".join(pieces) + "]"
        return "[" + ", ".join([child.decode() if type(child) is Number else _written(child) for child in value]) + "]"
    return "null" if value is None else "true" if value else "false"


def _text(document: Document) -> str:
    """JSON is Unicode, and servers that declare another charset for it are mostly wrong."""
    try:
        return document.body.decode(json.detect_encoding(document.body))
    except UnicodeDecodeError:
        return decode(document)


def _unguarded(text: str) -> str:
    return text[_past(_GUARD, text, 0) :]


def _past(pattern: re.Pattern[str], text: str, position: int) -> int:
    match = pattern.match(text, position)
    return match.end() if match else position


def _values(text: str) -> list[Data]:
    decoder = json.JSONDecoder(parse_int=_number, parse_float=_number, parse_constant=_no_number)
    values: list[Data] = []
    position = 0
    while position < len(text):
        value, end = decoder.raw_decode(text, position)
        values.append(value)
        position = _past(_SPACE, text, end)
        if position < len(text) and not {"\n", "\r"} & set(text[end:position]):
            raise json.JSONDecodeError("Extra data", text, position)
    return values


def _number(written: str) -> Number:
    if len(written) < 20 and written.isdigit():
        return written.encode()
    if _PLAIN_DECIMAL(written):
        return written.encode()
    number = _EXACT.create_decimal(written).normalize(_EXACT)
    return format(number, "f" if abs(number.adjusted()) < 40 else "e").encode() if number else b"0"


def _no_number(word: str) -> NoReturn:
    raise Unreadable(f"it is not valid JSON ({word} is not a number).")


def _check_depth(value: Data) -> None:
    level = [value]
    for _ in range(DEEPEST + 1):
        nests = [one.values() if isinstance(one, dict) else one for one in level if isinstance(one, (dict, list))]
        if not nests:
            return
        level = [child for nest in nests for child in nest]
    _too_deep()


def _too_deep() -> NoReturn:
    raise Unreadable(f"the JSON is nested deeper than the limit of {DEEPEST} levels.", hopeless=True) from None
