"""Rechecks: read a source again before an approved proposal runs, so that the gate can release or stop its grant.

Rechecks run outside the watch's schedule, and also while the watch is paused.
"""

import secrets
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from datetime import datetime
from functools import partial
from typing import TypeVar

import sqlalchemy as sa
from sqlmodel import col, select

from shared.database import Database
from shared.interfaces.reader import PollResult
from shared.logs import log
from shared.protocol.client import GateClient
from shared.protocol.proposals import FollowStatus, Recheck, RecheckResult
from shared.reading.errors import Deferred, SourceError
from shared.tables.queues import GateRequestRow
from shared.tables.watches import Watch
from shared.text.url_secrets import mask_secrets_of, mask_urls_in_text
from shared.values import utcnow
from worker.checks.enqueue import updates_lane
from worker.checks.fetch import Fetcher
from worker.checks.follow import decide_follow
from worker.checks.parser_pool import ParserPool
from worker.checks.recheck_outcomes import RecheckDecision, combine_with_reread_item, decide_recheck
from worker.checks.record import record_checks
from worker.checks.state import Cursor, load_items_json, parse_items
from worker.web.client import Document

RECHECK_THREADS = 32  # they mostly wait for sources, and a slow one must not delay the others
RECHECK_TIMEOUT = 90  # seconds for the fetch, and as many again for parsing
RELAY_TIMEOUT = 3  # seconds to wait for earlier checks' requests to reach the gate

T = TypeVar("T")


class WatchBusyError(Exception):
    """The watch's own checks keep interfering, so there is no result yet. The gate will ask again."""


