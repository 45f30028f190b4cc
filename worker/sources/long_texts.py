"""Comparing texts of very many lines, for which the ordinary comparison would need gigabytes."""

from collections import Counter
from collections.abc import Callable, Iterator
from itertools import chain
from zlib import crc32

from shared.changes import Change
from shared.text import pluralise, shorten
from worker.sources.alignment import align, find_gaps
from worker.sources.diff import LINE_BLOCK_LENGTH
from worker.sources.merging import ChangeCollector

MAX_DIFF_LINES = 100_000
_AVERAGE_CHUNK_LINES, _MAX_CHUNK_LINES = 16, 64  # lines


def drop_unchanged_chunks(old: list[str], new: list[str]) -> tuple[list[str], list[str]]:
    """Both texts without the runs of lines that stayed. The lines before each difference are kept, for its label."""
    before, after = _split_into_chunks(old), _split_into_chunks(new)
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
    if not moved:
        return []
    more = [f"and {pluralise(len(moved) - 5, 'more line')}"] if len(moved) > 5 else []
    return [Change(kind="edited", title="Moved", new="\n".join([shorten(line, 150) for line in moved[:5]] + more))]


def _split_into_chunks(lines: list[str]) -> list[str]:
    """A run ends where the content says so, not after a fixed number of lines, so that an insertion shifts no other."""
    runs, start = [], 0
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
            start, size = end, 0
