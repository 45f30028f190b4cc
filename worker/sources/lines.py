"""The base class for sources that are read as lines of text.

Most texts go to `shared.reading.diff`. For a text of very many lines that would need gigabytes, so the unchanged chunks
are dropped first. If too many lines remain, only added and removed lines are reported.
"""

import hashlib
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, filterfalse, islice
from typing import Any
from zlib import crc32

from pydantic import JsonValue

from shared.reading.alignment import align, find_gaps
from shared.reading.changes import Change, Item
from shared.reading.clock import Clock
from shared.reading.diff import (
    LINE_BLOCK_LENGTH,
    SUMMARY_TITLES,
    LineChanges,
    compare_lines,
    diff_ignored_lines,
    formatting_examples,
    hold_back_edit,
    is_excerpt_of,
    line_key,
    moved_lines_change,
    with_suggested_rules,
)
from shared.reading.formatting import find_reformatted_lines, plain_form
from shared.reading.ignore_rules import is_exact_rule
from shared.reading.ignored_lines import drop_ignored_lines, find_ignored_lines
from shared.reading.line_labels import TimeLabels
from shared.reading.matching import fold_text, remove_ignored_parts
from shared.reading.relative_times import find_relative_times, is_calendar_word, mask_relative_times
from shared.reading.times import find_times, mask_times
from shared.watches import Spec
from worker.sources.base import NO_HISTORY, Comparison, History, ReadResult, Source, item_text
from worker.sources.collector import ChangeCollector
from worker.sources.records import LINK_FIELD, TEXT_FIELD, Listing, NoListError
from worker.web.client import Document

MAX_DIFF_LINES = 100_000
_AVERAGE_CHUNK_LINES = 16
_MAX_CHUNK_LINES = 64

MAX_GONE_HASHES = 20_000
_MAX_STAMP_SEARCH = 100  # among more new lines than this, a stamp does no harm

_URL = re.compile(r"https?://[^\s<>]*[^\s<>.,;:)]")
_CUT_MARK = re.compile("^…|…$")
_WORD = re.compile(r"[^\W\d_]{2,}")


def result_from_lines(lines: list[str], part_sizes: Sequence[int] = (), **fields: Any) -> ReadResult:
    """Build a result from lines. `part_sizes` has each selected part's line count, and is stored if any exceeds 1."""
    text = "\n".join(lines)
    fields.setdefault("summary", text[:500])
    marks = {"parts": " ".join(map(str, part_sizes))} if any(size > 1 for size in part_sizes) else {}
    return ReadResult([Item(id="text", text=text, marks=marks)], **fields)


class LineSource(Source):
    has_text_records = True

    def read_records(self, document: Document, spec: Spec, stored: list[Item], history: History) -> Listing:
        """Each line is a record, with the first address in it as its link."""
        items = self.read(document, spec.model_copy(update={"condition": None, "by": None}), history).items
        if not any(item.id == "text" for item in items):
            raise NoListError("it has no text, so it has no items to filter, list or show.")
        lines = ((line, _URL.search(line)) for line in stored_lines(items, "text"))
        records: list[JsonValue] = [{TEXT_FIELD: line, LINK_FIELD: url[0] if url else ""} for line, url in lines]
        return Listing(records, likely_ids=((TEXT_FIELD,),), columns=(TEXT_FIELD, LINK_FIELD))

    def compare(self, stored: list[Item], result: ReadResult, spec: Spec, history: History = NO_HISTORY) -> Comparison:
        if not stored:
            return Comparison([], result.items)
        if item_text(stored, "text") == item_text(result.items, "text"):
            return Comparison([], [*result.items, *(item for item in stored if item.id == "gone")])
        return _restore_wrongly_ignored(_compare_texts(stored, result, spec, history.clock))

    def text(self, stored: list[Item], spec: Spec) -> str:
        lines = drop_ignored_lines(stored_lines(stored, "text"), spec.ignore)
        return remove_ignored_parts("\n".join(lines), spec.ignore)

    def values(self, stored: list[Item], spec: Spec) -> list[str]:
        if not spec.select:
            return super().values(stored, spec)
        lines = stored_lines(stored, "text")
        sizes = next((item.marks["parts"].split() for item in stored if "parts" in item.marks), ["1"] * len(lines))
        remaining = iter(lines)
        parts = (Item(id="text", text="\n".join(islice(remaining, int(size)))) for size in sizes)
        return [value for part in parts if (value := self.text([part], spec))]

    def current_version(self, change: Change, stored: list[Item], spec: Spec) -> Change | None:
        if change.title in SUMMARY_TITLES:
            return change
        lines = stored_lines(stored, "text")
        wanted = change.new.split("\n")
        if set(wanted) <= set(lines):
            return change
        keys = {_comparison_key(line, spec.ignore) for line in lines}
        if {_comparison_key(line, spec.ignore) for line in wanted} <= keys:
            return change
        # The ellipses of an excerpt mark where it was cut.
        excerpt = "…".join(_comparison_key(part, spec.ignore) for part in _CUT_MARK.split(change.new))
        return change if any(is_excerpt_of(excerpt, key) for key in keys) else None


