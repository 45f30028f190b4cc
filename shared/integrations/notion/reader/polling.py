"""One check of a board or page. It reads the schema every time, and as few pages as possible."""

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
from shared.item_lists import tracks_items
from shared.reading.changes import MAX_ITEMS, Item
from shared.reading.errors import SourceError, SourceMissingError
from shared.reading.matching import normalize_lines
from shared.values import hash_of
from shared.watches import Spec

MAX_PAGE_LOOKUPS = 20
MAX_BACKFILLED_PAGES = 20  # the most unedited pages whose long cells one check reads for the first time
POLL_OVERLAP = timedelta(minutes=2)  # queries may show an edit late, so each poll overlaps the last
FULL_LISTING_INTERVAL = timedelta(hours=6)
# With more changes than this, read the schema again: a column may have been deleted during the listing.
_SCHEMA_RECHECK_THRESHOLD = 10
_SMALL_BOARD_PAGES = 100  # this many fit in one response, so a full listing costs no extra request


class NotionPoll:
    """One check. The constructor reads the schema, and `run` reads and compares the pages."""

    def __init__(
        self,
        api: NotionClient,
        target: str,
        spec: Spec,
        previous: NotionPosition | None,
        load_items: Callable[[], list[Item]],
        now: datetime,
        queue_settings: NotionQueueSettings,
    ) -> None:
        self._api = api
        self._spec = spec
        self._previous = previous
        self._load_items = load_items
        self._now = now
        self._target = target
        self._queue_settings = queue_settings
        self._board, self._page = read_target(api, target, bool(previous and previous.is_page))
        self._resolver = NameResolver(previous.pins if previous else {})
        self._filters = build_filters(self._board, spec, self._resolver, has_text=self._page is not None)
        self._started_at = api.server_time or now
        if spec.runs_tasks and self._page:
            raise SourceError("`then run` needs a board, and this link is to a page.", permanent=True)
        if tracks_items(spec) and self._page:
            clause = "where" if spec.where else str(spec.condition)
            raise SourceError(f"`{clause}` needs a board, and this link is to a page.", permanent=True)
        self._layouts = queue.detect_board_layouts(self._board, queue_settings) if spec.runs_tasks else {}
        settings = [queue_settings.model_dump(), spec.labels, spec.subjects] if spec.runs_tasks else str(spec.condition)
        self._schema_hash = hash_of([self._board.model_dump(), settings, *([str(spec.where)] if spec.where else [])])

    @cached_property
    def _old_state(self) -> BoardState | None:
        return BoardState.from_items(self._load_items()) if self._previous else None

    def run(self, list_own_writes: ListOwnWrites) -> PollResult:
        previous = self._previous
        page = self._page
        since = self._edited_since()
        pages = {page.id: page} if page else _read_pages(self._api, self._board, since)
        if any(listed_page.cut for listed_page in pages.values()):
            pages = complete_long_cells(
                self._api, pages, self._old_state.pages if self._old_state else {}, self._was_edited
            )
        texts = _read_block_texts(self._api, page) if page and self._reads_text(self._spec.test) else []
        content_hash = hash_of(
            [self._schema_hash, not since, [listed_page.model_dump_json() for listed_page in pages.values()], texts]
        )
        listed = previous.listed if previous and since else self._started_at
        if previous and self._spec.test != "overdue" and (content_hash == previous.latest or (since and not pages)):
            return PollResult(self._dump_position(listed, content_hash, previous.small))
        old = self._old_state
        new = BoardState(self._board, pages)
        unlisted = {}
        if old and since:
            new.pages = _enforce_page_limit(old.pages | pages)
        elif old:
            unlisted = fetch_pages_by_id(self._api, [id_ for id_ in old.pages if id_ not in pages])
            new.pages |= {
                id_: fetched
                for id_, fetched in unlisted.items()
                if not fetched.gone and fetched.source in self._board.sources
            }
        if previous:
            own_writes = NotionOwnWrites(list_own_writes, previous.read - POLL_OVERLAP, previous.listed - POLL_OVERLAP)
        else:
            own_writes = NotionOwnWrites(list_own_writes, listed, listed)
        if page:
            lines = normalize_lines("\n".join(texts))
            own_lines = set(old.own_lines if old else ())
            if old and not {*old.lines, *own_lines}.issuperset(lines):
                own_lines.update(normalize_lines("\n".join(own_writes.appended_paragraphs(page))))
            new.lines = [line for line in lines if line not in own_lines]
            new.own_lines = [line for line in lines if line in own_lines]
        return self._compare(
            self._dump_position(listed, "" if unlisted else content_hash, len(new.pages) < _SMALL_BOARD_PAGES),
            new,
            own_writes,
            unlisted,
        )

    def _compare(
        self, position: str, new: BoardState, own_writes: NotionOwnWrites, unlisted: dict[str, NotionPage]
    ) -> PollResult:
        old = self._old_state
        spec = self._spec
        filters = self._filters
        if spec.runs_tasks:  # a queue's rows are run as tasks, not reported as changes
            remark = queue.describe_layout_change(old.board, self._layouts, self._queue_settings) if old else None
            to_store = None if new == old else new.to_items()
            return PollResult(
                position, queue.summarize_queue(new, self._layouts, filters), items_to_store=to_store, remark=remark
            )
        new.reported_due_dates = {
            id_: dates for id_, dates in (old.reported_due_dates if old else {}).items() if id_ in new.pages
        }
        overdue = list(newly_overdue(new, filters, self._now))
        new.reported_due_dates |= {
            page.id: f"{new.reported_due_dates.get(page.id, '')} {due}".strip() for page, due in overdue
        }
        board_summary = summary.summarize_board(new, filters, spec, self._page is not None, self._now)
        if old is None or self._previous is None:
            return PollResult(position, board_summary, items_to_store=new.to_items())
        found = list(page_changes(old, new, filters, own_writes, unlisted))
        # Do not report the backlog of a watch that was just edited to `when overdue`.
        if self._previous.test == "overdue":
            known = [page for page, _ in overdue if page.source in old.board.sources]
            found += [(overdue_change(page, filters[page.source]), True) for page in known]
        if self._page and self._reads_text(self._previous.test) and self._reads_text(spec.test):
            found += text_changes(old, new, self._page, filters[self._page.source])
        changes = [change for change, wanted in found if wanted]
        filtered = [change for change, wanted in found if not wanted]
        if (
            len(changes) > _SCHEMA_RECHECK_THRESHOLD
            and read_target(self._api, self._target, bool(self._page))[0] != self._board
        ):
            raise SourceError("its columns were changed while it was being read.")
        changes = add_page_facts(changes, new) if spec.then else changes
        to_store = None if new == old else new.to_items()
        return PollResult(
            position, board_summary, changes, filtered, to_store, summary.describe_schema_changes(old.board, new.board)
        )

    def _was_edited(self, page: NotionPage) -> bool:
        if self._previous is None:
            return False
        return page.edited >= (self._previous.read - POLL_OVERLAP).replace(second=0, microsecond=0)

    def _reads_text(self, test: str | None) -> bool:
        return not self._spec.select and test in (None, "contains")

    def _edited_since(self) -> datetime | None:
        """Return the time from which to ask for edited pages, or None if all pages must be listed."""
        previous = self._previous
        if self._page or previous is None or previous.small or previous.shape != self._schema_hash:
            return None
        # These columns can change without updating the page's last-edited time.
        watches_computed_column = any(
            column and column.type in (*COMPUTED_TYPES, "relation")
            for page_filter in self._filters.values()
            for column in (page_filter.watched_column, *page_filter.field_columns.values())
        )
        if watches_computed_column or not timedelta() <= self._started_at - previous.listed < FULL_LISTING_INTERVAL:
            return None
        # A page that has become overdue may be in the trash by now, which only a full listing shows.
        if (
            self._spec.test == "overdue"
            and self._old_state
            and any(newly_overdue(self._old_state, self._filters, self._now))
        ):
            return None
        return previous.read - POLL_OVERLAP

    def _dump_position(self, listed: datetime, content_hash: str, small: bool) -> str:
        position = NotionPosition(
            is_page=self._page is not None,
            small=small,
            read=self._started_at,
            listed=listed,
            shape=self._schema_hash,
            latest=content_hash,
            pins=self._resolver.pins,
            test=self._spec.test,
        )
        return position.model_dump_json()


