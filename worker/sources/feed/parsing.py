"""Parse RSS, RDF, Atom and JSON Feed into entries.

The XML parser gets the text only from the root element on. It never sees a DTD, so it has nothing to fetch or expand.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from html import escape
from xml.etree.ElementTree import Element, ParseError, fromstring

from shared.reading.errors import SourceError
from shared.reading.html_text import normalize_whitespace, strip_html, strip_title_html
from worker.sources.feed.entries import FeedEntry, ParsedFeed, check_entry_count, resolve_link
from worker.sources.feed.recovery import recover_feed_tree
from worker.sources.json.parsing import JsonNumber, JsonValue, parse_json
from worker.sources.plain_text import document_text
from worker.web.client import Document

_SNIFF_LENGTH = 65_536
_MAX_ENTITY_EXPANSIONS = 10_000

_PROLOG_MARKUP = re.compile(r"<!--.*?(?:-->|\Z)|<!ENTITY\s[^>]*>?|<!doctype\s+html|<([A-Za-z][\w:.-]*)", re.I | re.S)
# Tags of PHP warnings that precede a feed.
_WARNING_TAGS = {"b", "br", "div", "font", "h4", "i", "p", "pre", "span", "strong"}
_REQUIRED_BY_ROOT = {
    "rss": r"<(?:\w+:)?(?:channel|item)\b",
    "feed": r"/atom|<(?:\w+:)?entry\b",
    "rdf": r"<(?:\w+:)?channel\b",
}
_PLAIN_ENTITY = re.compile(r'<!ENTITY\s+(\w+)\s+"([^"&<%]{0,200})"')
_RECOVERED_NAME = re.compile(r"<name>([^<]*)")  # in a malformed feed, a field's children are part of its text

_JSON_FEED_VERSION = re.compile(rb'"version"\s*:\s*"https?:\\?/\\?/jsonfeed\.org')
_DATE_FIELDS = ("pubdate", "published", "issued", ":date", ":published", "updated", "modified", ":updated")
_CATEGORY_FIELDS = ("category", ":category", ":subject", ":keywords")
_AUTHOR_FIELDS = ("author", ":author", ":creator")


def is_xml_feed(document: Document) -> bool:
    head = document.body[:_SNIFF_LENGTH].replace(b"\0", b"").decode("latin-1").lstrip("ï»¿þÿ \t\r\n")
    if head.startswith(("{", "[", '"')) or not (root := _find_root_tag(head)):
        return False
    if not re.search(_REQUIRED_BY_ROOT[root[1].rpartition(":")[2].lower()], head, re.I):
        return False
    # Text before the root is either a server's warning, or an article that quotes a feed and continues after it.
    return head.startswith("<") or document.body[-200:].replace(b"\0", b"").rstrip().endswith(f"</{root[1]}>".encode())


def is_json_feed(document: Document) -> bool:
    if b"jsonfeed.org" not in document.body or not _JSON_FEED_VERSION.search(document.body):
        return False
    try:
        feed = parse_json(document)
    except SourceError:
        return document.body.lstrip().startswith(b"{")
    return isinstance(feed, dict) and "jsonfeed.org" in _json_string(feed, "version")


def parse_feed_tree(document: Document) -> Element:
    body = document.body.lstrip()
    start = body.find(b"<?xml ", 0, _SNIFF_LENGTH)
    if start > 3 and b"<item" not in body[:start] and b"<entry" not in body[:start]:
        body = body[start:]  # junk before the declaration would hide its encoding
    text = document_text(replace(document, body=body))
    if not (root := _find_root_tag(text)):
        raise SourceError("it is not a feed.")
    prolog = text[: root.start()]
    text = text[root.start() :]
    if entities := dict(_PLAIN_ENTITY.findall(prolog)):
        text = re.sub(
            r"&(\w+);", lambda reference: entities.get(reference[1], reference[0]), text, count=_MAX_ENTITY_EXPANSIONS
        )
    # An unclosed CDATA section can still be well-formed XML, because it swallows entries up to the end of the next one.
    if text.count("<![CDATA[") <= text.count("]]>"):
        with suppress(ParseError):
            return fromstring(text)
    return recover_feed_tree(text, root[1])


def read_xml_feed(root: Element, url: str) -> ParsedFeed:
    channel = next((child for child in root if _local_name(child.tag) == "channel"), root)
    parents = {root: _base_url(root, url)}
    parents.setdefault(channel, _base_url(channel, parents[root]))
    entries = [
        (element, base)
        for parent, base in parents.items()
        for element in parent
        if _local_name(element.tag) in ("item", "entry")
    ]
    check_entry_count(len(entries))
    channel_fields = _XmlFields(channel, parents[channel])
    return ParsedFeed(
        channel_fields.title(),
        channel_fields.link(),
        [_XmlFields(element, _base_url(element, base)).entry() for element, base in entries],
    )


def read_json_feed(document: Document) -> ParsedFeed:
    feed = parse_json(document)
    if not isinstance(feed, dict) or not isinstance(items := feed.get("items"), list):
        raise SourceError("the feed has no list of items.")
    check_entry_count(len(items))
    entries = [
        FeedEntry(
            guid=_json_string(item, "id"),
            link=resolve_link(document.url, _json_string(item, "url") or _json_string(item, "external_url")),
            title=strip_title_html(_json_string(item, "title")),
            text=_join_summary_and_content(
                strip_html(_json_string(item, "summary")),
                normalize_whitespace(_json_string(item, "content_text"))
                or strip_html(_json_string(item, "content_html")),
            ),
            date=_json_string(item, "date_published") or _json_string(item, "date_modified"),
            categories=_json_labels(item, "tags"),
            authors=_json_labels(item, "authors", "author"),
        )
        for item in items
        if isinstance(item, dict)
    ]
    return ParsedFeed(
        strip_title_html(_json_string(feed, "title")),
        resolve_link(document.url, _json_string(feed, "home_page_url")),
        entries,
    )


def _find_root_tag(text: str) -> re.Match[str] | None:
    for tag in _PROLOG_MARKUP.finditer(text, 0, _SNIFF_LENGTH):
        name = (tag[1] or "").lower()
        if name.rpartition(":")[2] in _REQUIRED_BY_ROOT:
            return tag
        if (name and name not in _WARNING_TAGS) or tag[0].lower().startswith("<!doctype"):
            break
    return None


class _XmlFields:
    """An element's children by name. One from another namespace, such as media:title, is named ":title"."""

    def __init__(self, element: Element, base: str) -> None:
        self._element = element
        self._base = base
        self._by_name: dict[str, list[Element]] = {}
        namespace = element.tag[: -len(_local_name(element.tag))]
        for child in element:
            for field in child if child.tag.endswith("}group") else (child,):
                name = _local_name(field.tag)
                self._by_name.setdefault(name if field.tag[: -len(name)] == namespace else f":{name}", []).append(field)

    def entry(self) -> FeedEntry:
        about = [value for name, value in self._element.items() if _local_name(name) == "about"]
        guid = self._first_value(_raw_text, "guid", "id", ":guid") or "".join(about)
        summary = self._first_value(_read_text, "description", "summary", ":description", ":summary")
        text = _join_summary_and_content(summary, self._first_value(_read_text, ":encoded", "content"))
        return FeedEntry(
            guid,
            self.link() or self._fallback_link(guid),
            self.title(),
            text,
            self._first_value(_raw_text, *_DATE_FIELDS),
            self._labels(_CATEGORY_FIELDS),
            self._labels(_AUTHOR_FIELDS),
        )

    def _labels(self, names: tuple[str, ...]) -> list[str]:
        return [label for name in names for field in self._by_name.get(name, ()) for label in _read_labels(field)]

    def title(self) -> str:
        return self._first_value(_read_title, "title", ":title")

    def link(self) -> str:
        names = ":origlink", "link", ":link"
        return self._first_value(self._page_link, *names) or self._first_value(self._alternate_link, *names)

    def _fallback_link(self, guid: str) -> str:
        opaque = any(field.get("isPermaLink") == "false" for field in self._by_name.get("guid", ()))
        if guid.startswith(("http://", "https://")) and not opaque:
            return resolve_link(self._base, guid)
        return self._first_value(lambda field: resolve_link(self._base, field.get("url", "")), "enclosure")

    def _page_link(self, field: Element) -> str:
        return self._alternate_link(field) if "html" in field.get("type", "html").lower() else ""

    def _alternate_link(self, field: Element) -> str:
        is_alternate = field.get("rel", "alternate") == "alternate"
        return resolve_link(_base_url(field, self._base), field.get("href") or _raw_text(field)) if is_alternate else ""

    def _first_value(self, read: Callable[[Element], str], *names: str) -> str:
        for name in names:
            for field in self._by_name.get(name, ()):
                if value := read(field):
                    return value
        return ""


