"""Parse documents in child processes, so that no document can delay the others.

The cost of parsing a document is not known in advance. So each starts in a lane that allows very little CPU time. If it
overruns, it is stopped and restarted in the next lane. Lanes run in parallel, so a cheap document never waits for an
expensive one.
"""

import heapq
import threading
import time
from collections import Counter
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import cache
from math import inf
from typing import Any, TypeVar

from shared.reading.errors import SourceError
from worker.limited_process import CpuTimeExceeded, ForkServer, LimitedProcess

# The CPU time limit for one document.
BASE_CPU_SECONDS = 20
CPU_SECONDS_PER_MB = 2
# The CPU seconds allowed in the first two lanes.
QUICK_LANE_SECONDS = 0.2
MEDIUM_LANE_SECONDS = 3.0
LARGE_DOCUMENT_BYTES = 1_000_000  # slow documents of this size are parsed one at a time, to limit memory use
USUAL_BYTES_PER_SECOND = 5_000_000
COST_PENALTY = 60  # seconds by which a job moves back in the queue, for each second that it is expected to take
PROCESS_IDLE_TIMEOUT = 5.0  # seconds
SERVER_IDLE_TIMEOUT = 90.0  # seconds; longer than the shortest interval of a watch

_PRELOAD = ("worker.checks.batch", "worker.tasks.reader", "cronsim", "icalendar", "jsonpath", "lxml.etree", "pypdf")

T = TypeVar("T")


@dataclass(order=True)
class _Job:
    rank: float
    prepare: Callable[[], Callable[[], Any]] = field(compare=False)
    size: int = field(compare=False)
    name: Hashable = field(compare=False)
    groups: tuple[Hashable, ...] = field(compare=False)
    expected_seconds: float = field(compare=False)  # of CPU time
    overruns: int = field(compare=False, default=0)
    submitted_at: float = field(compare=False, default_factory=time.monotonic)
    future: Future[Any] = field(compare=False, default_factory=Future)


@dataclass
class _Lane:
    seconds: float
    has_work: threading.Condition  # one for each lane, so that a job wakes only the thread that runs it
    waiting: list[_Job] = field(default_factory=list)  # a heap


class ParserPool:
    def __init__(self) -> None:
        self._server = ForkServer(_PRELOAD)
        self._lock = threading.RLock()
        limits = QUICK_LANE_SECONDS, MEDIUM_LANE_SECONDS, inf, inf
        self._lanes = [_Lane(seconds, threading.Condition(self._lock)) for seconds in limits]
        self._quick, self._medium, self._slow, self._large = self._lanes
        self._last_cost: dict[Hashable, float] = {}  # CPU seconds by job name, for slow or large sources only
        self._overruns = Counter[Hashable]()  # per group, counting only unfinished jobs
        self._unfinished = 0
        self._last_used = 0.0
        self._closed = False
        for lane in self._lanes:
            threading.Thread(target=self._run_lane, args=(lane,), name="reader", daemon=True).start()

    def submit(
        self, prepare: Callable[[], Callable[[], T]], size: int, name: Hashable, groups: tuple[Hashable, ...] = ()
    ) -> Future[T]:
        """Queue a document of `size` bytes. `prepare` is called when the job starts, and returns a picklable function.

        The cost is remembered under `name`. Documents in one group, such as a host, tend to have similar costs, so when
        one overruns its lane, the rest of its groups move back in the queue.
        """
        with self._lock:
            expected = self._last_cost.get(name, size / USUAL_BYTES_PER_SECOND)
            job = _Job(0, prepare, size, name, groups, expected)
            self._unfinished += 1
            self._enqueue(job)
        return job.future

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for lane in self._lanes:
                lane.has_work.notify()
        self._server.stop()

    def _enqueue(self, job: _Job) -> None:
        if job.expected_seconds < QUICK_LANE_SECONDS:
            lane = self._quick
        elif job.expected_seconds < MEDIUM_LANE_SECONDS:
            lane = self._medium
        else:
            lane = self._slow if job.size < LARGE_DOCUMENT_BYTES else self._large
        job.rank = self._rank(job)
        heapq.heappush(lane.waiting, job)
        lane.has_work.notify()

    def _rank(self, job: _Job) -> float:
        overruns = sum(self._overruns[group] for group in job.groups)
        return job.submitted_at + COST_PENALTY * (job.expected_seconds + overruns)

    def _run_lane(self, lane: _Lane) -> None:
        process = LimitedProcess(self._server)
        while not self._closed:
            self._run_next(lane, process)
        process.close()

    def _run_next(self, lane: _Lane, process: LimitedProcess) -> None:
        with self._lock:
            if not lane.has_work.wait_for(lambda: lane.waiting or self._closed, PROCESS_IDLE_TIMEOUT) or self._closed:
                process.close()
                if not self._unfinished and time.monotonic() - self._last_used > SERVER_IDLE_TIMEOUT:
                    self._server.stop()
                return
            job = heapq.heappop(lane.waiting)
        if job.future.running() or job.future.set_running_or_notify_cancel():
            self._run(job, lane, process)
        else:
            self._finish(job, job.expected_seconds)
        if lane is not self._quick:
            process.close()  # to free its memory

    def _run(self, job: _Job, lane: _Lane, process: LimitedProcess) -> None:
        limit = cpu_time_limit(job.size)
        try:
            result = process.call(job.prepare(), min(lane.seconds, limit))
        except CpuTimeExceeded:
            if lane.seconds < limit:
                self._demote(job, lane)
                return
            self._finish(job, limit)
            job.future.set_exception(SourceError(f"reading it takes longer than the limit of {limit:g} seconds."))
        except Exception as error:  # noqa: BLE001 - passed to the caller through the future
            self._finish(job, process.seconds_used)
            if not self._closed:  # a shutdown must not fail the check
                job.future.set_exception(error.with_traceback(None))  # its frames would keep the document in memory
        else:
            self._finish(job, process.seconds_used)
            job.future.set_result(result)

    def _demote(self, job: _Job, overrun: _Lane) -> None:
        """Move a job that overran its lane to the next one, and rank all waiting jobs again."""
        with self._lock:
            job.expected_seconds = overrun.seconds
            job.overruns += 1
            self._overruns.update(job.groups)
            self._enqueue(job)
            for lane in self._lanes:
                for waiting in lane.waiting:
                    waiting.rank = self._rank(waiting)
                heapq.heapify(lane.waiting)

    def _finish(self, job: _Job, seconds: float) -> None:
        with self._lock:
            self._unfinished -= 1
            self._last_used = time.monotonic()
            if job.overruns:
                self._overruns -= Counter(job.groups * job.overruns)
            self._last_cost.pop(job.name, None)
            if seconds >= QUICK_LANE_SECONDS or job.size >= LARGE_DOCUMENT_BYTES:
                self._last_cost[job.name] = seconds


def cpu_time_limit(size: int) -> float:
    return BASE_CPU_SECONDS + CPU_SECONDS_PER_MB * (size // 1_000_000)


@cache
def shared_parser_pool() -> ParserPool:
    """Return the pool that this whole process shares."""
    return ParserPool()
