"""A sweep: fetch a batch of leased watches at once, and record them as they come in.

From a source's answer to a decision. Whatever has to be parsed is parsed in a reader process, under its limits.
"""

import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial

import sqlalchemy as sa
from sqlmodel import col, select

from shared.database import Database
from shared.interfaces.reader import PollResult
from shared.logs import log
from shared.reading.errors import Deferred, SourceError
from shared.tables.watches import Watch
from shared.values import utcnow
from worker.checks.decide import Decision, decide_after_check, decide_after_failure
from worker.checks.dispatch import CHECK_LEASE, release_check_leases, renew_check_lease
from worker.checks.evaluate import LoadItems, cursor_after_edit, evaluate_check
from worker.checks.fetch import Fetcher, StartedRequests
from worker.checks.parser_pool import LARGE_DOCUMENT_BYTES, ParserPool, shared_parser_pool
from worker.checks.record import record_checks
from worker.checks.state import Cursor, load_items, load_items_json, parse_items
from worker.checks.throttle import add_delay_notice
from worker.web.client import Document
from worker.web.memory import body_budget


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
    return not (cursor and 200 <= document.status < 300 and cursor.has_read(document.body_hash))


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


BATCH_WAIT = 0.5  # seconds for which a batch waits for its slowest source
STRAGGLER_WAIT = 0.025  # seconds without an answer, after which it leaves its last few behind
LATE_GROUPING_WAIT = 0.05  # seconds for which late checks are collected, to be recorded together
MAX_EXPIRED_LEASES = 3  # leases in a row, after which the check counts as failed
MAX_FETCH_TIME = timedelta(minutes=30)  # a lease is not renewed beyond this while the source has not answered

_SELECT_LEASED = select(Watch).where(
    col(Watch.id).in_(sa.bindparam("ids", expanding=True)), col(Watch.lease) == sa.bindparam("lease")
)

CheckKey = tuple[int, str]  # a watch's id and its lease


@dataclass
class RunningCheck:
    """A check under way."""

    watch: Watch
    cursor: Cursor | None
    response: Future[Document | PollResult]
    started_at: datetime
    renewed_at: datetime
    decision: Future[Decision] | None = None
    parked: bool = False  # as stored in the watch's row

    @property
    def is_large(self) -> bool:
        return (
            not self.response.exception() and len(getattr(self.response.result(), "body", b"")) >= LARGE_DOCUMENT_BYTES
        )


