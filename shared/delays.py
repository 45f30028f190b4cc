"""How long a queue's work has been waiting."""

from datetime import datetime

import sqlalchemy as sa
from sqlalchemy.orm import aliased
from sqlmodel import Session, col, func, select

from shared.pulse import UNDELIVERABLE_REASONS
from shared.queues import HELD_FOR_AUDIENCE, QueueRow


def oldest_queued_at(session: Session, table: type[QueueRow], *also: sa.ColumnElement[bool]) -> datetime | None:
    """When the oldest unfinished row was queued. Lanes that wait for a person have their own report."""
    earlier = aliased(table)
    blocked = sa.exists().where(
        col(earlier.lane) == table.lane, col(earlier.id) < table.id, col(earlier.due_at).is_not(None)
    )
    # Written as a range, so that SQLite uses the index and does not read the finished rows.
    unfinished = col(table.due_at) > datetime.fromisoformat("1970-01-01T00:00Z")
    waiting = unfinished, col(table.error).not_in([*UNDELIVERABLE_REASONS, HELD_FOR_AUDIENCE]), ~blocked
    return session.exec(select(func.min(table.created_at)).where(*waiting, *also)).one()
