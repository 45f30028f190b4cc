"""Bringing forward the next check of the watches that an event concerns."""

from datetime import datetime, timedelta
from urllib.parse import urlsplit

from sqlmodel import Session, col, select

from bot.hooks.events import WebhookEvent
from shared.checks import force_refetch
from shared.connections import Connection
from shared.schedules import CalendarSchedule
from shared.tables import CheckRow, ConnectionState, Watch

_WAKE_DELAY = timedelta(seconds=2)  # one thing that a person does often sends several events
_MIN_CHECK_GAP = timedelta(seconds=15)
_MIN_JUDGED_CHECK_GAP = timedelta(minutes=10)  # the shortest schedule that a judged watch may have


def _matching_watch_ids(session: Session, name: str, connection: Connection, event: WebhookEvent) -> list[int]:
    host = str(urlsplit(connection.url).hostname) if connection.kind == "http" else f"connection {name}"
    near = select(Watch.id, col(Watch.spec)).where(col(Watch.host).icontains(host, autoescape=True))
    active = session.exec(near.where(Watch.state == "active"))
    return [id_ for id_, spec in active if (spec.using or "").lower() == name and event.matches(spec)]


def _wake_watches(session: Session, name: str, ids: list[int], placed: bool, now: datetime) -> None:
    state = session.get(ConnectionState, name) or ConnectionState(name=name)
    if state.refused_at:
        return
    # Locked first, and in the worker's order, so that a check that is just being recorded is seen with its time.
    healthy = select(Watch).where(col(Watch.id).in_(ids), Watch.state == "active", Watch.failures == 0)
    watches = session.exec(healthy.order_by(col(Watch.id)).with_for_update()).all()
    latest = (col(Watch.id) == CheckRow.watch_id) & (col(Watch.checks) == CheckRow.number)
    checked = dict(
        session.exec(select(Watch.id, CheckRow.at).join(CheckRow, latest).where(col(Watch.id).in_(ids))).all()
    )
    for watch in watches:
        if isinstance(watch.spec.schedule, CalendarSchedule):
            continue
        at = max(now + _WAKE_DELAY, state.free_at or now, state.spared_until or now)
        if last := now if watch.lease else checked.get(watch.id):
            at = max(at, last + (_MIN_JUDGED_CHECK_GAP if watch.spec.needs_model else _MIN_CHECK_GAP))
        watch.wake_at = min(at, watch.wake_at or at)
        if not watch.lease:  # under a lease, `due_at` is when it runs out
            watch.due_at = min(at, watch.due_at or at)
        if placed:
            watch.hooked_at = now
    force_refetch(session, [watch.id for watch in watches if watch.wake_at and not watch.spec.integration])
