"""Read every page of a list, and join the pages into one document.

A part of a list would be reported as removals, so a read that cannot be completed fails.

`formats` reads and joins pages, with `json_pages` for JSON.
"""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Hashable
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from typing import TypeVar
from weakref import WeakValueDictionary

from shared.errors import UserError
from shared.interfaces.connection import BaseConnection
from shared.reading.changes import MAX_ITEMS
from shared.reading.errors import SourceAuthError, SourceError, SourceRateLimitError
from shared.watches import Spec, host_of
from worker.checks.paging.formats import join_pages, read_page
from worker.checks.paging.page import ListSettings, Page
from worker.checks.parser_pool import shared_parser_pool
from worker.sources.json.parsing import is_json
from worker.web.client import (
    MAX_BODY_BYTES,
    Document,
    FetchRequest,
    Send,
    SourceUnreachableError,
    defer_if_late,
    error_for_status,
)
from worker.web.links import resolve_next_url
from worker.web.memory import body_budget

MAX_PAGES = 100
MAX_PAGING_SECONDS = 90.0  # as long as a recheck waits
MAX_READS_PER_SERVER = 4  # each keeps its pages in memory until it has them all
MAX_INLINE_BYTES = 50_000  # of JSON or plain text; parsing more would stall the event loop

_ADVICE = "Ask for a shorter list, or for larger pages."

T = TypeVar("T")


class PagedSource(ABC):
    """A list that comes in pages. Subclasses say how a page is judged, and which request follows it."""

    def __init__(self, first_request: FetchRequest, settings: ListSettings) -> None:
        self.first_request = first_request
        self.settings = settings

    @abstractmethod
    def next_request(self, request: FetchRequest, document: Document, page: Page, count: int) -> FetchRequest | None:
        """Return the request for the page after this one, if there is one. `count` items have been read so far."""

    async def inspect(self, document: Document) -> Page:
        """Read a response with a success status. Raise SourceError if it is not a page of the list."""
        return await parse(partial(read_page, document, self.settings), [document])

    async def finish(self, document: Document) -> Document:
        """Prepare the joined pages, or a response with an error status, for the check."""
        return document


class PagedUrl(PagedSource):
    """A watched URL with `all pages`."""

    def __init__(self, first_request: FetchRequest, spec: Spec, connection: BaseConnection | None) -> None:
        super().__init__(first_request, ListSettings())
        self._spec = spec
        self._connection = connection

    def next_request(self, request: FetchRequest, document: Document, page: Page, count: int) -> FetchRequest | None:
        if not page.link:
            return None
        url = resolve_next_url(page.link, document.url, self.first_request.url if self._connection else None)
        if self._connection and self._spec.using:
            try:
                self._connection.check_can_read(self._spec.using, self._spec.model_copy(update={"source": url}))
            except UserError as error:
                raise SourceError(f"its next page may not be read. {error}") from None
        return replace(request, url=url)


class Pager:
    """Runs on the web client's event loop."""

    def __init__(self) -> None:
        self._slots: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()

    async def read(self, source: PagedSource, send: Send) -> Document:
        """Return the whole list. If the first page has an error status, return that response instead."""
        async with self.turn(host_of(source.first_request.url)):
            document, shifts = await _read_list(source, send)
            if shifts:  # an item that moved to an earlier page may have been missed
                del document
                document, shifts_again = await _read_list(source, send)
                if shifts_again and shifts_again != shifts:  # if they are the same, the server always pages like that
                    raise SourceError("the list kept changing while its pages were read.")
            return await admit(await source.finish(document))

    @asynccontextmanager
    async def turn(self, server: str) -> AsyncIterator[None]:
        """Wait until the server has few other reads, and then allow `MAX_PAGING_SECONDS`."""
        slots = self._slots.setdefault(server, asyncio.Semaphore(MAX_READS_PER_SERVER))
        queued_at = time.monotonic()
        async with slots:
            defer_if_late(queued_at)
            try:
                async with asyncio.timeout(MAX_PAGING_SECONDS):
                    yield
            except TimeoutError:
                cause = f"reading all of it takes longer than the limit of {MAX_PAGING_SECONDS:g} seconds."
                raise SourceUnreachableError(cause) from None


async def parse(work: Callable[[], T], documents: list[Document]) -> T:
    """Call a picklable function that parses these documents, in a child process unless it is sure to be quick."""
    size = sum(len(document.body) for document in documents)
    is_plain = all(document.is_tool_text or not document.body or is_json(document) for document in documents)
    if is_plain and size <= MAX_INLINE_BYTES:
        return work()
    host = host_of(documents[0].url)
    return await asyncio.wrap_future(shared_parser_pool().submit(lambda: work, size, ("pages", host), (host,)))


async def admit(document: Document) -> Document:
    """Count a finished document against the memory budget, in place of the responses that it was made from."""
    document = replace(document)
    return await body_budget.admit(document.url, document, len(document.body))


async def _read_list(source: PagedSource, send: Send) -> tuple[Document, set[Hashable]]:
    """Return the joined pages, and the signs that the list changed meanwhile: repeated items and differing totals."""
    request = source.first_request
    first = await send(request)
    if not first.is_success:
        return first, set()
    documents, pages, requests = [first], [await source.inspect(first)], {request}
    while following := source.next_request(request, documents[-1], pages[-1], sum(page.count for page in pages)):
        if following == request and pages[-1].is_empty and pages[-1].cursor is not True:
            break  # some services mark the end by handing back the cursor that they were given
        request = following
        is_repeated = not pages[-1].is_empty and documents[-1].body in (earlier.body for earlier in documents[:-1])
        if request in requests or is_repeated:
            raise SourceError(f"its pages go round in a circle: page {len(pages)} leads to one that was read already.")
        if len(pages) == MAX_PAGES:
            raise SourceError(f"it has more than the limit of {MAX_PAGES} pages. {_ADVICE}", permanent=True)
        requests.add(request)
        document, page = await _read_later_page(source, send, request, len(pages) + 1)
        documents.append(document)
        pages.append(page)
        _check_size(documents, pages)
    if len(pages) == 1:
        return first, set()
    totals = {page.total for page in pages if page.total}
    joined, repeated = await parse(partial(join_pages, documents, source.settings), documents)
    return joined, repeated | totals if len(totals) > 1 else repeated


async def _read_later_page(
    source: PagedSource, send: Send, request: FetchRequest, number: int
) -> tuple[Document, Page]:
    try:
        document = await send(request)
        if not document.is_success:
            raise error_for_status(await source.finish(document))
        return document, await source.inspect(document)
    except SourceError as error:
        cause = f"page {number} could not be read: {error}"
        if isinstance(error, SourceAuthError | SourceRateLimitError | SourceUnreachableError):
            raise type(error)(cause, wait=error.wait) from None
        raise SourceError(cause, wait=error.wait) from None  # the list is neither missing nor wrongly asked for


def _check_size(documents: list[Document], pages: list[Page]) -> None:
    if sum(len(document.body) for document in documents) > MAX_BODY_BYTES:
        limit = f"{MAX_BODY_BYTES // 1_000_000} MB"
    elif sum(page.count for page in pages) > MAX_ITEMS:
        limit = f"{MAX_ITEMS:,} items"
    else:
        return
    raise SourceError(f"its pages hold more than the limit of {limit}. Ask for a shorter list.", permanent=True)
