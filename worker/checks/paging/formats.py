"""Read and join the pages of a list: JSON, feeds, CSV and web pages. No I/O."""

import csv
import io
from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import TypeVar
from xml.etree.ElementTree import Element, tostring

from pydantic import JsonValue
from selectolax.lexbor import LexborHTMLParser, LexborNode

from shared.reading.errors import SourceError
from shared.watches import Spec
from worker.checks.paging import json_pages
from worker.checks.paging.page import ListSettings, Page
from worker.sources import detect_source
from worker.sources.csv import CsvSource
from worker.sources.csv.parsing import detect_delimiter, parse_grid
from worker.sources.feed.entries import resolve_link
from worker.sources.feed.parsing import is_xml_feed, parse_feed_tree, read_xml_feed
from worker.sources.json.parsing import is_json
from worker.sources.page import PageSource
from worker.sources.plain_text import document_text, with_article
from worker.web.client import Document
from worker.web.links import next_link_in

JSON_HEADERS = {"content-type": "application/json"}

_XML_BASE = "{http://www.w3.org/XML/1998/namespace}base"

T = TypeVar("T")


def read_page(document: Document, settings: ListSettings) -> Page:
    """Read one page. Its link to the next is in a header, or where its format usually has one."""
    link = next_link_in(document.headers)
    if not document.body.strip():
        return Page(is_empty=True, link=link)
    if is_xml_feed(document):
        return Page(link=link or _next_link_in_feed(parse_feed_tree(document)))
    if is_json(document):
        answer = json_pages.load_json(document)
        page = read_json_page(document, answer, settings)
        return replace(page, link=link or json_pages.find_next_link(answer))
    source = detect_source(document)
    if isinstance(source, PageSource):
        return Page(link=link or _next_link_in_html(document))
    if link and not isinstance(source, CsvSource):
        kind = with_article(source.name)
        raise SourceError(f"it is {kind} in several pages. I can join JSON, feeds, CSV and web pages.", permanent=True)
    return Page(link=link)


def has_next_page(document: Document) -> bool:
    """Return whether a JSON list or a table goes on. Feeds and web pages have their news on the first page."""
    if not (is_json(document) or CsvSource().can_read(document)):
        return False
    if "link" not in document.headers and b"next" not in document.body:
        return False
    try:
        return read_page(document, ListSettings()).link is not None
    except SourceError:  # it is only asked for a hint
        return False


def read_json_page(document: Document, answer: JsonValue, settings: ListSettings) -> Page:
    link = next_link_in(document.headers)
    cursor = json_pages.find_cursor(answer, settings.next_page) if settings.next_page else None
    if settings.next_page and not (cursor or link) and json_pages.promises_more(answer, settings.next_page):
        raise SourceError(f"the answer says that there are more pages, but has nothing at “{settings.next_page}”.")
    [elements] = json_pages.find_lists([answer], settings.items)
    stated = document.headers.get("x-total-count") or document.headers.get("x-total", "")
    total = int(stated) if stated.isdecimal() and len(stated) < 20 else json_pages.find_total(answer)
    count = len(elements or ())
    # Some services give each page's own length as the total.
    return Page(count=count, is_empty=not count, total=None if total == count else total, link=link, cursor=cursor)


def join_pages(documents: list[Document], settings: ListSettings) -> tuple[Document, set[Hashable]]:
    """Return the first page with the items of all, and the items that were on several pages."""
    first = documents[0]
    documents = [first, *(document for document in documents[1:] if document.status != 204)]
    source = detect_source(first)
    for number, document in enumerate(documents[1:], 2):
        try:
            detect_source(document, source.name)
            if isinstance(source, PageSource):  # raises for an error page, a bot check or a sign-in form
                source.read(document, Spec.model_construct(source=document.url))
        except SourceError as error:
            raise SourceError(f"page {number} could not be read: {error}") from None
    if is_xml_feed(first):
        media_type, (body, repeated) = "application/xml", _join_feeds(documents)
    elif is_json(first):
        media_type, (body, repeated) = "application/json", json_pages.join_json(documents, settings)
    elif isinstance(source, CsvSource):
        media_type, (body, repeated) = "text/csv", _join_tables(documents)
    else:
        media_type, body, repeated = "text/html", _join_html(documents), set()
    return Document(first.url, headers={"content-type": f"{media_type}; charset=utf-8"}, body=body), repeated


