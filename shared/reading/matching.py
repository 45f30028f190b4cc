"""Match a user's phrases and ignore rules against text, ignoring case, spacing and the style of quotation marks.

This module also normalises text and lines, in linear time.
"""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from itertools import pairwise
from typing import Literal

from shared.reading.ignore_rules import is_exact_rule, is_part_rule, rule_text
from shared.reading.relative_times import AGO_PLACEHOLDER, COUNTDOWN_PLACEHOLDER
from shared.reading.times import find_times
from shared.text.characters import INVISIBLE_IN_LINES, ZERO_WIDTH

NUMBER = re.compile(rf"\d(?:[\d.,:/-]*\d)?|{AGO_PLACEHOLDER}|{COUNTDOWN_PLACEHOLDER}")

# A run of combining marks. They are not word characters, except for two half-width ones. Symbols match too, which is
# harmless.
_RUN_OF_MARKS = re.compile(r"(?:[^\w\x00-\u02ff]|[\uff9e\uff9f]){32}")
_MAY_COMBINE = re.compile(r"[^\x00-\u02ff\u2000-\u20cf]")  # a quick test, which Latin text and punctuation fail
_PLAIN_ASCII = b"\n" + bytes(range(32, 127))
_SHORT_TEXT_LENGTH = 200

_PLAIN_PUNCTUATION = str.maketrans("‘’‚“”„‐‑–—−", "'''\"\"\"-----", ZERO_WIDTH)
# Thai, Lao, Myanmar, Khmer, Hangul, kana and Han: words have no spaces between them, or take suffixes directly.
_UNSPACED_SCRIPTS = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff"
_MARKS = "\u0300-\u036f\u0900-\u0963\u0981-\u0df3"  # accents and Indic vowel signs, which `\w` leaves out
_LETTER = f"(?:[^\\W_{_UNSPACED_SCRIPTS}]|[{_MARKS}])"

_COMMON_LETTER = r"[a-zà-öø-žа-я\d]"  # compiles much faster than `_LETTER`
_MAX_STAR_LENGTH = 80  # characters that a star in a part rule stands for
_SPACED_NUMBER = r"\d{1,3}(?:[^\S\n]\d{3})+(?:[.,]\d+)?\b"  # “1 204”
_VALUE = rf"(?:{_SPACED_NUMBER}|{_LETTER}+(?:[-.,:/'’_]{_LETTER}+)*)"  # one word or number
_VALUE_AT_START = re.compile(rf"[-+#$€£]?{_VALUE}%?")
_VALUE_AT_END = re.compile(rf"(?<!{_LETTER}){_VALUE}[%+]?$")
_PUNCTUATION_PATTERNS = {"'": "['‘’‚]", '"': '["“”„]', "-": "[-‐‑–—−]", " ": r"[^\S\n]{1,9}"}


def has_any_phrase(text: str, phrases: Iterable[str]) -> bool:
    return bool(find_phrases(text, phrases))


def find_phrases(text: str, phrases: Iterable[str]) -> list[str]:
    """Return the phrases that occur in the text as whole words: RAG is not in “storage”. A hyphen matches a space."""
    text = fold_text(text) if phrases else ""
    return [phrase for phrase in phrases if _whole_word_pattern(phrase).search(text)]


def is_ignored(text: str, rules: tuple[str, ...]) -> bool:
    return ignore_rule_for_item(text, rules) is not None


def ignore_rule_for_item(text: str, rules: tuple[str, ...]) -> str | None:
    """Return the first rule found in an item such as an email. `*` matches anything; an exact rule must match fully."""
    text = fold_text(text) if rules else ""
    return next((rule for rule in rules if _matches_rule(text, rule, whole=is_exact_rule(rule))), None)


def ignore_rule_for_line(line: str, rules: tuple[str, ...]) -> str | None:
    """Return the first rule that hides a line. Plain text matches anywhere; other rules must match the whole line."""
    line = fold_text(line) if rules else ""
    return next((rule for rule in rules if _matches_rule(line, rule, whole=is_exact_rule(rule) or "*" in rule)), None)


def remove_ignored_parts(text: str, rules: tuple[str, ...]) -> str:
    """Return a line, cell, field or longer text without what `ignore part` rules match. Compare and test this text."""
    for rule in rules:
        if is_part_rule(rule) and (spans := _find_part(text, rule)):
            kept = zip([0, *(end for _, end in spans)], [*(start for start, _ in spans), len(text)], strict=True)
            text = " ".join(filter(None, (text[start:end].strip(" ") for start, end in kept)))
    return text


def ignore_rule_for_part(old: str, new: str, rules: tuple[str, ...]) -> str | None:
    """Return the `ignore part` rule that matches differently in two versions of a text, for `Change.ignored_by`."""
    for rule in filter(is_part_rule, rules):
        before, after = ([text[start:end] for start, end in _find_part(text, rule)] for text in (old, new))
        if before != after:
            return rule
    return None


def fold_text(text: str) -> str:
    """Return the text with case, spacing, quotation marks and dashes normalised, for comparison."""
    if text.isascii():
        return " ".join(text.lower().split())
    return " ".join(
        normalize_unicode("NFKC", text.translate(_PLAIN_PUNCTUATION)).casefold().replace("i\u0307", "i").split()
    )


