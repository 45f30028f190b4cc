"""What one watch's check means for the others on its host or connection."""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import sqlalchemy as sa
from sqlmodel import Session, col, func, select

from shared import schedules
from shared.database import Database, insert_new
from shared.jobs.outbox import Confirmation, ConnectionNotice, TextNotice
from shared.registry import is_polled
from shared.tables.watches import ConnectionState, Watch
from worker.checks.decide import Decision
from worker.checks.enqueue import enqueue_outgoing

MAX_HOST_PAUSE = timedelta(minutes=1)  # the longest that a check is held past its time without a notice
MAX_CONNECTION_PAUSE = timedelta(hours=1)  # GitHub's limits reset within this time


def add_delay_notice(decision: Decision, seconds: float, now: datetime) -> None:
    """Tell a watch's channel if its source's `Retry-After` puts the next check off beyond the schedule."""
    watch = decision.watch
    until = decision.update["next_check_at"]
    if not seconds or until is None or any(isinstance(message, Confirmation) for message in decision.messages):
        return
    scheduled = schedules.next_check_time(watch.spec.schedule, watch.spec.zone, now)
    if now + timedelta(seconds=seconds) <= scheduled + MAX_HOST_PAUSE:
        return
    if watch.failures and watch.checked_at and watch.next_check_at:
        last_wait = watch.next_check_at - watch.checked_at
        if last_wait > scheduled - now + MAX_HOST_PAUSE and until - now < 2 * last_wait:  # people already know of it
            return
    text = (
        f"{decision.detail} It asked me to wait, so the next check is put off until {_format_local_time(until, watch)}."
    )
    decision.messages.append(TextNotice(text=f"{text} `/watch check {watch.id}` looks now."))


def pause_host(session: Session, decision: Decision, now: datetime) -> None:
    """Put off the host's other scheduled checks, but none that a person is waiting for.

    A web server's limit may hold for one address or one key only, so its other watches pause briefly and then ask for
    themselves. A service's limit holds for the whole connection.
    """
    watch = decision.watch
    until = decision.pause_host_until or now
    until = min(until, now + (MAX_CONNECTION_PAUSE if is_polled(watch.spec) else MAX_HOST_PAUSE))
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
    if not is_polled(watch.spec):
        others.append(scheduled >= until - MAX_HOST_PAUSE)  # or one 429 after another would keep them waiting
    elif not decision.credential_refused:  # a refusal has its own notice
        newly_late = select(func.min(Watch.id)).where(*others, due == scheduled, scheduled < until - MAX_HOST_PAUSE)
        for first in session.exec(newly_late.group_by(Watch.channel)).all():
            text = (
                f"“{watch.spec.using}” has reached its rate limit, so the checks of the watches that use it are put"
                f" off until {_format_local_time(until, session.get_one(Watch, first))}."
            )
            enqueue_outgoing(session, first, f"put-off:{first}:{now.isoformat()}", [TextNotice(text=text)], [], now)
    session.exec(sa.update(Watch).where(*others).values(due_at=until))


def _format_local_time(at: datetime, watch: Watch) -> str:
    local = at.astimezone(ZoneInfo(watch.spec.zone))
    return f"{local:%a} {local.day} {local:%b %H:%M %Z}"


def record_credential_status(session: Session, decision: Decision, now: datetime) -> None:
    """When a connection's credential is first refused, and when it works again, each channel is told once."""
    name = decision.watch.spec.using or ""
    refused = decision.credential_refused
    was = col(ConnectionState.refused_at)
    if decision.outcome == "failed" and not refused:
        return
    insert_new(session, ConnectionState(name=name))
    turned = sa.update(ConnectionState).where(
        col(ConnectionState.name) == name, was.is_(None) if refused else was.is_not(None)
    )
    if not session.connection().execute(turned.values(refused_at=now if refused else None)).rowcount:
        return
    theirs = col(Watch.host) == decision.watch.host, col(Watch.state) == "active"
    for first in session.exec(select(func.min(Watch.id)).where(*theirs).group_by(Watch.channel)).all():
        news = ConnectionNotice(cause=decision.detail if refused else "")
        enqueue_outgoing(session, first, f"connection:{first}:{now.isoformat()}:{refused}", [news], [], now)
    others = sa.update(Watch).where(*theirs, col(Watch.id) != decision.watch.id, col(Watch.lease).is_(None))
    session.exec(others.values(failing_since=now) if refused else others.values(due_at=now))


def retry_refused_connections(db: Database, now: datetime) -> None:
    """A mended credential arrives with a restart, so one watch of each refused connection then tries at once."""
    with db.write() as session:
        for name in session.exec(
            select(ConnectionState.name).where(col(ConnectionState.refused_at).is_not(None))
        ).all():
            theirs = select(Watch).where(Watch.host == f"connection {name}", Watch.state == "active")
            if (watch := session.exec(theirs.limit(1)).first()) and not watch.lease:
                watch.due_at = now
