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

from shared.addresses import hide_in_addresses, hide_secrets
from shared.database import Database
from shared.gate_client import GateClient
from shared.logs import log
from shared.rechecks import Recheck, RecheckResult
from shared.tables import Relay, Watch
from shared.values import utcnow
from worker.cursor import Cursor
from worker.failures import NoTurn, Unreadable
from worker.fetching import Fetcher
from worker.items import parse_items, stored_items
from worker.queueing import updates_lane
from worker.readers import Readers
from worker.recheck_outcomes import Assessment, assess, assess_item
from worker.recording import record
from worker.services.base import Poll
from worker.tasks import rechecking
from worker.tasks.reading import Reader
from worker.web.client import Document

THREADS = 32  # they mostly wait for sources, and a slow one must not hold up the others
TIMEOUT = 90  # seconds for the fetch, and as many for reading it
RELAY_TIMEOUT = 3  # seconds to wait until the gate has heard of earlier checks

T = TypeVar("T")


class Busy(Exception):
    """The watch's own checks are in the way, so there is no answer yet. The gate asks again."""


class Rechecker:
    def __init__(
        self, db: Database, gate: GateClient, fetcher: Fetcher, readers: Readers, clock: Callable[[], datetime] = utcnow
    ) -> None:
        self._db, self._gate, self._fetcher, self._readers, self._clock = db, gate, fetcher, readers, clock
        self._pool = ThreadPoolExecutor(THREADS, "recheck")
        self._under_way: set[str] = set()

    def take_rechecks(self) -> bool:
        for asked in self._gate.rechecks(wait=20):
            if asked.proposal not in self._under_way:
                self._under_way.add(asked.proposal)
                self._pool.submit(self.answer, asked)
        return True

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)

    def answer(self, asked: Recheck) -> None:
        try:
            result = self.recheck(asked)
            log.info("rechecked", proposal=asked.proposal, watch=asked.mandate.id, outcome=result.outcome)
            self._gate.rechecked(result)
        except Exception as error:  # noqa: BLE001 - the gate asks again
            log.warning("could not answer a recheck", proposal=asked.proposal, error=type(error).__name__)
        finally:
            self._under_way.discard(asked.proposal)

    def recheck(self, asked: Recheck) -> RecheckResult:
        try:
            if asked.subject.startswith("task:"):
                return rechecking.recheck(self._db, Reader(self._fetcher), asked, self._clock())
            return self._recheck_watch(asked)
        except Unreadable as failure:
            cause = hide_in_addresses(hide_secrets(str(failure), asked.mandate.spec.source))
            return asked.answer("missing" if failure.hopeless else "failed", cause, retry_after=failure.wait)
        except (Busy, sa.exc.DBAPIError):
            raise
        except Exception:  # noqa: BLE001 - one odd source must fail its own check
            log.exception("could not recheck", proposal=asked.proposal)
            return asked.answer("failed", "Watchgate failed to read it; the log has the details.")

    def _recheck_watch(self, asked: Recheck) -> RecheckResult:
        for _ in range(3):  # a check that is recorded meanwhile changes what the reading is compared with
            watch = self._relayed_watch(asked.mandate.id)
            if watch is None or watch.cursor is None or watch.reads is not watch.spec:
                raise Unreadable("the watch has no reading to compare with.")
            assessment = self._assess(asked, watch, Cursor.model_validate_json(watch.cursor))
            if self._store(watch, assessment):
                return assessment.result
        raise Busy

    def _relayed_watch(self, id_: int) -> Watch | None:
        """The watch, once the gate has heard what its checks so far mean for open cards."""
        waiting = select(Relay.id).where(Relay.lane == updates_lane(id_), col(Relay.due_at).is_not(None)).limit(1)
        give_up = time.monotonic() + RELAY_TIMEOUT
        while time.monotonic() < give_up:
            with self._db.read() as session:
                watch = session.get(Watch, id_)
                if session.exec(waiting).first() is None:
                    return watch
            time.sleep(0.05)
        raise Busy

    def _assess(self, asked: Recheck, watch: Watch, stored: Cursor) -> Assessment:
        cursor = stored.but(etag=None, last_modified=None, body="")  # some servers answer 304 for ever
        try:
            answer = _await(self._fetcher.fetch(watch.id, watch.spec, cursor, {}))
        except Unreadable as failure:
            answer = failure  # for `when down` that is a reading
        except (TimeoutError, NoTurn):
            raise Unreadable("the worker was too busy to read it.") from None
        seen = partial(parse_items, stored_items(self._db, watch.id))
        work = partial(assess, asked, watch, cursor, answer, seen, self._clock())
        if isinstance(answer, Poll):
            return self._with_item_read_again(asked, watch, answer, work())
        if not isinstance(answer, Document):
            return work()
        try:
            return _await(self._readers.submit(lambda: work, len(answer.body), watch.id, (watch.host,)))
        except TimeoutError:
            raise Unreadable("the worker was too busy to read it.") from None

    def _with_item_read_again(self, asked: Recheck, watch: Watch, poll: Poll, polled: Assessment) -> Assessment:
        item, now = asked.basis.item if asked.basis else None, self._clock()
        if item is None or item.kind == "gone" or polled.result.outcome == "false":
            return polled
        try:
            current = _await(self._fetcher.read_again(watch.spec, poll.position, item, now))
        except TimeoutError:
            raise Unreadable("the worker was too busy to read it.") from None
        return assess_item(asked, watch, polled, item, current, now)

    def _store(self, watch: Watch, assessment: Assessment) -> bool:
        """False if the watch has been checked or steered since it was read."""
        unchanged = [getattr(Watch, name) == getattr(watch, name) for name in ("id", "checks", "version", "state")]
        if assessment.check:
            lease = secrets.token_hex(8)
            with self._db.write() as session:  # this takes over from any check under way
                if not session.connection().execute(sa.update(Watch).where(*unchanged).values(lease=lease)).rowcount:
                    return False
            record(self._db, lease, [assessment.check], self._clock())
            return True
        if assessment.check_soon and watch.state == "active":
            with self._db.write() as session:
                idle = sa.update(Watch).where(*unchanged, col(Watch.lease).is_(None))
                session.exec(idle.values(due_at=self._clock()))
            return True
        return self._db.finds(select(Watch.id).where(*unchanged))


def _await(future: Future[T]) -> T:
    try:
        return future.result(TIMEOUT)
    finally:
        future.cancel()
