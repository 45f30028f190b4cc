"""Read OPML, as feed readers export it.

Many readers write a bare `&` or `"`, which XML parsers reject or drop along with the next word. So this module finds
the outlines' attributes with regular expressions, which also means that no DTD or entity can be loaded.
"""

import html
import re
from functools import partial
from html.entities import html5
from itertools import islice

from cli.import_export.entries import (
    MAX_ENTRIES,
    ImportedWatch,
    ImportEntry,
    WatchBuilder,
    check_entry_count,
    invalid_entry,
)
from shared.errors import UserError

FORMAT_PATTERN = re.compile(r"(?:^|>)[^\S\n]*<(?:\w+:)?(?:opml|outline)\b", re.IGNORECASE | re.MULTILINE)

_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)
_OUTLINE = re.compile(r"<(?:\w{1,20}:)?outline\b", re.IGNORECASE)
_VALUE_END = r"(?=\s*+(?:[\w:]++\s*+=|/?>|</|$))"
_VALUE = re.compile(rf"""["“”](.*?)["“”]{_VALUE_END}|'(.*?)'{_VALUE_END}|([^\s"'“”<>]+?)(?=\s|/?>)""", re.DOTALL)


def read_opml(text: str) -> list[ImportEntry]:
    text = _COMMENT.sub(lambda comment: "\n" * comment[0].count("\n"), text)
    starts = [outline.start() for outline in islice(_OUTLINE.finditer(text), MAX_ENTRIES + 1)]
    check_entry_count(len(starts))
    feeds = []
    number = 1
    position = 0
    for start, end in zip(starts, [*starts[1:], len(text)], strict=False):
        number = number + text.count("\n", position, start)
        position = start
        tag = text[start:end]
        if re.search(r"""[\s"'](?:(?:xml|html)?url\s*=|type\s*=\s*["']?(?:rss|atom))""", tag, re.IGNORECASE):
            feeds.append((number, tag))
    one_per_line = len({number for number, _ in feeds}) == len(feeds)  # some readers write the whole file on one line
    entries = [
        ImportEntry(f"line {number}" if one_per_line else f"line {number}, feed {index}", partial(_read_outline, tag))
        for index, (number, tag) in enumerate(feeds, 1)
    ]
    if not re.search(r"</(?:\w+:)?(?:opml|body)", text[position:], re.IGNORECASE):
        entries.append(invalid_entry("the end", "The file is cut off, so feeds may be missing. Export it again."))
    return entries


def _read_outline(tag: str) -> ImportedWatch:
    if _attribute(tag, "type").lower() == "include":
        raise UserError("It points to another OPML file. Download that, and import it too.")
    feed = _attribute(tag, "xmlUrl") or _attribute(tag, "url")
    page = _attribute(tag, "htmlUrl")
    url = re.sub(r"^feed:(?=http)", "", feed or page).replace("feed://", "http://", 1)
    builder = WatchBuilder(url, _attribute(tag, "title") or _attribute(tag, "text"))
    if not feed:
        builder.omitted.append("a feed's URL (it has none, so its page is watched)")
    builder.paused = _attribute(tag, "isComment").lower() == "true"
    return builder.build()


def _attribute(tag: str, name: str) -> str:
    assignment = re.search(rf"""[\s"']{name}\s*=\s*""", tag, re.IGNORECASE)
    value = _VALUE.match(tag, assignment.end()) if assignment else None
    return re.sub(r"&(#\w{1,8};|\w{1,32};)", _decode_entity, value[value.lastindex or 0]).strip() if value else ""


def _decode_entity(reference: re.Match[str]) -> str:
    """Decode one entity. Only complete names count, so that `&copy=1` in a URL does not become a copyright sign."""
    return html.unescape(reference[0]) if reference[1][0] == "#" else html5.get(reference[1], reference[0])
