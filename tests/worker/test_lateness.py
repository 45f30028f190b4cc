"""`checked_at` and `next_check_at`, from which lateness is measured, are set by finished checks and not by retries."""

import shutil
from datetime import timedelta
from pathlib import Path

import pytest
from sqlmodel import func, select

from shared.tables import Check, Watch, open_main_database
from worker.dispatch import LEASE, dispatch


def test_leases_and_failed_sends_leave_the_scheduled_time_alone(rounds):
    rounds.watch("every 1m", "<p>one</p>")
    checked, scheduled = rounds.now, rounds.row.next_check_at
    rounds.now += timedelta(minutes=5)
    with pytest.raises(ZeroDivisionError):
        dispatch(rounds.db, lambda *_: 1 / 0, rounds.now)
    rounds.lease()
    rounds.now += LEASE
    rounds.lease()
    assert rounds.row.checked_at == checked
    assert rounds.row.next_check_at == scheduled


def test_a_busy_host_moves_the_planned_time_but_not_the_scheduled_one(rounds):
    rounds.add("every 1m", rounds.site.serve("/other", "<p>Other</p>"))
    rounds.watch("every 1m", "<p>one</p>")
    scheduled = rounds.all(Watch)[0].next_check_at
    rounds.check("Slow down", 429, after=0.5, **{"Retry-After": "60"})
    other = rounds.all(Watch)[0]
    assert other.next_check_at == scheduled
    assert other.planned_at == rounds.now + timedelta(seconds=60)


def test_watches_stored_by_the_first_release_get_the_time_of_their_last_check(tmp_path):
    shutil.copy(Path(__file__).parents[1] / "stored/first/watchgate.db", tmp_path)
    db = open_main_database(f"sqlite:///{tmp_path}/watchgate.db")
    with db.read() as session:
        last_checks = dict(session.exec(select(Check.watch_id, func.max(Check.at)).group_by(Check.watch_id)).all())
        checked = dict(session.exec(select(Watch.id, Watch.checked_at)).all())
    db.engine.dispose()
    assert len(checked) == 3
    assert checked == last_checks
