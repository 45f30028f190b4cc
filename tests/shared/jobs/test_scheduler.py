import threading
from datetime import timedelta

from shared.database import first_due_query, insert_new
from shared.jobs import poller
from shared.jobs.lifecycle import Lifecycle
from shared.tables import open_main_database
from shared.tables.queues import GateRequestRow, Outbox
from shared.values import utcnow


def test_only_the_loop_whose_work_is_due_is_woken(storage, tmp_path, monkeypatch):
    db = open_main_database(storage.main_database(tmp_path))
    lifecycle = Lifecycle()
    now = utcnow()
    monkeypatch.setattr(lifecycle, "repeat", lambda *_, **__: threading.Event())
    scheduler = poller.Scheduler(lifecycle, db)
    relaying, delivering = (
        scheduler.repeat(print, first_due_query(table.due_at)) for table in (GateRequestRow, Outbox)
    )
    scheduler.poll_for_work()
    assert relaying.is_set() is False
    assert delivering.is_set() is False

    with db.write() as session:
        row = {"key": "a", "lane": "1", "created_at": now}
        insert_new(session, GateRequestRow(**row, due_at=now, mandate=1, request=""))
        insert_new(session, Outbox(**row, due_at=now + timedelta(hours=1), mandate=1, message=""))
    scheduler.poll_for_work()
    assert relaying.is_set() is True
    assert delivering.is_set() is False
