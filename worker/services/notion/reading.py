"""One check's requests: the schema each time, and of the pages as few as will do."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import datetime
from itertools import chain, islice

from shared.notion.cells import Json
from worker.clients.notion.api import Api, NotionError
from worker.clients.notion.boards import Board, Page
from worker.clients.notion.reading import blocks, query, read_board, since, source_of, text_of, whole_cell
from worker.failures import Missing, Unreadable
from worker.sources.base import MOST_ITEMS

MOST_CONFIRMED = 20
MOST_CAUGHT_UP = 20  # unedited cards whose long cells are read for the first time in one check


def read_target(api: Api, target: str, is_page: bool) -> tuple[Board, Page | None]:
    """A page is read as a board with one card. A link does not say which of the two it is."""
    try:
        database = None if is_page else api.find(f"databases/{target}")
    except NotionError as error:
        if error.status == 400 and re.search("linked database|accessible by this API bot", str(error)):
            raise Missing(_how_to_share(api)) from None
        if error.status != 400 or "is a page" not in str(error):
            raise
        database = None
    found = database or api.find(f"pages/{target}")
    if found is None or (database and not database["data_sources"]):
        raise Missing(_how_to_share(api))
    if found["in_trash"]:
        raise Missing("it is in Notion's trash. Restore it there, or delete this watch.")
    if database:
        return read_board(api, database), None
    page, source = Page.read(found), source_of(api, found)
    return Board(name=page.title or "Untitled", sources={source.id: source}), page


def read_pages(api: Api, board: Board, edited_since: datetime | None) -> dict[str, Page]:
    matching = since("last_edited_time", edited_since) if edited_since else None
    listed = (query(api, source, matching) for source in board.sources)
    found = (page for page in chain.from_iterable(listed) if page.source in board.sources and not page.gone)
    return within_limit({page.id: page for page in islice(found, MOST_ITEMS + 1)})


def within_limit(pages: dict[str, Page]) -> dict[str, Page]:
    if len(pages) > MOST_ITEMS:
        raise Unreadable(f"the board has more than {MOST_ITEMS:,} cards, which is the most for a watch.", hopeless=True)
    return pages


def with_whole_cells(
    api: Api, pages: dict[str, Page], known: dict[str, Page], may_have_changed: Callable[[Page], bool]
) -> dict[str, Page]:
    """Each long cell costs a request, so it is read again only if its page may have changed."""
    completed, caught_up = dict(pages), 0
    for page in pages.values():
        if not page.cut:
            continue
        before = known.get(page.id)
        if before and before.cells == page.cells and not may_have_changed(page) and before.whole:
            whole = before.whole
        elif may_have_changed(page) or (caught_up := caught_up + 1) <= MOST_CAUGHT_UP:
            whole = {column: whole_cell(api, page.id, column) for column in page.cut}
        else:
            continue
        completed[page.id] = page.model_copy(update={"whole": whole})
    return completed


def look_up(api: Api, ids: Iterable[str]) -> dict[str, Page]:
    """Pages that a listing left out, which it may also do while the board is being edited."""
    found: Iterable[Json | None] = (api.find(f"pages/{id_}") for id_ in islice(ids, MOST_CONFIRMED))
    return {page.id: page for page in map(Page.read, filter(None, found))}


def read_texts(api: Api, page: Page) -> list[str]:
    texts = [text_of(block) for block in islice(blocks(api, page.id), MOST_ITEMS + 1)]
    if len(texts) > MOST_ITEMS:
        raise Unreadable(f"the page has more than {MOST_ITEMS:,} blocks, which is the most for a watch.", hopeless=True)
    return texts


def _how_to_share(api: Api) -> str:
    name = None
    with suppress(NotionError):
        name = api.get("users/me").get("name")
    integration = f"“{name}”" if name else "the integration that Watchgate reads with"
    return (
        "it is not shared with Watchgate, or does not exist. Open it in Notion, choose ••• at the top right, then "
        f"Connections, and add {integration}. For a linked view, share and watch the original database."
    )
