"""Run a batch of leased checks: fetch their sources concurrently, and record each result when it is ready.

Documents are parsed in the parser pool's child processes, which limit CPU time and memory.
"""

import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from typing import Any

import sqlalchemy as sa
from sqlmodel import col, select

from shared.database import Database
from shared.interfaces.reader import PollResult
from shared.logs import log
from shared.reading.errors import Deferred, SourceError
from shared.tables.watches import Watch
from shared.tools.definitions import Schema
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

BATCH_WAIT = 0.5  # seconds for which a batch waits for its slowest source
STRAGGLER_WAIT = 0.025  # seconds without a response, after which a batch stops waiting for its last few sources
LATE_GROUPING_WAIT = 0.05  # seconds for which late checks are collected, to be recorded together
MAX_LATE_GROUPING_WAITS = 5  # in a row, while more keep arriving
MAX_EXPIRED_LEASES = 3  # a check fails after this many consecutive leases have expired
MAX_FETCH_TIME = timedelta(minutes=30)  # after this long without a response, the lease is no longer renewed

_SELECT_LEASED = select(Watch).where(
    col(Watch.id).in_(sa.bindparam("ids", expanding=True)), col(Watch.lease) == sa.bindparam("lease")
)

CheckKey = tuple[int, str]  # a watch's id and its lease


def cursor_for_fetch(watch: Watch) -> Cursor | None:
    """Return the cursor to fetch with. After an edit, it forces a full read even if the source is unchanged."""
    cursor = Cursor.model_validate_json(watch.cursor) if watch.cursor else None
    if cursor and _has_pending_edit(watch):
        return cursor.replace(etag=None, last_modified=None, body="")
    return cursor


@dataclass(frozen=True)
class ResponseEvaluator:
    """Turns a source's response into a `Decision`, using the parser pool if there is a document to parse."""

    db: Database
    parser_pool: ParserPool
    clock: Callable[[], datetime]

    def start(self, watch: Watch, cursor: Cursor | None, response: Future[Document | PollResult]) -> Future[Decision]:
        """Start evaluating a completed `response`, which was fetched with `cursor`.

        Pass the returned future to `wait_for_decision`.
        """
        decision: Future[Decision] = Future()
        try:
            error = response.exception()
            fetched = error if isinstance(error, SourceError) else response.result()
            if isinstance(fetched, Document) and _needs_parsing(cursor, fetched):
                groups = filter(None, (watch.host, watch.owner, watch.spec_to_read.select))
                work = partial(self._build_child_job, watch, cursor, fetched)
                return self.parser_pool.submit(work, len(fetched.body), watch.id, tuple(groups))
            decision.set_result(
                _evaluate_and_decide(watch, cursor, fetched, partial(load_items, self.db, watch.id), self.clock())
            )
        except Exception as error:  # noqa: BLE001 - `wait_for_decision` turns it into a failed check
            decision.set_exception(error)
        return decision

    def wait_for_decision(self, watch: Watch, decision: Future[Decision]) -> Decision:
        """Wait for the future that `start` returned. An error fails only this watch's check."""
        error = decision.exception()
        if error is None:
            return decision.result()
        if not isinstance(error, SourceError):
            log.error("could not read a source", watch=watch.id, exc_info=error)
            error = SourceError("Watchgate failed to read it; the log has the details.")
        return _failure_decision(watch, error, self.clock())

    def _build_child_job(self, watch: Watch, cursor: Cursor | None, document: Document) -> Callable[[], Decision]:
        """Load the stored items, and return the picklable function that the child process will run."""
        load_stored_items = partial(parse_items, load_items_json(self.db, watch.id) if cursor else [])
        return partial(_evaluate_and_decide, watch, cursor, document, load_stored_items, self.clock())


def _needs_parsing(cursor: Cursor | None, document: Document) -> bool:
    if not document.body:
        return False
    return not (cursor and 200 <= document.status < 300 and cursor.has_read(document.body_hash))


def _evaluate_and_decide(
    watch: Watch,
    cursor: Cursor | None,
    response: Document | PollResult | SourceError,
    load_stored_items: LoadItems,
    now: datetime,
) -> Decision:
    try:
        if cursor and watch.earlier and _has_pending_edit(watch):
            cursor = cursor_after_edit(cursor, watch.earlier, watch.spec, load_stored_items)
        return decide_after_check(
            watch, cursor, evaluate_check(watch.spec_to_read, cursor, response, load_stored_items, now), now
        )
    except SourceError as failure:
        return _failure_decision(watch, failure, now)


def _failure_decision(watch: Watch, failure: SourceError, now: datetime) -> Decision:
    decision = decide_after_failure(watch, failure, now)
    add_delay_notice(decision, failure.wait, now)
    return decision


def _has_pending_edit(watch: Watch) -> bool:
    """Return whether the watch was edited since its last check, in a way that keeps its baseline valid."""
    return watch.earlier is not None and not watch.reads_earlier_spec


@dataclass
class RunningCheck:
    """A check that has started and is not recorded yet."""

    watch: Watch
    cursor: Cursor | None
    response: Future[Document | PollResult]
    started_at: datetime
    renewed_at: datetime
    params: Future[dict[str, Schema]] | None = None  # for `Watch.server_params`
    decision: Future[Decision] | None = None
    parked: bool = False  # the value of `Watch.parked` that was last stored

    @property
    def is_cancelled(self) -> bool:
        if self.response.cancelled() or (self.params and self.params.cancelled()):
            return True
        return self.decision is not None and self.decision.cancelled()

    @property
    def is_large(self) -> bool:
        if self.response.exception():
            return False
        return len(getattr(self.response.result(), "body", b"")) >= LARGE_DOCUMENT_BYTES


