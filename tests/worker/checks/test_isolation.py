"""One source never delays another. These tests use real parser processes, and assert on order rather than time."""

import gc
import threading
from contextlib import closing
from datetime import timedelta
from functools import partial

import pytest

from shared.tables.watches import CheckRow, Watch
from tests.support.checker import CheckHarness, message_kinds
from tests.support.storage import Storage
from tests.support.waiting import eventually
from worker.checks import parser_pool, record
from worker.checks.dispatch import CHECK_LEASE
from worker.checks.parser_pool import ParserPool
from worker.web.memory import HEADROOM, MemoryBudget

pytestmark = pytest.mark.slow

ENDLESS_SELECTOR = 'select "' + "//*[count(" * 6 + "//*" + ") > 1]" * 6 + '"'
PAGE = "<p>x</p>" * 500


@pytest.fixture
def pool():
    with closing(ParserPool()) as pool:
        yield pool


@pytest.fixture
def checker(tmp_path, site, pool):
    with closing(CheckHarness(Storage().main_database(tmp_path), site, readers=pool)) as checker:
        yield checker


@pytest.fixture
def budget(monkeypatch):
    """A memory budget that fits two bodies of 100 kB."""
    budget = MemoryBudget(100_000 * (HEADROOM + 1) + 50_000)
    monkeypatch.setattr("worker.web.client.body_budget", budget)
    monkeypatch.setattr("worker.checks.batch.body_budget", budget)
    return budget


def work_until(checker, done):
    """Run the worker's dispatch and renewal loops until `done` returns true."""

    def step():
        checker.now += timedelta(seconds=0.1)
        checker.check_worker.renew_leases()
        for batch in checker.lease_batches():
            checker.check_worker.check_batch(*batch)
        return done()

    eventually(step, 60)


def checked_ids(checker):
    return [check.watch_id for check in checker.all_rows(CheckRow)]


@pytest.mark.parametrize("slow_pages", [7, 70])
def test_a_quick_page_is_checked_before_the_slow_pages_of_its_host(checker, slow_pages):
    for number in range(slow_pages):
        checker.add(ENDLESS_SELECTOR, checker.site.serve(f"/{number}", PAGE))
    quick_watch = checker.add(url=checker.site.serve("/quick", PAGE * 2))
    work_until(checker, lambda: checked_ids(checker))
    assert checked_ids(checker) == [quick_watch]


def test_a_job_from_another_group_overtakes_a_group_that_has_been_slow(pool):
    started = []

    def job(name, work):
        def prepare():
            started.append(name)
            return work

        return prepare

    for number in range(70):
        pool.submit(job(number, partial(sum, range(10**12))), 100, number, ("slow.example",))
    assert pool.submit(job("stranger", int), 50_000, "stranger", ("other.example",)).result(60) == 0
    assert started.index("stranger") < 5


def test_a_selector_that_never_ends_fails_its_check_with_the_limit(checker, monkeypatch):
    monkeypatch.setattr(parser_pool, "BASE_CPU_SECONDS", 0.5)
    [confirmation] = checker.watch(ENDLESS_SELECTOR, PAGE)
    assert confirmation.failure == "reading it takes longer than the limit of 0.5 seconds."


def test_a_change_is_found_and_reported_through_a_parser_process(checker):
    checker.watch("", "<p>one</p>")
    [alert] = checker.check("<p>two</p>")
    assert alert.changes[0].new == "two"


def test_an_unchanged_response_is_not_parsed(checker, monkeypatch):
    checker.watch("every 1m", "<p>one</p>", ETag='"one"')
    monkeypatch.setattr(ParserPool, "submit", None)
    checker.check()
    checker.serve("", 304)
    checker.now += timedelta(minutes=2)
    checker.run()
    assert checker.outcomes == ["baseline", "unchanged", "unchanged"]


def test_large_bodies_are_not_downloaded_while_memory_is_full_but_small_ones_are(checker, budget, monkeypatch):
    proceed = threading.Event()
    record_checks = record.record_checks

    def block_large_documents(db, lease, decisions, now):
        if decisions[0].watch.id <= 8:
            proceed.wait(60)
        record_checks(db, lease, decisions, now)

    monkeypatch.setattr("worker.checks.batch.LARGE_DOCUMENT_BYTES", 100_000)
    monkeypatch.setattr("worker.checks.batch.record_checks", block_large_documents)
    initial_free_bytes = budget.free_bytes
    for number in range(8):
        checker.add(url=checker.site.serve(f"/{number}", "<p>x</p>".ljust(100_000)))
    work_until(checker, lambda: all(watch.parked for watch in checker.all_rows(Watch)))
    assert initial_free_bytes - budget.free_bytes == 200_000
    small = checker.add(url=checker.site.serve("/small", "<p>Small</p>"))
    work_until(checker, lambda: checked_ids(checker) == [small])
    gc.disable()  # a body must release its memory immediately, not at a later collection
    try:
        proceed.set()
        work_until(checker, lambda: len(checked_ids(checker)) == 9 and budget.free_bytes == initial_free_bytes)
    finally:
        gc.enable()
    assert checker.outcomes == ["baseline"] * 9
    assert len(checker.site.requests) <= 2 * 9


def test_a_check_that_outlasts_its_lease_runs_only_once(checker):
    proceed = threading.Event()
    checker.add(url=checker.site.route("/slow", lambda handler: proceed.wait(60) and handler.answer(200, {}, b"Hello")))
    checker.check_worker.check_batch(*checker.lease_batches()[0])
    for _ in range(10):
        checker.now += CHECK_LEASE / 2
        checker.check_worker.renew_leases()
        assert checker.lease_batches() == []
    proceed.set()
    eventually(lambda: checker.outcomes == ["baseline"], 60)
    assert len(checker.site.requests) == 1


def test_a_check_that_is_interrupted_repeatedly_fails_and_is_reported(checker):
    checker.serve("<p>one</p>")
    checker.add()
    for _ in range(3):
        checker.lease_batches()  # its worker dies
        checker.now += CHECK_LEASE
    [confirmation] = checker.run()
    assert "3 attempts in a row were interrupted" in confirmation.failure
    assert message_kinds(checker.check(after=2)) == ["confirmation"]
    assert checker.outcomes == ["failed", "baseline"]


def test_a_result_that_cannot_be_stored_fails_its_own_check_only(checker, monkeypatch):
    store = record.store_items

    def refuse_the_first(session, items):
        if 1 in items:
            raise ValueError("cannot be stored")
        store(session, items)

    monkeypatch.setattr(record, "store_items", refuse_the_first)
    checker.serve("<p>one</p>")
    checker.add()
    checker.add()
    checker.run()
    assert checker.outcomes == ["failed", "baseline"]
