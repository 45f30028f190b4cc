"""One check of a board or a page.

One check's requests: the schema each time, and of the pages as few as will do.
"""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import datetime, timedelta
from functools import cached_property
from itertools import chain, islice

from shared.integrations.notion.client.api import (
    NotionClient,
    NotionError,
    block_text,
    iter_blocks,
    query_pages,
    read_board,
    read_complete_cell,
    read_data_source,
    since_filter,
)
from shared.integrations.notion.client.models import Board, NotionPage
from shared.integrations.notion.config import NotionQueueSettings
from shared.integrations.notion.names import NameResolver
from shared.integrations.notion.properties import COMPUTED_TYPES, Json
from shared.integrations.notion.reader import queue, summary
from shared.integrations.notion.reader.changes import newly_overdue, overdue_change, page_changes, text_changes
from shared.integrations.notion.reader.filters import build_filters
from shared.integrations.notion.reader.own_writes import NotionOwnWrites
from shared.integrations.notion.state import BoardState, NotionPosition
from shared.integrations.notion.suggestions import add_page_facts
from shared.interfaces.reader import ListOwnWrites, PollResult
from shared.reading.changes import MAX_ITEMS, Item
from shared.reading.errors import SourceError, SourceMissingError
from shared.reading.matching import normalize_lines
from shared.values import hash_of
from shared.watches import Spec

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
    page = NotionPage.from_api(found)
    source = read_data_source(api, found)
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
    completed = dict(pages)
    caught_up = 0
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


POLL_OVERLAP = timedelta(minutes=2)  # beyond the rounding, for an edit that a query does not show at once
FULL_LISTING_INTERVAL = timedelta(hours=6)
_SCHEMA_RECHECK_THRESHOLD = 10  # changes, of which a column that was deleted in mid-listing may be the cause
_SMALL_BOARD_PAGES = 100  # cards that fit in one answer, so that listing all costs no more than listing some


