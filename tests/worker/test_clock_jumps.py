"""A clock that was briefly ahead leaves nothing waiting for a far-off time."""

from contextlib import closing
from datetime import timedelta

import pytest

from bot import watches
from shared.tables.digests import DigestRow
from shared.tables.notion_queue import NotionQueue
from shared.tables.queues import GateRequestRow, Outbox
from shared.tables.tasks import Task
from shared.tables.watches import ConnectionState, Watch
from shared.tasks import TaskState
from tests.support import rows
from tests.support.bot import bot_harness
from tests.support.checker import CheckHarness, message_kinds
from worker.maintenance import repair_future_times

YEAR = timedelta(days=365)
HOURS = timedelta(hours=3)


@pytest.fixture
def checker(tmp_path, storage, site):
    with closing(CheckHarness(storage.main_database(tmp_path), site)) as checker:
        yield checker


@pytest.mark.parametrize("jump", [timedelta(minutes=20), YEAR])
def test_checks_continue_after_the_clock_is_corrected(checker, jump):
    checker.watch("every 1h", "<p>one</p>")
    checker.now += jump
    checker.check()
    checker.now -= jump
    checker.serve("<p>two</p>")
    repair_future_times(checker.db, checker.now)
    assert "alert" in message_kinds(checker.run())
    assert checker.watch_row.checked_at == checker.now


@pytest.mark.parametrize(("phrases", "text"), [('"two"', "two"), ('"one" or "two"', "one two")])
def test_the_minimum_duration_of_a_match_counts_from_the_repair(checker, phrases, text):
    checker.watch(f"when contains {phrases} for at least 10m", "<p>one</p>")
    checker.now += HOURS
    checker.check(f"<p>{text}</p>")
    checker.now -= HOURS
    repair_future_times(checker.db, checker.now)
    assert message_kinds(checker.check(after=11)) == ["alert"]


def test_a_time_beyond_the_schedule_is_repaired_without_other_evidence(checker):
    checker.watch("every 10m", "<p>one</p>")
    # As the first release stored for a host's other watches after a `Retry-After: 86400`.
    with checker.db.write() as session:
        watch = session.get_one(Watch, 1)
        watch.due_at = watch.next_check_at = checker.now + timedelta(days=1)
    repair_future_times(checker.db, checker.now)
    assert checker.watch_row.due_at == checker.now


def test_valid_times_are_not_changed(checker):
    checker.serve("<p>one</p>")
    for clauses in ("every 1m", "every 4 weeks", "adaptive 1m to 1d", "every monday at 8:00", "every 1m", "every 1m"):
        checker.watch(clauses)
    watches.pause_watch(checker.db, 5, checker.now + YEAR)
    checker.check("Slow down", 429, **{"Retry-After": "86400"})
    quiet = rows.message(1, checker.now, due_at=checker.now + timedelta(hours=12))
    rows.store(checker.db, quiet, rows.task(9, checker.now, TaskState.WAITING, due_at=checker.now + timedelta(days=6)))
    before = [row.model_dump() for table in (Watch, Outbox, Task) for row in checker.all_rows(table)]
    repair_future_times(checker.db, checker.now, all_watches=True)
    assert [row.model_dump() for table in (Watch, Outbox, Task) for row in checker.all_rows(table)] == before


def waiting_times(checker):
    times = [
        row.due_at for table in (Watch, Outbox, GateRequestRow, Task, NotionQueue) for row in checker.all_rows(table)
    ]
    times += [
        checker.watch_row.judge_at,
        checker.all_rows(DigestRow)[0].leased_until,
        checker.all_rows(ConnectionState)[0].spared_until,
    ]
    return [at - checker.now for at in times]


@pytest.mark.parametrize("lease", [None, "held"])
@pytest.mark.parametrize("jump", [HOURS, YEAR])
def test_every_kind_of_wait_is_brought_forward(checker, jump, lease):
    now = checker.now
    future = checker.now + jump
    rows.store(
        checker.db,
        rows.watch(1, now, due_at=future, lease=lease, judge_at=future, judge_lease=lease, judge_failures=1),
        rows.message(1, now, due_at=future, lease=lease),
        rows.draft(1, now, due_at=future, lease=lease),
        rows.task(2, now, TaskState.WAITING, due_at=future, lease=lease),
        NotionQueue(watch=1, due_at=future, lease=lease),
        DigestRow(channel="C01", next_at=None, leased_until=future),
        ConnectionState(name="github", spared_until=future),
    )
    repair_future_times(checker.db, now)
    assert max(waiting_times(checker)) <= timedelta(minutes=1)


def test_the_next_digest_comes_on_time_and_has_what_was_found_during_and_after_the_jump(
    tmp_path, storage, site, monkeypatch
):
    with bot_harness(tmp_path, storage, site, monkeypatch) as bot:
        bot.watch("in digest")
        bot.digest(days=3)
        bot.change_price(100, hours=1)
        bot.wait(days=-3)
        repair_future_times(bot.db, bot.now)
        bot.change_price(90, hours=1)
        digest = bot.digest(hours=21, minutes=30)
    assert "120 → " in digest
    assert "→ 90" in digest
