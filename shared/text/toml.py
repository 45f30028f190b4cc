"""Write values as TOML. Any text stays one string, and is safe to print on a terminal."""

import re
from typing import Any

from shared.text import replace_surrogates
from shared.text.characters import is_invisible

_ESCAPES = {'"': '\\"', "\\": "\\\\", "\n": "\\n", "\t": "\\t"}


def to_toml(value: Any) -> str:
    """Return the value on one line. TOML has no null, so there must be no None in it."""
    match value:
        case dict():
            pairs = ", ".join(f"{toml_key(key)} = {to_toml(item)}" for key, item in value.items())
            return f"{{ {pairs} }}" if pairs else "{}"
        case list() | tuple():
            return f"[{', '.join(map(to_toml, value))}]"
        case str():
            return '"' + "".join(map(_escape, replace_surrogates(value))) + '"'
        case bool():
            return str(value).lower()
    return str(value)


def toml_key(key: str) -> str:
    return key if re.fullmatch(r"[A-Za-z0-9_-]+", key) else to_toml(key)


def _escape(char: str) -> str:
    if char in _ESCAPES or not is_invisible(char):
        return _ESCAPES.get(char, char)
    return f"\\u{ord(char):04x}" if ord(char) <= 0xFFFF else f"\\U{ord(char):08x}"
