"""From a source's answer to a decision. Whatever has to be parsed is parsed in a reader process, under its limits."""

from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from datetime import datetime
from functools import partial

from shared.database import Database
from shared.logs import log
from shared.tables import Watch
from worker.cursor import Cursor
from worker.deciding import Decision, after_failure, after_look
from worker.failures import Unreadable
from worker.hosts import announce_wait
from worker.items import parse_items, seen_items, stored_items
from worker.looking import Seen, carry_over, look
from worker.readers import Readers
from worker.services.base import Poll
from worker.web.client import Document


def cursor_to_fetch_with(watch: Watch) -> Cursor | None:
    """After an edit of the condition, the source has to be read even if it has not changed."""
    cursor = Cursor.model_validate_json(watch.cursor) if watch.cursor else None
    if cursor and _is_edited(watch):
        return cursor.but(etag=None, last_modified=None, body="")
    return cursor


@dataclass(frozen=True)
class Comparer:
    db: Database
    readers: Readers
    clock: Callable[[], datetime]

    def start(self, watch: Watch, cursor: Cursor | None, answer: Future[Document | Poll]) -> Future[Decision]:
        """`answer` must be done, and `cursor` is the one that it was fetched with. Pass the result to `decision`."""
        decided: Future[Decision] = Future()
        try:
            error = answer.exception()
            found = error if isinstance(error, Unreadable) else answer.result()
            if isinstance(found, Document) and _needs_parsing(cursor, found):
                groups = filter(None, (watch.host, watch.owner, watch.reads.select))
                work = partial(self._prepare, watch, cursor, found)
                return self.readers.submit(work, len(found.body), watch.id, tuple(groups))
            decided.set_result(_decide(watch, cursor, found, partial(seen_items, self.db, watch.id), self.clock()))
        except Exception as error:  # noqa: BLE001 - `decision` turns it into a failed check
            decided.set_exception(error)
        return decided

    def decision(self, watch: Watch, started: Future[Decision]) -> Decision:
        """Waits for what `start` returned. One odd source fails its own check, and nothing else."""
        error = started.exception()
        if error is None:
            return started.result()
        if not isinstance(error, Unreadable):
            log.error("could not read a source", watch=watch.id, exc_info=error)
            error = Unreadable("Watchgate failed to read it; the log has the details.")
        return _failed(watch, error, self.clock())

    def _prepare(self, watch: Watch, cursor: Cursor | None, document: Document) -> Callable[[], Decision]:
        seen = partial(parse_items, stored_items(self.db, watch.id) if cursor else [])
        return partial(_decide, watch, cursor, document, seen, self.clock())


def _needs_parsing(cursor: Cursor | None, document: Document) -> bool:
    if not document.body:
        return False
    return not (cursor and 200 <= document.status < 300 and cursor.body == document.digest)


def _decide(
    watch: Watch, cursor: Cursor | None, answer: Document | Poll | Unreadable, seen: Seen, now: datetime
) -> Decision:
    try:
        if cursor and watch.earlier and _is_edited(watch):
            cursor = carry_over(cursor, watch.earlier, watch.spec, seen)
        return after_look(watch, cursor, look(watch.reads, cursor, answer, seen), now)
    except Unreadable as failure:
        return _failed(watch, failure, now)


def _failed(watch: Watch, failure: Unreadable, now: datetime) -> Decision:
    decision = after_failure(watch, failure, now)
    announce_wait(decision, failure.wait, now)
    return decision


def _is_edited(watch: Watch) -> bool:
    return watch.earlier is not None and watch.reads is watch.spec
