"""Lining up two sequences in n log n time, whatever they hold. The result is short, though not always the shortest."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

IndexPair = tuple[int, int]
Gap = tuple[range, range]


def common_end_lengths(old: Sequence[str], new: Sequence[str]) -> IndexPair:
    """How many elements the two share at the start, and how many more at the end."""
    start = _common_prefix_length(old, new)
    return start, _common_prefix_length(old[start:][::-1], new[start:][::-1])


def align(old: Sequence[str], new: Sequence[str]) -> list[IndexPair]:
    """The positions of the elements that stayed, rising on both sides."""
    pairs: list[IndexPair] = []
    i = j = 0
    for anchor in [*_find_anchors(old, new), (len(old), len(new))]:
        if i < anchor[0] and j < anchor[1]:
            pairs += ((i + x, j + y) for x, y in _align_greedily(old[i : anchor[0]], new[j : anchor[1]]))
        pairs.append(anchor)
        i = anchor[0] + 1
        j = anchor[1] + 1
    pairs.pop()
    in_place = [(x, x) for x in range(len(old)) if old[x] == new[x]] if len(old) == len(new) else []
    return in_place if len(in_place) >= len(pairs) else pairs


def find_gaps(pairs: Iterable[IndexPair], ends: IndexPair) -> Iterator[Gap]:
    """The stretches that differ."""
    i = j = 0
    for x, y in [*pairs, ends]:
        if i < x or j < y:
            yield range(i, x), range(j, y)
        i = x + 1
        j = y + 1


def _common_prefix_length(old: Sequence[str], new: Sequence[str]) -> int:
    low = 0
    high = min(len(old), len(new))
    while low < high:  # by halves, since slices are compared at the speed of C
        middle = (low + high + 1) // 2
        low, high = (middle, high) if old[low:middle] == new[low:middle] else (low, middle - 1)
    return low


def _find_anchors(old: Sequence[str], new: Sequence[str]) -> list[IndexPair]:
    """The longest rising run among the elements that occur once on each side."""
    in_old = Counter(old)
    in_new = Counter(new)
    places = {one: j for j, one in enumerate(new) if in_new[one] == 1}
    partners = {places[one]: i for i, one in enumerate(old) if one in places and in_old[one] == 1}
    # Where two values swap places, it is the labels around them that stayed.
    for j, i in list(partners.items()):
        if i + 2 < len(old) and j + 2 < len(new) and old[i + 1] != new[j + 1] and old[i + 2] == new[j + 2]:
            partners.pop(j + 1, None)
            partners.pop(places.get(old[i + 1], -1), None)
    tops: list[int] = []
    before: dict[int, int] = {}
    for j in partners:
        pile = bisect_left(tops, j)
        before[j] = tops[pile - 1] if pile else -1
        tops[pile : pile + 1] = [j]
    run = []
    j = tops[-1] if tops else -1
    while j >= 0:
        run.append((partners[j], j))
        j = before[j]
    return run[::-1]


def _align_greedily(old: Sequence[str], new: Sequence[str]) -> Iterator[IndexPair]:
    start, end = common_end_lengths(old, new)
    yield from ((x, x) for x in range(start))
    ends = len(old) - end, len(new) - end
    pair = _next_match(old, new, (start, start), ends)
    while pair:
        yield pair
        pair = _next_match(old, new, (pair[0] + 1, pair[1] + 1), ends)
    yield from ((ends[0] + x, ends[1] + x) for x in range(end))


def _next_match(old: Sequence[str], new: Sequence[str], starts: IndexPair, ends: IndexPair) -> IndexPair | None:
    """The next element that both have. The search costs no more than it skips."""
    in_old: dict[str, int] = {}
    in_new: dict[str, int] = {}
    i, j = starts
    while i < ends[0] or j < ends[1]:
        left = old[i] if i < ends[0] else None
        right = new[j] if j < ends[1] else None
        if left == right:
            return i, j
        if left is not None:
            if left in in_new:
                return i, in_new[left]
            in_old.setdefault(left, i)
        if right is not None:
            if right in in_old:
                return in_old[right], j
            in_new.setdefault(right, j)
        i = i + 1
        j = j + 1
    return None
