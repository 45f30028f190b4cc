"""One source never delays another. These tests use real reader processes, and look at order, not at time."""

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
from worker.checks import parser_pool as module
from worker.checks import record
from worker.checks.dispatch import CHECK_LEASE
from worker.checks.parser_pool import ParserPool
from worker.web.memory import HEADROOM, MemoryBudget

ENDLESS = 'select "' + "//*[count(" * 6 + "//*" + ") > 1]" * 6 + '"'
PAGE = "<p>x</p>" * 500


@pytest.fixture
def readers():
    with closing(ParserPool()) as readers:
        yield readers


@pytest.fixture
def checker(tmp_path, site, readers):
    with closing(CheckHarness(Storage().main_database(tmp_path), site, readers=readers)) as checker:
        yield checker


@pytest.fixture
def budget(monkeypatch):
    """Has room for two bodies of 100 kB."""
    budget = MemoryBudget(100_000 * (HEADROOM + 1) + 50_000)
    monkeypatch.setattr("worker.web.client.body_budget", budget)
    monkeypatch.setattr("worker.checks.batch.body_budget", budget)
    return budget


def work_until(checker, done):
    """What the worker's loops do."""

    def step():
        checker.now += timedelta(seconds=0.1)
        checker.check_worker.renew_leases()
        for batch in checker.lease_batches():
            checker.check_worker.check_batch(*batch)
        return done()

    eventually(step, 60)


def checked(checker):
    return [check.watch_id for check in checker.all_rows(CheckRow)]


@pytest.mark.parametrize("slow_pages", [7, 70])
def test_a_bystander_on_the_same_host_is_checked_before_any_slow_page(checker, slow_pages):
    for number in range(slow_pages):
        checker.add(ENDLESS, checker.site.serve(f"/{number}", PAGE))
    bystander = checker.add(url=checker.site.serve("/quick", PAGE * 2))
    work_until(checker, lambda: checked(checker))
    assert checked(checker) == [bystander]


def test_once_one_of_a_group_is_slow_a_stranger_passes_the_rest(readers):
    started = []

    def job(name, work):
        return lambda: started.append(name) or work

    for number in range(70):
        readers.submit(job(number, partial(sum, range(10**12))), 100, number, ("slow.example",))
    assert readers.submit(job("stranger", int), 50_000, "stranger", ("other.example",)).result(60) == 0
    assert started.index("stranger") < 5


def test_a_selector_that_never_ends_fails_its_check_with_the_limit(checker, monkeypatch):
    monkeypatch.setattr(module, "BASE_CPU_SECONDS", 0.5)
    [confirmation] = checker.watch(ENDLESS, PAGE)
    assert confirmation.failure == "reading it takes longer than the limit of 0.5 seconds."


def test_a_change_is_found_and_told_through_a_reader_process(checker):
    checker.watch("", "<p>one</p>")
    [alert] = checker.check("<p>two</p>")
    assert alert.changes[0].new == "two"


def test_an_unchanged_answer_needs_no_reader(checker, monkeypatch):
    checker.watch("every 1m", "<p>one</p>", ETag='"one"')
    monkeypatch.setattr(ParserPool, "submit", None)
    checker.check()
    checker.serve("", 304)
    checker.now += timedelta(minutes=2)
    checker.run()
    assert checker.outcomes == ["baseline", "unchanged", "unchanged"]


def test_bodies_wait_at_their_server_while_memory_is_full_and_smaller_ones_pass(checker, budget, monkeypatch):
    go = threading.Event()
    record_ = record.record_checks

    def hold_up_the_large(db, lease, decisions, now):
        if decisions[0].watch.id <= 8:
            go.wait(60)
        record_(db, lease, decisions, now)

    monkeypatch.setattr("worker.checks.batch.LARGE_DOCUMENT_BYTES", 100_000)
    monkeypatch.setattr("worker.checks.batch.record_checks", hold_up_the_large)
    whole = budget.free_bytes
    for number in range(8):
        checker.add(url=checker.site.serve(f"/{number}", "<p>x</p>".ljust(100_000)))
    work_until(checker, lambda: all(watch.parked for watch in checker.all_rows(Watch)))
    assert whole - budget.free_bytes == 200_000
    small = checker.add(url=checker.site.serve("/small", "<p>Small</p>"))
    work_until(checker, lambda: checked(checker) == [small])
    gc.disable()  # a body must give its share back at once, and not at some later collection
    try:
        go.set()
        work_until(checker, lambda: len(checked(checker)) == 9 and budget.free_bytes == whole)
    finally:
        gc.enable()
    assert checker.outcomes == ["baseline"] * 9
    assert len(checker.site.requests) <= 2 * 9


def test_a_check_that_is_slower_than_its_lease_is_made_once(checker):
    go = threading.Event()
    checker.add(url=checker.site.route("/slow", lambda handler: go.wait(60) and handler.answer(200, {}, b"Hello")))
    checker.check_worker.check_batch(*checker.lease_batches()[0])
    for _ in range(10):
        checker.now += CHECK_LEASE / 2
        checker.check_worker.renew_leases()
        assert checker.lease_batches() == []
    go.set()
    eventually(lambda: checker.outcomes == ["baseline"], 60)
    assert len(checker.site.requests) == 1


def test_a_check_that_is_cut_short_again_and_again_fails_and_is_told(checker):
    checker.serve("<p>one</p>")
    checker.add()
    for _ in range(3):
        checker.lease_batches()  # its worker dies
        checker.now += CHECK_LEASE
    [confirmation] = checker.run()
    assert "3 tries in a row were cut short" in confirmation.failure
    assert message_kinds(checker.check(after=2)) == ["confirmation"]
    assert checker.outcomes == ["failed", "baseline"]


def test_a_result_that_cannot_be_stored_fails_its_own_check_only(checker, monkeypatch):
    store = record.store_items

    def refuse_the_first(session, kept):
        if 1 in kept:
            raise ValueError("cannot be stored")
        store(session, kept)

    monkeypatch.setattr(record, "store_items", refuse_the_first)
    checker.serve("<p>one</p>")
    checker.add()
    checker.add()
    checker.run()
    assert checker.outcomes == ["failed", "baseline"]
