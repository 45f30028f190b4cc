"""Leases, schedules and the per-host limit, on both databases."""

import threading
from contextlib import closing
from datetime import timedelta

import pytest

from bot import watches
from shared.tables.watches import Watch
from tests.support.checker import CheckHarness, message_kinds
from tests.support.site import Site
from tests.support.waiting import eventually
from worker.checks.dispatch import CHECK_LEASE, dispatch_batch
from worker.web.client import MAX_REQUESTS_PER_HOST


@pytest.fixture
def checker(tmp_path, storage, site):
    with closing(CheckHarness(storage.main_database(tmp_path), site)) as checker:
        checker.serve("<p>one</p>")
        yield checker


def test_a_repeated_message_checks_once(checker):
    checker.add()
    [batch] = checker.lease_batches()
    checker.check_worker.check_batch(*batch)
    checker.check_worker.check_batch(*batch)
    assert message_kinds(checker.run()) == ["confirmation"]
    assert len(checker.site.requests) == 1


def test_a_lost_message_is_resent_after_its_lease_expires_and_the_old_one_is_ignored(checker):
    checker.add()
    [lost] = checker.lease_batches()
    assert checker.lease_batches() == []
    checker.now += CHECK_LEASE
    [resent] = checker.lease_batches()
    checker.check_worker.check_batch(*lost)
    assert checker.outcomes == []
    checker.check_worker.check_batch(*resent)
    assert message_kinds(checker.run()) == ["confirmation"]


def test_a_batch_that_cannot_be_sent_is_due_again_at_once(checker):
    checker.add()
    with pytest.raises(ZeroDivisionError):
        dispatch_batch(checker.db, lambda *_: 1 / 0, checker.now)
    assert message_kinds(checker.run()) == ["confirmation"]


@pytest.mark.parametrize("stop_watch", [watches.pause_watch, watches.end_watch])
def test_a_running_check_stores_nothing_if_its_watch_is_paused_or_deleted(checker, stop_watch):
    checker.watch("")

    def stop_and_respond(handler):
        stop_watch(checker.db, 1)
        handler.answer(200, {}, b"<p>two</p>")

    checker.site.route("/page", stop_and_respond)
    assert checker.check() == []
    assert checker.outcomes == ["baseline"]
    assert checker.watch_row.due_at is None


def test_after_downtime_there_is_one_check_for_each_watch(checker):
    checker.add("every 1m")
    checker.add("every day at 9:30")
    checker.run()
    checker.now += timedelta(days=3)
    checker.run()
    assert [(watch.checks, watch.due_at > checker.now) for watch in checker.all_rows(Watch)] == [(2, True)] * 2


def test_watches_on_one_url_share_a_fetch_only_if_their_credentials_match(checker, monkeypatch):
    monkeypatch.setenv("PORTAL", "session=1")
    for clauses in ("", "every 1m", "using portal", "using portal every 1m"):
        checker.add(clauses)
    checker.run()
    assert sorted(str(request.headers["Cookie"]) for request in checker.site.requests) == ["None", "session=1"]


def test_credentials_are_not_sent_on_a_redirect_to_another_origin(checker, monkeypatch):
    monkeypatch.setenv("PORTAL", "session=1")
    with Site() as other:
        checker.site.serve("/on", status=302, headers={"Location": other.serve("/there", "<p>Elsewhere</p>")})
        assert checker.watch("using portal", "", 302, Location="/on")[0].reading == "Elsewhere"
        assert [request.headers["Cookie"] for request in checker.site.requests + other.requests] == [
            "session=1"
        ] * 2 + [None]


def test_concurrent_requests_to_a_host_are_limited_without_delaying_other_hosts(checker):
    respond = threading.Event()
    for number in range(60):
        checker.add(
            url=checker.site.route(f"/{number}", lambda handler: respond.wait(30) and handler.answer(200, {}, b"Hello"))
        )
    with Site() as other:
        quick = checker.add(url=other.serve("/", "<p>Quick</p>"))
        for batch in checker.lease_batches():  # as several workers would
            checker.check_worker.check_batch(*batch)
        eventually(lambda: checker.watch_row.checks and len(checker.site.requests) >= MAX_REQUESTS_PER_HOST)
    assert checker.watch_row.id == quick
    assert len(checker.site.requests) == MAX_REQUESTS_PER_HOST
    assert checker.lease_batches() == []
    respond.set()
    eventually(lambda: len(checker.outcomes) == 51)
    checker.run()
    assert checker.outcomes == ["baseline"] * 61


def test_a_hanging_request_takes_only_one_of_its_hosts_slots(checker):
    checker.add(url=checker.site.hang("/hangs"))
    checker.check_worker.check_batch(*checker.lease_batches()[0])
    for _ in range(9):
        checker.add()
    assert [len(ids) for ids, _ in checker.lease_batches()] == [MAX_REQUESTS_PER_HOST - 1]


def test_a_first_failure_is_retried_soon_and_later_ones_back_off(checker):
    checker.watch("every 10m")
    waits = []
    for _ in range(7):
        checker.check("Oops", 500)
        waits.append(round((checker.watch_row.due_at - checker.now) / timedelta(minutes=2)) * 2)
    assert waits == [2, 4, 10, 16, 32, 60, 60]


def test_an_adaptive_watch_slows_down_when_quiet_and_speeds_up_after_a_change(checker):
    checker.watch("adaptive 1m to 10m")
    for _ in range(8):
        checker.check()
    assert timedelta(minutes=9) < checker.watch_row.due_at - checker.now < timedelta(minutes=11)
    checker.check("<p>two</p>")
    assert checker.watch_row.due_at - checker.now < timedelta(seconds=65)


def test_a_snoozed_watch_resumes_by_itself_and_reports_what_changed_meanwhile(checker):
    checker.watch("every 1m")
    watches.pause_watch(checker.db, 1, checker.now + timedelta(hours=1))
    assert checker.check("<p>two</p>", after=59) == []
    [alert] = checker.check(after=1)
    assert alert.changes[0].new == "two"
    assert checker.watch_row.state == "active"