def stored_lines(items: list[Item], id_: str) -> list[str]:
    return text.split("\n") if (text := item_text(items, id_)) else []


def hash_line(line: str) -> str:
    return hashlib.blake2b(mask_relative_times(line).encode(), digest_size=8).hexdigest()


def gone_hashes_item(stored: list[Item], gone: Iterable[str]) -> Item:
    """Return the item that stores the hashes of removed lines, so that `new only` does not report their return."""
    hashes = list(dict.fromkeys([*stored_lines(stored, "gone"), *gone]))
    return Item(id="gone", text="\n".join(hashes[-MAX_GONE_HASHES:]))


def _compare_texts(stored: list[Item], result: ReadResult, spec: Spec, clock: Clock | None) -> Comparison:
    old = stored_lines(stored, "text")
    new = stored_lines(result.items, "text")
    if spec.new_only:
        return _compare_new_only(old, new, stored, result, spec, clock)
    if len(old) + len(new) > MAX_DIFF_LINES:
        old, new = drop_unchanged_chunks(old, new)
    if len(old) + len(new) > MAX_DIFF_LINES:
        return _compare_coarsely(old, new, result, spec)
    changes = compare_lines(old, new, spec.ignore, clock)
    if spec.select and _is_one_time(new):
        times = [change for change in changes.held_back if change.noise_kind == "time"]
        wanted = [change.model_copy(update={"ignored_by": None, "noise_kind": None}) for change in times]
        changes = LineChanges(
            [*changes.reported, *wanted], [other for other in changes.held_back if other not in times]
        )
    return Comparison(changes.reported, result.items, ignored=changes.held_back)


def _is_one_time(lines: list[str]) -> bool:
    """Return whether the lines are just a time and its label. Whoever selects that wants to know when it changes."""
    text = " ".join(lines[:3])
    if len(lines) > 2 or len(find_times(text)) != 1:
        return False
    # Many entries of a list end in their age, and are not selected for it.
    return len(_WORD.findall(mask_times(text))) <= (2 if find_relative_times(text) else 8)


def _compare_coarsely(old: list[str], new: list[str], result: ReadResult, spec: Spec) -> Comparison:
    ignored = _sample_ignored_changes(old, new, spec)
    old, new = (drop_ignored_lines(lines, spec.ignore) for lines in (old, new))
    changes = diff_lines_coarsely(old, new, partial(_comparison_key, ignore=spec.ignore))
    return Comparison(changes, result.items, ignored=ignored)


def _compare_new_only(
    old: list[str], new: list[str], stored: list[Item], result: ReadResult, spec: Spec, clock: Clock | None
) -> Comparison:
    removed = _only_in(old, new)
    added = _only_in(new, old)
    reformatted = find_reformatted_lines(removed, added)
    ignored = [change for change in _sample_ignored_changes(old, new, spec) if change.new]
    if spec.ignore:
        removed, added = _without_ignored(removed, old, spec), _without_ignored(added, new, spec)
    stamps = _find_noisy_edits(removed, added, new, spec, clock)
    removed = _only_in(removed, list(reformatted))
    added = _only_in(added, [*reformatted.values(), *stamps])
    gone = set(stored_lines(stored, "gone"))
    known = {line_key(line, spec.ignore) for line in old}
    collector = ChangeCollector()
    for line in added:
        key = line_key(line, spec.ignore)
        if key not in known and not (gone and (hash_line(line) in gone or hash_line(key) in gone)):
            known.add(key)
            collector.add("appeared", "", "", line)
    hashes = (hash_line(remove_ignored_parts(line, spec.ignore)) for line in removed[-MAX_GONE_HASHES:])
    gone_items = [gone_hashes_item(stored, hashes)] if gone or removed else []
    ignored += [*stamps.values(), *formatting_examples(reformatted)]
    return Comparison(with_suggested_rules(collector.finish(), new), [*result.items, *gone_items], ignored=ignored)


def _without_ignored(changed: list[str], lines: list[str], spec: Spec) -> list[str]:
    """Return the changed lines that no rule hides. `lines` is the text that they are in."""
    wanted = set(changed)
    indexes = [index for index, line in enumerate(lines) if line in wanted]
    hidden = find_ignored_lines(lines, spec.ignore, indexes)
    return [lines[index] for index in indexes if index not in hidden]


def _find_noisy_edits(
    removed: list[str], added: list[str], new: list[str], spec: Spec, clock: Clock | None
) -> dict[str, Change]:
    """Return those of the first added lines that are only a removed line with another stamp or ignored part."""
    old_versions = {mask_times(line_key(line, spec.ignore)): line for line in removed[:_MAX_STAMP_SEARCH]}
    labels = TimeLabels(new)
    edits = {}
    for line in added[:_MAX_STAMP_SEARCH] if removed else ():
        old = old_versions.get(mask_times(line_key(line, spec.ignore)))
        if old and (change := hold_back_edit(old, line, spec.ignore, clock, labels)):
            edits[line] = change
    return edits


