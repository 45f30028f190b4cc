"""What all sources have in common that are read as lines of text."""

import hashlib
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import filterfalse, islice
from typing import Any

from shared.changes import Change
from shared.ignore_rules import is_exact
from shared.watches import Spec
from worker.matching import folded, rule_for_line
from worker.sources.base import Comparison, Item, Reading, Source
from worker.sources.diff import MOVED, changed_lines, ignored_lines, with_noise
from worker.sources.edits import is_excerpt_of
from worker.sources.long_texts import MANY_LINES, came_and_went, differing
from worker.sources.merging import Collector
from worker.sources.relative_times import is_calendar_word, without_relative_times
from worker.unicode import normalized

__all__ = [
    "Lines",
    "changed_lines",
    "mark_of",
    "reading",
    "remembered",
    "stored_lines",
    "tidy_lines",
    "without_relative_times",
]

MOST_REMEMBERED = 20_000

_WORD = re.compile(r"[^\W\d_]{2,}")
_GAPS = re.compile(r"(?<!\d) | (?!\d)")

_UNSEEN = re.compile("[\x00-\x08\x0e-\x1b\x7f\u00ad\u200b\u2060\ufeff\ud800-\udfff]")


def tidy_lines(text: str) -> list[str]:
    """The lines that have something in them, whatever the line endings, white space and invisible characters."""
    return [tidy for line in text.splitlines() if line and (tidy := _tidy(line))]


def _tidy(line: str) -> str:
    line = line.strip(" ")
    if line.isprintable() and "  " not in line:  # so it has nothing unseen, and no white space but single spaces
        return normalized("NFC", line)
    return " ".join(normalized("NFC", _UNSEEN.sub("", line)).split())


def reading(lines: list[str], part_sizes: Sequence[int] = (), **fields: Any) -> Reading:
    """`part_sizes` are the numbers of lines in the selected parts. They are stored unless each part is one line."""
    text = "\n".join(lines)
    fields.setdefault("summary", text[:500])
    marks = {"parts": " ".join(map(str, part_sizes))} if any(size > 1 for size in part_sizes) else {}
    return Reading([Item(id="text", text=text, marks=marks)], **fields)


class Lines(Source):
    def compare(self, seen: list[Item], reading: Reading, spec: Spec) -> Comparison:
        if not seen:
            return Comparison([], reading.items)
        if _stored(seen, "text") == _stored(reading.items, "text"):
            return Comparison([], [*reading.items, *(item for item in seen if item.id == "gone")])
        return _with_hidden_news(_compared(seen, reading, spec))

    def text(self, kept: list[Item], spec: Spec) -> str:
        return "\n".join(
            line for line in stored_lines(kept, "text") if not (spec.ignore and rule_for_line(line, spec.ignore))
        )

    def values(self, kept: list[Item], spec: Spec) -> list[str]:
        if not spec.select:
            return super().values(kept, spec)
        lines = stored_lines(kept, "text")
        sizes = next((item.marks["parts"].split() for item in kept if "parts" in item.marks), ["1"] * len(lines))
        remaining = iter(lines)
        parts = (Item(id="text", text="\n".join(islice(remaining, int(size)))) for size in sizes)
        return [value for part in parts if (value := self.text([part], spec))]

    def current(self, change: Change, kept: list[Item], spec: Spec) -> Change | None:
        if change.title == MOVED:
            return change
        lines = stored_lines(kept, "text")
        wanted = _respaced(change.new.split("\n"), lines)
        if set(wanted) <= set(lines) or set(map(mark_of, wanted)) <= set(map(mark_of, lines)):
            return change
        excerpt = _steady(change.new)
        return change if any(is_excerpt_of(excerpt, _steady(line)) for line in lines) else None


def _with_hidden_news(found: Comparison) -> Comparison:
    """“Updated *” was made for “Updated 10:07”. It must not hide a new line “Updated terms: all fees double”."""
    news, ignored = [], []
    for change in found.ignored:
        rule = change.ignored_by or ""
        if is_exact(rule) and _has_other_words(change.old, rule) != _has_other_words(change.new, rule):
            news.append(change.model_copy(update={"ignored_by": None}))
        else:
            ignored.append(change)
    return replace(found, changes=[*found.changes, *news], ignored=ignored)