def read_target(api: NotionClient, target: str, is_page: bool) -> tuple[Board, NotionPage | None]:
    """Return the board's schema, and the page if the target is a single page.

    A link does not say which of the two it is. A page is treated as a board with one row.
    """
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


def complete_long_cells(
    api: NotionClient,
    pages: dict[str, NotionPage],
    known: dict[str, NotionPage],
    may_have_changed: Callable[[NotionPage], bool],
) -> dict[str, NotionPage]:
    """Return the pages with their truncated cells read in full.

    Each such cell costs a request, so it is read again only if its page may have changed.
    """
    completed = dict(pages)
    backfilled = 0
    for page in pages.values():
        if not page.cut:
            continue
        before = known.get(page.id)
        if before and before.cells == page.cells and not may_have_changed(page) and before.whole:
            whole = before.whole
        else:
            if not may_have_changed(page):
                backfilled += 1
                if backfilled > MAX_BACKFILLED_PAGES:
                    continue
            whole = {column: read_complete_cell(api, page.id, column) for column in page.cut}
        completed[page.id] = page.model_copy(update={"whole": whole})
    return completed


def fetch_pages_by_id(api: NotionClient, ids: Iterable[str]) -> dict[str, NotionPage]:
    """Fetch pages that a listing left out. A listing can skip pages while the board is being edited."""
    found: Iterable[Json | None] = (api.get_or_none(f"pages/{id_}") for id_ in islice(ids, MAX_PAGE_LOOKUPS))
    return {page.id: page for page in map(NotionPage.from_api, filter(None, found))}


def _read_pages(api: NotionClient, board: Board, edited_since: datetime | None) -> dict[str, NotionPage]:
    query_filter = since_filter("last_edited_time", edited_since) if edited_since else None
    listed = (query_pages(api, source, query_filter) for source in board.sources)
    found = (page for page in chain.from_iterable(listed) if page.source in board.sources and not page.gone)
    return _enforce_page_limit({page.id: page for page in islice(found, MAX_ITEMS + 1)})


def _enforce_page_limit(pages: dict[str, NotionPage]) -> dict[str, NotionPage]:
    if len(pages) > MAX_ITEMS:
        raise SourceError(
            f"the board has more than {MAX_ITEMS:,} rows, which is the limit for a watch.", permanent=True
        )
    return pages


def _read_block_texts(api: NotionClient, page: NotionPage) -> list[str]:
    texts = [block_text(block) for block in islice(iter_blocks(api, page.id), MAX_ITEMS + 1)]
    if len(texts) > MAX_ITEMS:
        raise SourceError(
            f"the page has more than {MAX_ITEMS:,} blocks, which is the limit for a watch.", permanent=True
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