class CheckWorker:
    def __init__(
        self,
        db: Database,
        fetcher: Fetcher,
        recorded: Callable[[], None] = lambda: None,
        clock: Callable[[], datetime] = utcnow,
        parser_pool: ParserPool | None = None,
    ) -> None:
        self._db = db
        self._fetcher = fetcher
        self._on_recorded = recorded
        self._clock = clock
        self._comparer = Comparer(db, parser_pool or shared_parser_pool(), clock)
        # Callbacks hold only keys, so that a document is freed as soon as its check leaves this dict.
        self._running: dict[CheckKey, RunningCheck] = {}
        self._lock = threading.Lock()
        self._late: deque[CheckKey] = deque()
        self._late_thread = ThreadPoolExecutor(1, "late")
        self._large_thread = ThreadPoolExecutor(1, "large")

    def check_batch(self, ids: list[int], lease: str) -> None:
        with self._db.read() as session:
            watches = session.exec(_SELECT_LEASED, params={"ids": ids, "lease": lease}).all()
        started: StartedRequests = {}
        with self._lock:  # a message may be delivered twice
            checks = {
                (watch.id, lease): self._start(watch, started)
                for watch in watches
                if (watch.id, lease) not in self._running
            }
            self._running |= checks
        _wait_for_most({check.response for check in checks.values()})
        self._advance(list(checks))

    def renew_leases(self) -> None:
        """Keep the leases of the checks under way, however long they take. Call this every second or so."""
        now = self._clock()
        changed: dict[tuple[str, bool], list[int]] = defaultdict(list)
        for (id_, lease), check in self._running.copy().items():
            parked = check.decision is not None or body_budget.is_waiting(check.watch.spec_to_read.source)
            if not parked and now - check.started_at > MAX_FETCH_TIME:
                continue
            age = abs(now - check.renewed_at)
            if age > CHECK_LEASE / 3 or (parked != check.parked and age >= timedelta(seconds=BATCH_WAIT)):
                changed[lease, parked].append(id_)
                check.renewed_at = now
                check.parked = parked
        for (lease, parked), ids in changed.items():
            for id_ in set(ids) - renew_check_lease(self._db, lease, ids, parked, now):
                check_ = self._running.get((id_, lease))
                if check_ and check_.decision:  # it was edited, paused or asked for again, so nobody wants this result
                    check_.decision.cancel()

    def _start(self, watch: Watch, started: StartedRequests) -> RunningCheck:
        cursor = None
        now = self._clock()
        try:
            if watch.expired_leases >= MAX_EXPIRED_LEASES:
                raise SourceError(
                    f"{watch.expired_leases} tries in a row were cut short; the worker's log may say why."
                )
            cursor = cursor_for_fetch(watch)
            answer = self._fetcher.fetch(watch.id, watch.spec_to_read, cursor, started)
        except Exception as error:  # noqa: BLE001 - one odd watch must fail its own check, not its batch
            answer = Future()
            answer.set_exception(error)
        return RunningCheck(watch, cursor, answer, started_at=now, renewed_at=now)

    def _advance(self, keys: list[CheckKey]) -> None:
        """Take each check as far as it goes without waiting, and record those that are complete."""
        complete: dict[str, list[RunningCheck]] = defaultdict(list)
        for key in keys:
            check = self._running[key]
            lease = key[1]
            if not check.response.done():
                self._resume_after(check.response, key)
            elif check.response.cancelled() or (check.decision and check.decision.cancelled()):
                del self._running[key]
            elif isinstance(check.response.exception(), Deferred):
                del self._running[key]
                self._large_thread.submit(release_check_leases, self._db, [lease], self._clock(), [check.watch.id])
            else:
                check.decision = check.decision or self._decide(check)
                if not check.decision.done():
                    self._resume_after(check.decision, key)
                elif check.is_large:  # storing it could hold the others up
                    self._large_thread.submit(self._finish, [check], lease)
                else:
                    complete[lease].append(check)
        for lease, checks in complete.items():
            self._finish(checks, lease)

    def _decide(self, check: RunningCheck) -> Future[Decision]:
        return self._comparer.start(check.watch, check.cursor, check.response)

    def _resume_after(self, future: Future[Document | PollResult] | Future[Decision], key: CheckKey) -> None:
        def resume(_: object) -> None:
            self._late.append(key)
            self._late_thread.submit(self._advance_late)

        future.add_done_callback(resume)

    def _advance_late(self) -> None:
        if self._late:
            time.sleep(LATE_GROUPING_WAIT)
            self._advance([self._late.popleft() for _ in range(len(self._late))])

    def _finish(self, checks: list[RunningCheck], lease: str) -> None:
        try:
            decisions = [
                self._comparer.wait_for_decision(check.watch, check.decision) for check in checks if check.decision
            ]
            self._record(decisions, lease)
        except Exception:  # noqa: BLE001 - the lease runs out, and the checks are made again
            log.exception("could not record a sweep", lease=lease)
        finally:
            for check in checks:
                del self._running[check.watch.id, lease]
        self._on_recorded()

    def _record(self, decisions: list[Decision], lease: str) -> None:
        try:
            record_checks(self._db, lease, decisions, self._clock())
        except sa.exc.OperationalError:  # the database is in trouble, which is no fault of any check
            raise
        except Exception:  # noqa: BLE001 - a result that cannot be stored must not take its batch with it
            if len(decisions) > 1:
                for decision in decisions:
                    self._record([decision], lease)
                return
            watch = decisions[0].watch
            now = self._clock()
            log.exception("could not store a check", watch=watch.id)
            failure = SourceError("Watchgate failed to store what it read; the log has the details.")
            record_checks(self._db, lease, [decide_after_failure(watch, failure, now)], now)


def _wait_for_most(answers: set[Future[Document | PollResult]]) -> None:
    few = len(answers) // 4
    give_up = time.monotonic() + BATCH_WAIT
    while answers and time.monotonic() < give_up:
        came, answers = wait(answers, STRAGGLER_WAIT)
        if not came and len(answers) <= few:
            return
