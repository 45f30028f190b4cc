"""Pairing a feed's entries with remembered items by a rule, in linear time."""

from collections import deque
from collections.abc import Callable
from functools import cached_property

from worker.sources.base import Item
from worker.sources.feed.signs import _Fingerprints, _item_fingerprints, _unique_fingerprints

EntryMatches = dict[int, int]  # from the position of an entry to that of an item


class _EntryMatcher:
    def __init__(self, items: list[Item], entries: list[Item]) -> None:
        self.pairs: EntryMatches = {}
        self.old, self.new = list(map(_item_fingerprints, items)), list(map(_item_fingerprints, entries))
        self._items = items
        self.size = min(len(entries), sum("left" not in item.marks for item in items) or len(items))

    @property
    def has_unmatched(self) -> bool:
        return len(self.pairs) < min(len(self.old), len(self.new))

    def find_pairs(self, rule: str, allowed: Callable[[int, int], bool] = lambda entry, item: True) -> EntryMatches:
        """The further pairs that a rule would make.

        A rule names the signs that must agree. With "!" a sign must be there, and with "*" also be the item's alone.
        """
        if not self.has_unmatched:
            return {}
        old_own, new_own = self._unique if "*" in rule else (self.old, self.new)
        terms = [(_Fingerprints._fields.index(term.rstrip("!*")), term[-1]) for term in rule.split()]
        needed, taken = [sign for sign, mark in terms if mark in "!*"], set(self.pairs.values())

        def key(signs: _Fingerprints, own: _Fingerprints) -> tuple[str, ...] | None:
            values = [own[sign] if mark == "*" else signs[sign] for sign, mark in terms]
            present = all(values[place] for place, (sign, _) in enumerate(terms) if sign in needed)
            return tuple(values) if present and any(values) else None

        waiting: dict[tuple[str, ...] | None, deque[int]] = {}
        for item, signs in enumerate(self.old):
            if item not in taken:
                waiting.setdefault(key(signs, old_own[item]), deque()).append(item)
        waiting.pop(None, None)
        found: EntryMatches = {}
        for entry, signs in enumerate(self.new):
            queue = None if entry in self.pairs else waiting.get(key(signs, new_own[entry]))
            if queue and allowed(entry, queue[0]):
                found[entry] = queue.popleft()
        return found

    def differs(self, sign: str, entry: int, item: int) -> bool:
        values = getattr(self.new[entry], sign), getattr(self.old[item], sign)
        return all(values) and values[0] != values[1]

    def has_left_feed(self, item: int) -> bool:
        return "left" in self._items[item].marks

    def is_stable(self, sign: str) -> bool:
        return self._stability_score(sign) > 0

    def is_unstable(self, sign: str) -> bool:
        return self._stability_score(sign) < 0

    def is_distinctive(self, sign: str) -> bool:
        """Whether the feed has shown that it gives different items different values."""
        return len({getattr(signs, sign) for signs in self.old} - {""}) > 1

    def _stability_score(self, sign: str) -> int:
        new = self._unique[1] if sign == "guid" else self.new  # one id for all is not a steady id
        values = [(getattr(new[entry], sign), getattr(self.old[item], sign)) for entry, item in self.pairs.items()]
        return sum(1 if now == before else -1 for now, before in values if now and before)

    @cached_property
    def _unique(self) -> tuple[list[_Fingerprints], list[_Fingerprints]]:
        return _unique_fingerprints(self.old, self.new)
