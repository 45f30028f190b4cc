"""Delay the watches on a host or connection after a rate limit or a refused credential, and notify their channels."""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import sqlalchemy as sa
from sqlmodel import Session, col, func, select

from shared import schedules
from shared.database import Database, insert_new
from shared.jobs.outbox import Confirmation, ConnectionNotice, TextNotice
from shared.registry import shares_connection_state
from shared.tables.watches import ConnectionState, SignInRow, Watch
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


def tests_credential(decision: Decision) -> bool:
    """Return whether a check may show that its connection's credential is refused, or that it works again."""
    watch = decision.watch
    if not watch.spec.using:
        return False
    return decision.sign_in_refused or bool(watch.failing_since) or shares_connection_state(watch.spec)


def record_credential_status(session: Session, decision: Decision, now: datetime) -> None:
    """Notify each channel once when a connection's credential is first refused, and once when it works again."""
    name = decision.watch.spec.using or ""
    refused = decision.credential_refused
    if decision.outcome == "failed" and not refused:
        return
    insert_new(session, ConnectionState(name=name))
    if not _changes_status(session, session.get_one(ConnectionState, name), decision):
        return
    state = session.get_one(ConnectionState, name, with_for_update=True, populate_existing=True)
    if not _changes_status(session, state, decision):  # another worker was first
        return
    state.sign_in_refused |= decision.sign_in_refused
    paused = _paused_by(state)
    state.refused_at = now if refused else None
    state.sign_in_refused = decision.sign_in_refused
    for watch_id in session.exec(select(func.min(Watch.id)).where(paused).group_by(Watch.channel)).all():
        notice = ConnectionNotice(cause=decision.detail if refused else "")
        enqueue_outgoing(session, watch_id, f"connection:{watch_id}:{now.isoformat()}:{refused}", [notice], [], now)
    others = sa.update(Watch).where(paused, col(Watch.id) != decision.watch.id, col(Watch.lease).is_(None))
    session.exec(others.values(failing_since=now) if refused else others.values(due_at=now))


def _changes_status(session: Session, state: ConnectionState, decision: Decision) -> bool:
    if decision.credential_refused:
        return not state.refused_at or (decision.sign_in_refused and not state.sign_in_refused)
    if state.sign_in_refused:  # a check may have succeeded with a session from before the refusal
        sign_in = session.get(SignInRow, state.name)
        return sign_in is None or not sign_in.failures
    return bool(state.refused_at) and shares_connection_state(decision.watch.spec)


def _paused_by(state: ConnectionState) -> sa.ColumnElement[bool]:
    """Match the watches that a refusal pauses. Quotes in JSON strings are escaped, so no other text can match."""
    if state.sign_in_refused:
        uses_it = sa.type_coerce(col(Watch.spec), sa.Text).contains(f'"using":"{state.name}"', autoescape=True)
    else:
        uses_it = col(Watch.host) == f"connection {state.name}"
    return uses_it & (col(Watch.state) == "active")


def retry_refused_connections(db: Database, now: datetime) -> None:
    """At startup, retry one watch of each refused connection, since a restart may have brought a new credential."""
    with db.write() as session:
        for state in session.exec(select(ConnectionState).where(col(ConnectionState.refused_at).is_not(None))).all():
            if (watch := session.exec(select(Watch).where(_paused_by(state)).limit(1)).first()) and not watch.lease:
                watch.due_at = now