def _without_repeats(pages: list[list[T]], key: Callable[[T], Hashable]) -> tuple[list[list[T]], set[Hashable]]:
    """Return each page without what an earlier page had, and the keys of what was left out."""
    seen: set[Hashable] = set()
    repeated: set[Hashable] = set()
    remaining = []
    for page in pages:
        remaining.append([item for item in page if key(item) not in seen])
        repeated |= seen.intersection(map(key, page))
        seen.update(map(key, page))
    return remaining, repeated


def _children_named(parent: Element, *names: str) -> list[Element]:
    return [child for child in parent if child.tag.rpartition("}")[2].rpartition(":")[2].lower() in names]


def _feed_containers(root: Element) -> list[Element]:
    return [root, *_children_named(root, "channel")[:1]]


def _next_link_in_feed(root: Element) -> str | None:
    links = (link for container in _feed_containers(root) for link in _children_named(container, "link"))
    return next((link.get("href") for link in links if link.get("rel") == "next"), None)


def _join_feeds(documents: list[Document]) -> tuple[bytes, set[Hashable]]:
    roots = list(map(parse_feed_tree, documents))
    pages = []
    for root, document in zip(roots, documents, strict=True):
        elements = [entry for parent in _feed_containers(root) for entry in _children_named(parent, "item", "entry")]
        base = resolve_link(document.url, root.get(_XML_BASE) or document.url)
        entries = read_xml_feed(root, document.url).entries
        if root is not roots[0]:
            for element in elements:
                element.set(_XML_BASE, resolve_link(base, element.get(_XML_BASE) or base))
        pages.append(list(zip(entries, elements, strict=True)))
    remaining, repeated = _without_repeats(pages, lambda pair: (pair[0].guid, pair[0].link, pair[0].title))
    _feed_containers(roots[0])[-1].extend(element for page in remaining[1:] for _, element in page)
    return tostring(roots[0], encoding="utf-8"), repeated


def _join_tables(documents: list[Document]) -> tuple[bytes, set[Hashable]]:
    delimiter = detect_delimiter(document_text(documents[0]))[1]
    pages = [parse_grid(detect_delimiter(document_text(document))[0], delimiter) for document in documents]
    remaining, repeated = _without_repeats(pages, tuple)  # this also drops the header that each page starts with
    rows = [row for page in remaining for row in page]
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows(row + [""] * (len(rows[0]) - len(row)) for row in rows)
    return text.getvalue().encode(errors="replace"), repeated - set(map(tuple, rows[:1]))


def _next_link_in_html(document: Document) -> str | None:
    tree = LexborHTMLParser(document_text(document))
    link = tree.css_first('link[rel~="next" i][href], a[rel~="next" i][href]:not([href^="#"])')
    return (link and resolve_link(_base_of(tree, document), link.attributes["href"] or "")) or None


def _base_of(tree: LexborHTMLParser, document: Document) -> str:
    base = tree.css_first("base[href]")
    return (base and resolve_link(document.url, base.attributes["href"] or "")) or document.url


def _join_html(documents: list[Document]) -> bytes:
    """Add the content of each later page to that of the first, whose menus and footer stay where they are."""
    trees = [LexborHTMLParser(document_text(document)) for document in documents]
    selector = next(name for name in ("main", "[role=main]", "body", "html") if all(t.css_first(name) for t in trees))
    contents: list[LexborNode] = [tree.css(selector)[0] for tree in trees]
    for tree, content, document in zip(trees[1:], contents[1:], documents[1:], strict=True):
        base = _base_of(tree, document)
        for link in content.css("a[href]"):
            link.attrs["href"] = resolve_link(base, link.attributes["href"] or "")
        for child in list(content.iter(include_text=True)):
            contents[0].insert_child(child)
    return (trees[0].html or "").encode(errors="replace")
