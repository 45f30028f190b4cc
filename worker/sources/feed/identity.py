"""Match a feed's entries with the items that were stored earlier, in linear time.

No field can be trusted alone: publishers regenerate ids, move links, re-stamp dates, edit titles, and give many items
the same id, link or title. So entries and items are paired one to one, using the strongest evidence first. In doubtful
cases, the pairs made so far show which fields this feed keeps stable.
"""

from collections import Counter, deque
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

from shared.reading.changes import Item
from worker.sources.feed.entries import normalize_link, short_hash

EntryMatches = dict[int, int]  # maps an entry's index to its item's index

# Strongest first. `_EntryMatcher.find_pairs` explains the syntax.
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


class _Fingerprints(NamedTuple):
    """The fields by which an item can be recognised. Any of them may be empty."""

    guid: str
    link: str  # empty if it is only the site's home page
    path: str  # the link without its host
    title: str
    date: str
    time: str  # the date, but only if it has a time of day, because many items share a day
    text: str


def match_entries(items: list[Item], entries: list[Item]) -> EntryMatches:
    """Pair entries with stored items. Among equal candidates, the earliest in `items` wins."""
    matcher = _EntryMatcher(items, entries)
    for rule in _CERTAIN_MATCH_RULES:
        matcher.pairs |= matcher.find_pairs(rule)
    if matcher.has_unmatched:
        _match_uncertain_entries(matcher)
    return matcher.pairs


class _EntryMatcher:
    """Pairs entries (`new`) with stored items (`old`). Methods take both as indexes into those lists."""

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
        """Return the additional pairs that a rule would make.

        A rule lists the fields that must be equal. A field with "!" must also be non-empty, and one with "*" must be
        non-empty and unique to the item.
        """
        if not self.has_unmatched:
            return {}
        old_unique, new_unique = self._unique if "*" in rule else (self.old, self.new)
        criteria = [(_Fingerprints._fields.index(criterion.rstrip("!*")), criterion[-1]) for criterion in rule.split()]
        required = [field for field, suffix in criteria if suffix in "!*"]
        matched = set(self.pairs.values())

        def key(fingerprints: _Fingerprints, unique: _Fingerprints) -> tuple[str, ...] | None:
            values = [unique[field] if suffix == "*" else fingerprints[field] for field, suffix in criteria]
            present = all(values[index] for index, (field, _) in enumerate(criteria) if field in required)
            return tuple(values) if present and any(values) else None

        unmatched: dict[tuple[str, ...] | None, deque[int]] = {}
        for item, fingerprints in enumerate(self.old):
            if item not in matched:
                unmatched.setdefault(key(fingerprints, old_unique[item]), deque()).append(item)
        unmatched.pop(None, None)
        pairs: EntryMatches = {}
        for entry, fingerprints in enumerate(self.new):
            queue = None if entry in self.pairs else unmatched.get(key(fingerprints, new_unique[entry]))
            if queue and allowed(entry, queue[0]):
                pairs[entry] = queue.popleft()
        return pairs

    def differs(self, field: str, entry: int, item: int) -> bool:
        values = getattr(self.new[entry], field), getattr(self.old[item], field)
        return all(values) and values[0] != values[1]

    def has_left_feed(self, item: int) -> bool:
        return "left" in self._items[item].marks

    def is_stable(self, field: str) -> bool:
        return self._stability_score(field) > 0

    def is_unstable(self, field: str) -> bool:
        return self._stability_score(field) < 0

    def is_distinctive(self, field: str) -> bool:
        """Return whether the stored items have more than one value for this field."""
        return len({getattr(fingerprints, field) for fingerprints in self.old} - {""}) > 1

    def _stability_score(self, field: str) -> int:
        """Return how many pairs agree on a field, minus how many disagree."""
        new = self._unique[1] if field == "guid" else self.new  # an id that all items share does not count as stable
        values = [(getattr(new[entry], field), getattr(self.old[item], field)) for entry, item in self.pairs.items()]
        return sum(1 if new_value == old_value else -1 for new_value, old_value in values if new_value and old_value)

    @cached_property
    def _unique(self) -> tuple[list[_Fingerprints], list[_Fingerprints]]:
        return _unique_fingerprints(self.old, self.new)


def _match_uncertain_entries(matcher: _EntryMatcher) -> None:
    differs = matcher.differs

    # One item with old text under a new id and date is a new event. If most of the feed is like that, it was rebuilt.
    if not matcher.is_stable("date") and not matcher.is_stable("guid"):
        for rule in ("path* title", "title* text", "link* text"):
            pairs = matcher.find_pairs(rule)
            minimum = 2 if all(matcher.new[entry].link for entry in pairs) else 3
            if len(pairs) >= max(minimum, matcher.size / 2):
                matcher.pairs |= pairs

    ids_stable = matcher.is_stable("guid")
    ids_unstable = matcher.is_unstable("guid")

    def same_event(entry: int, item: int) -> bool:
        return ids_unstable or not (differs("guid", entry, item) and differs("date", entry, item))

    matcher.pairs |= matcher.find_pairs("path* title", same_event)
    dates_stable = matcher.is_stable("date")
    dates_unstable = matcher.is_unstable("date")

    def same_id(entry: int, item: int) -> bool:
        return not (ids_stable and differs("guid", entry, item))

    def restamped(entry: int, item: int) -> bool:
        if not differs("date", entry, item) or dates_unstable:
            return same_id(entry, item)
        return not (dates_stable or differs("guid", entry, item) or matcher.has_left_feed(item))

    def agrees_on(*fields: str) -> Callable[[int, int], bool]:
        return lambda entry, item: not any(differs(field, entry, item) for field in fields)

    matcher.pairs |= matcher.find_pairs("link title text", restamped)
    matcher.pairs |= matcher.find_pairs("title date! text", same_id)
    matcher.pairs |= matcher.find_pairs("title date*", same_id)
    matcher.pairs |= matcher.find_pairs("link title* date", same_id)
    if matcher.is_distinctive("guid") and not ids_unstable:
        matcher.pairs |= matcher.find_pairs("guid*")
    if matcher.is_distinctive("link"):
        matcher.pairs |= matcher.find_pairs("link*", agrees_on() if ids_unstable else agrees_on("guid"))
    if matcher.is_distinctive("time"):
        matcher.pairs |= matcher.find_pairs("time*", agrees_on("guid", "link"))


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
    """Return both lists with each value blanked that occurs more than once on either side."""
    shared = [
        {
            value
            for side in (old, new)
            for value, count in Counter(fingerprints[field] for fingerprints in side).items()
            if count > 1
        }
        for field in range(len(_Fingerprints._fields))
    ]

    def blank_shared(fingerprints: _Fingerprints) -> _Fingerprints:
        return _Fingerprints._make(
            ["" if value in common else value for value, common in zip(fingerprints, shared, strict=True)]
        )

    return list(map(blank_shared, old)), list(map(blank_shared, new))
