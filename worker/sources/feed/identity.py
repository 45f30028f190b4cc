"""Which of a feed's entries are items that were seen before.

No sign can be trusted alone: publishers regenerate ids, move links, re-stamp dates and edit titles, and give many items
one id, link or title. So entries and items are paired one to one, on the best evidence first. In doubtful cases the
pairs made so far show which signs this feed keeps steady.

Pairing a feed's entries with remembered items by a rule, in linear time.

What an item can be known by.
"""

from collections import Counter, deque
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

from shared.reading.changes import Item
from worker.sources.feed.entries import normalize_link, short_hash


class _Fingerprints(NamedTuple):
    """Any of these may be empty."""

    guid: str
    link: str  # none if it is only the site's home page
    path: str  # the link without its host
    title: str
    date: str
    time: str  # the date, if it has a time of day: many items share a day
    text: str


def _item_fingerprints(item: Item) -> _Fingerprints:
    mark = item.marks.get
    link = "" if mark("home") else normalize_link(mark("link", ""))
    date = mark("date", "")
    time = "" if date.endswith("T00:00:00") or ":" not in date else date
    text = mark("words") or short_hash(item.text)
    return _Fingerprints(mark("guid", ""), link, link.partition("/")[2], mark("title", "").casefold(), date, time, text)


def _unique_fingerprints(
    old: list[_Fingerprints], new: list[_Fingerprints]
) -> tuple[list[_Fingerprints], list[_Fingerprints]]:
    """Each item's signs without those that another item of the same side has too."""
    shared = [
        {value for side in (old, new) for value, times in Counter(one[sign] for one in side).items() if times > 1}
        for sign in range(len(_Fingerprints._fields))
    ]

    def own(signs: _Fingerprints) -> _Fingerprints:
        return _Fingerprints._make(
            ["" if value in common else value for value, common in zip(signs, shared, strict=True)]
        )

    return list(map(own, old)), list(map(own, new))


EntryMatches = dict[int, int]  # from the position of an entry to that of an item


class _EntryMatcher:
    def __init__(self, items: list[Item], entries: list[Item]) -> None:
        self.pairs: EntryMatches = {}
        self.old = list(map(_item_fingerprints, items))
        self.new = list(map(_item_fingerprints, entries))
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
        needed = [sign for sign, mark in terms if mark in "!*"]
        taken = set(self.pairs.values())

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


_CERTAIN_MATCH_RULES = (
    "guid link title date text",
    "guid* link title date",
    "link* title date!",
    "link title date*",
    "guid* link*",
    "guid* title",
    "title* date!",
    "guid* date!",
    "link* time!",
    "guid* link",
    "guid* text*",
    "text* date!",
)


def match_entries(items: list[Item], entries: list[Item]) -> EntryMatches:
    """Among equal candidates, the earlier of `items` is taken."""
    pairing = _EntryMatcher(items, entries)
    for rule in _CERTAIN_MATCH_RULES:
        pairing.pairs |= pairing.find_pairs(rule)
    if pairing.has_unmatched:
        _match_uncertain_entries(pairing)
    return pairing.pairs


def _match_uncertain_entries(pairing: _EntryMatcher) -> None:
    differs = pairing.differs

    # One item with the old words under a new id and date is a new event. Most of the feed at once is a new build.
    if not pairing.is_stable("date") and not pairing.is_stable("guid"):
        for rule in ("path* title", "title* text", "link* text"):
            found = pairing.find_pairs(rule)
            least = 2 if all(pairing.new[entry].link for entry in found) else 3
            if len(found) >= max(least, pairing.size / 2):
                pairing.pairs |= found

    ids_steady = pairing.is_stable("guid")
    ids_churn = pairing.is_unstable("guid")

    def same_event(entry: int, item: int) -> bool:
        return ids_churn or not (differs("guid", entry, item) and differs("date", entry, item))

    pairing.pairs |= pairing.find_pairs("path* title", same_event)
    dates_steady = pairing.is_stable("date")
    dates_churn = pairing.is_unstable("date")

    def same_id(entry: int, item: int) -> bool:
        return not (ids_steady and differs("guid", entry, item))

    def restamped(entry: int, item: int) -> bool:
        if not differs("date", entry, item) or dates_churn:
            return same_id(entry, item)
        return not (dates_steady or differs("guid", entry, item) or pairing.has_left_feed(item))

    def alike_in(*signs: str) -> Callable[[int, int], bool]:
        return lambda entry, item: not any(differs(sign, entry, item) for sign in signs)

    pairing.pairs |= pairing.find_pairs("link title text", restamped)
    pairing.pairs |= pairing.find_pairs("title date! text", same_id)
    pairing.pairs |= pairing.find_pairs("title date*", same_id)
    pairing.pairs |= pairing.find_pairs("link title* date", same_id)
    if pairing.is_distinctive("guid") and not ids_churn:
        pairing.pairs |= pairing.find_pairs("guid*")
    if pairing.is_distinctive("link"):
        pairing.pairs |= pairing.find_pairs("link*", alike_in() if ids_churn else alike_in("guid"))
    if pairing.is_distinctive("time"):
        pairing.pairs |= pairing.find_pairs("time*", alike_in("guid", "link"))
