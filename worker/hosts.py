"""What one watch's check means for the others on its host or connection."""

from datetime import datetime

import sqlalchemy as sa
from sqlmodel import Session, col, func, select

from shared.database import Database, insert_new
from shared.outbox import ConnectionNews
from shared.tables import ConnectionState, Watch
from worker.deciding import Decision
from worker.queueing import queue


def spare(session: Session, decision: Decision) -> None:
    """Put off the host's other scheduled checks, but none that a person is waiting for."""
    watch, until = decision.watch, decision.spare_host_until
    scheduled = (
        col(Watch.due_at) >= col(Watch.next_check_at),
        col(Watch.lease).is_(None),
        col(Watch.announce).is_(None),
        col(Watch.checks) > 0,
    )
    others = sa.update(Watch).where(col(Watch.host) == watch.host, col(Watch.id) != watch.id, *scheduled)
    if watch.spec.using:  # so that no webhook wakes them either
        insert_new(session, ConnectionState(name=watch.spec.using))
        session.get_one(ConnectionState, watch.spec.using).spared_until = None if decision.refused else until
    session.exec(others.where(col(Watch.due_at) < until).values(due_at=until))


def note_credential(session: Session, decision: Decision, now: datetime) -> None:
    """When a connection's credential is first refused, and when it works again, each channel is told once."""
    name, refused, was = decision.watch.spec.using or "", decision.refused, col(ConnectionState.refused_at)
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
        news = ConnectionNews(cause=decision.detail if refused else "")
        queue(session, first, f"connection:{first}:{now.isoformat()}:{refused}", [news], [], now)
    others = sa.update(Watch).where(*theirs, col(Watch.id) != decision.watch.id, col(Watch.lease).is_(None))
    session.exec(others.values(failing_since=now) if refused else others.values(due_at=now))


def retry_refused(db: Database, now: datetime) -> None:
    """A mended credential arrives with a restart, so one watch of each refused connection then tries at once."""
    with db.write() as session:
        for name in session.exec(
            select(ConnectionState.name).where(col(ConnectionState.refused_at).is_not(None))
        ).all():
            theirs = select(Watch).where(Watch.host == f"connection {name}", Watch.state == "active")
            if (watch := session.exec(theirs.limit(1)).first()) and not watch.lease:
                watch.due_at = now
