"""The fresh check: reading again what an approved proposal rests on, so that the gate lets it be claimed.

It reads beside the watch's schedule, and also while the watch is paused.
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
from shared.protocol.proposals import Recheck, RecheckResult
from shared.reading.errors import Deferred, SourceError
from shared.tables.queues import GateRequestRow
from shared.tables.watches import Watch
from shared.text.url_secrets import mask_secrets_of, mask_urls_in_text
from shared.values import utcnow
from worker.checks.enqueue import updates_lane
from worker.checks.fetch import Fetcher
from worker.checks.parser_pool import ParserPool
from worker.checks.recheck_outcomes import RecheckDecision, decide_item_recheck, decide_recheck
from worker.checks.record import record_checks
from worker.checks.state import Cursor, load_items_json, parse_items
from worker.web.client import Document

RECHECK_THREADS = 32  # they mostly wait for sources, and a slow one must not hold up the others
RECHECK_TIMEOUT = 90  # seconds for the fetch, and as many for reading it
RELAY_TIMEOUT = 3  # seconds to wait until the gate has heard of earlier checks

T = TypeVar("T")


class WatchBusyError(Exception):
    """The watch's own checks are in the way, so there is no answer yet. The gate asks again."""


class Rechecker:
    def __init__(
        self,
        db: Database,
        gate: GateClient,
        fetcher: Fetcher,
        readers: ParserPool,
        recheck_task: Callable[[Recheck, datetime], RecheckResult],
        clock: Callable[[], datetime] = utcnow,
    ) -> None:
        self._db = db
        self._gate = gate
        self._fetcher = fetcher
        self._parser_pool = readers
        self._clock = clock
        self._recheck_task = recheck_task
        self._pool = ThreadPoolExecutor(RECHECK_THREADS, "recheck")
        self._in_progress: set[str] = set()

    def take_rechecks(self) -> bool:
        for asked in self._gate.take_rechecks(wait=20):
            if asked.proposal not in self._in_progress:
                self._in_progress.add(asked.proposal)
                self._pool.submit(self.recheck_and_report, asked)
        return True

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)

    def recheck_and_report(self, asked: Recheck) -> None:
        try:
            result = self.recheck(asked)
            log.info("rechecked", proposal=asked.proposal, watch=asked.mandate.id, outcome=result.outcome)
            self._gate.report_recheck(result)
        except Exception as error:  # noqa: BLE001 - the gate asks again
            log.warning("could not answer a recheck", proposal=asked.proposal, error=type(error).__name__)
        finally:
            self._in_progress.discard(asked.proposal)

    def recheck(self, asked: Recheck) -> RecheckResult:
        try:
            if asked.subject.startswith("task:"):
                return self._recheck_task(asked, self._clock())
            return self._recheck_watch(asked)
        except SourceError as failure:
            cause = mask_urls_in_text(mask_secrets_of(str(failure), asked.mandate.spec.source))
            return asked.result("missing" if failure.permanent else "failed", cause, retry_after=failure.wait)
        except (WatchBusyError, sa.exc.DBAPIError):
            raise
        except Exception:  # noqa: BLE001 - one odd source must fail its own check
            log.exception("could not recheck", proposal=asked.proposal)
            return asked.result("failed", "Watchgate failed to read it; the log has the details.")

    def _recheck_watch(self, asked: Recheck) -> RecheckResult:
        for _ in range(3):  # a check that is recorded meanwhile changes what the reading is compared with
            watch = self._load_watch_after_relay(asked.mandate.id)
            if watch is None or watch.cursor is None or watch.spec_to_read is not watch.spec:
                raise SourceError("the watch has no reading to compare with.")
            assessment = self._fetch_and_decide(asked, watch, Cursor.model_validate_json(watch.cursor))
            if self._store(watch, assessment):
                return assessment.result
        raise WatchBusyError

    def _load_watch_after_relay(self, id_: int) -> Watch | None:
        """The watch, once the gate has heard what its checks so far mean for open cards."""
        waiting = (
            select(GateRequestRow.id)
            .where(GateRequestRow.lane == updates_lane(id_), col(GateRequestRow.due_at).is_not(None))
            .limit(1)
        )
        give_up = time.monotonic() + RELAY_TIMEOUT
        while time.monotonic() < give_up:
            with self._db.read() as session:
                watch = session.get(Watch, id_)
                if session.exec(waiting).first() is None:
                    return watch
            time.sleep(0.05)
        raise WatchBusyError

    def _fetch_and_decide(self, asked: Recheck, watch: Watch, stored: Cursor) -> RecheckDecision:
        cursor = stored.replace(etag=None, last_modified=None, body="")  # some servers answer 304 for ever
        try:
            answer = _wait_for_result(self._fetcher.fetch(watch.id, watch.spec, cursor, {}))
        except SourceError as failure:
            answer = failure  # for `when down` that is a reading
        except (TimeoutError, Deferred):
            raise SourceError("the worker was too busy to read it.") from None
        seen = partial(parse_items, load_items_json(self._db, watch.id))
        work = partial(decide_recheck, asked, watch, cursor, answer, seen, self._clock())
        if isinstance(answer, PollResult):
            return self._with_reread_item(asked, watch, answer, work())
        if not isinstance(answer, Document):
            return work()
        try:
            return _wait_for_result(self._parser_pool.submit(lambda: work, len(answer.body), watch.id, (watch.host,)))
        except TimeoutError:
            raise SourceError("the worker was too busy to read it.") from None

    def _with_reread_item(
        self, asked: Recheck, watch: Watch, poll: PollResult, polled: RecheckDecision
    ) -> RecheckDecision:
        item = asked.basis.item if asked.basis else None
        now = self._clock()
        if item is None or item.kind == "gone" or polled.result.outcome == "false":
            return polled
        try:
            current = _wait_for_result(self._fetcher.reread_item(watch.spec, poll.position, item, now))
        except TimeoutError:
            raise SourceError("the worker was too busy to read it.") from None
        return decide_item_recheck(asked, watch, polled, item, current, now)

    def _store(self, watch: Watch, assessment: RecheckDecision) -> bool:
        """False if the watch has been checked or steered since it was read."""
        unchanged = [getattr(Watch, name) == getattr(watch, name) for name in ("id", "checks", "version", "state")]
        if assessment.check:
            lease = secrets.token_hex(8)
            with self._db.write() as session:  # this takes over from any check under way
                if not session.connection().execute(sa.update(Watch).where(*unchanged).values(lease=lease)).rowcount:
                    return False
            record_checks(self._db, lease, [assessment.check], self._clock())
            return True
        if assessment.check_soon and watch.state == "active":
            with self._db.write() as session:
                idle = sa.update(Watch).where(*unchanged, col(Watch.lease).is_(None))
                session.exec(idle.values(due_at=self._clock()))
            return True
        return self._db.has_rows(select(Watch.id).where(*unchanged))


def _wait_for_result(future: Future[T]) -> T:
    try:
        return future.result(RECHECK_TIMEOUT)
    finally:
        future.cancel()
