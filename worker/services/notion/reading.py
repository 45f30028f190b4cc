"""One check's requests: the schema each time, and of the pages as few as will do."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import datetime
from itertools import chain, islice

from shared.notion.cells import Json
from worker.clients.notion.api import NotionClient, NotionError
from worker.clients.notion.boards import Board, NotionPage
from worker.clients.notion.reading import (
    block_text,
    iter_blocks,
    query_pages,
    read_board,
    read_complete_cell,
    read_data_source,
    since_filter,
)
from worker.failures import SourceError, SourceMissingError
from worker.sources.base import MAX_ITEMS

MAX_PAGE_LOOKUPS = 20
MAX_BACKFILLED_PAGES = 20  # unedited cards whose long cells are read for the first time in one check


def read_target(api: NotionClient, target: str, is_page: bool) -> tuple[Board, NotionPage | None]:
    """A page is read as a board with one card. A link does not say which of the two it is."""
    try:
        database = None if is_page else api.get_or_none(f"databases/{target}")
    except NotionError as error:
        if error.status == 400 and re.search("linked database|accessible by this API bot", str(error)):
            raise SourceMissingError(_not_shared_message(api)) from None
        if error.status != 400 or "is a page" not in str(error):
            raise
        database = None
    found = database or api.get_or_none(f"pages/{target}")
    if found is None or (database and not database["data_sources"]):
        raise SourceMissingError(_not_shared_message(api))
    if found["in_trash"]:
        raise SourceMissingError("it is in Notion's trash. Restore it there, or delete this watch.")
    if database:
        return read_board(api, database), None
    page, source = NotionPage.from_api(found), read_data_source(api, found)
    return Board(name=page.title or "Untitled", sources={source.id: source}), page


def _read_pages(api: NotionClient, board: Board, edited_since: datetime | None) -> dict[str, NotionPage]:
    matching = since_filter("last_edited_time", edited_since) if edited_since else None
    listed = (query_pages(api, source, matching) for source in board.sources)
    found = (page for page in chain.from_iterable(listed) if page.source in board.sources and not page.gone)
    return _enforce_page_limit({page.id: page for page in islice(found, MAX_ITEMS + 1)})


def _enforce_page_limit(pages: dict[str, NotionPage]) -> dict[str, NotionPage]:
    if len(pages) > MAX_ITEMS:
        raise SourceError(
            f"the board has more than {MAX_ITEMS:,} cards, which is the most for a watch.", permanent=True
        )
    return pages


def complete_long_cells(
    api: NotionClient,
    pages: dict[str, NotionPage],
    known: dict[str, NotionPage],
    may_have_changed: Callable[[NotionPage], bool],
) -> dict[str, NotionPage]:
    """Each long cell costs a request, so it is read again only if its page may have changed."""
    completed, caught_up = dict(pages), 0
    for page in pages.values():
        if not page.cut:
            continue
        before = known.get(page.id)
        if before and before.cells == page.cells and not may_have_changed(page) and before.whole:
            whole = before.whole
        elif may_have_changed(page) or (caught_up := caught_up + 1) <= MAX_BACKFILLED_PAGES:
            whole = {column: read_complete_cell(api, page.id, column) for column in page.cut}
        else:
            continue
        completed[page.id] = page.model_copy(update={"whole": whole})
    return completed


def fetch_pages_by_id(api: NotionClient, ids: Iterable[str]) -> dict[str, NotionPage]:
    """Pages that a listing left out, which it may also do while the board is being edited."""
    found: Iterable[Json | None] = (api.get_or_none(f"pages/{id_}") for id_ in islice(ids, MAX_PAGE_LOOKUPS))
    return {page.id: page for page in map(NotionPage.from_api, filter(None, found))}


def _read_block_texts(api: NotionClient, page: NotionPage) -> list[str]:
    texts = [block_text(block) for block in islice(iter_blocks(api, page.id), MAX_ITEMS + 1)]
    if len(texts) > MAX_ITEMS:
        raise SourceError(
            f"the page has more than {MAX_ITEMS:,} blocks, which is the most for a watch.", permanent=True
        )
    return texts


def _not_shared_message(api: NotionClient) -> str:
    name = None
    with suppress(NotionError):
        name = api.get("users/me").get("name")
    integration = f"“{name}”" if name else "the integration that Watchgate reads with"
    return (
        "it is not shared with Watchgate, or does not exist. Open it in Notion, choose ••• at the top right, then "
        f"Connections, and add {integration}. For a linked view, share and watch the original database."
    )
