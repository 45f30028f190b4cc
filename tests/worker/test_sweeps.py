"""Leases, schedules and the limit per host, on both databases."""

import threading
from contextlib import closing
from datetime import timedelta

import pytest

from bot import watches
from shared.tables import Watch
from tests.support.rounds import Rounds, kinds
from tests.support.site import Site
from tests.support.waiting import eventually
from worker.dispatch import LEASE, dispatch
from worker.web.client import PER_HOST


@pytest.fixture
def rounds(tmp_path, storage, site):
    with closing(Rounds(storage.database(tmp_path), site)) as rounds:
        rounds.serve("<p>one</p>")
        yield rounds


def test_a_repeated_message_checks_once(rounds):
    rounds.add()
    [batch] = rounds.lease()
    rounds.sweeper.sweep(*batch)
    rounds.sweeper.sweep(*batch)
    assert (kinds(rounds.run()), len(rounds.site.requests)) == (["confirmation"], 1)


def test_a_lost_message_is_sent_again_when_its_lease_has_run_out_and_the_old_one_is_void(rounds):
    rounds.add()
    [lost] = rounds.lease()
    assert rounds.lease() == []
    rounds.now += LEASE
    [again] = rounds.lease()
    rounds.sweeper.sweep(*lost)
    assert rounds.outcomes == []
    rounds.sweeper.sweep(*again)
    assert kinds(rounds.run()) == ["confirmation"]


def test_a_batch_that_cannot_be_sent_is_due_again_at_once(rounds):
    rounds.add()
    with pytest.raises(ZeroDivisionError):
        dispatch(rounds.db, lambda *_: 1 / 0, rounds.now)
    assert kinds(rounds.run()) == ["confirmation"]


@pytest.mark.parametrize("steer", [watches.pause, watches.end])
def test_a_check_under_way_stores_nothing_once_its_watch_is_paused_or_deleted(rounds, steer):
    rounds.watch("")
    rounds.site.route("/page", lambda handler: steer(rounds.db, 1) or handler.answer(200, {}, b"<p>two</p>"))
    assert (rounds.check(), rounds.outcomes, rounds.row.due_at) == ([], ["baseline"], None)


def test_after_downtime_there_is_one_check_for_each_watch(rounds):
    rounds.add("every 1m")
    rounds.add("every day at 9:30")
    rounds.run()
    rounds.now += timedelta(days=3)
    rounds.run()
    assert [(watch.checks, watch.due_at > rounds.now) for watch in rounds.all(Watch)] == [(2, True)] * 2


def test_watches_on_one_address_share_a_fetch_but_never_across_credentials(rounds, monkeypatch):
    monkeypatch.setenv("PORTAL", "session=1")
    for clauses in ("", "every 1m", "using portal", "using portal every 1m"):
        rounds.add(clauses)
    rounds.run()
    assert sorted(str(seen.headers["Cookie"]) for seen in rounds.site.requests) == ["None", "session=1"]


def test_credentials_follow_no_redirect_to_another_origin(rounds, monkeypatch):
    monkeypatch.setenv("PORTAL", "session=1")
    with Site() as other:
        rounds.site.serve("/on", status=302, headers={"Location": other.serve("/there", "<p>Elsewhere</p>")})
        assert rounds.watch("using portal", "", 302, Location="/on")[0].reading == "Elsewhere"
        assert [seen.headers["Cookie"] for seen in rounds.site.requests + other.requests] == ["session=1"] * 2 + [None]


def test_a_host_gets_only_so_many_requests_at_once_and_delays_no_other(rounds):
    go = threading.Event()
    for number in range(60):
        rounds.add(
            url=rounds.site.route(f"/{number}", lambda handler: go.wait(30) and handler.answer(200, {}, b"Hello"))
        )
    with Site() as other:
        quick = rounds.add(url=other.serve("/", "<p>Quick</p>"))
        for batch in rounds.lease():  # as many workers would
            rounds.sweeper.sweep(*batch)
        eventually(lambda: rounds.row.checks and len(rounds.site.requests) >= PER_HOST)
    assert (rounds.row.id, len(rounds.site.requests), rounds.lease()) == (quick, PER_HOST, [])
    go.set()
    eventually(lambda: len(rounds.outcomes) == 51)
    rounds.run()
    assert rounds.outcomes == ["baseline"] * 61


def test_what_hangs_leaves_the_rest_of_its_hosts_turns_to_others(rounds):
    rounds.add(url=rounds.site.hang("/hangs"))
    rounds.sweeper.sweep(*rounds.lease()[0])
    for _ in range(9):
        rounds.add()
    assert [len(ids) for ids, _ in rounds.lease()] == [PER_HOST - 1]


def test_a_blip_is_retried_soon_and_a_lasting_failure_less_and_less(rounds):
    rounds.watch("every 10m")
    waits = []
    for _ in range(7):
        rounds.check("Oops", 500)
        waits.append(round((rounds.row.due_at - rounds.now) / timedelta(minutes=2)) * 2)
    assert waits == [2, 4, 10, 16, 32, 60, 60]


def test_an_adaptive_watch_slows_when_quiet_and_hurries_after_a_change(rounds):
    rounds.watch("adaptive 1m to 10m")
    for _ in range(8):
        rounds.check()
    assert timedelta(minutes=9) < rounds.row.due_at - rounds.now < timedelta(minutes=11)
    rounds.check("<p>two</p>")
    assert rounds.row.due_at - rounds.now < timedelta(seconds=65)


def test_a_snoozed_watch_wakes_by_itself_and_tells_what_changed_meanwhile(rounds):
    rounds.watch("every 1m")
    watches.pause(rounds.db, 1, rounds.now + timedelta(hours=1))
    assert rounds.check("<p>two</p>", after=59) == []
    [alert] = rounds.check(after=1)
    assert (alert.changes[0].new, rounds.row.state) == ("two", "active")
