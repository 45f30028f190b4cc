"""Measure the cost of a document's baseline check and changed check, with the real limits and a real database."""

import resource
import sys
from concurrent.futures import Future
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from tempfile import TemporaryDirectory

from shared.jobs.check_requests import request_checks
from shared.reading.errors import SourceError
from shared.tables.watches import CheckRow
from tests.support.checker import CheckHarness
from tests.support.site import Site
from tests.support.storage import Storage
from tests.support.waiting import eventually
from worker.checks.parser_pool import cpu_time_limit
from worker.limited_process import CpuTimeExceeded, ForkServer, LimitedProcess

_SERVER = ForkServer([__name__, "pypdf", "lxml.etree"])


@dataclass
class CheckCost:
    size: int = 0  # of the source, in bytes
    seconds: float = 0  # CPU time of the more expensive of the two checks
    memory: int = 0  # the parser process's peak resident size
    memory_at_rest: int = 0
    stored: int = 0  # bytes by which the changed check grew the database
    failure: str = ""
    outcome: str = ""  # of the second check


def measure_check(shape, units):
    cost = CheckCost()
    with (
        TemporaryDirectory() as folder,
        Site() as site,
        closing(CheckHarness(Storage().main_database(folder), site, readers=_MeasuringParserPool(cost))) as checker,
    ):
        checker.add(shape.clauses)
        sizes = []
        for version in (0, 1):
            document = shape.document(units, version)
            site.serve("/page", document.body, headers=document.headers)
            cost.size = len(document.body)
            cost.failure = cost.failure or _check(checker)
            sizes.append(database_size(checker.db))
        cost.outcome = checker.outcomes[-1]
    cost.stored = sizes[1] - sizes[0]
    return cost


def _check(checker):
    """Run one check without judging. Return the cause if it failed, or else an empty string."""
    if not request_checks(checker.db, None, checker.now):
        return "the watch has ended"
    checker.check_worker.check_batch(*checker.lease_batches()[0])
    eventually(lambda: not checker.watch_row.lease, 600)
    check = checker.all_rows(CheckRow)[-1]
    return check.detail if check.outcome == "failed" else ""


def database_size(db):
    with db.engine.connect() as connection:
        pages, free, size = (
            connection.exec_driver_sql(f"PRAGMA {name}").scalar()
            for name in ("page_count", "freelist_count", "page_size")
        )
    return (pages - free) * size


@dataclass
class _MeasuringParserPool:
    cost: CheckCost

    def submit(self, prepare, size, *_):
        future = Future()
        with closing(LimitedProcess(_SERVER)) as process:
            try:
                _, at_rest = process.call(partial(_with_peak_memory, int), 10)
                decision, memory = process.call(partial(_with_peak_memory, prepare()), cpu_time_limit(size))
            except CpuTimeExceeded:
                raise SourceError("out of time") from None
        self.cost.seconds = max(self.cost.seconds, process.seconds_used)
        self.cost.memory = max(self.cost.memory, memory)
        self.cost.memory_at_rest = at_rest
        future.set_result(decision)
        return future


def _with_peak_memory(work):
    result = work()
    return result, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
