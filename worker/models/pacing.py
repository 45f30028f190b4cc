"""When a model is not asked yet: while it is down, and while another call fills its cache. All of it is per process."""

import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from shared.clock import SLACK
from worker.models.terms import Inconclusive, TimedOut, Unavailable
from worker.models.wire import Rejected

FIRST_REST, LONGEST_REST = 5, 900
OUTAGE = 3  # callers whose calls all fail before the model is taken to be down
PERSISTENT = 3  # failures before a caller's input can be blamed
REMEMBERED = timedelta(hours=1)  # longer than any caller waits between tries
WARM = timedelta(seconds=280)  # the provider keeps an entry for five minutes from its last use
CACHE_WAIT = 20  # seconds. By then the first call has begun its answer, which fills the cache, or it hangs


class Rests:
    def __init__(self, clock: Callable[[], datetime]) -> None:
        self._clock, self._lock = clock, threading.Lock()
        self._down: dict[str, tuple[datetime, str, float]] = {}  # until when, why, and the last rest's length
        self._failed_at = clock()

    def check(self, name: str) -> None:
        with self._lock:
            now = self._clock()
            if now < self._failed_at - SLACK:  # the clock was ahead, so the rests end too late
                self._down, self._failed_at = {}, now
        until, cause, _ = self._down.get(name, (now, "", 0))
        if until > now:
            raise Unavailable(cause, (until - now).total_seconds())

    def failed(self, name: str, failure: Unavailable) -> Unavailable:
        with self._lock:
            now = self._failed_at = self._clock()
            until, _, rest = self._down.get(name, (now, "", 0))
            if until <= now:  # calls that fail together count once
                rest = min(max(FIRST_REST, rest * 2), LONGEST_REST)
            until = max(until, now + timedelta(seconds=failure.wait or rest))
            self._down[name] = until, failure.cause, rest
        return Unavailable(failure.cause, (until - now).total_seconds())

    def answered(self, name: str) -> None:
        with self._lock:
            # An answer that was already on its way does not lift a Retry-After.
            if name in self._down and self._down[name][0] <= self._clock():
                del self._down[name]


@dataclass
class _Suspicion:
    last_at: datetime
    retry_at: datetime
    in_a_row: int = 0
    time_outs: int = 0  # also with answers in between
    model_answered: bool = False  # anybody, since the first failure
    unanswered: bool = True  # the model has answered nobody since the last failure


class Suspicions:
    """Finds out whether a model or an input is behind failures that either could cause.

    If several callers fail and nobody gets an answer, it is the model, which then rests. If one caller keeps failing,
    only that caller is slowed down, and in the end its input is blamed.
    """

    def __init__(self, clock: Callable[[], datetime], rests: Rests) -> None:
        self._clock, self._rests, self._lock = clock, rests, threading.Lock()
        self._by_model: dict[str, dict[Hashable, _Suspicion]] = {}

    def failed_lately(self, model: str, caller: Hashable) -> bool:
        with self._lock:
            suspicion = self._recent(model).get(caller)
            return suspicion is not None and suspicion.retry_at > self._clock()

    def failed(self, model: str, caller: Hashable, failure: Inconclusive) -> Inconclusive:
        with self._lock:
            now, recent = self._clock(), self._recent(model)
            own = recent.setdefault(caller, _Suspicion(now, now))
            wait = failure.wait or min(FIRST_REST * 2 ** min(own.in_a_row, 10), LONGEST_REST)
            own.in_a_row, own.unanswered = own.in_a_row + 1, True
            own.last_at, own.retry_at = now, now + timedelta(seconds=wait)
            if sum(suspicion.unanswered for suspicion in recent.values()) >= OUTAGE:
                return replace(failure, wait=self._rests.failed(model, failure).wait)
            # A time-out is too costly to repeat until somebody else is answered, and a rejection names the request.
            if isinstance(failure, TimedOut):
                own.time_outs += 1
                at_fault = own.time_outs >= PERSISTENT
            else:
                at_fault = own.in_a_row >= PERSISTENT and (own.model_answered or isinstance(failure, Rejected))
            return replace(failure, wait=wait, input_at_fault=at_fault)

    def answered(self, model: str, caller: Hashable) -> None:
        with self._lock:
            for other, suspicion in self._recent(model).items():
                suspicion.model_answered, suspicion.unanswered = True, False
                if other == caller:
                    suspicion.in_a_row, suspicion.retry_at = 0, self._clock()

    def _recent(self, model: str) -> dict[Hashable, _Suspicion]:
        since, known = self._clock() - REMEMBERED, self._by_model.get(model, {})
        self._by_model[model] = {caller: suspicion for caller, suspicion in known.items() if suspicion.last_at >= since}
        return self._by_model[model]


class Warmth:
    def __init__(self, clock: Callable[[], datetime]) -> None:
        self._clock = clock
        self._turns: dict[Hashable, threading.Lock] = {}
        self._until: dict[Hashable, datetime] = {}

    @contextmanager
    def turn(self, prefix: Hashable) -> Iterator[None]:
        """Alone while the prefix is cold: calls that start together would each pay to write it."""
        turn = self._turns.setdefault(prefix, threading.Lock())
        if not self._warm(prefix) and turn.acquire(timeout=CACHE_WAIT):
            try:
                if not self._warm(prefix):
                    yield
                    return
            finally:
                turn.release()
        yield

    def used(self, prefix: Hashable, at: datetime) -> None:
        self._until[prefix] = max(at + WARM, self._until.get(prefix, at))

    def _warm(self, prefix: Hashable) -> bool:
        return prefix in self._until and self._until[prefix] > self._clock()