def mask_numbers(line: str) -> str:
    return NUMBER.sub("*", line)


def normalize_lines(text: str) -> list[str]:
    """Split text into non-empty lines, with white space normalised and invisible characters removed."""
    lines = filter(None, map(str.strip, text.splitlines()))
    if text.isascii() and not text.encode().translate(None, _PLAIN_ASCII):  # fast path: no invisible characters
        return [" ".join(line.split()) if "  " in line else line for line in lines]
    return [normalized for line in lines if (normalized := _normalize_line(line))]


def normalize_unicode(form: Literal["NFC", "NFKC"], text: str) -> str:
    """Normalise Unicode in linear time.

    `unicodedata.normalize` sorts each run of combining marks in quadratic time, so long runs are split into pieces.
    """
    if len(text) <= _SHORT_TEXT_LENGTH or text.isascii() or not _MAY_COMBINE.search(text):
        return unicodedata.normalize(form, text)
    cuts = [0, *(run.end() for run in _RUN_OF_MARKS.finditer(text)), len(text)]
    return "".join(unicodedata.normalize(form, text[start:end]) for start, end in pairwise(cuts))


@lru_cache(maxsize=4096)
def _whole_word_pattern(phrase: str) -> re.Pattern[str]:
    phrase = fold_text(phrase)
    before = f"(?<!{_LETTER})" if re.match(_LETTER, phrase[:1]) else ""
    after = f"(?!{_LETTER})" if re.match(_LETTER, phrase[-1:]) else ""
    before += r"(?<!\d\.)" if phrase[:1].isdigit() else ""  # 2.0 is not in “1.2.0”
    words = re.split(r"(?<=[^\W\d])[ -](?=[^\W\d])", phrase)
    return re.compile(before + "[ -]".join(map(re.escape, words)) + after)


@lru_cache(maxsize=4096)
def _split_rule(rule: str, whole: bool) -> list[str]:
    """Split a rule at its stars. The first piece must start the text and the last must end it; both may be empty."""
    pieces = fold_text(rule_text(rule)).split("*")
    if not any(pieces):  # a rule of only stars matches them literally
        return ["", rule, ""]
    return pieces if whole else ["", *pieces, ""]


@lru_cache(maxsize=4096)
def _part_pattern(rule: str) -> re.Pattern[str]:
    """Return the pattern for a part rule from its first fixed text to its last."""
    text = " ".join(rule_text(rule).translate(_PLAIN_PUNCTUATION).split())
    pieces = [piece for piece in text.split("*") if piece.strip()] or [text]
    first, *rest = ("".join(_PUNCTUATION_PATTERNS.get(char) or re.escape(char) for char in piece) for piece in pieces)
    starts_word, ends_word = (re.match(_COMMON_LETTER, char, re.IGNORECASE) for char in (text[:1], text[-1:]))
    before = f"(?<!{_COMMON_LETTER})" if starts_word else ""
    after = f"(?!{_COMMON_LETTER})" if ends_word else ""
    # A star takes as little as it can, and never the start of another match. Atomic groups keep the time linear.
    middle = "".join(f"(?>(?:(?!{first}).){{0,{_MAX_STAR_LENGTH}}}?{piece})" for piece in rest)
    return re.compile(before + first + middle + after, re.IGNORECASE)


def _find_part(text: str, rule: str) -> list[tuple[int, int]]:
    """Return the start and end of each match. A star at either end of the rule stands for one word, number or time."""
    spans = []
    written = rule_text(rule).strip()
    for match in _part_pattern(rule).finditer(text):
        start, end = match.span()
        if written.startswith("*"):
            start -= _last_value_length(text[max(0, start - _MAX_STAR_LENGTH) : start])
        if written.endswith("*"):
            end += _first_value_length(text[end : end + _MAX_STAR_LENGTH])
        if end > start:
            spans.append((start, end))
    return spans


def _first_value_length(text: str) -> int:
    word = _VALUE_AT_START.match(text)
    return max([word.end() if word else 0, *(time.end for time in find_times(text) if time.start == 0)])


def _last_value_length(text: str) -> int:
    word = _VALUE_AT_END.search(text)
    starts = [word.start() if word else len(text), *(time.start for time in find_times(text) if time.end == len(text))]
    return len(text) - min(starts)


def _matches_rule(text: str, rule: str, whole: bool) -> bool:
    if is_part_rule(rule):
        return False
    first, *rest = _split_rule(rule, whole)
    if not rest or not text.startswith(first):
        return text == first
    position = len(first)
    for piece in rest[:-1]:
        if (position := text.find(piece, position)) < 0:
            return False
        position += len(piece)
    return text.endswith(rest[-1], position)


def _normalize_line(line: str) -> str:
    if line.isprintable():  # fast path: no invisible characters
        line = " ".join(line.split()) if "  " in line else line
        return line if line.isascii() else normalize_unicode("NFC", line)
    return " ".join(normalize_unicode("NFC", INVISIBLE_IN_LINES.sub("", line)).split())