class Rechecker:
    """Takes recheck requests from the gate, runs them, and reports their results."""

    def __init__(
        self,
        db: Database,
        gate: GateClient,
        fetcher: Fetcher,
        parser_pool: ParserPool,
        recheck_task: Callable[[Recheck, datetime], RecheckResult],
        clock: Callable[[], datetime] = utcnow,
    ) -> None:
        self._db = db
        self._gate = gate
        self._fetcher = fetcher
        self._parser_pool = parser_pool
        self._clock = clock
        self._recheck_task = recheck_task
        self._pool = ThreadPoolExecutor(RECHECK_THREADS, "recheck")
        self._follow_pool = ThreadPoolExecutor(RECHECK_THREADS, "follow")  # so that no approval waits for a follow
        self._in_progress: set[str] = set()

    def take_rechecks(self) -> bool:
        for request in self._gate.take_rechecks(wait=20):
            if request.proposal not in self._in_progress:
                self._in_progress.add(request.proposal)
                (self._follow_pool if request.follow else self._pool).submit(self.recheck_and_report, request)
        return True

    def close(self) -> None:
        for pool in (self._pool, self._follow_pool):
            pool.shutdown(wait=False, cancel_futures=True)

    def recheck_and_report(self, request: Recheck) -> None:
        try:
            result = self.recheck(request)
            log.info("rechecked", proposal=request.proposal, watch=request.mandate.id, outcome=result.outcome)
            self._gate.report_recheck(result)
        except Exception as error:  # noqa: BLE001 - the gate asks again
            log.warning("could not complete a recheck", proposal=request.proposal, error=type(error).__name__)
        finally:
            self._in_progress.discard(request.proposal)

    def recheck(self, request: Recheck) -> RecheckResult:
        try:
            if request.follow:
                return self._follow(request, request.follow)
            if request.subject.startswith("task:"):
                return self._recheck_task(request, self._clock())
            return self._recheck_watch(request)
        except SourceError as failure:
            cause = mask_urls_in_text(mask_secrets_of(str(failure), request.mandate.spec.source))
            return request.result(
                "missing" if failure.permanent and not request.follow else "failed", cause, retry_after=failure.wait
            )
        except (WatchBusyError, sa.exc.DBAPIError):
            raise
        except Exception:  # noqa: BLE001 - an error in one source fails only its own recheck
            log.exception("could not recheck", proposal=request.proposal)
            return request.result("failed", "Watchgate failed to read it; the log has the details.")

    def _follow(self, request: Recheck, follow: FollowStatus) -> RecheckResult:
        assert follow.read
        try:
            document = _wait_for_result(self._fetcher.fetch(request.mandate.id, follow.read, None, {}))
        except (TimeoutError, Deferred):
            raise SourceError("the worker was too busy to read it.") from None
        return decide_follow(request, follow, document)

    def _recheck_watch(self, request: Recheck) -> RecheckResult:
        for _ in range(3):  # retry if a check was recorded meanwhile, since that changes the state to compare with
            watch = self._load_watch_after_relay(request.mandate.id)
            if watch is None or watch.cursor is None or watch.reads_earlier_spec:
                raise SourceError("the watch has no reading to compare with.")
            decision = self._fetch_and_decide(request, watch, Cursor.model_validate_json(watch.cursor))
            if self._store(watch, decision):
                return decision.result
        raise WatchBusyError

    def _load_watch_after_relay(self, id_: int) -> Watch | None:
        """Load the watch, after waiting for its queued updates to open cards to reach the gate."""
        waiting = (
            select(GateRequestRow.id)
            .where(GateRequestRow.lane == updates_lane(id_), col(GateRequestRow.due_at).is_not(None))
            .limit(1)
        )
        deadline = time.monotonic() + RELAY_TIMEOUT
        while time.monotonic() < deadline:
            with self._db.read() as session:
                watch = session.get(Watch, id_)
                if session.exec(waiting).first() is None:
                    return watch
            time.sleep(0.05)
        raise WatchBusyError

    def _fetch_and_decide(self, request: Recheck, watch: Watch, stored: Cursor) -> RecheckDecision:
        # Make the request unconditional, since some servers always return 304.
        cursor = stored.replace(etag=None, last_modified=None, body="")
        self._fetcher.check_owner(watch.owner, watch.spec)
        try:
            response = _wait_for_result(self._fetcher.fetch(watch.id, watch.spec, cursor, {}))
        except SourceError as failure:
            response = failure  # for `when down`, a failure is a valid result
        except (TimeoutError, Deferred):
            raise SourceError("the worker was too busy to read it.") from None
        load_items = partial(parse_items, load_items_json(self._db, watch.id))
        work = partial(decide_recheck, request, watch, cursor, response, load_items, self._clock())
        if isinstance(response, PollResult):
            return self._with_reread_item(request, watch, response, work())
        if not isinstance(response, Document):
            return work()
        try:
            return _wait_for_result(self._parser_pool.submit(lambda: work, len(response.body), watch.id, (watch.host,)))
        except TimeoutError:
            raise SourceError("the worker was too busy to read it.") from None

    def _with_reread_item(
        self, request: Recheck, watch: Watch, poll: PollResult, polled: RecheckDecision
    ) -> RecheckDecision:
        item = request.basis.item if request.basis else None
        now = self._clock()
        if item is None or item.kind == "gone" or polled.result.outcome == "false":
            return polled
        try:
            current = _wait_for_result(self._fetcher.reread_item(watch.spec, poll.position, item, now))
        except TimeoutError:
            raise SourceError("the worker was too busy to read it.") from None
        return combine_with_reread_item(request, watch, polled, item, current, now)

    def _store(self, watch: Watch, decision: RecheckDecision) -> bool:
        """Store what the recheck found. Return False if the watch was checked or changed since it was loaded."""
        unchanged = [getattr(Watch, name) == getattr(watch, name) for name in ("id", "checks", "version", "state")]
        if decision.check:
            lease = secrets.token_hex(8)
            with self._db.write() as session:  # take the lease from any running check
                if not session.connection().execute(sa.update(Watch).where(*unchanged).values(lease=lease)).rowcount:
                    return False
            record_checks(self._db, lease, [decision.check], self._clock())
            return True
        if decision.check_soon and watch.state == "active":
            with self._db.write() as session:
                update_if_idle = sa.update(Watch).where(*unchanged, col(Watch.lease).is_(None))
                session.exec(update_if_idle.values(due_at=self._clock()))
            return True
        return self._db.has_rows(select(Watch.id).where(*unchanged))


def _wait_for_result(future: Future[T]) -> T:
    try:
        return future.result(RECHECK_TIMEOUT)
    finally:
        future.cancel()
