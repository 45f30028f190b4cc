"""What is kept of a feed: its items, and the signs of those that left it most recently."""

from worker.sources.base import MAX_ITEMS, Item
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