def _has_other_words(text: str, rule: str) -> bool:
    """Whether the rule's stars stand for more than numbers, dates and times."""
    words = set(_WORD.findall(folded(without_relative_times(text)))) - set(_WORD.findall(folded(rule)))
    return not all(map(is_calendar_word, words))


def _compared(seen: list[Item], reading: Reading, spec: Spec) -> Comparison:
    old, new = stored_lines(seen, "text"), stored_lines(reading.items, "text")
    if spec.new_only:
        return _first_seen(old, new, seen, reading, spec)
    if len(old) + len(new) > MANY_LINES:
        old, new = differing(old, new)
    if len(old) + len(new) > MANY_LINES:
        return _compared_coarsely(old, new, reading, spec)
    old = _respaced(old, new)
    return Comparison(changed_lines(old, new, spec.ignore), reading.items, ignored=ignored_lines(old, new, spec.ignore))


def _compared_coarsely(old: list[str], new: list[str], reading: Reading, spec: Spec) -> Comparison:
    ignored = _some_ignored(old, new, spec)
    if spec.ignore:
        old, new = ([line for line in lines if not rule_for_line(line, spec.ignore)] for lines in (old, new))
    return Comparison(came_and_went(old, new, _steady), reading.items, ignored=ignored)


def _first_seen(old: list[str], new: list[str], seen: list[Item], reading: Reading, spec: Spec) -> Comparison:
    went, came = _only_in(old, new), _only_in(new, old)
    went = _respaced(went, came)
    went, came = _only_in(went, came), _only_in(came, went)
    ignored = [change for change in _some_ignored(went, came, spec) if change.new]
    if spec.ignore:
        went, came = ([line for line in lines if not rule_for_line(line, spec.ignore)] for lines in (went, came))
    gone, known, found = set(stored_lines(seen, "gone")), set(map(without_relative_times, old)), Collector()
    for line in came:
        if (steady := without_relative_times(line)) not in known and not (gone and mark_of(line) in gone):
            known.add(steady)
            found.add("appeared", "", "", line)
    memory = [remembered(seen, map(mark_of, went[-MOST_REMEMBERED:]))] if gone or went else []
    return Comparison(with_noise(found.changes(), new), [*reading.items, *memory], ignored=ignored)


def _some_ignored(old: list[str], new: list[str], spec: Spec) -> list[Change]:
    """Examples of what the rules hid, from the first lines that differ."""
    return ignored_lines(old[: MANY_LINES // 2], new[: MANY_LINES // 2], spec.ignore)


def _steady(line: str) -> str:
    return _unspaced(without_relative_times(line))


def _unspaced(line: str) -> str:
    """Minifying a page takes the spaces from between its inline elements. Only those between digits are meaning."""
    return _GAPS.sub("", line) if " " in line else line


def _respaced(old: list[str], new: list[str]) -> list[str]:
    """The old lines, spaced as the new ones are."""
    came = {_unspaced(line): line for line in _only_in(new, old)}
    after = set(new)
    return [line if line in after else came.get(_unspaced(line), line) for line in old]


def stored_lines(items: list[Item], id_: str) -> list[str]:
    return text.split("\n") if (text := _stored(items, id_)) else []


def _stored(items: list[Item], id_: str) -> str:
    return next((item.text for item in items if item.id == id_), "")


def mark_of(line: str) -> str:
    return hashlib.blake2b(without_relative_times(line).encode(), digest_size=8).hexdigest()


def remembered(seen: list[Item], gone: Iterable[str]) -> Item:
    """The marks of the lines that have gone, now or earlier, and would not be new if they came back."""
    marks = list(dict.fromkeys([*stored_lines(seen, "gone"), *gone]))
    return Item(id="gone", text="\n".join(marks[-MOST_REMEMBERED:]))


def _only_in(these: list[str], those: list[str]) -> list[str]:
    return list(filterfalse(set(those).__contains__, these))