class CheckWorker:
    """Runs batches of checks. Slow checks are finished in the background, so that they do not delay their batch."""

    def __init__(
        self,
        db: Database,
        fetcher: Fetcher,
        on_recorded: Callable[[], None] = lambda: None,
        clock: Callable[[], datetime] = utcnow,
        parser_pool: ParserPool | None = None,
    ) -> None:
        self._db = db
        self._fetcher = fetcher
        self._on_recorded = on_recorded
        self._clock = clock
        self._evaluator = ResponseEvaluator(db, parser_pool or shared_parser_pool(), clock)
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
        """Renew the leases of the running checks, and store which are parked. Call this about once a second."""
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
                lost = self._running.get((id_, lease))
                # The watch was edited, paused or asked to check again, so this result would be discarded.
                if lost and lost.decision:
                    lost.decision.cancel()

    def _start(self, watch: Watch, started: StartedRequests) -> RunningCheck:
        cursor = params = None
        now = self._clock()
        try:
            if watch.expired_leases >= MAX_EXPIRED_LEASES:
                raise SourceError(
                    f"{watch.expired_leases} attempts in a row were interrupted; the worker's log may say why."
                )
            cursor = cursor_for_fetch(watch)
            self._fetcher.check_owner(watch.owner, watch.spec)
            response = self._fetcher.fetch(watch.id, watch.spec_to_read, cursor, started)
            if cursor is None or _has_pending_edit(watch):
                watch.server_params = None
                params = self._fetcher.fetch_params(watch.spec.then)
        except Exception as error:  # noqa: BLE001 - an error in one watch must not fail the whole batch
            response = Future()
            response.set_exception(error)
        return RunningCheck(watch, cursor, response, started_at=now, renewed_at=now, params=params)

    def _advance(self, keys: list[CheckKey]) -> None:
        """Advance each check as far as possible without blocking, and record those that are complete."""
        complete: dict[str, list[RunningCheck]] = defaultdict(list)
        for key in keys:
            check = self._running[key]
            lease = key[1]
            if not check.response.done():
                self._resume_after(check.response, key)
            elif check.params and not check.params.done():
                self._resume_after(check.params, key)
            elif check.is_cancelled:
                del self._running[key]
            elif isinstance(check.response.exception(), Deferred):
                del self._running[key]
                self._large_thread.submit(release_check_leases, self._db, [lease], self._clock(), [check.watch.id])
            else:
                check.decision = check.decision or self._decide(check)
                if not check.decision.done():
                    self._resume_after(check.decision, key)
                elif check.is_large:  # storing it is slow, and would delay the others
                    self._large_thread.submit(self._finish, [check], lease)
                else:
                    complete[lease].append(check)
        for lease, checks in complete.items():
            self._finish(checks, lease)

    def _decide(self, check: RunningCheck) -> Future[Decision]:
        if check.params and (error := check.params.exception()):
            failed: Future[Decision] = Future()
            failed.set_exception(error)
            return failed
        if check.params:
            check.watch.server_params = check.params.result()
        return self._evaluator.start(check.watch, check.cursor, check.response)

    def _resume_after(self, future: Future[Any], key: CheckKey) -> None:
        def resume(_: object) -> None:
            self._late.append(key)
            self._late_thread.submit(self._advance_late)

        future.add_done_callback(resume)

    def _advance_late(self) -> None:
        if not self._late:
            return
        for _ in range(MAX_LATE_GROUPING_WAITS):
            count = len(self._late)
            time.sleep(LATE_GROUPING_WAIT)
            if len(self._late) == count:
                break
        self._advance([self._late.popleft() for _ in range(len(self._late))])

    def _finish(self, checks: list[RunningCheck], lease: str) -> None:
        try:
            decisions = [
                self._evaluator.wait_for_decision(check.watch, check.decision) for check in checks if check.decision
            ]
            self._record(decisions, lease)
        except Exception:  # noqa: BLE001 - the lease will expire, and the checks will run again
            log.exception("could not record a batch of checks", lease=lease)
        finally:
            for check in checks:
                del self._running[check.watch.id, lease]
        self._on_recorded()

    def _record(self, decisions: list[Decision], lease: str) -> None:
        try:
            record_checks(self._db, lease, decisions, self._clock())
        except sa.exc.OperationalError:  # a database problem, which no check is to blame for
            raise
        except Exception:  # noqa: BLE001 - one result that cannot be stored must not fail the whole batch
            if len(decisions) > 1:
                for decision in decisions:
                    self._record([decision], lease)
                return
            watch = decisions[0].watch
            now = self._clock()
            log.exception("could not store a check", watch=watch.id)
            failure = SourceError("Watchgate failed to store what it read; the log has the details.")
            record_checks(self._db, lease, [decide_after_failure(watch, failure, now)], now)


def _wait_for_most(responses: set[Future[Document | PollResult]]) -> None:
    """Wait until all responses have arrived, only a few slow ones are left, or `BATCH_WAIT` has passed."""
    max_stragglers = len(responses) // 4
    deadline = time.monotonic() + BATCH_WAIT
    while responses and time.monotonic() < deadline:
        arrived, responses = wait(responses, STRAGGLER_WAIT)
        if not arrived and len(responses) <= max_stragglers:
            return
