"""A sweep: fetch a batch of leased watches at once, and record them as they come in."""

import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from datetime import datetime, timedelta

import sqlalchemy as sa
from sqlmodel import col, select

from shared.database import Database
from shared.logs import log
from shared.tables import Watch
from shared.values import utcnow
from worker.comparing import Comparer, cursor_to_fetch_with
from worker.cursor import Cursor
from worker.deciding import Decision, after_failure
from worker.dispatch import LEASE, release, renew
from worker.failures import NoTurn, Unreadable
from worker.fetching import Fetcher, Started
from worker.readers import LARGE, Readers, shared_readers
from worker.recording import record
from worker.services.base import Poll
from worker.web.client import Document
from worker.web.memory import bodies

PATIENCE = 0.5  # seconds for which a batch waits for its slowest source
LULL = 0.025  # seconds without an answer, after which it leaves its last few behind
GATHER = 0.05  # seconds for which late checks are collected, to be recorded together
MOST_EXPIRED = 3  # leases in a row, after which the check counts as failed
LONGEST_FETCH = timedelta(minutes=30)  # a lease is not renewed beyond this while the source has not answered

_LEASED = select(Watch).where(
    col(Watch.id).in_(sa.bindparam("ids", expanding=True)), col(Watch.lease) == sa.bindparam("lease")
)

Key = tuple[int, str]  # a watch's id and its lease


@dataclass
class Running:
    """A check under way."""

    watch: Watch
    cursor: Cursor | None
    answer: Future[Document | Poll]
    started: datetime
    renewed: datetime
    decided: Future[Decision] | None = None
    parked: bool = False  # as stored in the watch's row

    @property
    def large(self) -> bool:
        return not self.answer.exception() and len(getattr(self.answer.result(), "body", b"")) >= LARGE


class Sweeper:
    def __init__(
        self,
        db: Database,
        fetcher: Fetcher,
        recorded: Callable[[], None] = lambda: None,
        clock: Callable[[], datetime] = utcnow,
        readers: Readers | None = None,
    ) -> None:
        self._db, self._fetcher, self._recorded, self._clock = db, fetcher, recorded, clock
        self._comparer = Comparer(db, readers or shared_readers(), clock)
        # Callbacks hold only keys, so that a document is freed as soon as its check leaves this dict.
        self._running: dict[Key, Running] = {}
        self._lock = threading.Lock()
        self._late: deque[Key] = deque()
        self._late_thread, self._large_thread = ThreadPoolExecutor(1, "late"), ThreadPoolExecutor(1, "large")

    def sweep(self, ids: list[int], lease: str) -> None:
        with self._db.read() as session:
            watches = session.exec(_LEASED, params={"ids": ids, "lease": lease}).all()
        started: Started = {}
        with self._lock:  # a message may be delivered twice
            checks = {
                (watch.id, lease): self._start(watch, started)
                for watch in watches
                if (watch.id, lease) not in self._running
            }
            self._running |= checks
        _await_most({check.answer for check in checks.values()})
        self._advance(list(checks))

    def renew_leases(self) -> None:
        """Keep the leases of the checks under way, however long they take. Call this every second or so."""
        now = self._clock()
        changed: dict[tuple[str, bool], list[int]] = defaultdict(list)
        for (id_, lease), check in self._running.copy().items():
            parked = check.decided is not None or bodies.is_waiting(check.watch.reads.source)
            if not parked and now - check.started > LONGEST_FETCH:
                continue
            age = abs(now - check.renewed)
            if age > LEASE / 3 or (parked != check.parked and age >= timedelta(seconds=PATIENCE)):
                changed[lease, parked].append(id_)
                check.renewed, check.parked = now, parked
        for (lease, parked), ids in changed.items():
            for id_ in set(ids) - renew(self._db, lease, ids, parked, now):
                check_ = self._running.get((id_, lease))
                if check_ and check_.decided:  # it was edited, paused or asked for again, so nobody wants this result
                    check_.decided.cancel()

    def _start(self, watch: Watch, started: Started) -> Running:
        cursor, now = None, self._clock()
        try:
            if watch.expired_leases >= MOST_EXPIRED:
                raise Unreadable(f"{watch.expired_leases} tries in a row were cut short; the worker's log may say why.")
            cursor = cursor_to_fetch_with(watch)
            answer = self._fetcher.fetch(watch.id, watch.reads, cursor, started)
        except Exception as error:  # noqa: BLE001 - one odd watch must fail its own check, not its batch
            answer = Future()
            answer.set_exception(error)
        return Running(watch, cursor, answer, started=now, renewed=now)

    def _advance(self, keys: list[Key]) -> None:
        """Take each check as far as it goes without waiting, and record those that are complete."""
        complete: dict[str, list[Running]] = defaultdict(list)
        for key in keys:
            check, lease = self._running[key], key[1]
            if not check.answer.done():
                self._resume_after(check.answer, key)
            elif check.answer.cancelled() or (check.decided and check.decided.cancelled()):
                del self._running[key]
            elif isinstance(check.answer.exception(), NoTurn):
                del self._running[key]
                self._large_thread.submit(release, self._db, [lease], self._clock(), [check.watch.id])
            else:
                check.decided = check.decided or self._decide(check)
                if not check.decided.done():
                    self._resume_after(check.decided, key)
                elif check.large:  # storing it could hold the others up
                    self._large_thread.submit(self._finish, [check], lease)
                else:
                    complete[lease].append(check)
        for lease, checks in complete.items():
            self._finish(checks, lease)

    def _decide(self, check: Running) -> Future[Decision]:
        return self._comparer.start(check.watch, check.cursor, check.answer)

    def _resume_after(self, future: Future[Document | Poll] | Future[Decision], key: Key) -> None:
        def resume(_: object) -> None:
            self._late.append(key)
            self._late_thread.submit(self._advance_late)

        future.add_done_callback(resume)

    def _advance_late(self) -> None:
        if self._late:
            time.sleep(GATHER)
            self._advance([self._late.popleft() for _ in range(len(self._late))])

    def _finish(self, checks: list[Running], lease: str) -> None:
        try:
            decisions = [self._comparer.decision(check.watch, check.decided) for check in checks if check.decided]
            self._record(decisions, lease)
        except Exception:  # noqa: BLE001 - the lease runs out, and the checks are made again
            log.exception("could not record a sweep", lease=lease)
        finally:
            for check in checks:
                del self._running[check.watch.id, lease]
        self._recorded()

    def _record(self, decisions: list[Decision], lease: str) -> None:
        try:
            record(self._db, lease, decisions, self._clock())
        except sa.exc.OperationalError:  # the database is in trouble, which is no fault of any check
            raise
        except Exception:  # noqa: BLE001 - a result that cannot be stored must not take its batch with it
            if len(decisions) > 1:
                for decision in decisions:
                    self._record([decision], lease)
                return
            watch, now = decisions[0].watch, self._clock()
            log.exception("could not store a check", watch=watch.id)
            failure = Unreadable("Watchgate failed to store what it read; the log has the details.")
            record(self._db, lease, [after_failure(watch, failure, now)], now)


def _await_most(answers: set[Future[Document | Poll]]) -> None:
    few, give_up = len(answers) // 4, time.monotonic() + PATIENCE
    while answers and time.monotonic() < give_up:
        came, answers = wait(answers, LULL)
        if not came and len(answers) <= few:
            return
