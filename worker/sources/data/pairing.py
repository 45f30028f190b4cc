"""Which element of a list's old version became which of the new, in linear time and little memory."""

from array import array
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from itertools import compress, count
from operator import ne

from worker.sources.data.keys import element_key
from worker.sources.data.parsing import JsonValue


class ElementMatcher:
    """`paired` has the old and the new positions of what may differ, `gone` and `appeared` those with no partner.

    The keys of objects must be sorted, as they are in restored values.
    """

    def __init__(self, old: list[JsonValue], new: list[JsonValue], field: str | None) -> None:
        self._old, self._new = old, new
        unequal = bytearray(map(ne, old, new))
        # A flag for each element that has no partner yet.
        self._old_unmatched, self._new_unmatched = unequal.ljust(len(old), b"\1"), unequal.ljust(len(new), b"\1")
        self.paired = array("i"), array("i")
        old_free, new_free = _flagged_indexes(self._old_unmatched), _flagged_indexes(self._new_unmatched)
        if field:
            self._pair_by_key(field)
            old_free = array("i", (index for index in old_free if element_key(old[index], field) is None))
            new_free = array("i", (index for index in new_free if element_key(new[index], field) is None))
        self._drop_equal(old_free, new_free)
        self._pair_similar(old_free, new_free)
        for index in new_free:
            in_place = index < len(old) and self._old_unmatched[index] and self._new_unmatched[index]
            if in_place and not (field and element_key(old[index], field) is not None):
                self._pair(index, index)
        self.gone, self.appeared = _flagged_indexes(self._old_unmatched), _flagged_indexes(self._new_unmatched)

    def _drop_equal(self, old_indexes: Sequence[int], new_indexes: Sequence[int]) -> None:
        if len(old_indexes) == 1 and old_indexes == new_indexes:  # known to differ; a deep value is costly to print
            return
        spare = Counter(_hashable_values(self._new, new_indexes))
        matched: dict[Hashable, int] = {}
        for index, value in zip(old_indexes, _hashable_values(self._old, old_indexes), strict=True):
            if value in spare and (times := matched.get(value, 0)) < spare[value]:
                matched[value] = times + 1
                self._old_unmatched[index] = 0
        if matched:
            for index, value in zip(new_indexes, _hashable_values(self._new, new_indexes), strict=True):
                if matched.get(value):
                    matched[value] -= 1
                    self._new_unmatched[index] = 0

    def _pair_by_key(self, field: str) -> None:
        old_keys, new_keys = ([element_key(element, field) for element in side] for side in (self._old, self._new))
        # Among elements that share a key, equal ones go first.
        shared = {key for keys in (old_keys, new_keys) for key, times in Counter(keys).items() if times > 1} - {None}
        if shared:
            self._drop_equal(
                [index for index in _flagged_indexes(self._old_unmatched) if old_keys[index] in shared],
                [index for index in _flagged_indexes(self._new_unmatched) if new_keys[index] in shared],
            )
        waiting: dict[Hashable, list[int]] = {}
        for index in reversed(_flagged_indexes(self._old_unmatched)):
            waiting.setdefault(old_keys[index], []).append(index)
        waiting.pop(None, None)
        for index in _flagged_indexes(self._new_unmatched):
            if candidates := waiting.get(new_keys[index]):
                self._pair(candidates.pop(), index)

    def _pair_similar(self, old_free: Sequence[int], new_free: Sequence[int]) -> None:
        """Objects that agree in more than half of their fields."""
        holders = {
            fact: index
            for index in _unmatched_objects(self._old, old_free, self._old_unmatched)
            for fact in _scalar_fields(self._old[index])
        }
        if not holders:
            return
        for index in _unmatched_objects(self._new, new_free, self._new_unmatched):
            facts = _scalar_fields(self._new[index])
            votes = Counter(holders[fact] for fact in facts if fact in holders and self._old_unmatched[holders[fact]])
            for other, _ in votes.most_common(3):
                before = self._old[other]
                agreed = sum(isinstance(before, dict) and before.get(key, ()) == value for key, value in facts)
                if 2 * agreed > len(facts):
                    self._pair(other, index)
                    break

    def _pair(self, old: int, new: int) -> None:
        self._old_unmatched[old] = self._new_unmatched[new] = 0
        self.paired[0].append(old)
        self.paired[1].append(new)


def _flagged_indexes(flags: bytearray) -> Sequence[int]:
    return array("i", compress(count(), flags))


def _hashable_values(elements: list[JsonValue], indexes: Sequence[int]) -> Iterator[Hashable]:
    """Hashable stand-ins, which are equal exactly when the values are."""
    return ((repr(value),) if type(value) in (dict, list) else value for value in map(elements.__getitem__, indexes))  # type: ignore[misc]


def _unmatched_objects(elements: list[JsonValue], indexes: Sequence[int], flags: bytearray) -> Iterator[int]:
    return (index for index in indexes if type(elements[index]) is dict and flags[index])


def _scalar_fields(element: JsonValue) -> list[tuple[str, Hashable]]:
    fields = element.items() if isinstance(element, dict) else ()
    return [(key, value) for key, value in fields if not isinstance(value, dict | list)]
