"""Decide whether new lines are edits of old ones, or whether one record went and another came."""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import pairwise, product

from shared.reading.alignment import Gap, IndexPair, common_end_lengths
from shared.reading.matching import mask_numbers
from shared.reading.time_labels import is_stamp_label
from shared.reading.times import find_times, mask_times

WORD = re.compile(r"[^\W\u2e80-\uffff]{1,40} ?|.", re.DOTALL)  # in Chinese and Japanese, each character is a word

_ID = re.compile(
    r"\b[A-Z]{1,6}-?\d{4,}\b|\b[A-Z]{2,6}-\d{2,}\b|#\d{2,}\b"
    r"|\b(?i:id|no|nr|ref|job|case|order|ticket|incident|permit|lot|sku)[.:]? ?\d{3,}(?![.,]?\d)"
)
_ID_HINT = re.compile(r"\d\d(?:\d|(?<=[-#]..))")  # much faster than `_ID`, and in each of its matches
_MAX_ID_PREFIX = len("incident: ")
_MAX_RECORD_LINES = 12
_MAX_SHARED_LINES = 4  # unchanged lines in a row that two different records may have in common
_MAX_TRIED_PAIRS = 400  # in a larger gap, lines are paired only by their keys
_MAX_VALUE_LENGTH = 40  # a line up to this long may be a value, such as a status, whose place is its key
_MAX_COMPARED_LENGTH = 5000
_LETTERS = re.compile(r"[^\W\d]")

# Keys for pairing an edited line with its old version, tried in this order, and whether the two must also share text.
_SIMILARITY_KEYS: tuple[tuple[Callable[[str], str], bool], ...] = (
    (lambda line: line.partition(" | ")[0], False),
    (mask_numbers, False),
    (lambda line: line[:12], True),
    (lambda line: line[-20:], True),
)


def pair_edits(
    removed: list[int], added: list[int], old: Sequence[str], new: Sequence[str], counts: Counter[str]
) -> list[IndexPair]:
    """Return which of the lines that were removed in one place were edited into which of the lines added there."""
    pairs: list[IndexPair] = []
    if removed and added and len(removed) + len(added) > 2:
        for key, needs_shared_text in _SIMILARITY_KEYS:
            found = pair_by_key([(i, key(old[i])) for i in removed], [(j, key(new[j])) for j in added])
            pairs += ((i, j) for i, j in found if not needs_shared_text or _is_edit(old[i], new[j]))
            removed, added = _unpaired(removed, added, pairs)
        if len(removed) * len(added) <= _MAX_TRIED_PAIRS:
            pairs += _pair_by_shared_text(removed, added, old, new)
            removed, added = _unpaired(removed, added, pairs)
    if len(removed) == len(added):
        rest = [(old[i], new[j]) for i, j in zip(removed, added, strict=True)]
        new_names = (
            lines for lines in rest if counts[lines[0]] == 0 and counts[lines[1]] <= 1 and _are_unrelated(*lines)
        )
        if all(_is_edit_in_place(*lines) for lines in rest) and (len(rest) < 2 or len(list(new_names)) < 2):
            return [*pairs, *zip(removed, added, strict=True)]
    if removed and added:  # records were exchanged, so the date or number of one is not an edit of the other's
        return [
            (i, j) for i, j in pairs if old[i] != new[j] and len(_LETTERS.findall(mask_numbers(new[j]), 0, 200)) > 3
        ]
    return pairs


def pair_by_key(removed: list[tuple[int, str]], added: list[tuple[int, str]]) -> list[IndexPair]:
    """Pair the indexes of removed and added lines that have the same key, in their order."""
    unpaired: dict[str, deque[int]] = defaultdict(deque)
    for i, key in removed:
        unpaired[key].append(i)
    return [(queue.popleft(), j) for j, key in added if (queue := unpaired.get(key))]


