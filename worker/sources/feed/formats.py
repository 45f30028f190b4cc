"""The entries of RSS, RDF, Atom and JSON Feed."""

import re
from collections.abc import Callable
from html import escape
from xml.etree.ElementTree import Element

from worker.failures import SourceError
from worker.sources.data.parsing import JsonNumber, JsonValue, parse_json
from worker.sources.feed.entries import FeedEntry, ParsedFeed, check_entry_count, resolve_link
from worker.sources.feed.markup import normalize_whitespace, strip_html, strip_title_html
from worker.web.client import Document

_JSON_FEED_VERSION = re.compile(rb'"version"\s*:\s*"https?:\\?/\\?/jsonfeed\.org')
_DATE_FIELDS = ("pubdate", "published", "issued", ":date", ":published", "updated", "modified", ":updated")


def is_json_feed(document: Document) -> bool:
    if b"jsonfeed.org" not in document.body or not _JSON_FEED_VERSION.search(document.body):
        return False
    try:
        feed = parse_json(document)
    except SourceError:
        return document.body.lstrip().startswith(b"{")
    return isinstance(feed, dict) and "jsonfeed.org" in _json_string(feed, "version")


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
        )
        for item in items
        if isinstance(item, dict)
    ]
    return ParsedFeed(
        strip_title_html(_json_string(feed, "title")),
        resolve_link(document.url, _json_string(feed, "home_page_url")),
        entries,
    )


def read_xml_feed(root: Element, url: str) -> ParsedFeed:
    channel = next((child for child in root if _local_name(child.tag) == "channel"), root)
    parents = {root: _base_url(root, url)}
    parents.setdefault(channel, _base_url(channel, parents[root]))
    found = [
        (one, base) for parent, base in parents.items() for one in parent if _local_name(one.tag) in ("item", "entry")
    ]
    check_entry_count(len(found))
    about = _XmlFields(channel, parents[channel])
    return ParsedFeed(
        about.title(), about.link(), [_XmlFields(one, _base_url(one, base)).entry() for one, base in found]
    )


class _XmlFields:
    """An element's children by name. Those of another namespace, such as media:title, are named ":title"."""

    def __init__(self, element: Element, base: str) -> None:
        self._element, self._base = element, base
        self._by_name: dict[str, list[Element]] = {}
        own = element.tag[: -len(_local_name(element.tag))]
        for child in element:
            for field in child if child.tag.endswith("}group") else (child,):
                name = _local_name(field.tag)
                self._by_name.setdefault(name if field.tag[: -len(name)] == own else f":{name}", []).append(field)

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
        )

    def title(self) -> str:
        return self._first_value(_read_title, "title", ":title")

    def link(self) -> str:
        return self._first_value(self._alternate_link, ":origlink", "link", ":link")

    def _fallback_link(self, guid: str) -> str:
        opaque = any(field.get("isPermaLink") == "false" for field in self._by_name.get("guid", ()))
        if guid.startswith(("http://", "https://")) and not opaque:
            return resolve_link(self._base, guid)
        return self._first_value(lambda field: resolve_link(self._base, field.get("url", "")), "enclosure")

    def _alternate_link(self, field: Element) -> str:
        wanted = field.get("rel", "alternate") == "alternate"
        return resolve_link(_base_url(field, self._base), field.get("href") or _raw_text(field)) if wanted else ""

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


def _read_text(field: Element) -> str:
    return _declared_plain_text(field) or strip_html(_inner_markup(field))


def _declared_plain_text(field: Element) -> str:
    return (
        normalize_whitespace(_raw_text(field)) if field.get("type") in ("text", "text/plain") and not len(field) else ""
    )


def _inner_markup(field: Element) -> str:
    """A field's content with its child elements as bare tags. Not recursive, as nesting has no limit."""
    if not len(field):
        return field.text or ""
    written = escape if "xhtml" in field.get("type", "") else str
    parts: list[str] = []
    stack: list[Element | str] = [*reversed(field), written(field.text or "")]
    while stack:
        if isinstance(node := stack.pop(), str):
            parts.append(node)
        else:
            name = _local_name(node.tag)
            opening = f'<{name} class="">' if node.attrib or "}" in node.tag else f"<{name}>"
            stack += [written(node.tail or ""), f"</{name}>", *reversed(node), opening + written(node.text or "")]
    return "".join(parts)


def _join_summary_and_content(summary: str, content: str) -> str:
    """A summary is mostly the content's beginning, cut short."""
    if not summary or not content:
        return summary or content
    return (
        content if summary[: min(60, len(summary) * 2 // 3)] in content.replace("\n", " ") else f"{summary}\n{content}"
    )


def _json_string(fields: dict[str, JsonValue], name: str) -> str:
    value = fields.get(name)
    return value.decode() if isinstance(value, JsonNumber) else value if isinstance(value, str) else ""