def _restore_wrongly_ignored(comparison: Comparison) -> Comparison:
    """Report changes that an exact rule hid by accident.

    “Updated *” was created for “Updated 10:07”. It must not hide a new line “Updated terms: all fees double”.
    """
    restored = []
    ignored = []
    for change in comparison.ignored:
        rule = change.ignored_by or ""
        if is_exact_rule(rule) and _has_other_words(change.old, rule) != _has_other_words(change.new, rule):
            restored.append(change.model_copy(update={"ignored_by": None}))
        else:
            ignored.append(change)
    return replace(comparison, changes=[*comparison.changes, *restored], ignored=ignored)


def _has_other_words(text: str, rule: str) -> bool:
    """Return whether the rule's stars match anything other than numbers, dates and times."""
    words = set(_WORD.findall(fold_text(mask_relative_times(text)))) - set(_WORD.findall(fold_text(rule)))
    return not all(map(is_calendar_word, words))


def _sample_ignored_changes(old: list[str], new: list[str], spec: Spec) -> list[Change]:
    """Return examples of what the ignore rules hid, taken from the first lines."""
    return diff_ignored_lines(old[: MAX_DIFF_LINES // 2], new[: MAX_DIFF_LINES // 2], spec.ignore)


def drop_unchanged_chunks(old: list[str], new: list[str]) -> tuple[list[str], list[str]]:
    """Return both texts without their unchanged chunks. The chunk before each difference is kept for its label."""
    before = _split_into_chunks(old)
    after = _split_into_chunks(new)
    parts: tuple[list[str], list[str]] = [], []
    for left, right in find_gaps(align(before, after), (len(before), len(after))):
        for part, side, gap in zip(parts, (before, after), (left, right), strict=True):
            if chunks := side[max(gap.start - 1, 0) : gap.stop]:
                part.append("\n".join(chunks))
    removed, added = ("\n".join(part).split("\n") if part else [] for part in parts)
    return removed, added


def diff_lines_coarsely(old: list[str], new: list[str], key: Callable[[str], str]) -> list[Change]:
    """Report only added and removed lines, in blocks. Lines with the same `key` count as equal."""
    removed, added = _unmatched_lines(old, new, str)
    removed, added = _unmatched_lines(removed, added, key)
    collector = ChangeCollector(max_separate=0)
    for text, count in _join_into_blocks(added):
        collector.add_many("appeared", "", "", text, count)
    for text, count in _join_into_blocks(removed):
        collector.add_many("gone", "", text, "", count)
    if removed or added:
        return collector.finish()
    moved = [after for before, after in zip(old, new, strict=True) if before != after and key(before) != key(after)]
    return [moved_lines_change(moved)] if moved else []


def _split_into_chunks(lines: list[str]) -> list[str]:
    """Split lines into chunks at boundaries that depend on the content, so that an insertion shifts no other chunk."""
    chunks = []
    start = 0
    for end, pair in enumerate(map(str.__add__, lines, chain([""], lines)), 1):
        if (
            end - start >= _AVERAGE_CHUNK_LINES // 4 and crc32(pair.encode()) % _AVERAGE_CHUNK_LINES == 0
        ) or end - start >= _MAX_CHUNK_LINES:
            chunks.append("\n".join(lines[start:end]))
            start = end
    return [*chunks, "\n".join(lines[start:])] if start < len(lines) else chunks


def _unmatched_lines(old: list[str], new: list[str], key: Callable[[str], str]) -> tuple[list[str], list[str]]:
    """Return each side without the lines that have a counterpart with the same key on the other side."""
    old_keys = list(map(key, old))
    surplus = Counter(old_keys)
    added = []
    for line, its_key in zip(new, map(key, new), strict=True):
        if surplus.get(its_key):
            surplus[its_key] -= 1
        else:
            added.append(line)
    removed = []
    for line, its_key in zip(old, old_keys, strict=True):
        if surplus[its_key]:
            surplus[its_key] -= 1
            removed.append(line)
    return removed, added


def _join_into_blocks(lines: list[str]) -> Iterator[tuple[str, int]]:
    """Yield the lines joined into blocks, each with its number of lines."""
    start = size = 0
    for end, line in enumerate(lines, 1):
        size += len(line) + 1
        if size >= LINE_BLOCK_LENGTH or end == len(lines):
            yield "\n".join(lines[start:end]), end - start
            start = end
            size = 0


def _comparison_key(line: str, ignore: tuple[str, ...]) -> str:
    return plain_form(line_key(line, ignore))


def _only_in(lines: list[str], others: list[str]) -> list[str]:
    return list(filterfalse(set(others).__contains__, lines))