def find_moved_lines(gaps: list[Gap], old: Sequence[str], new: Sequence[str]) -> list[IndexPair]:
    """Return the lines that left one gap and appeared in another.

    A short line that went with other lines and came with other lines did not move. Two records have it in common.
    """
    gaps = [(left, right) for left, right in gaps if not _is_new_value(left, right, new)]
    pairs = pair_by_key(
        [(i, old[i]) for left, _ in gaps for i in left], [(j, new[j]) for _, right in gaps for j in right]
    )
    moved_from, moved_to = {i for i, _ in pairs}, {j for _, j in pairs}
    went = {i for left, _ in gaps if _has_other_lines(left, moved_from) for i in left}
    came = {j for _, right in gaps if _has_other_lines(right, moved_to) for j in right}
    return [(i, j) for i, j in pairs if not (i in went and j in came and len(new[j]) <= _MAX_VALUE_LENGTH)]


def _is_new_value(left: range, right: range, new: Sequence[str]) -> bool:
    return len(left) == len(right) == 1 and len(new[right[0]]) <= _MAX_VALUE_LENGTH


def has_id(line: str) -> bool:
    return _find_id(line) is not None


def find_exchanged_records(old: Sequence[str], new: Sequence[str]) -> tuple[list[range], list[range]]:
    """In a list of records that each begin with an id, return the lines of those that went and those that came."""
    before = _lines_by_id(old)
    after = _lines_by_id(new) if before else {}
    starts = next(((before[a], after[b]) for a, b in zip(before, after, strict=False) if a != b), None)
    sizes = [end - start for side in (before, after) for start, end in pairwise(side.values())]
    if not starts or not sizes:
        return [], []
    above = [
        [re.sub(r"\d+", "", line) for line in lines[max(0, start - 2) : start]]
        for lines, start in zip((old, new), starts, strict=True)
    ]
    if above[0] != above[1]:  # the id is not in the first line of a record
        return [], []
    return _unmatched_records(old, before, new, after, sizes), _unmatched_records(new, after, old, before, sizes)


def join_replaced_records(
    gaps: list[Gap], old: Sequence[str], new: Sequence[str], counts: Counter[str]
) -> tuple[list[Gap], list[Gap]]:
    """Return the gaps that stay as they are, and the joined gaps in which one record replaced another.

    Two records may share lines, such as a place or a category, which splits their difference into several gaps.
    `counts` says how often each line is in the new text.
    """
    others: list[Gap] = []
    records: list[Gap] = []
    index = 0
    while index < len(gaps):
        first = gaps[index]
        end = index + 1
        while end < len(gaps) and _continues_record(first, gaps[end - 1], gaps[end], old, new, counts):
            end += 1
        if end > index + 1:
            last = gaps[end - 1]
            records.append((range(first[0].start, last[0].stop), range(first[1].start, last[1].stop)))
        else:
            others.append(first)
        index = end
    return others, records


def _continues_record(
    first: Gap, previous: Gap, gap: Gap, old: Sequence[str], new: Sequence[str], counts: Counter[str]
) -> bool:
    """Return whether the first gap replaces the key of a record, such as its id or title, and `gap` is part of it."""
    if not all((*first, *gap)) or gap[1].stop - first[1].start > _MAX_RECORD_LINES:
        return False
    shared = new[previous[1].stop : gap[1].start]
    keys = old[first[0].start], new[first[1].start]
    details = old[gap[0].start], new[gap[1].start]
    # A line that other records have too, such as “Sold out”, is a value and no key.
    if len(shared) > _MAX_SHARED_LINES or counts[keys[0]] or counts[keys[1]] > 1:
        return False
    if _have_other_ids(*keys):
        return True
    if _are_unrelated(*keys):
        are_titles = min(len(key.split()) for key in keys) >= 3
        return all(counts[line] > 1 for line in shared) or (are_titles and _are_unrelated(*details))
    is_stamp = first[1].start > 0 and is_stamp_label(new[first[1].start - 1])
    return _are_unrelated(*details) and _are_other_events(*keys) and not is_stamp


def _are_other_events(old: str, new: str) -> bool:
    """Return whether two lines are only times, or differ in both a time and a number, as “Call 12, 09:12” may."""
    before, after = mask_times(old), mask_times(new)
    if before == after:
        return before == "*"
    return mask_numbers(before) == mask_numbers(after) and _times_in(old) != _times_in(new)


def _times_in(line: str) -> list[str]:
    return [line[time.start : time.end] for time in find_times(line) if time.kind == "absolute"]


