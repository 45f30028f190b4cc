"""One check of a board or a page."""

from collections.abc import Callable
from datetime import datetime, timedelta
from functools import cached_property

from shared.connections.notion import QueueSettings
from shared.notion.cells import COMPUTED
from shared.values import digest_of
from shared.watches import Spec
from worker.clients.notion.api import Api
from worker.clients.notion.boards import Page
from worker.failures import Unreadable
from worker.services.base import Poll, Written
from worker.services.notion import queues, reading, telling
from worker.services.notion.comparing import newly_overdue, overdue_change, page_changes, text_changes
from worker.services.notion.focus import focus_on
from worker.services.notion.names import Pinned
from worker.services.notion.own import Own
from worker.services.notion.stored import Copy, Position
from worker.services.notion.suggesting import with_facts
from worker.sources.base import Item
from worker.sources.lines import tidy_lines

OVERLAP = timedelta(minutes=2)  # beyond the rounding, for an edit that a query does not show at once
LIST_ALL_AFTER = timedelta(hours=6)
MANY = 10  # changes, of which a column that was deleted in mid-listing may be the cause
SMALL = 100  # cards that fit in one answer, so that listing all costs no more than listing some


class Check:
    def __init__(
        self,
        api: Api,
        target: str,
        spec: Spec,
        last: Position | None,
        seen: Callable[[], list[Item]],
        now: datetime,
        queue: QueueSettings,
    ) -> None:
        self._api, self._spec, self._last, self._seen, self._now = api, spec, last, seen, now
        self._target, self._queue = target, queue
        self._board, self._page = reading.read_target(api, target, bool(last and last.is_page))
        self._pinned = Pinned(last.pins if last else {})
        self._foci = focus_on(self._board, spec, self._pinned, has_text=self._page is not None)
        self._began = api.began or now
        if spec.runs and self._page:
            raise Unreadable("`then run` needs a board, and this link is to a page.", hopeless=True)
        self._laid = queues.layouts(self._board, queue) if spec.runs else {}
        terms = [queue.model_dump(), spec.labels, spec.subjects] if spec.runs else str(spec.condition)
        self._shape = digest_of([self._board.model_dump(), terms])

    @cached_property
    def _old(self) -> Copy | None:
        return Copy.load(self._seen()) if self._last else None

    def poll(self, written: Written) -> Poll:
        last, page, since = self._last, self._page, self._edited_since()
        pages = {page.id: page} if page else reading.read_pages(self._api, self._board, since)
        if any(one.cut for one in pages.values()):
            pages = reading.with_whole_cells(self._api, pages, self._old.pages if self._old else {}, self._was_edited)
        texts = reading.read_texts(self._api, page) if page and self._reads_text(self._spec.test) else []
        latest = digest_of([self._shape, not since, [one.model_dump_json() for one in pages.values()], texts])
        listed = last.listed if last and since else self._began
        if last and self._spec.test != "overdue" and (latest == last.latest or (since and not pages)):
            return Poll(self._position(listed, latest, last.small))
        old, new, left = self._old, Copy(self._board, pages), {}
        if old and since:
            new.pages = reading.within_limit(old.pages | pages)
        elif old:
            left = reading.look_up(self._api, [id_ for id_ in old.pages if id_ not in pages])
            new.pages |= {id_: one for id_, one in left.items() if not one.gone and one.source in self._board.sources}
        own = Own(written, *((last.read - OVERLAP, last.listed - OVERLAP) if last else (listed, listed)))
        if page:
            lines, ours = tidy_lines("\n".join(texts)), set(old.own_lines if old else ())
            if old and not {*old.lines, *ours}.issuperset(lines):
                ours.update(tidy_lines("\n".join(own.paragraphs(page))))
            new.lines, new.own_lines = [one for one in lines if one not in ours], [one for one in lines if one in ours]
        return self._compare(self._position(listed, "" if left else latest, len(new.pages) < SMALL), new, own, left)

    def _compare(self, position: str, new: Copy, own: Own, left: dict[str, Page]) -> Poll:
        old, spec, foci = self._old, self._spec, self._foci
        if spec.runs:  # its cards are work, and no news
            remark = queues.remark(old.board, self._laid, self._queue) if old else None
            keep = None if new == old else new.items()
            return Poll(position, queues.summary(new, self._laid, foci), keep=keep, remark=remark)
        new.told = {id_: dates for id_, dates in (old.told if old else {}).items() if id_ in new.pages}
        late = list(newly_overdue(new, foci, self._now))
        new.told |= {page.id: f"{new.told.get(page.id, '')} {due}".strip() for page, due in late}
        summary = telling.summary(new, foci, spec, self._page is not None, self._now)
        if old is None or self._last is None:
            return Poll(position, summary, keep=new.items())
        found = list(page_changes(old, new, foci, own, left))
        if self._last.test == "overdue":  # a watch that was just edited to this has a backlog too
            known = [page for page, _ in late if page.source in old.board.sources]
            found += [(overdue_change(page, foci[page.source]), True) for page in known]
        if self._page and self._reads_text(self._last.test) and self._reads_text(spec.test):
            found += text_changes(old, new, self._page, foci[self._page.source])
        changes, filtered = [change for change, told in found if told], [change for change, told in found if not told]
        if len(changes) > MANY and reading.read_target(self._api, self._target, bool(self._page))[0] != self._board:
            raise Unreadable("its columns were changed while it was being read.")
        changes = with_facts(changes, new) if spec.then else changes
        keep = None if new == old else new.items()
        return Poll(position, summary, changes, filtered, keep, telling.remark(old.board, new.board))

    def _was_edited(self, page: Page) -> bool:
        return self._last is not None and page.edited >= (self._last.read - OVERLAP).replace(second=0, microsecond=0)

    def _reads_text(self, test: str | None) -> bool:
        return not self._spec.select and test in (None, "contains")

    def _edited_since(self) -> datetime | None:
        """None if all pages have to be listed."""
        last = self._last
        if self._page or last is None or last.small or last.shape != self._shape:
            return None
        unstamped = any(one.watched and one.watched.type in (*COMPUTED, "relation") for one in self._foci.values())
        if unstamped or not timedelta() <= self._began - last.listed < LIST_ALL_AFTER:
            return None
        # A card that has become overdue may be in the trash by now, which only a whole listing shows.
        if self._spec.test == "overdue" and self._old and any(newly_overdue(self._old, self._foci, self._now)):
            return None
        return last.read - OVERLAP

    def _position(self, listed: datetime, latest: str, small: bool) -> str:
        position = Position(
            is_page=self._page is not None,
            small=small,
            read=self._began,
            listed=listed,
            shape=self._shape,
            latest=latest,
            pins=self._pinned.pins,
            test=self._spec.test,
        )
        return position.model_dump_json()
