"""What all sources have in common that are read as lines of text.

Comparing texts of very many lines, for which the ordinary comparison would need gigabytes.
"""

import hashlib
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, filterfalse, islice
from typing import Any
from zlib import crc32

from shared.reading.alignment import align, find_gaps
from shared.reading.changes import Change, Item
from shared.reading.diff import (
    LINE_BLOCK_LENGTH,
    MOVED_TITLE,
    diff_ignored_lines,
    diff_lines,
    is_excerpt_of,
    moved_lines_change,
    with_suggested_rules,
)
from shared.reading.ignore_rules import is_exact_rule
from shared.reading.matching import fold_text, ignore_rule_for_line
from shared.reading.relative_times import is_calendar_word, mask_relative_times
from shared.watches import Spec
from worker.sources.base import Comparison, ReadResult, Source
from worker.sources.collector import ChangeCollector

MAX_DIFF_LINES = 100_000
# lines
_AVERAGE_CHUNK_LINES = 16
_MAX_CHUNK_LINES = 64


def drop_unchanged_chunks(old: list[str], new: list[str]) -> tuple[list[str], list[str]]:
    """Both texts without the runs of lines that stayed. The lines before each difference are kept, for its label."""
    before = _split_into_chunks(old)
    after = _split_into_chunks(new)
    parts: tuple[list[str], list[str]] = [], []
    for left, right in find_gaps(align(before, after), (len(before), len(after))):
        for part, side, gap in zip(parts, (before, after), (left, right), strict=True):
            if runs := side[max(gap.start - 1, 0) : gap.stop]:
                part.append("\n".join(runs))
    went, came = ("\n".join(part).split("\n") if part else [] for part in parts)
    return went, came


def diff_lines_coarsely(old: list[str], new: list[str], key: Callable[[str], str]) -> list[Change]:
    """Only which lines appeared and which are gone, in blocks. Lines with the same `key` count as the same."""
    went, came = _unmatched_lines(old, new, str)
    went, came = _unmatched_lines(went, came, key)
    found = ChangeCollector(max_separate=0)
    for text, number in _join_into_blocks(came):
        found.add_many("appeared", "", "", text, number)
    for text, number in _join_into_blocks(went):
        found.add_many("gone", "", text, "", number)
    if went or came:
        return found.finish()
    moved = [after for before, after in zip(old, new, strict=True) if before != after and key(before) != key(after)]
    return [moved_lines_change(moved)] if moved else []


def _split_into_chunks(lines: list[str]) -> list[str]:
    """A run ends where the content says so, not after a fixed number of lines, so that an insertion shifts no other."""
    runs = []
    start = 0
    for end, pair in enumerate(map(str.__add__, lines, chain([""], lines)), 1):
        if (
            end - start >= _AVERAGE_CHUNK_LINES // 4 and crc32(pair.encode()) % _AVERAGE_CHUNK_LINES == 0
        ) or end - start >= _MAX_CHUNK_LINES:
            runs.append("\n".join(lines[start:end]))
            start = end
    return [*runs, "\n".join(lines[start:])] if start < len(lines) else runs


def _unmatched_lines(old: list[str], new: list[str], key: Callable[[str], str]) -> tuple[list[str], list[str]]:
    """Each side without the lines that have their like on the other."""
    old_keys = list(map(key, old))
    surplus = Counter(old_keys)
    came = []
    for line, name in zip(new, map(key, new), strict=True):
        if surplus.get(name):
            surplus[name] -= 1
        else:
            came.append(line)
    went = []
    for line, name in zip(old, old_keys, strict=True):
        if surplus[name]:
            surplus[name] -= 1
            went.append(line)
    return went, came


def _join_into_blocks(lines: list[str]) -> Iterator[tuple[str, int]]:
    """The lines joined into blocks, each with its number of lines."""
    start = size = 0
    for end, line in enumerate(lines, 1):
        size += len(line) + 1
        if size >= LINE_BLOCK_LENGTH or end == len(lines):
            yield "\n".join(lines[start:end]), end - start
            start = end
            size = 0


MAX_GONE_HASHES = 20_000

_WORD = re.compile(r"[^\W\d_]{2,}")
_OPTIONAL_SPACE = re.compile(r"(?<!\d) | (?!\d)")


def result_from_lines(lines: list[str], part_sizes: Sequence[int] = (), **fields: Any) -> ReadResult:
    """`part_sizes` are the numbers of lines in the selected parts. They are stored unless each part is one line."""
    text = "\n".join(lines)
    fields.setdefault("summary", text[:500])
    marks = {"parts": " ".join(map(str, part_sizes))} if any(size > 1 for size in part_sizes) else {}
    return ReadResult([Item(id="text", text=text, marks=marks)], **fields)


class LineSource(Source):
    def compare(self, seen: list[Item], reading: ReadResult, spec: Spec) -> Comparison:
        if not seen:
            return Comparison([], reading.items)
        if _item_text(seen, "text") == _item_text(reading.items, "text"):
            return Comparison([], [*reading.items, *(item for item in seen if item.id == "gone")])
        return _restore_wrongly_ignored(_compare_lines(seen, reading, spec))

    def text(self, kept: list[Item], spec: Spec) -> str:
        return "\n".join(
            line for line in stored_lines(kept, "text") if not (spec.ignore and ignore_rule_for_line(line, spec.ignore))
        )

    def values(self, kept: list[Item], spec: Spec) -> list[str]:
        if not spec.select:
            return super().values(kept, spec)
        lines = stored_lines(kept, "text")
        sizes = next((item.marks["parts"].split() for item in kept if "parts" in item.marks), ["1"] * len(lines))
        remaining = iter(lines)
        parts = (Item(id="text", text="\n".join(islice(remaining, int(size)))) for size in sizes)
        return [value for part in parts if (value := self.text([part], spec))]

    def current_version(self, change: Change, kept: list[Item], spec: Spec) -> Change | None:
        if change.title == MOVED_TITLE:
            return change
        lines = stored_lines(kept, "text")
        wanted = _match_spacing(change.new.split("\n"), lines)
        if set(wanted) <= set(lines) or set(map(hash_line, wanted)) <= set(map(hash_line, lines)):
            return change
        excerpt = _comparison_key(change.new)
        return change if any(is_excerpt_of(excerpt, _comparison_key(line)) for line in lines) else None


