"""What a baseline and a changed check of one document cost, under the real limits and in a real database."""

import resource
import sys
from concurrent.futures import Future
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from tempfile import TemporaryDirectory

from shared.checks import request_checks
from shared.tables import Check
from tests.support.rounds import Rounds
from tests.support.site import Site
from tests.support.waiting import eventually
from worker.bounded import BoundedProcess, ForkServer, OutOfTime
from worker.failures import Unreadable
from worker.readers import time_limit

_SERVER = ForkServer([__name__, "pypdf", "lxml.etree"])


@dataclass
class Weighed:
    size: int = 0  # of the source, in bytes
    seconds: float = 0  # of CPU, for the costlier of the two checks
    memory: int = 0  # the reader's peak resident size
    memory_at_rest: int = 0
    stored: int = 0  # bytes by which the changed check grew the database
    failure: str = ""
    outcome: str = ""  # of the second check


def weigh(shape, units):
    weighed = Weighed()
    with (
        TemporaryDirectory() as folder,
        Site() as site,
        closing(Rounds(f"sqlite:///{folder}/db", site, readers=_Measuring(weighed))) as rounds,
    ):
        rounds.add(shape.clauses)
        sizes = []
        for version in (0, 1):
            document = shape.document(units, version)
            site.serve("/page", document.body, headers=document.headers)
            weighed.size = len(document.body)
            weighed.failure = weighed.failure or _check(rounds)
            sizes.append(bytes_in(rounds.db))
        weighed.outcome = rounds.outcomes[-1]
    weighed.stored = sizes[1] - sizes[0]
    return weighed


def _check(rounds):
    """Returns the cause, if it failed. Nothing is judged."""
    if not request_checks(rounds.db, None, rounds.now):
        return "the watch has ended"
    rounds.sweeper.sweep(*rounds.lease()[0])
    eventually(lambda: not rounds.row.lease, 600)
    check = rounds.all(Check)[-1]
    return check.detail if check.outcome == "failed" else ""


def bytes_in(db):
    with db.engine.connect() as connection:
        pages, free, size = (
            connection.exec_driver_sql(f"PRAGMA {name}").scalar()
            for name in ("page_count", "freelist_count", "page_size")
        )
    return (pages - free) * size


@dataclass
class _Measuring:
    weighed: Weighed

    def submit(self, prepare, size, *_):
        future = Future()
        with closing(BoundedProcess(_SERVER)) as process:
            try:
                _, at_rest = process.call(partial(_with_peak_memory, int), 10)
                decision, memory = process.call(partial(_with_peak_memory, prepare()), time_limit(size))
            except OutOfTime:
                raise Unreadable("out of time") from None
        self.weighed.seconds = max(self.weighed.seconds, process.seconds_used)
        self.weighed.memory = max(self.weighed.memory, memory)
        self.weighed.memory_at_rest = at_rest
        future.set_result(decision)
        return future


def _with_peak_memory(work):
    result = work()
    return result, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
