"""Helpers for displaying untrusted text without hiding or silently cutting any of it, and for wording messages."""

import difflib
import json
from collections.abc import Iterable, Sequence
from pathlib import Path

from pydantic import JsonValue

from shared.errors import UserError
from shared.text.characters import is_invisible
from shared.text.decoding import decode_text

SHORTENED_SUFFIX = "… (shortened)"


def reveal_invisible(text: str) -> str:
    """Replace invisible and direction-changing characters with their code points."""
    return "".join(f"⟨U+{ord(char):04X}⟩" if is_invisible(char) else char for char in text)


def visible_json(value: JsonValue) -> str:
    """Return JSON that parses back to `value`, with invisible characters written as escapes."""
    text = json.dumps(value, indent=2, ensure_ascii=False)
    return "".join(json.dumps(char)[1:-1] if is_invisible(char) else char for char in text).replace("\x7f", "\\u007f")


def replace_surrogates(text: str) -> str:
    """Replace each lone surrogate with `?`. JSON can carry them, but UTF-8 and databases cannot."""
    return text.encode(errors="replace").decode()


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - len(SHORTENED_SUFFIX)].rstrip() + SHORTENED_SUFFIX


def split_text(text: str, limit: int) -> list[str]:
    """Split text into parts of at most `limit` characters, at a line break unless that leaves a part half empty."""
    parts = []
    while len(text) > limit:
        end = text.rfind("\n", limit // 2, limit) + 1 or limit
        parts.append(text[:end])
        text = text[end:]
    return [*parts, text]


def pluralise(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """Return a sentence that suggests the closest choice, to append to an error. Empty if no choice is close."""
    choices = list(choices)
    close = difflib.get_close_matches(word.lower(), choices, n=1, cutoff=0.7)
    # In a short word, two swapped letters already fall below the cutoff.
    close = close or [choice for choice in choices if len(word) <= 4 and sorted(choice) == sorted(word.lower())]
    return f" Did you mean “{close[0]}”?" if close else ""


def read_text_file(path: Path) -> str:
    """Read a text file, whatever its encoding and line endings."""
    try:
        text = decode_text(path.read_bytes())
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error
    return text.replace("\r\n", "\n").replace("\r", "\n").removesuffix("\x1a")


def join_words(words: Sequence[str], conjunction: str) -> str:
    """Join words as in "a, b or c"."""
    return f"{', '.join(words[:-1])} {conjunction} {words[-1]}" if len(words) > 1 else "".join(words)
