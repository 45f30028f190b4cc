"""What an item can be known by."""

from collections import Counter
from typing import NamedTuple

from worker.sources.base import Item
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
