"""The entry type that all feed formats share, and its conversion to a stored item."""

import re
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from hashlib import blake2b
from typing import NamedTuple
from urllib.parse import quote, urljoin

from shared.reading.changes import MAX_ITEMS, Item
from shared.reading.errors import SourceError
from shared.reading.html_text import normalize_whitespace
from shared.reading.relative_times import mask_relative_times
from shared.text import shorten
from shared.text.characters import SURROGATES
from worker.sources.urls import strip_tracking

_MAX_TITLE_LENGTH = 500
_MAX_LINK_LENGTH = 2000
_MAX_LABELS_LENGTH = 5000

_ORIGIN = re.compile(r"https?://(?:www\.)?([^/?#]+)", re.I)
_UNSAFE_URL_CHARACTER = re.compile(rf'[\s<>|"\x00-\x1f\x7f{SURROGATES}]')


class FeedEntry(NamedTuple):
    guid: str
    link: str
    title: str
    text: str
    date: str  # as written
    categories: list[str]
    authors: list[str]


class ParsedFeed(NamedTuple):
    title: str
    home: str
    entries: list[FeedEntry]


def check_entry_count(count: int) -> None:
    if count > MAX_ITEMS:
        raise SourceError(f"the feed has more than the limit of {MAX_ITEMS:,} items.", permanent=True)


def resolve_link(base: str, reference: str) -> str:
    """Return an absolute HTTP(S) URL that is safe to show, or an empty string."""
    link = re.sub(r"[\t\r\n]", "", reference.strip()).replace("&amp;", "&").replace("&#038;", "&")
    try:
        if link and not link.startswith(("http://", "https://")):
            link = urljoin(base, link)
    except ValueError:
        return ""
    link = _UNSAFE_URL_CHARACTER.sub(lambda char: quote(char[0], errors="replace"), link)
    return link if _ORIGIN.match(link) and len(link) <= _MAX_LINK_LENGTH else ""


def normalize_link(link: str) -> str:
    """Strip the scheme, `www.` and the trailing slash, which a site may change without changing the page."""
    origin = _ORIGIN.match(link)
    return origin[1].lower() + link[origin.end() :].rstrip("/") if origin else link


def short_hash(text: str) -> str:
    return blake2b(text.encode(errors="replace"), digest_size=8).hexdigest() if text else ""


def items_from_feed(feed: ParsedFeed) -> list[Item]:
    """Convert a feed's entries to items with provisional ids. An entry that is listed twice counts once."""
    return [item for item, _ in items_with_entries(feed)]


def items_with_entries(feed: ParsedFeed) -> list[tuple[Item, FeedEntry]]:
    home = normalize_link(strip_tracking(feed.home))
    pairs = (
        (_item_from_entry(entry, home), entry) for entry in feed.entries if entry.title or entry.text or entry.link
    )
    return list({item.id: (item, entry) for item, entry in pairs}.values())


def stable_text_hash(item: Item) -> str:
    """Return a hash of the item's text that ignores relative times. The "gist" mark holds it once the text is gone."""
    return short_hash(mask_relative_times(item.text))


def _item_from_entry(entry: FeedEntry, home: str) -> Item:
    link = strip_tracking(entry.link)
    guid = entry.guid.strip()
    if is_url := _ORIGIN.match(guid):
        guid = normalize_link(link if guid == entry.link else strip_tracking(guid))
    marks = {
        "title": shorten(entry.title, _MAX_TITLE_LENGTH),
        "link": link,
        "date": _normalize_date(entry.date.strip()),
        # The site's home page does not identify an item, even if the feed has only one.
        "guid": "" if is_url and _is_home_page(guid, home) else short_hash(guid),
        "home": "yes" if link and _is_home_page(normalize_link(link), home) else "",
    }
    # The rest of a long title must stay searchable.
    text = entry.text if len(entry.title) <= _MAX_TITLE_LENGTH else f"{entry.title}\n{entry.text}".strip()
    id_ = short_hash("\n".join([*marks.values(), text]))
    marks["labels"] = "\n".join(sorted({*entry.categories, *entry.authors} - {""}))[:_MAX_LABELS_LENGTH]
    return Item(id=id_, text=text, marks={name: mark for name, mark in marks.items() if mark})


def _is_home_page(link: str, home: str) -> bool:
    return link == home or not ("/" in link or "?" in link or "#" in link)


def _normalize_date(written: str) -> str:
    """Return the date as ISO 8601 in UTC, so that it sorts.

    A date that cannot be parsed is kept with the prefix "?", because it still helps to distinguish items.
    """
    try:
        parsed = datetime.fromisoformat(written) if written[:4].isdigit() else parsedate_to_datetime(written)
        return (parsed.astimezone(UTC) if parsed.tzinfo else parsed).isoformat()[:19]
    except (ValueError, OverflowError):
        return written and f"?{normalize_whitespace(written[:80])}"
