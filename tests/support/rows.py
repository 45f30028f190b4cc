"""Builds rows of the main database, as a worker would have stored them."""

import itertools

from shared.reading.changes import Change
from shared.registry import rate_limit_key
from shared.tables.notion_queue import QueueAssignment
from shared.tables.queues import GateRequestRow, Outbox
from shared.tables.spending import ModelCall
from shared.tables.tasks import Task
from shared.tables.watches import ChangeRow, Watch
from shared.watches import Spec

_numbers = itertools.count(1)


def store(db, *rows):
    with db.write() as session:
        for row in rows:
            session.add(row)
            session.flush()
    return rows


def watch(id_, at, source="https://shop.example/item", name=None, **values):
    spec = Spec(source=source, name=name)
    times = dict.fromkeys(("created_at", "interest_at", "next_check_at"), at)
    defaults = {
        "version": 1,
        "spec": spec,
        "owner": "U01",
        "channel": "C01",
        "host": rate_limit_key(spec),
        "due_at": None,
    }
    return Watch(id=id_, **defaults | times | values)


def change(watch, at, outcome, new="new", **values):
    defaults = {"check_number": 1, "change": Change(kind="appeared", new=new), "settled_at": at}
    return ChangeRow(watch_id=watch, at=at, fate=outcome, **defaults | values)


def message(watch, at, **values):
    return Outbox(mandate=watch, **_queued(watch, at) | {"message": "{}"} | values)


def draft(watch, at, **values):
    return GateRequestRow(mandate=watch, **_queued(watch, at) | {"request": "{}"} | values)


def model_call(watch, at, cost=1000, **values):
    defaults = {"purpose": "judge", "model": "claude-opus-5-5", "outcome": "answered", "held_until": None}
    return ModelCall(at=at, watch_id=watch, owner="U01", prompt_version="1", cost=cost, **defaults | values)


def task(mandate, at, state, **values):
    return Task(mandate=mandate, owner="U01", state=state, created_at=at, changed_at=at, **{"due_at": None} | values)


def assignment(watch, at, stage, expires_at, title=""):
    page = {"page": f"page{watch}", "version": "1", "action": "run", "connection": "notion", "board": "board"}
    return QueueAssignment(watch=watch, run=1, stage=stage, changed_at=at, expires_at=expires_at, title=title, **page)


def _queued(watch, at):
    return {"key": f"row{next(_numbers)}", "lane": str(watch), "created_at": at, "due_at": None}
