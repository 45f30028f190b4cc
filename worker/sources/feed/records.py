"""A feed's entries as the records of a list."""

from itertools import takewhile

from pydantic import JsonValue

from shared.reading.changes import Item
from worker.sources.feed.diff import headline
from worker.sources.feed.entries import FeedEntry

COLUMNS = ("title", "text", "link", "date", "category", "author", "id")
FIELD_ALIASES = {
    "description": "text",
    "summary": "text",
    "content": "text",
    "url": "link",
    "published": "date",
    "pubDate": "date",
    "updated": "date",
    "categories": "category",
    "tags": "category",
    "authors": "author",
    "guid": "id",
}


def entry_record(entry: FeedEntry, item: Item) -> JsonValue:
    return {
        "title": headline(item),
        "text": item.text,
        "link": item.marks.get("link", ""),
        "date": item.marks.get("date", "").removeprefix("?"),
        "category": list(filter(None, dict.fromkeys(entry.categories))),
        "author": ", ".join(filter(None, dict.fromkeys(entry.authors))),
        "id": entry.guid.strip(),
    }


def find_scrolled_out(earlier: list[str], stored: list[Item], ids: list[str]) -> set[str]:
    """Return the oldest items that new ones have pushed out. `earlier` and `ids` are in the feed's order."""
    known = set(earlier)
    if known.issuperset(ids):
        return set()
    appends = ids[0] in known and ids[-1] not in known
    oldest_first = earlier if appends else earlier[::-1]
    dates = {item.id: item.marks.get("date", "") for item in stored}
    listed = set(ids)
    # A feed may drop by position, or by date if its order is another, such as with a pinned item.
    orders = oldest_first, sorted(oldest_first, key=lambda id_: dates.get(id_, ""))
    return {id_ for order in orders for id_ in takewhile(lambda id_: id_ not in listed, order)}
