"""`checked_at` and `next_check_at`, from which lateness is measured, are set by finished checks and not by retries."""

import shutil
from datetime import timedelta
from pathlib import Path

import pytest
from sqlmodel import func, select

from shared.tables import open_main_database
from shared.tables.watches import CheckRow, Watch
from worker.checks.dispatch import CHECK_LEASE, dispatch_batch


def test_leases_and_failed_sends_do_not_change_the_scheduled_time(checker):
    checker.watch("every 1m", "<p>one</p>")
    checked = checker.now
    scheduled = checker.watch_row.next_check_at
    checker.now += timedelta(minutes=5)
    with pytest.raises(ZeroDivisionError):
        dispatch_batch(checker.db, lambda *_: 1 / 0, checker.now)
    checker.lease_batches()
    checker.now += CHECK_LEASE
    checker.lease_batches()
    assert checker.watch_row.checked_at == checked
    assert checker.watch_row.next_check_at == scheduled


def test_a_busy_host_moves_the_planned_time_but_not_the_scheduled_one(checker):
    checker.add("every 1m", checker.site.serve("/other", "<p>Other</p>"))
    checker.watch("every 1m", "<p>one</p>")
    scheduled = checker.all_rows(Watch)[0].next_check_at
    checker.check("Slow down", 429, after=0.5, **{"Retry-After": "60"})
    other = checker.all_rows(Watch)[0]
    assert other.next_check_at == scheduled
    assert other.planned_at == checker.now + timedelta(seconds=60)


def test_watches_stored_by_the_first_release_get_the_time_of_their_last_check(tmp_path):
    shutil.copy(Path(__file__).parents[2] / "stored/first/watchgate.db", tmp_path)
    db = open_main_database(f"sqlite:///{tmp_path}/watchgate.db")
    with db.read() as session:
        last_checks = dict(
            session.exec(select(CheckRow.watch_id, func.max(CheckRow.at)).group_by(CheckRow.watch_id)).all()
        )
        checked = dict(session.exec(select(Watch.id, Watch.checked_at)).all())
    db.engine.dispose()
    assert len(checked) == 3
    assert checked == last_checks