def _local_name(tag: str) -> str:
    return tag.rpartition("}")[2].rpartition(":")[2].lower() or tag


def _base_url(element: Element, base: str) -> str:
    reference = element.get("{http://www.w3.org/XML/1998/namespace}base") or element.get("xml:base")
    return (reference and resolve_link(base, reference)) or base


def _raw_text(field: Element) -> str:
    return (field.text or "").strip()


def _read_title(field: Element) -> str:
    return _declared_plain_text(field).replace("\n", " ") or strip_title_html(_inner_markup(field))


def _read_labels(field: Element) -> list[str]:
    """Return the names in a category or author element. Atom has them in attributes, or in a child."""
    names = [child.text for child in field if _local_name(child.tag) == "name"]
    names = names or _RECOVERED_NAME.findall(field.text or "") or [field.text, field.get("term"), field.get("label")]
    return [strip_title_html(name) for name in names if name]


def _read_text(field: Element) -> str:
    return _declared_plain_text(field) or strip_html(_inner_markup(field))


def _declared_plain_text(field: Element) -> str:
    return (
        normalize_whitespace(_raw_text(field)) if field.get("type") in ("text", "text/plain") and not len(field) else ""
    )


def _inner_markup(field: Element) -> str:
    """Return a field's content with its child elements as bare tags. Not recursive, because nesting is unlimited."""
    if not len(field):
        return field.text or ""
    encode = escape if "xhtml" in field.get("type", "") else str
    parts: list[str] = []
    stack: list[Element | str] = [*reversed(field), encode(field.text or "")]
    while stack:
        if isinstance(node := stack.pop(), str):
            parts.append(node)
        else:
            name = _local_name(node.tag)
            opening = f'<{name} class="">' if node.attrib or "}" in node.tag else f"<{name}>"
            stack += [encode(node.tail or ""), f"</{name}>", *reversed(node), opening + encode(node.text or "")]
    return "".join(parts)


def _join_summary_and_content(summary: str, content: str) -> str:
    """Join a summary and the content, unless the summary is just an excerpt of the content, as it usually is."""
    if not summary or not content:
        return summary or content
    if summary[: min(60, len(summary) * 2 // 3)] in content.replace("\n", " "):
        return content
    return f"{summary}\n{content}"


def _json_labels(item: dict[str, JsonValue], *keys: str) -> list[str]:
    fields = map(item.get, keys)
    values = (value for field in fields for value in (field if isinstance(field, list) else [field]))
    names = (value.get("name") if isinstance(value, dict) else value for value in values)
    return [strip_title_html(name) for name in names if isinstance(name, str)]


def _json_string(fields: dict[str, JsonValue], name: str) -> str:
    value = fields.get(name)
    if isinstance(value, JsonNumber):
        return value.decode()
    return value if isinstance(value, str) else ""
