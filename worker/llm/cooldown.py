"""When a model is not asked yet: while it is down, and while another call fills its cache. All of it is per process."""

import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from shared.jobs.backoff import backoff_seconds
from shared.jobs.clock_repair import CLOCK_REPAIR_MARGIN
from worker.llm.provider import RequestRejected
from worker.llm.types import AmbiguousFailure, ModelTimeout, ModelUnavailable

MIN_COOLDOWN = 5
MAX_COOLDOWN = 900
CALLERS_FOR_OUTAGE = 3  # callers whose calls all fail before the model is taken to be down
FAILURES_TO_BLAME_INPUT = 3  # failures before a caller's input can be blamed
FAILURE_RETENTION = timedelta(hours=1)  # longer than any caller waits between tries
PROMPT_CACHE_TTL = timedelta(seconds=280)  # the provider keeps an entry for five minutes from its last use
CACHE_WAIT = 20  # seconds. By then the first call has begun its answer, which fills the cache, or it hangs


class Cooldowns:
    def __init__(self, clock: Callable[[], datetime]) -> None:
        self._clock = clock
        self._lock = threading.Lock()
        self._down: dict[str, tuple[datetime, str, int]] = {}  # until when, why, and the failures in a row
        self._failed_at = clock()

    def raise_if_active(self, name: str) -> None:
        with self._lock:
            now = self._clock()
            if now < self._failed_at - CLOCK_REPAIR_MARGIN:  # the clock was ahead, so the rests end too late
                self._down = {}
                self._failed_at = now
        until, cause, _ = self._down.get(name, (now, "", 0))
        if until > now:
            raise ModelUnavailable(cause, (until - now).total_seconds())

    def record_failure(self, name: str, failure: ModelUnavailable) -> ModelUnavailable:
        with self._lock:
            now = self._failed_at = self._clock()
            until, _, failures = self._down.get(name, (now, "", 0))
            if until <= now:  # calls that fail together count once
                failures += 1
            cooldown = backoff_seconds(failures - 1, MAX_COOLDOWN, MIN_COOLDOWN)
            until = max(until, now + timedelta(seconds=failure.wait or cooldown))
            self._down[name] = until, failure.cause, failures
        return ModelUnavailable(failure.cause, (until - now).total_seconds())

    def record_success(self, name: str) -> None:
        with self._lock:
            # An answer that was already on its way does not lift a Retry-After.
            if name in self._down and self._down[name][0] <= self._clock():
                del self._down[name]


@dataclass
class _CallerFailures:
    last_at: datetime
    retry_at: datetime
    consecutive: int = 0
    timeouts: int = 0  # also with answers in between
    model_answered: bool = False  # anybody, since the first failure
    unanswered: bool = True  # the model has answered nobody since the last failure


class FailureTracker:
    """Finds out whether a model or an input is behind failures that either could cause.

    If several callers fail and nobody gets an answer, it is the model, which then rests. If one caller keeps failing,
    only that caller is slowed down, and in the end its input is blamed.
    """

    def __init__(self, clock: Callable[[], datetime], rests: Cooldowns) -> None:
        self._clock = clock
        self._cooldowns = rests
        self._lock = threading.Lock()
        self._by_model: dict[str, dict[Hashable, _CallerFailures]] = {}

    def is_backing_off(self, model: str, caller: Hashable) -> bool:
        with self._lock:
            suspicion = self._recent(model).get(caller)
            return suspicion is not None and suspicion.retry_at > self._clock()

    def record_failure(self, model: str, caller: Hashable, failure: AmbiguousFailure) -> AmbiguousFailure:
        with self._lock:
            now = self._clock()
            recent = self._recent(model)
            own = recent.setdefault(caller, _CallerFailures(now, now))
            wait = failure.wait or backoff_seconds(own.consecutive, MAX_COOLDOWN, MIN_COOLDOWN)
            own.consecutive = own.consecutive + 1
            own.unanswered = True
            own.last_at = now
            own.retry_at = now + timedelta(seconds=wait)
            if sum(suspicion.unanswered for suspicion in recent.values()) >= CALLERS_FOR_OUTAGE:
                return replace(failure, wait=self._cooldowns.record_failure(model, failure).wait)
            # A time-out is too costly to repeat until somebody else is answered, and a rejection names the request.
            if isinstance(failure, ModelTimeout):
                own.timeouts += 1
                at_fault = own.timeouts >= FAILURES_TO_BLAME_INPUT
            else:
                at_fault = own.consecutive >= FAILURES_TO_BLAME_INPUT and (
                    own.model_answered or isinstance(failure, RequestRejected)
                )
            return replace(failure, wait=wait, input_at_fault=at_fault)

    def record_success(self, model: str, caller: Hashable) -> None:
        with self._lock:
            for other, suspicion in self._recent(model).items():
                suspicion.model_answered = True
                suspicion.unanswered = False
                if other == caller:
                    suspicion.consecutive = 0
                    suspicion.retry_at = self._clock()

    def _recent(self, model: str) -> dict[Hashable, _CallerFailures]:
        since = self._clock() - FAILURE_RETENTION
        known = self._by_model.get(model, {})
        self._by_model[model] = {caller: suspicion for caller, suspicion in known.items() if suspicion.last_at >= since}
        return self._by_model[model]


class PromptCacheLock:
    def __init__(self, clock: Callable[[], datetime]) -> None:
        self._clock = clock
        self._locks: dict[Hashable, threading.Lock] = {}
        self._warm_until: dict[Hashable, datetime] = {}

    @contextmanager
    def hold_while_cold(self, prefix: Hashable) -> Iterator[None]:
        """Alone while the prefix is cold: calls that start together would each pay to write it."""
        turn = self._locks.setdefault(prefix, threading.Lock())
        if not self._is_warm(prefix) and turn.acquire(timeout=CACHE_WAIT):
            try:
                if not self._is_warm(prefix):
                    yield
                    return
            finally:
                turn.release()
        yield

    def mark_warm(self, prefix: Hashable, at: datetime) -> None:
        self._warm_until[prefix] = max(at + PROMPT_CACHE_TTL, self._warm_until.get(prefix, at))

    def _is_warm(self, prefix: Hashable) -> bool:
        return prefix in self._warm_until and self._warm_until[prefix] > self._clock()
