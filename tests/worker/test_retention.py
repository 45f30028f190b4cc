from datetime import timedelta

import pytest
import sqlalchemy as sa

from shared.config import Config, Retention, load_config
from shared.errors import UserError
from shared.reading.changes import Verdict, WatchMemory
from shared.tables import counters
from shared.tables.base import metadata
from shared.tables.digests import DigestRow
from shared.tables.queues import GateRequestRow, Outbox
from shared.tables.spending import ModelCall
from shared.tables.tasks import Task, TaskCheckpoint, TaskEvent, TaskReading
from shared.tables.watches import CachedVerdict, ChangeRow, CheckRow, ItemRow, MemoryRow
from shared.tasks import TaskState
from tests.support import rows
from worker import maintenance

SHORTEST = Retention(**dict.fromkeys(Retention.model_fields, 8))


def prune(checker, retention=SHORTEST):
    return list(maintenance.prune_expired(checker.db, retention, checker.now))


def count_rows(db):
    with db.read() as session:
        return sum(session.scalar(sa.select(sa.func.count()).select_from(table)) for table in metadata.tables.values())


def test_a_year_of_unchanged_checks_does_not_grow_the_database(checker):
    checker.watch("every 10d until 2029-01-01", "<p>The same as ever.</p>")
    sizes = []
    for _ in range(37):
        checker.check(after=10 * 24 * 60)
        prune(checker, Retention())
        counters.compact_counters(checker.db, checker.now)
        sizes.append(count_rows(checker.db))
    assert [check.number for check in checker.all_rows(CheckRow)] == list(range(35, 39))
    assert sizes[0] < sizes[5] == sizes[-1] == max(sizes)


def test_old_checks_are_pruned_in_batches_except_for_each_watchs_latest(any_db_checker, monkeypatch):
    monkeypatch.setattr(maintenance, "PRUNE_BATCH_SIZE", 4)
    checker = any_db_checker
    old = any_db_checker.now - timedelta(days=9)
    rows.store(checker.db, rows.watch(1, old, checks=10, state="paused"), rows.watch(2, old, checks=2))
    rows.store(
        checker.db, *(CheckRow(watch_id=1, number=number, at=old, outcome="unchanged") for number in range(1, 11))
    )
    rows.store(
        checker.db, *(CheckRow(watch_id=2, number=number, at=checker.now, outcome="unchanged") for number in (1, 2))
    )
    assert prune(checker) == [4, 4, 1]
    assert [(check.watch_id, check.number) for check in checker.all_rows(CheckRow)] == [(1, 10), (2, 1), (2, 2)]


def test_changes_that_wait_for_the_model_or_a_digest_are_kept(any_db_checker):
    checker = any_db_checker
    old = any_db_checker.now - timedelta(days=20)
    sent = old + timedelta(days=1)
    unsent = old - timedelta(days=1)
    rows.store(
        checker.db,
        DigestRow(channel="C01", next_at=checker.now, closed=sent),
        DigestRow(channel="C02", next_at=checker.now, closed=unsent),
        *(rows.watch(id_, old, channel=f"C0{id_}") for id_ in (1, 2, 3)),
        rows.watch(4, old, channel="C01", version=2),
        *(rows.change(1, old, fate) for fate in ("told", "proposed", "filtered", "silent", "kept")),
        rows.change(1, old, "waiting", "waiting", settled_at=None),
        rows.change(1, old, "abandoned", "abandoned"),
        rows.change(1, old, "told", "judged lately", settled_at=checker.now),
        rows.change(2, old, "kept", "its digest is stuck"),
        rows.change(3, old, "kept", "it has no digest yet"),
        rows.change(4, old, "kept", "it may have come from C02"),
        rows.change(1, old, "told", "the highest id"),
    )
    assert prune(checker) == [5]
    assert [row.change.new for row in checker.all_rows(ChangeRow) if row.change.new == "new"] == []


