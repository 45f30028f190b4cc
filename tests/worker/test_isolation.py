"""One source never delays another. These tests use real reader processes, and look at order, not at time."""

import gc
import threading
from contextlib import closing
from datetime import timedelta
from functools import partial

import pytest

from shared.tables import Check, Watch
from tests.support.rounds import Rounds, kinds
from tests.support.waiting import eventually
from worker import readers as module
from worker import recording
from worker.dispatch import LEASE
from worker.readers import Readers
from worker.web.memory import HEADROOM, Budget

ENDLESS = 'select "' + "//*[count(" * 6 + "//*" + ") > 1]" * 6 + '"'
PAGE = "<p>x</p>" * 500


@pytest.fixture
def readers():
    with closing(Readers()) as readers:
        yield readers


@pytest.fixture
def rounds(tmp_path, site, readers):
    with closing(Rounds(f"sqlite:///{tmp_path}/test.db", site, readers=readers)) as rounds:
        yield rounds


@pytest.fixture
def budget(monkeypatch):
    """Has room for two bodies of 100 kB."""
    budget = Budget(100_000 * (HEADROOM + 1) + 50_000)
    monkeypatch.setattr("worker.web.client.bodies", budget)
    monkeypatch.setattr("worker.sweeps.bodies", budget)
    return budget


def work_until(rounds, done):
    """What the worker's loops do."""

    def step():
        rounds.now += timedelta(seconds=0.1)
        rounds.sweeper.renew_leases()
        for batch in rounds.lease():
            rounds.sweeper.sweep(*batch)
        return done()

    eventually(step, 60)


def checked(rounds):
    return [check.watch_id for check in rounds.all(Check)]


@pytest.mark.parametrize("slow_pages", [7, 70])
def test_a_bystander_on_the_same_host_is_checked_before_any_slow_page(rounds, slow_pages):
    for number in range(slow_pages):
        rounds.add(ENDLESS, rounds.site.serve(f"/{number}", PAGE))
    bystander = rounds.add(url=rounds.site.serve("/quick", PAGE * 2))
    work_until(rounds, lambda: checked(rounds))
    assert checked(rounds) == [bystander]


def test_once_one_of_a_group_is_slow_a_stranger_passes_the_rest(readers):
    started = []

    def job(name, work):
        return lambda: started.append(name) or work

    for number in range(70):
        readers.submit(job(number, partial(sum, range(10**12))), 100, number, ("slow.example",))
    assert readers.submit(job("stranger", int), 50_000, "stranger", ("other.example",)).result(60) == 0
    assert started.index("stranger") < 5


def test_a_selector_that_never_ends_fails_its_check_with_the_limit(rounds, monkeypatch):
    monkeypatch.setattr(module, "SECONDS", 0.5)
    [confirmation] = rounds.watch(ENDLESS, PAGE)
    assert confirmation.failure == "reading it takes longer than the limit of 0.5 seconds."


def test_a_change_is_found_and_told_through_a_reader_process(rounds):
    rounds.watch("", "<p>one</p>")
    [alert] = rounds.check("<p>two</p>")
    assert alert.changes[0].new == "two"


def test_an_unchanged_answer_needs_no_reader(rounds, monkeypatch):
    rounds.watch("every 1m", "<p>one</p>", ETag='"one"')
    monkeypatch.setattr(Readers, "submit", None)
    rounds.check()
    rounds.serve("", 304)
    rounds.now += timedelta(minutes=2)
    rounds.run()
    assert rounds.outcomes == ["baseline", "unchanged", "unchanged"]


def test_bodies_wait_at_their_server_while_memory_is_full_and_smaller_ones_pass(rounds, budget, monkeypatch):
    go, record = threading.Event(), recording.record

    def hold_up_the_large(db, lease, decisions, now):
        if decisions[0].watch.id <= 8:
            go.wait(60)
        record(db, lease, decisions, now)

    monkeypatch.setattr("worker.sweeps.LARGE", 100_000)
    monkeypatch.setattr("worker.sweeps.record", hold_up_the_large)
    whole = budget.free
    for number in range(8):
        rounds.add(url=rounds.site.serve(f"/{number}", "<p>x</p>".ljust(100_000)))
    work_until(rounds, lambda: all(watch.parked for watch in rounds.all(Watch)))
    assert whole - budget.free == 200_000
    small = rounds.add(url=rounds.site.serve("/small", "<p>Small</p>"))
    work_until(rounds, lambda: checked(rounds) == [small])
    gc.disable()  # a body must give its share back at once, and not at some later collection
    try:
        go.set()
        work_until(rounds, lambda: len(checked(rounds)) == 9 and budget.free == whole)
    finally:
        gc.enable()
    assert rounds.outcomes == ["baseline"] * 9
    assert len(rounds.site.requests) <= 2 * 9


def test_a_check_that_is_slower_than_its_lease_is_made_once(rounds):
    go = threading.Event()
    rounds.add(url=rounds.site.route("/slow", lambda handler: go.wait(60) and handler.answer(200, {}, b"Hello")))
    rounds.sweeper.sweep(*rounds.lease()[0])
    for _ in range(10):
        rounds.now += LEASE / 2
        rounds.sweeper.renew_leases()
        assert rounds.lease() == []
    go.set()
    eventually(lambda: rounds.outcomes == ["baseline"], 60)
    assert len(rounds.site.requests) == 1


def test_a_check_that_is_cut_short_again_and_again_fails_and_is_told(rounds):
    rounds.serve("<p>one</p>")
    rounds.add()
    for _ in range(3):
        rounds.lease()  # its worker dies
        rounds.now += LEASE
    [confirmation] = rounds.run()
    assert "3 tries in a row were cut short" in confirmation.failure
    assert kinds(rounds.check(after=2)) == ["confirmation"]
    assert rounds.outcomes == ["failed", "baseline"]


def test_a_result_that_cannot_be_stored_fails_its_own_check_only(rounds, monkeypatch):
    store = recording.store_items

    def refuse_the_first(session, kept):
        if 1 in kept:
            raise ValueError("cannot be stored")
        store(session, kept)

    monkeypatch.setattr(recording, "store_items", refuse_the_first)
    rounds.serve("<p>one</p>")
    rounds.add()
    rounds.add()
    rounds.run()
    assert rounds.outcomes == ["failed", "baseline"]
