"""A clock that was briefly ahead leaves nothing waiting for a far-off time."""

from contextlib import closing
from datetime import timedelta

import pytest

from bot import watches
from shared.tables import ConnectionState, Outbox, Relay, Watch
from shared.tables.boards import BoardQueue
from shared.tables.digests import Digest
from shared.tables.tasks import Task
from shared.tasks import TaskState
from tests.support import rows
from tests.support.office import opened
from tests.support.rounds import Rounds, kinds
from worker.clock import repair

YEAR, HOURS = timedelta(days=365), timedelta(hours=3)


@pytest.fixture
def rounds(tmp_path, storage, site):
    with closing(Rounds(storage.database(tmp_path), site)) as rounds:
        yield rounds


@pytest.mark.parametrize("jump", [timedelta(minutes=20), YEAR])
def test_checks_go_on_when_the_clock_is_right_again(rounds, jump):
    rounds.watch("every 1h", "<p>one</p>")
    rounds.now += jump
    rounds.check()
    rounds.now -= jump
    rounds.serve("<p>two</p>")
    repair(rounds.db, rounds.now)
    assert "alert" in kinds(rounds.run())
    assert rounds.row.checked_at == rounds.now


@pytest.mark.parametrize(("phrases", "text"), [('"two"', "two"), ('"one" or "two"', "one two")])
def test_a_first_or_further_match_that_has_to_last_counts_from_the_repair(rounds, phrases, text):
    rounds.watch(f"when contains {phrases} for at least 10m", "<p>one</p>")
    rounds.now += HOURS
    rounds.check(f"<p>{text}</p>")
    rounds.now -= HOURS
    repair(rounds.db, rounds.now)
    assert kinds(rounds.check(after=11)) == ["alert"]


def test_a_time_beyond_the_schedule_is_repaired_without_other_evidence(rounds):
    rounds.watch("every 10m", "<p>one</p>")
    with rounds.db.write() as session:  # as the first release left the neighbours of a `Retry-After: 86400`
        watch = session.get_one(Watch, 1)
        watch.due_at = watch.next_check_at = rounds.now + timedelta(days=1)
    repair(rounds.db, rounds.now)
    assert rounds.row.due_at == rounds.now


def test_every_time_that_is_right_is_left_alone(rounds):
    rounds.serve("<p>one</p>")
    for clauses in ("every 1m", "every 4 weeks", "adaptive 1m to 1d", "every monday at 8:00", "every 1m", "every 1m"):
        rounds.watch(clauses)
    watches.pause(rounds.db, 5, rounds.now + YEAR)
    rounds.check("Slow down", 429, **{"Retry-After": "86400"})
    quiet = rows.message(1, rounds.now, due_at=rounds.now + timedelta(hours=12))
    rows.store(rounds.db, quiet, rows.task(9, rounds.now, TaskState.WAITING, due_at=rounds.now + timedelta(days=6)))
    before = [row.model_dump() for table in (Watch, Outbox, Task) for row in rounds.all(table)]
    repair(rounds.db, rounds.now, all_watches=True)
    assert [row.model_dump() for table in (Watch, Outbox, Task) for row in rounds.all(table)] == before


def waiting_times(rounds):
    times = [row.due_at for table in (Watch, Outbox, Relay, Task, BoardQueue) for row in rounds.all(table)]
    times += [rounds.row.judge_at, rounds.all(Digest)[0].leased_until, rounds.all(ConnectionState)[0].spared_until]
    return [at - rounds.now for at in times]


@pytest.mark.parametrize("lease", [None, "held"])
@pytest.mark.parametrize("jump", [HOURS, YEAR])
def test_every_kind_of_wait_is_brought_forward(rounds, jump, lease):
    now, then = rounds.now, rounds.now + jump
    rows.store(
        rounds.db,
        rows.watch(1, now, due_at=then, lease=lease, judge_at=then, judge_lease=lease, judge_failures=1),
        rows.message(1, now, due_at=then, lease=lease),
        rows.draft(1, now, due_at=then, lease=lease),
        rows.task(2, now, TaskState.WAITING, due_at=then, lease=lease),
        BoardQueue(watch=1, due_at=then, lease=lease),
        Digest(channel="C01", next_at=None, leased_until=then),
        ConnectionState(name="github", spared_until=then),
    )
    repair(rounds.db, now)
    assert max(waiting_times(rounds)) <= timedelta(minutes=1)


def test_the_next_digest_comes_on_time_and_has_what_was_found_during_and_after_the_jump(
    tmp_path, storage, site, monkeypatch
):
    with opened(tmp_path, storage, site, monkeypatch) as office:
        office.watch("in digest")
        office.digest(days=3)
        office.change(100, hours=1)
        office.wait(days=-3)
        repair(office.db, office.now)
        office.change(90, hours=1)
        digest = office.digest(hours=21, minutes=30)
    assert "120 → " in digest
    assert "→ 90" in digest
