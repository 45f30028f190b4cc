"""One check of a board or a page."""

from collections.abc import Callable
from datetime import datetime, timedelta
from functools import cached_property

from shared.connections.notion import NotionQueueSettings
from shared.notion.cells import COMPUTED_TYPES
from shared.values import hash_of
from shared.watches import Spec
from worker.clients.notion.api import NotionClient
from worker.clients.notion.boards import NotionPage
from worker.failures import SourceError
from worker.services.base import ListOwnWrites, PollResult
from worker.services.notion import queues, reading, telling
from worker.services.notion.comparing import newly_overdue, overdue_change, page_changes, text_changes
from worker.services.notion.focus import build_filters
from worker.services.notion.names import NameResolver
from worker.services.notion.own import NotionOwnWrites
from worker.services.notion.stored import BoardState, NotionPosition
from worker.services.notion.suggesting import add_page_facts
from worker.sources.base import Item
from worker.sources.lines import normalize_lines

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
        queue: NotionQueueSettings,
    ) -> None:
        self._api, self._spec, self._previous, self._load_items, self._now = api, spec, last, seen, now
        self._target, self._queue_settings = target, queue
        self._board, self._page = reading.read_target(api, target, bool(last and last.is_page))
        self._resolver = NameResolver(last.pins if last else {})
        self._filters = build_filters(self._board, spec, self._resolver, has_text=self._page is not None)
        self._started_at = api.server_time or now
        if spec.is_notion_queue and self._page:
            raise SourceError("`then run` needs a board, and this link is to a page.", permanent=True)
        self._layouts = queues.detect_board_layouts(self._board, queue) if spec.is_notion_queue else {}
        terms = [queue.model_dump(), spec.labels, spec.subjects] if spec.is_notion_queue else str(spec.condition)
        self._schema_hash = hash_of([self._board.model_dump(), terms])

    @cached_property
    def _old_state(self) -> BoardState | None:
        return BoardState.from_items(self._load_items()) if self._previous else None

    def run(self, written: ListOwnWrites) -> PollResult:
        last, page, since = self._previous, self._page, self._edited_since()
        pages = {page.id: page} if page else reading._read_pages(self._api, self._board, since)
        if any(one.cut for one in pages.values()):
            pages = reading.complete_long_cells(
                self._api, pages, self._old_state.pages if self._old_state else {}, self._was_edited
            )
        texts = reading._read_block_texts(self._api, page) if page and self._reads_text(self._spec.test) else []
        latest = hash_of([self._schema_hash, not since, [one.model_dump_json() for one in pages.values()], texts])
        listed = last.listed if last and since else self._started_at
        if last and self._spec.test != "overdue" and (latest == last.latest or (since and not pages)):
            return PollResult(self._dump_position(listed, latest, last.small))
        old, new, left = self._old_state, BoardState(self._board, pages), {}
        if old and since:
            new.pages = reading._enforce_page_limit(old.pages | pages)
        elif old:
            left = reading.fetch_pages_by_id(self._api, [id_ for id_ in old.pages if id_ not in pages])
            new.pages |= {id_: one for id_, one in left.items() if not one.gone and one.source in self._board.sources}
        own = NotionOwnWrites(
            written, *((last.read - POLL_OVERLAP, last.listed - POLL_OVERLAP) if last else (listed, listed))
        )
        if page:
            lines, ours = normalize_lines("\n".join(texts)), set(old.own_lines if old else ())
            if old and not {*old.lines, *ours}.issuperset(lines):
                ours.update(normalize_lines("\n".join(own.appended_paragraphs(page))))
            new.lines, new.own_lines = [one for one in lines if one not in ours], [one for one in lines if one in ours]
        return self._compare(
            self._dump_position(listed, "" if left else latest, len(new.pages) < _SMALL_BOARD_PAGES), new, own, left
        )

    def _compare(self, position: str, new: BoardState, own: NotionOwnWrites, left: dict[str, NotionPage]) -> PollResult:
        old, spec, foci = self._old_state, self._spec, self._filters
        if spec.is_notion_queue:  # its cards are work, and no news
            remark = queues.describe_layout_change(old.board, self._layouts, self._queue_settings) if old else None
            keep = None if new == old else new.to_items()
            return PollResult(
                position, queues.summarize_queue(new, self._layouts, foci), items_to_store=keep, remark=remark
            )
        new.reported_due_dates = {
            id_: dates for id_, dates in (old.reported_due_dates if old else {}).items() if id_ in new.pages
        }
        late = list(newly_overdue(new, foci, self._now))
        new.reported_due_dates |= {
            page.id: f"{new.reported_due_dates.get(page.id, '')} {due}".strip() for page, due in late
        }
        summary = telling.summarize_board(new, foci, spec, self._page is not None, self._now)
        if old is None or self._previous is None:
            return PollResult(position, summary, items_to_store=new.to_items())
        found = list(page_changes(old, new, foci, own, left))
        if self._previous.test == "overdue":  # a watch that was just edited to this has a backlog too
            known = [page for page, _ in late if page.source in old.board.sources]
            found += [(overdue_change(page, foci[page.source]), True) for page in known]
        if self._page and self._reads_text(self._previous.test) and self._reads_text(spec.test):
            found += text_changes(old, new, self._page, foci[self._page.source])
        changes, filtered = [change for change, told in found if told], [change for change, told in found if not told]
        if (
            len(changes) > _SCHEMA_RECHECK_THRESHOLD
            and reading.read_target(self._api, self._target, bool(self._page))[0] != self._board
        ):
            raise SourceError("its columns were changed while it was being read.")
        changes = add_page_facts(changes, new) if spec.then else changes
        keep = None if new == old else new.to_items()
        return PollResult(
            position, summary, changes, filtered, keep, telling.describe_schema_changes(old.board, new.board)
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