class NotionPoll:
    def __init__(
        self,
        api: NotionClient,
        target: str,
        spec: Spec,
        last: NotionPosition | None,
        seen: Callable[[], list[Item]],
        now: datetime,
        queue_: NotionQueueSettings,
    ) -> None:
        self._api = api
        self._spec = spec
        self._previous = last
        self._load_items = seen
        self._now = now
        self._target = target
        self._queue_settings = queue_
        self._board, self._page = read_target(api, target, bool(last and last.is_page))
        self._resolver = NameResolver(last.pins if last else {})
        self._filters = build_filters(self._board, spec, self._resolver, has_text=self._page is not None)
        self._started_at = api.server_time or now
        if spec.is_notion_queue and self._page:
            raise SourceError("`then run` needs a board, and this link is to a page.", permanent=True)
        self._layouts = queue.detect_board_layouts(self._board, queue_) if spec.is_notion_queue else {}
        terms = [queue_.model_dump(), spec.labels, spec.subjects] if spec.is_notion_queue else str(spec.condition)
        self._schema_hash = hash_of([self._board.model_dump(), terms])

    @cached_property
    def _old_state(self) -> BoardState | None:
        return BoardState.from_items(self._load_items()) if self._previous else None

    def run(self, written: ListOwnWrites) -> PollResult:
        last = self._previous
        page = self._page
        since = self._edited_since()
        pages = {page.id: page} if page else _read_pages(self._api, self._board, since)
        if any(one.cut for one in pages.values()):
            pages = complete_long_cells(
                self._api, pages, self._old_state.pages if self._old_state else {}, self._was_edited
            )
        texts = _read_block_texts(self._api, page) if page and self._reads_text(self._spec.test) else []
        latest = hash_of([self._schema_hash, not since, [one.model_dump_json() for one in pages.values()], texts])
        listed = last.listed if last and since else self._started_at
        if last and self._spec.test != "overdue" and (latest == last.latest or (since and not pages)):
            return PollResult(self._dump_position(listed, latest, last.small))
        old = self._old_state
        new = BoardState(self._board, pages)
        left = {}
        if old and since:
            new.pages = _enforce_page_limit(old.pages | pages)
        elif old:
            left = fetch_pages_by_id(self._api, [id_ for id_ in old.pages if id_ not in pages])
            new.pages |= {id_: one for id_, one in left.items() if not one.gone and one.source in self._board.sources}
        own = NotionOwnWrites(
            written, *((last.read - POLL_OVERLAP, last.listed - POLL_OVERLAP) if last else (listed, listed))
        )
        if page:
            lines = normalize_lines("\n".join(texts))
            ours = set(old.own_lines if old else ())
            if old and not {*old.lines, *ours}.issuperset(lines):
                ours.update(normalize_lines("\n".join(own.appended_paragraphs(page))))
            new.lines = [one for one in lines if one not in ours]
            new.own_lines = [one for one in lines if one in ours]
        return self._compare(
            self._dump_position(listed, "" if left else latest, len(new.pages) < _SMALL_BOARD_PAGES), new, own, left
        )

    def _compare(self, position: str, new: BoardState, own: NotionOwnWrites, left: dict[str, NotionPage]) -> PollResult:
        old = self._old_state
        spec = self._spec
        foci = self._filters
        if spec.is_notion_queue:  # its cards are work, and no news
            remark = queue.describe_layout_change(old.board, self._layouts, self._queue_settings) if old else None
            keep = None if new == old else new.to_items()
            return PollResult(
                position, queue.summarize_queue(new, self._layouts, foci), items_to_store=keep, remark=remark
            )
        new.reported_due_dates = {
            id_: dates for id_, dates in (old.reported_due_dates if old else {}).items() if id_ in new.pages
        }
        late = list(newly_overdue(new, foci, self._now))
        new.reported_due_dates |= {
            page.id: f"{new.reported_due_dates.get(page.id, '')} {due}".strip() for page, due in late
        }
        summary_ = summary.summarize_board(new, foci, spec, self._page is not None, self._now)
        if old is None or self._previous is None:
            return PollResult(position, summary_, items_to_store=new.to_items())
        found = list(page_changes(old, new, foci, own, left))
        if self._previous.test == "overdue":  # a watch that was just edited to this has a backlog too
            known = [page for page, _ in late if page.source in old.board.sources]
            found += [(overdue_change(page, foci[page.source]), True) for page in known]
        if self._page and self._reads_text(self._previous.test) and self._reads_text(spec.test):
            found += text_changes(old, new, self._page, foci[self._page.source])
        changes = [change for change, told in found if told]
        filtered = [change for change, told in found if not told]
        if (
            len(changes) > _SCHEMA_RECHECK_THRESHOLD
            and read_target(self._api, self._target, bool(self._page))[0] != self._board
        ):
            raise SourceError("its columns were changed while it was being read.")
        changes = add_page_facts(changes, new) if spec.then else changes
        keep = None if new == old else new.to_items()
        return PollResult(
            position, summary_, changes, filtered, keep, summary.describe_schema_changes(old.board, new.board)
        )

    def _was_edited(self, page: NotionPage) -> bool:
        return self._previous is not None and page.edited >= (self._previous.read - POLL_OVERLAP).replace(
            second=0, microsecond=0
        )

    def _reads_text(self, test: str | None) -> bool:
        return not self._spec.select and test in (None, "contains")

    def _edited_since(self) -> datetime | None:
        """None if all pages have to be listed."""
        last = self._previous
        if self._page or last is None or last.small or last.shape != self._schema_hash:
            return None
        unstamped = any(
            one.watched_column and one.watched_column.type in (*COMPUTED_TYPES, "relation")
            for one in self._filters.values()
        )
        if unstamped or not timedelta() <= self._started_at - last.listed < FULL_LISTING_INTERVAL:
            return None
        # A card that has become overdue may be in the trash by now, which only a whole listing shows.
        if (
            self._spec.test == "overdue"
            and self._old_state
            and any(newly_overdue(self._old_state, self._filters, self._now))
        ):
            return None
        return last.read - POLL_OVERLAP

    def _dump_position(self, listed: datetime, latest: str, small: bool) -> str:
        position = NotionPosition(
            is_page=self._page is not None,
            small=small,
            read=self._started_at,
            listed=listed,
            shape=self._schema_hash,
            latest=latest,
            pins=self._resolver.pins,
            test=self._spec.test,
        )
        return position.model_dump_json()