def test_only_delivered_rows_are_pruned_from_the_queues(any_db_checker):
    checker = any_db_checker
    old = any_db_checker.now - timedelta(days=20)
    rows.store(
        checker.db,
        rows.task(7, old, TaskState.WAITING),
        rows.message(1, old, key="delivered"),
        rows.message(1, old, key="undelivered", due_at=checker.now),
        rows.message(1, old, key="dead", error="Problem"),
        rows.message(1, old, key="spent:this month"),
        rows.message(1, old - timedelta(days=20), key="spent:last month"),
        rows.message(7, old, key="of a task at work"),
        rows.message(1, checker.now, key="new"),
        rows.draft(1, old, key="relayed"),
        rows.draft(1, old, key="unrelayed", due_at=checker.now),
        rows.draft(7, old, key="of a task at work"),
        rows.draft(1, checker.now, key="new"),
    )
    prune(checker)
    assert [row.key for row in checker.all_rows(Outbox)] == [
        "undelivered",
        "dead",
        "spent:this month",
        "of a task at work",
        "new",
    ]
    assert [row.key for row in checker.all_rows(GateRequestRow)] == ["unrelayed", "of a task at work", "new"]


def test_calls_are_kept_for_their_budget_month_and_while_their_batch_is_open(any_db_checker):
    checker = any_db_checker
    now = any_db_checker.now
    february = now - timedelta(days=30)
    verdict = Verdict(tell=False, reason="Routine.", confidence=1)
    rows.store(
        checker.db,
        rows.model_call(1, february, cost=1),
        rows.model_call(1, february, cost=2, job="open", held_until=february),
        rows.model_call(1, now.replace(day=1, hour=0), cost=3),
        rows.model_call(1, now, cost=4),
        *(CachedVerdict(key=key, at=at, verdict=verdict, cost=1) for key, at in (("old", february), ("new", now))),
    )
    prune(checker)
    assert [call.cost for call in checker.all_rows(ModelCall)] == [2, 3, 4]
    assert [cached.key for cached in checker.all_rows(CachedVerdict)] == ["new"]


def test_only_watches_and_tasks_that_ended_long_ago_lose_their_items_and_logs(any_db_checker):
    checker = any_db_checker
    now = any_db_checker.now
    old = any_db_checker.now - timedelta(days=9)
    for id_, (at, ended) in enumerate([(old, True), (old, False), (now, True)], 1):
        [task] = rows.store(checker.db, rows.task(id_, at, TaskState.FAILED if ended else TaskState.BLOCKED))
        rows.store(
            checker.db,
            rows.watch(id_, old, checks=1, state="ended" if ended else "paused"),
            CheckRow(watch_id=id_, number=1, at=at, outcome="baseline"),
            ItemRow(watch_id=id_, id="one", hash="", content="{}"),
            MemoryRow(watch_id=id_, memory=WatchMemory()),
            TaskEvent(task_id=task.id, at=old, step=1, kind="read", text="It read."),
            TaskCheckpoint(task_id=task.id, at=old, content="{}"),
            TaskReading(task_id=task.id, source="page", at=old, content="", links=[]),
        )
    prune(checker)
    for table in (ItemRow, MemoryRow):
        assert [row.watch_id for row in checker.all_rows(table)] == [2, 3]
    for table in (TaskEvent, TaskCheckpoint, TaskReading):
        assert [row.task_id for row in checker.all_rows(table)] == [2, 3]
    assert len(checker.all_rows(Task)) == 3


@pytest.mark.parametrize(
    ("line", "error"),
    [("checks_days = 0", "checks_days: .* equal to 8"), ("check_days = 9", "Did you mean “checks_days”")],
)
def test_an_invalid_retention_setting_is_named_in_the_error(tmp_path, line, error):
    (tmp_path / "watchgate.toml").write_text(f"[retention]\n{line}")
    with pytest.raises(UserError, match=error):
        load_config(tmp_path / "watchgate.toml")


def test_retention_does_not_affect_the_policy_version():
    assert Config(retention=SHORTEST).version == Config().version
