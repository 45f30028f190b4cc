from contextlib import closing
from datetime import timedelta

from shared.jobs.poller import POLL_INTERVAL
from tests.support.checker import CheckHarness
from tests.support.site import Site
from tests.support.storage import Storage
from worker.checks.dispatch import Dispatcher


def test_watches_that_become_due_within_one_poll_interval_form_one_batch(tmp_path):
    with Site() as site, closing(CheckHarness(Storage().main_database(tmp_path), site)) as checker:
        batches = []
        dispatcher = Dispatcher(checker.db, lambda ids, _: batches.append(ids), lambda: checker.now)
        for _ in range(9):
            checker.add()
            dispatcher.dispatch_checks()
            checker.now += timedelta(seconds=POLL_INTERVAL / 4)
    assert batches == [[1], [2, 3, 4, 5], [6]]  # the per-host limit allows no more
