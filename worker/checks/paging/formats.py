"""Read and join the pages of a list, whatever their format. No I/O."""

from dataclasses import replace

from pydantic import JsonValue

from shared.reading.errors import SourceError
from worker.checks.paging.json_pages import find_cursor, find_lists, find_total, join_json, load_json, promises_more
from worker.checks.paging.page import ListSettings, Page
from worker.sources.json.parsing import is_json
from worker.web.client import Document
from worker.web.links import next_link_in

JSON_HEADERS = {"content-type": "application/json"}


def read_page(document: Document, settings: ListSettings) -> Page:
    if document.body.strip() and is_json(document):
        return read_json_page(document, load_json(document), settings)
    return Page(link=next_link_in(document.headers))


def read_json_page(document: Document, answer: JsonValue, settings: ListSettings) -> Page:
    link = next_link_in(document.headers)
    cursor = find_cursor(answer, settings.next_page) if settings.next_page else None
    if settings.next_page and not (cursor or link) and promises_more(answer, settings.next_page):
        raise SourceError(f"the answer says that there are more pages, but has nothing at “{settings.next_page}”.")
    [elements] = find_lists([answer], settings.items)
    stated = document.headers.get("x-total-count") or document.headers.get("x-total", "")
    total = int(stated) if stated.isdecimal() and len(stated) < 20 else find_total(answer)
    count = len(elements or ())
    return Page(count, count == 0, None if total == count else total, link, cursor)


def join_pages(documents: list[Document], settings: ListSettings) -> tuple[Document, bool]:
    """Return the first page with the items of all, and whether an item was on several pages."""
    body, has_repeats = join_json(documents, settings)
    return replace(documents[0], url=documents[0].url, headers=JSON_HEADERS, body=body, packed=b""), has_repeats