def _restore_wrongly_ignored(found: Comparison) -> Comparison:
    """“Updated *” was made for “Updated 10:07”. It must not hide a new line “Updated terms: all fees double”."""
    news = []
    ignored = []
    for change in found.ignored:
        rule = change.ignored_by or ""
        if is_exact_rule(rule) and _has_other_words(change.old, rule) != _has_other_words(change.new, rule):
            news.append(change.model_copy(update={"ignored_by": None}))
        else:
            ignored.append(change)
    return replace(found, changes=[*found.changes, *news], ignored=ignored)


def _has_other_words(text: str, rule: str) -> bool:
    """Whether the rule's stars stand for more than numbers, dates and times."""
    words = set(_WORD.findall(fold_text(mask_relative_times(text)))) - set(_WORD.findall(fold_text(rule)))
    return not all(map(is_calendar_word, words))


def _compare_lines(seen: list[Item], reading: ReadResult, spec: Spec) -> Comparison:
    old = stored_lines(seen, "text")
    new = stored_lines(reading.items, "text")
    if spec.new_only:
        return _compare_new_only(old, new, seen, reading, spec)
    if len(old) + len(new) > MAX_DIFF_LINES:
        old, new = drop_unchanged_chunks(old, new)
    if len(old) + len(new) > MAX_DIFF_LINES:
        return _compare_coarsely(old, new, reading, spec)
    old = _match_spacing(old, new)
    return Comparison(
        diff_lines(old, new, spec.ignore), reading.items, ignored=diff_ignored_lines(old, new, spec.ignore)
    )


def _compare_coarsely(old: list[str], new: list[str], reading: ReadResult, spec: Spec) -> Comparison:
    ignored = _sample_ignored_changes(old, new, spec)
    if spec.ignore:
        old, new = ([line for line in lines if not ignore_rule_for_line(line, spec.ignore)] for lines in (old, new))
    return Comparison(diff_lines_coarsely(old, new, _comparison_key), reading.items, ignored=ignored)


def _compare_new_only(old: list[str], new: list[str], seen: list[Item], reading: ReadResult, spec: Spec) -> Comparison:
    went = _only_in(old, new)
    came = _only_in(new, old)
    went = _match_spacing(went, came)
    went, came = _only_in(went, came), _only_in(came, went)
    ignored = [change for change in _sample_ignored_changes(went, came, spec) if change.new]
    if spec.ignore:
        went, came = ([line for line in lines if not ignore_rule_for_line(line, spec.ignore)] for lines in (went, came))
    gone = set(stored_lines(seen, "gone"))
    known = set(map(mask_relative_times, old))
    found = ChangeCollector()
    for line in came:
        if (steady := mask_relative_times(line)) not in known and not (gone and hash_line(line) in gone):
            known.add(steady)
            found.add("appeared", "", "", line)
    memory = [gone_hashes_item(seen, map(hash_line, went[-MAX_GONE_HASHES:]))] if gone or went else []
    return Comparison(with_suggested_rules(found.finish(), new), [*reading.items, *memory], ignored=ignored)


def _sample_ignored_changes(old: list[str], new: list[str], spec: Spec) -> list[Change]:
    """Examples of what the rules hid, from the first lines that differ."""
    return diff_ignored_lines(old[: MAX_DIFF_LINES // 2], new[: MAX_DIFF_LINES // 2], spec.ignore)


def _comparison_key(line: str) -> str:
    return _remove_spaces(mask_relative_times(line))


def _remove_spaces(line: str) -> str:
    """Minifying a page takes the spaces from between its inline elements. Only those between digits are meaning."""
    return _OPTIONAL_SPACE.sub("", line) if " " in line else line


def _match_spacing(old: list[str], new: list[str]) -> list[str]:
    """The old lines, spaced as the new ones are."""
    came = {_remove_spaces(line): line for line in _only_in(new, old)}
    after = set(new)
    return [line if line in after else came.get(_remove_spaces(line), line) for line in old]


def stored_lines(items: list[Item], id_: str) -> list[str]:
    return text.split("\n") if (text := _item_text(items, id_)) else []


def _item_text(items: list[Item], id_: str) -> str:
    return next((item.text for item in items if item.id == id_), "")


def hash_line(line: str) -> str:
    return hashlib.blake2b(mask_relative_times(line).encode(), digest_size=8).hexdigest()


def gone_hashes_item(seen: list[Item], gone: Iterable[str]) -> Item:
    """The marks of the lines that have gone, now or earlier, and would not be new if they came back."""
    marks = list(dict.fromkeys([*stored_lines(seen, "gone"), *gone]))
    return Item(id="gone", text="\n".join(marks[-MAX_GONE_HASHES:]))


def _only_in(these: list[str], those: list[str]) -> list[str]:
    return list(filterfalse(set(those).__contains__, these))