def _is_edit(old: str, new: str) -> bool:
    """Return whether two lines have the same label or first cell, or share at least half of their text."""
    if _have_other_ids(old, new) and _ID.sub("", old) != _ID.sub("", new):
        return False
    for separator in (": ", " | "):
        if separator in old and old.partition(separator)[0] == new.partition(separator)[0]:
            return True
    return 2 * sum(common_end_lengths(old, new)) >= min(len(old), len(new)) or _shared_text(old, new) >= 0.5


def _is_edit_in_place(old: str, new: str) -> bool:
    """Return whether a line that took the place of another is an edit of it."""
    return (min(len(old), len(new)) <= _MAX_VALUE_LENGTH and not _have_other_ids(old, new)) or _is_edit(old, new)


def _shared_text(old: str, new: str) -> float:
    """Return how much of the shorter line is in words that the other has too, from 0 to 1."""
    before, after = _words(old), _words(new)
    return sum(map(len, before & after)) / max(1, min(sum(map(len, before)), sum(map(len, after))))


@lru_cache(maxsize=64)  # each line of a gap is tried against each other
def _words(line: str) -> frozenset[str]:
    return frozenset(map(str.strip, WORD.findall(line[:_MAX_COMPARED_LENGTH].lower())))


def _pair_by_shared_text(
    removed: list[int], added: list[int], old: Sequence[str], new: Sequence[str]
) -> list[IndexPair]:
    """Pair the lines that are sentences with mostly the same words, the most similar first."""
    sentences = (
        [i for i in removed if len(old[i]) > _MAX_VALUE_LENGTH],
        [j for j in added if len(new[j]) > _MAX_VALUE_LENGTH],
    )
    pairs: dict[int, int] = {}
    for share, i, j in sorted(((_shared_text(old[i], new[j]), i, j) for i, j in product(*sentences)), reverse=True):
        if share >= 0.6 and i not in pairs and j not in pairs.values() and _is_edit(old[i], new[j]):
            pairs[i] = j
    return list(pairs.items())


def _unpaired(removed: list[int], added: list[int], pairs: list[IndexPair]) -> tuple[list[int], list[int]]:
    paired_old, paired_new = {i for i, _ in pairs}, {j for _, j in pairs}
    return [i for i in removed if i not in paired_old], [j for j in added if j not in paired_new]


def _has_other_lines(lines: range, moved: set[int]) -> bool:
    """Return whether at least a third of the lines did not move."""
    unmoved = sum(index not in moved for index in lines)
    return 3 * unmoved >= len(lines)


def _are_unrelated(old: str, new: str) -> bool:
    """Return whether two lines are different words, and not two values of a number."""
    is_text = all(sum(map(str.isalpha, line[:100])) > len(line[:100]) / 2 for line in (old, new))
    return is_text and not _is_edit(old, new)


def _find_id(line: str) -> re.Match[str] | None:
    hint = _ID_HINT.search(line)
    return hint and _ID.search(line, max(0, hint.start() - _MAX_ID_PREFIX))


def _have_other_ids(old: str, new: str) -> bool:
    before = _find_id(old)
    after = before and _find_id(new)
    return bool(before and after and before[0] not in new and after[0] not in old)


def _lines_by_id(lines: Sequence[str]) -> dict[str, int]:
    """Map each id that begins like the first, with a letter or with “#”, to the first line that has it.

    The result is empty if the ids are too close together or too far apart to begin records.
    """
    indexes: dict[str, int] = {}
    first = ""
    for index, match in enumerate(map(_find_id, lines)):
        if not match or match[0] in indexes:
            continue
        first = first or match[0]
        if match[0].startswith("#") == first.startswith("#"):
            if indexes and not 2 <= index - next(reversed(indexes.values())) <= _MAX_RECORD_LINES:
                return {}
            indexes[match[0]] = index
    return indexes


def _unmatched_records(
    lines: Sequence[str], ids: dict[str, int], other_lines: Sequence[str], other_ids: dict[str, int], sizes: list[int]
) -> list[range]:
    starts = list(ids.values())
    # Nothing marks the end of the last record. It is as long as the shortest other one, or as its changed lines reach.
    others = set(other_lines)
    longest = range(starts[-1], min(starts[-1] + max(sizes), len(lines)))
    end = max([*longest[: min(sizes)], *(index for index in longest if lines[index] not in others)]) + 1
    return [range(*span) for id_, span in zip(ids, pairwise([*starts, end]), strict=True) if id_ not in other_ids]
