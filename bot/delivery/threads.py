"""Decide in which thread a watch's message belongs.

Most messages find it by their topic. An alert can list many items, so for `when added` and for `where` alone the
thread of each item is stored until the item goes.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime

import sqlalchemy as sa
from sqlmodel import Session, col, select

from shared.database import Database, chunked, insert_new
from shared.jobs.outbox import Alert, ConditionCleared, FlappingEnded, FlappingStarted, ItemsGone, OutboxMessage
from shared.protocol.mandates import Mandate
from shared.registry import is_polled
from shared.tables.queues import Outbox
from shared.tables.watches import ItemThread
from shared.values import hash_of
from shared.watches import OUTAGE_TESTS, Spec

MAX_THREADS_PER_ALERT = 5  # each reply is also shown in the channel

AlertPart = tuple[str | None, Alert]  # with the thread that it belongs in


@dataclass(frozen=True)
class Placement:
    topic: str | None = None  # later messages on this topic go into the same thread
    thread: str | None = None
    broadcast: bool = False  # also shown in the channel


@dataclass(frozen=True)
class ItemReplies:
    """The items of an `ItemsGone` that were reported, as one message for each alert's thread."""

    by_thread: dict[str, ItemsGone] = field(default_factory=dict)
    keys: list[str] = field(default_factory=list)  # of their `ItemThread` rows


def place_message(db: Database, mandate: Mandate, message: OutboxMessage) -> Placement | None:
    """Return where the message goes, or None if it is the recovery of something that was never reported."""
    spec = mandate.spec
    topic = f"{mandate.id}:{mandate.channel}:"
    match message:
        case Alert(changes=[change], continued=False) if (
            change.item and spec.edits and (spec.test in (None, "contains") or is_polled(spec))
        ):
            topic += hash_of(change.item)[:16]
            return _follow_up(db, topic) if change.kind == "edited" else Placement(topic)
        case Alert(continued=False):
            return Placement(topic)
        case FlappingStarted() | FlappingEnded():
            return _follow_up(db, topic)
        case ConditionCleared():
            is_outage = spec.test in OUTAGE_TESTS
            if thread := _thread_awaiting_recovery(db, topic, message.since):
                return Placement(topic, thread, broadcast=is_outage)
            # Without a model, the alert was certainly posted. The watch has moved since, or the alert was pruned.
            return Placement(topic) if is_outage and not spec.needs_model else None
    return Placement()


def remember_items(session: Session, mandate: Mandate, alert: Alert, thread: str, at: datetime) -> None:
    """Store the thread of each item that an alert reported. An item that was edited keeps its earlier thread."""
    if not (mandate.spec.test == "added" or _has_only_where(mandate.spec)) or alert.continued:
        return
    kinds = {_item_key(mandate, change.item): change.kind for change in alert.changes if change.item}
    forget_items(session, mandate.id, [key for key, kind in kinds.items() if kind != "edited"])
    listed = (key for key, kind in kinds.items() if kind != "gone")
    insert_new(session, *(ItemThread(watch_id=mandate.id, key=key, thread=thread, at=at) for key in listed))


def forget_items(session: Session, watch: int, keys: list[str]) -> None:
    for chunk in chunked(keys):
        session.exec(sa.delete(ItemThread).where(col(ItemThread.watch_id) == watch, col(ItemThread.key).in_(chunk)))


def split_by_thread(db: Database, mandate: Mandate, gone: ItemsGone) -> ItemReplies:
    rows = _load_item_threads(db, mandate, gone.items)
    by_alert: dict[tuple[datetime, str], dict[str, str]] = {}
    for id_, row in rows.items():
        by_alert.setdefault((row.at, row.thread), {})[id_] = gone.items[id_]
    replies = {thread: ItemsGone(items=items, since=since, at=gone.at) for (since, thread), items in by_alert.items()}
    return ItemReplies(replies, [row.key for row in rows.values()])


def split_alert(db: Database, mandate: Mandate, alert: Alert) -> list[AlertPart]:
    """Under `where` alone, move each removal to the thread that reported its item. The part without one comes first."""
    removed = [change.item for change in alert.changes if change.kind == "gone"]
    if not (removed and _has_only_where(mandate.spec)) or alert.omitted:
        return [(None, alert)]
    threads = {id_: row.thread for id_, row in _load_item_threads(db, mandate, removed).items()}
    if len(set(threads.values())) > MAX_THREADS_PER_ALERT:
        return [(None, alert)]
    indexes: dict[str | None, list[int]] = {None: []}
    for index, change in enumerate(alert.changes):
        indexes.setdefault(threads.get(change.item), []).append(index)
    return [(thread, _part_of(alert, part)) for thread, part in indexes.items() if part]


def _part_of(alert: Alert, indexes: list[int]) -> Alert:
    judged = [alert.judged[index] for index in indexes] if alert.judged else []
    return alert.model_copy(update={"changes": [alert.changes[index] for index in indexes], "judged": judged})


def _has_only_where(spec: Spec) -> bool:
    return spec.where is not None and spec.condition is None and not spec.new_only


def _load_item_threads(db: Database, mandate: Mandate, items: Iterable[str]) -> dict[str, ItemThread]:
    """Return the stored thread of each of these items that has one, in their order."""
    ids = {_item_key(mandate, id_): id_ for id_ in items}
    of_watch = select(ItemThread).where(ItemThread.watch_id == mandate.id)
    with db.read() as session:
        rows = {
            row.key: row
            for chunk in chunked(ids)
            for row in session.exec(of_watch.where(col(ItemThread.key).in_(chunk)))
        }
    return {id_: rows[key] for key, id_ in ids.items() if key in rows}


def _item_key(mandate: Mandate, item: str) -> str:
    """Return a key that no longer matches once the watch has moved, or reads another list."""
    spec = mandate.spec
    return hash_of([mandate.channel, spec.source, spec.using, spec.listing, spec.select, spec.by, item])[:32]


def _follow_up(db: Database, topic: str) -> Placement:
    last = _last_on_topic(db, topic)
    thread = (last.thread or last.ts) if last else None
    return Placement(topic, thread, broadcast=thread is not None)


def _thread_awaiting_recovery(db: Database, topic: str, since: datetime) -> str | None:
    """Return the thread of the last alert, if it is from after `since` and no recovery has followed it."""
    last = _last_on_topic(db, topic, Outbox.is_kind("alert", "cleared"))
    return last.ts if last and last.kind == "alert" and last.created_at >= since else None


def _last_on_topic(db: Database, topic: str, *where: sa.ColumnElement[bool]) -> Outbox | None:
    with db.read() as session:
        on_topic = select(Outbox).where(Outbox.topic == topic, *where)
        return session.exec(on_topic.order_by(col(Outbox.id).desc()).limit(1)).first()
