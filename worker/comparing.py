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
from worker.deciding import Decision, decide_after_check, decide_after_failure
from worker.failures import SourceError
from worker.hosts import add_delay_notice
from worker.items import load_items, load_items_json, parse_items
from worker.looking import LoadItems, cursor_after_edit, evaluate_check
from worker.readers import ParserPool
from worker.services.base import PollResult
from worker.web.client import Document


def cursor_for_fetch(watch: Watch) -> Cursor | None:
    """After an edit of the condition, the source has to be read even if it has not changed."""
    cursor = Cursor.model_validate_json(watch.cursor) if watch.cursor else None
    if cursor and _has_pending_edit(watch):
        return cursor.replace(etag=None, last_modified=None, body="")
    return cursor


@dataclass(frozen=True)
class Comparer:
    db: Database
    parser_pool: ParserPool
    clock: Callable[[], datetime]

    def start(self, watch: Watch, cursor: Cursor | None, answer: Future[Document | PollResult]) -> Future[Decision]:
        """`answer` must be done, and `cursor` is the one that it was fetched with. Pass the result to `decision`."""
        decided: Future[Decision] = Future()
        try:
            error = answer.exception()
            found = error if isinstance(error, SourceError) else answer.result()
            if isinstance(found, Document) and _needs_parsing(cursor, found):
                groups = filter(None, (watch.host, watch.owner, watch.spec_to_read.select))
                work = partial(self._prepare, watch, cursor, found)
                return self.parser_pool.submit(work, len(found.body), watch.id, tuple(groups))
            decided.set_result(
                _evaluate_and_decide(watch, cursor, found, partial(load_items, self.db, watch.id), self.clock())
            )
        except Exception as error:  # noqa: BLE001 - `decision` turns it into a failed check
            decided.set_exception(error)
        return decided

    def wait_for_decision(self, watch: Watch, started: Future[Decision]) -> Decision:
        """Waits for what `start` returned. One odd source fails its own check, and nothing else."""
        error = started.exception()
        if error is None:
            return started.result()
        if not isinstance(error, SourceError):
            log.error("could not read a source", watch=watch.id, exc_info=error)
            error = SourceError("Watchgate failed to read it; the log has the details.")
        return _failure_decision(watch, error, self.clock())

    def _prepare(self, watch: Watch, cursor: Cursor | None, document: Document) -> Callable[[], Decision]:
        seen = partial(parse_items, load_items_json(self.db, watch.id) if cursor else [])
        return partial(_evaluate_and_decide, watch, cursor, document, seen, self.clock())


def _needs_parsing(cursor: Cursor | None, document: Document) -> bool:
    if not document.body:
        return False
    return not (cursor and 200 <= document.status < 300 and cursor.body == document.body_hash)


def _evaluate_and_decide(
    watch: Watch, cursor: Cursor | None, answer: Document | PollResult | SourceError, seen: LoadItems, now: datetime
) -> Decision:
    try:
        if cursor and watch.earlier and _has_pending_edit(watch):
            cursor = cursor_after_edit(cursor, watch.earlier, watch.spec, seen)
        return decide_after_check(watch, cursor, evaluate_check(watch.spec_to_read, cursor, answer, seen), now)
    except SourceError as failure:
        return _failure_decision(watch, failure, now)


def _failure_decision(watch: Watch, failure: SourceError, now: datetime) -> Decision:
    decision = decide_after_failure(watch, failure, now)
    add_delay_notice(decision, failure.wait, now)
    return decision


def _has_pending_edit(watch: Watch) -> bool:
    return watch.earlier is not None and watch.spec_to_read is watch.spec
