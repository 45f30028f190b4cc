"""OPML, as feed readers export it.

Many of them write a bare `&` or `"`, which XML parsers refuse or drop with the word after it. So only the outlines'
attributes are looked for, and there is no parser that could load a DTD or an entity.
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
    found = []
    number = 1
    at = 0
    for start, end in zip(starts, [*starts[1:], len(text)], strict=False):
        number = number + text.count("\n", at, start)
        at = start
        tag = text[start:end]
        if re.search(r"""[\s"'](?:(?:xml|html)?url\s*=|type\s*=\s*["']?(?:rss|atom))""", tag, re.IGNORECASE):
            found.append((number, tag))
    alone = len({number for number, _ in found}) == len(found)  # some readers write the whole file on one line
    result = [
        ImportEntry(f"line {number}" if alone else f"line {number}, feed {index}", partial(_read_outline, tag))
        for index, (number, tag) in enumerate(found, 1)
    ]
    if not re.search(r"</(?:\w+:)?(?:opml|body)", text[at:], re.IGNORECASE):
        result.append(invalid_entry("the end", "The file breaks off, so feeds may be missing. Export it again."))
    return result


def _read_outline(tag: str) -> ImportedWatch:
    if _attribute(tag, "type").lower() == "include":
        raise UserError("It points to another OPML file. Download that, and import it too.")
    feed = _attribute(tag, "xmlUrl") or _attribute(tag, "url")
    page = _attribute(tag, "htmlUrl")
    address = re.sub(r"^feed:(?=http)", "", feed or page).replace("feed://", "http://", 1)
    watch = WatchBuilder(address, _attribute(tag, "title") or _attribute(tag, "text"))
    if not feed:
        watch.omitted.append("a feed's address (it has none, so its page is watched)")
    watch.paused = _attribute(tag, "isComment").lower() == "true"
    return watch.build()


def _attribute(tag: str, name: str) -> str:
    named = re.search(rf"""[\s"']{name}\s*=\s*""", tag, re.IGNORECASE)
    value = _VALUE.match(tag, named.end()) if named else None
    return re.sub(r"&(#\w{1,8};|\w{1,32};)", _decode_entity, value[value.lastindex or 0]).strip() if value else ""


def _decode_entity(reference: re.Match[str]) -> str:
    """Only whole names: `&copy=1` in an address is no copyright sign."""
    return html.unescape(reference[0]) if reference[1][0] == "#" else html5.get(reference[1], reference[0])
