"""Delay calls to a model while it is down, or while another call fills its prompt cache. All state is per process."""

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
CALLERS_FOR_OUTAGE = 3  # the model counts as down when this many callers fail and none succeeds
FAILURES_TO_BLAME_INPUT = 3  # failures before a caller's input can be blamed
FAILURE_RETENTION = timedelta(hours=1)  # longer than any caller waits between attempts
PROMPT_CACHE_TTL = timedelta(seconds=280)  # the provider keeps an entry for five minutes from its last use
CACHE_WAIT = 20  # seconds; by then the first call has either filled the cache or hung


class Cooldowns:
    """Tracks which models are down, and until when, with exponential backoff."""

    def __init__(self, clock: Callable[[], datetime]) -> None:
        self._clock = clock
        self._lock = threading.Lock()
        self._down: dict[str, tuple[datetime, str, int]] = {}  # the cooldown's end, its cause, and consecutive failures
        self._failed_at = clock()

    def raise_if_active(self, name: str) -> None:
        with self._lock:
            now = self._clock()
            if now < self._failed_at - CLOCK_REPAIR_MARGIN:  # the clock was ahead, so the cooldowns would end too late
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
            # A response to a call that was already in flight does not cancel a Retry-After.
            if name in self._down and self._down[name][0] <= self._clock():
                del self._down[name]


@dataclass
class _CallerFailures:
    last_at: datetime
    retry_at: datetime
    consecutive: int = 0
    timeouts: int = 0  # not reset by a success
    model_answered: bool = False  # the model has answered some caller since this caller's first failure
    unanswered: bool = True  # the model has answered no caller since this caller's last failure


class FailureTracker:
    """Works out whether the model or an input is the cause of failures that either could explain.

    If several callers fail and none succeeds, the model gets a cooldown. If one caller keeps failing, only that caller
    backs off, and eventually its input is blamed.
    """

    def __init__(self, clock: Callable[[], datetime], cooldowns: Cooldowns) -> None:
        self._clock = clock
        self._cooldowns = cooldowns
        self._lock = threading.Lock()
        self._by_model: dict[str, dict[Hashable, _CallerFailures]] = {}

    def is_backing_off(self, model: str, caller: Hashable) -> bool:
        with self._lock:
            failures = self._recent(model).get(caller)
            return failures is not None and failures.retry_at > self._clock()

    def record_failure(self, model: str, caller: Hashable, failure: AmbiguousFailure) -> AmbiguousFailure:
        with self._lock:
            now = self._clock()
            recent = self._recent(model)
            caller_failures = recent.setdefault(caller, _CallerFailures(now, now))
            wait = failure.wait or backoff_seconds(caller_failures.consecutive, MAX_COOLDOWN, MIN_COOLDOWN)
            caller_failures.consecutive += 1
            caller_failures.unanswered = True
            caller_failures.last_at = now
            caller_failures.retry_at = now + timedelta(seconds=wait)
            if sum(failures.unanswered for failures in recent.values()) >= CALLERS_FOR_OUTAGE:
                return replace(failure, wait=self._cooldowns.record_failure(model, failure).wait)
            # Timeouts and rejections can blame the input even if no other call has succeeded: a timeout is too
            # expensive to keep repeating, and a rejection is about the request itself.
            if isinstance(failure, ModelTimeout):
                caller_failures.timeouts += 1
                at_fault = caller_failures.timeouts >= FAILURES_TO_BLAME_INPUT
            else:
                at_fault = caller_failures.consecutive >= FAILURES_TO_BLAME_INPUT and (
                    caller_failures.model_answered or isinstance(failure, RequestRejected)
                )
            return replace(failure, wait=wait, input_at_fault=at_fault)

    def record_success(self, model: str, caller: Hashable) -> None:
        with self._lock:
            for other, failures in self._recent(model).items():
                failures.model_answered = True
                failures.unanswered = False
                if other == caller:
                    failures.consecutive = 0
                    failures.retry_at = self._clock()

    def _recent(self, model: str) -> dict[Hashable, _CallerFailures]:
        since = self._clock() - FAILURE_RETENTION
        known = self._by_model.get(model, {})
        self._by_model[model] = {caller: failures for caller, failures in known.items() if failures.last_at >= since}
        return self._by_model[model]


class PromptCacheLock:
    def __init__(self, clock: Callable[[], datetime]) -> None:
        self._clock = clock
        self._locks: dict[Hashable, threading.Lock] = {}
        self._warm_until: dict[Hashable, datetime] = {}

    @contextmanager
    def hold_while_cold(self, prefix: Hashable) -> Iterator[None]:
        """Allow one call at a time until the prefix is cached. Concurrent calls would each pay for the cache write."""
        lock = self._locks.setdefault(prefix, threading.Lock())
        if not self._is_warm(prefix) and lock.acquire(timeout=CACHE_WAIT):
            try:
                if not self._is_warm(prefix):
                    yield
                    return
            finally:
                lock.release()
        yield

    def mark_warm(self, prefix: Hashable, at: datetime) -> None:
        self._warm_until[prefix] = max(at + PROMPT_CACHE_TTL, self._warm_until.get(prefix, at))

    def _is_warm(self, prefix: Hashable) -> bool:
        return prefix in self._warm_until and self._warm_until[prefix] > self._clock()
