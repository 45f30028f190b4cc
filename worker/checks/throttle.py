"""Delay the watches on a host or connection after a rate limit or a refused credential, and notify their channels."""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import sqlalchemy as sa
from sqlmodel import Session, col, func, select

from shared import schedules
from shared.database import Database, insert_new
from shared.jobs.outbox import Confirmation, ConnectionNotice, TextNotice
from shared.registry import shares_connection_state
from shared.tables.watches import ConnectionState, Watch
from worker.checks.decide import Decision
from worker.checks.enqueue import enqueue_outgoing

MAX_HOST_PAUSE = timedelta(minutes=1)  # the longest that a check is delayed without a notice
MAX_CONNECTION_PAUSE = timedelta(hours=1)  # GitHub's limits reset within this time


def add_delay_notice(decision: Decision, seconds: float, now: datetime) -> None:
    """Add a notice if the source's `Retry-After` delays the next check beyond the watch's schedule."""
    watch = decision.watch
    until = decision.update["next_check_at"]
    if not seconds or until is None or any(isinstance(message, Confirmation) for message in decision.messages):
        return
    scheduled = schedules.next_check_time(watch.spec.schedule, watch.spec.zone, now)
    if now + timedelta(seconds=seconds) <= scheduled + MAX_HOST_PAUSE:
        return
    if watch.failures and watch.checked_at and watch.next_check_at:
        last_wait = watch.next_check_at - watch.checked_at
        if last_wait > scheduled - now + MAX_HOST_PAUSE and until - now < 2 * last_wait:  # already notified
            return
    notice = (
        f"{decision.detail} It asked me to wait, so the next check is delayed until {_format_local_time(until, watch)}."
        f" `/watch check {watch.id}` checks now."
    )
    decision.messages.append(TextNotice(text=notice))


def pause_host(session: Session, decision: Decision, now: datetime) -> None:
    """Delay the host's other scheduled checks, except those that a person is waiting for.

    A web server's limit may apply to only one URL or key, so its other watches pause briefly and then try for
    themselves. The limit of an integration or a tool applies to the whole connection.
    """
    watch = decision.watch
    until = decision.pause_host_until or now
    until = min(until, now + (MAX_CONNECTION_PAUSE if shares_connection_state(watch.spec) else MAX_HOST_PAUSE))
    due = col(Watch.due_at)
    scheduled = col(Watch.next_check_at)
    others = [
        col(Watch.host) == watch.host,
        col(Watch.id) != watch.id,
        (due == scheduled) | ((due > scheduled) & (due > now)),
        due < until,
        col(Watch.lease).is_(None),
        col(Watch.announce).is_(None),
        col(Watch.checks) > 0,
    ]
    if watch.spec.using:  # so that no webhook wakes them either
        insert_new(session, ConnectionState(name=watch.spec.using))
        session.get_one(ConnectionState, watch.spec.using).spared_until = None if decision.credential_refused else until
    if not shares_connection_state(watch.spec):
        others.append(scheduled >= until - MAX_HOST_PAUSE)  # otherwise repeated 429s would delay them indefinitely
    elif not decision.credential_refused:  # a refusal has its own notice
        newly_late = select(func.min(Watch.id)).where(*others, due == scheduled, scheduled < until - MAX_HOST_PAUSE)
        for watch_id in session.exec(newly_late.group_by(Watch.channel)).all():
            text = (
                f"“{watch.spec.using}” has reached its rate limit, so the watches that use it will not be checked"
                f" until {_format_local_time(until, session.get_one(Watch, watch_id))}."
            )
            enqueue_outgoing(
                session, watch_id, f"put-off:{watch_id}:{now.isoformat()}", [TextNotice(text=text)], [], now
            )
    session.exec(sa.update(Watch).where(*others).values(due_at=until))


def _format_local_time(at: datetime, watch: Watch) -> str:
    local = at.astimezone(ZoneInfo(watch.spec.zone))
    return f"{local:%a} {local.day} {local:%b %H:%M %Z}"


def record_credential_status(session: Session, decision: Decision, now: datetime) -> None:
    """Notify each channel once when a connection's credential is first refused, and once when it works again."""
    name = decision.watch.spec.using or ""
    refused = decision.credential_refused
    refused_at = col(ConnectionState.refused_at)
    if decision.outcome == "failed" and not refused:
        return
    insert_new(session, ConnectionState(name=name))
    transition = sa.update(ConnectionState).where(
        col(ConnectionState.name) == name, refused_at.is_(None) if refused else refused_at.is_not(None)
    )
    if not session.connection().execute(transition.values(refused_at=now if refused else None)).rowcount:
        return
    on_connection = col(Watch.host) == decision.watch.host, col(Watch.state) == "active"
    for watch_id in session.exec(select(func.min(Watch.id)).where(*on_connection).group_by(Watch.channel)).all():
        notice = ConnectionNotice(cause=decision.detail if refused else "")
        enqueue_outgoing(session, watch_id, f"connection:{watch_id}:{now.isoformat()}:{refused}", [notice], [], now)
    others = sa.update(Watch).where(*on_connection, col(Watch.id) != decision.watch.id, col(Watch.lease).is_(None))
    session.exec(others.values(failing_since=now) if refused else others.values(due_at=now))


def retry_refused_connections(db: Database, now: datetime) -> None:
    """At startup, retry one watch of each refused connection, since a restart may have brought a new credential."""
    with db.write() as session:
        for name in session.exec(
            select(ConnectionState.name).where(col(ConnectionState.refused_at).is_not(None))
        ).all():
            on_connection = select(Watch).where(Watch.host == f"connection {name}", Watch.state == "active")
            if (watch := session.exec(on_connection.limit(1)).first()) and not watch.lease:
                watch.due_at = now
