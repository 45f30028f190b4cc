"""Telling an item that was removed from a feed from one that only scrolled out of its window.

What to tell of a feed's new and edited items.

What is kept of a feed: its items, and the signs of those that left it most recently.
"""

from collections.abc import Set
from statistics import median_high

from shared.reading.changes import MAX_ITEMS, Change, Item
from shared.reading.diff import diff_lines
from shared.reading.relative_times import mask_relative_times
from shared.text import shorten
from worker.sources.feed.entries import short_hash, stable_text_hash


def sort_latest_first(seen: list[Item]) -> list[Item]:
    """Those still in the feed, then the others by when they left."""

    def recency(item: Item) -> tuple[bool, int, str, str]:
        return "left" not in item.marks, int(item.marks.get("left", 0)), item.marks.get("date", ""), item.id

    return sorted(seen, key=recency, reverse=True)


def update_stored_item(item: Item, entry: Item) -> Item:
    """The stored form stays while only a “5 minutes ago” moves on."""
    if item.marks == entry.marks and (item.text == entry.text or stable_text_hash(item) == stable_text_hash(entry)):
        return item
    return entry.model_copy(update={"id": item.id})


def assign_unique_id(entry: Item, ids: set[str]) -> Item:
    """An edited item keeps the id of its first form, which may turn up again beside it."""
    while entry.id in ids:
        entry = entry.model_copy(update={"id": short_hash(entry.id)})
    ids.add(entry.id)
    return entry


def retain_departed_items(absent: list[Item], listed: int) -> list[Item]:
    """Takes them latest first, and keeps as many as there is room for."""
    turn = str(1 + max((int(item.marks.get("left", 0)) for item in absent), default=0))
    return [item if "left" in item.marks else _fingerprints_only(item, turn) for item in absent[: MAX_ITEMS - listed]]


def _fingerprints_only(item: Item, turn: str) -> Item:
    text = {"words": short_hash(item.text), "gist": stable_text_hash(item)} if item.text else {}
    return Item(id=item.id, text="", marks=item.marks | text | {"left": turn})


_MIN_ARCHIVE_ITEMS = 10  # items older than all that are known


def headline(item: Item) -> str:
    return item.marks.get("title") or shorten(item.text.partition("\n")[0], 100) or item.marks.get("link", "")


def appeared_change(item: Item) -> Change:
    return Change(kind="appeared", title=headline(item), new=item.text, link=item.marks.get("link"), item=item.id)


def has_text_changed(old: Change, new: Change) -> bool:
    """Whether an item reads otherwise than when it was told, apart from ticking times."""
    was, now = ([*map(mask_relative_times, f"{change.title}\n{change.new}".splitlines())] for change in (old, new))
    return was != now


def edited_change(old: Item, new: Item) -> Change | None:
    """A new id, link or date is no edit."""
    was: list[str] = []
    now: list[str] = []
    titles = old.marks.get("title", ""), new.marks.get("title", "")
    if titles[0] != titles[1] and mask_relative_times(titles[0]) != mask_relative_times(titles[1]):
        was = [titles[0]]
        now = [titles[1]]
    if old.text != new.text and stable_text_hash(old) != stable_text_hash(new):
        changes = diff_lines(old.text.splitlines(), new.text.splitlines())
        was += [change.old for change in changes]
        now += [change.new for change in changes]
    before = "\n".join(filter(None, was))
    after = "\n".join(filter(None, now))
    if not before and not after:
        return None
    return Change(kind="edited", title=headline(new), old=before, new=after, link=new.marks.get("link"), item=old.id)


def find_backlog(unknown: list[Item], seen: list[Item], *, has_known_items: bool) -> list[Item]:
    """The unknown items that are old: of a feed rebuilt beyond recognition, or one that now lists its archive.

    A few old dates among `familiar` items are no backlog, since publishers backdate.
    """
    dated = [(date, item) for item in unknown if (date := _valid_date(item))]
    listed = [item for item in seen if "left" not in item.marks] or seen
    if not dated or not (dates := list(filter(None, map(_valid_date, listed)))):
        return []
    newest = max(dates)
    middle = median_high(dates)
    old = [item for date, item in dated if date <= newest]
    # The middle, because one item dated far ahead would make everything look old.
    if not has_known_items and len(old) > 1 and 4 * sum(date < middle for date, _ in dated) >= len(old):
        return old
    oldest = min(filter(None, map(_valid_date, seen)))
    archive = [item for date, item in dated if date < oldest]
    return archive if len(archive) >= _MIN_ARCHIVE_ITEMS else []


def _valid_date(item: Item) -> str:
    date = item.marks.get("date", "")
    return date if date[:1].isdigit() and date > "1971" else ""  # 1970 is what software writes for no date


_NEIGHBOUR_COUNT = 3
_OLDER_IDS_FACT = "older"  # the fact that holds their ids


def with_older_neighbours(changes: list[Change], listed: list[Item], known_ids: Set[str]) -> list[Change]:
    """Note for each change the items next to it that would scroll out first. `ids` are those known before."""
    order = [item.id for item in listed]
    if order and order[0] in known_ids and order[-1] not in known_ids:  # this feed adds at its end
        order.reverse()
    places = {id_: place for place, id_ in enumerate(order)}
    noted = []
    for change in changes:
        start = places.get(change.item, len(order)) + 1
        noted.append(
            change.model_copy(
                update={"facts": change.facts | {_OLDER_IDS_FACT: " ".join(order[start : start + _NEIGHBOUR_COUNT])}}
            )
        )
    return noted


def was_removed_from_feed(change: Change, listed: Set[str]) -> bool:
    """For an item that is no longer listed. Scrolling takes the older ones first, and leaves no feed empty."""
    return not listed or not listed.isdisjoint(change.facts.get(_OLDER_IDS_FACT, "").split())
