"""Finds dead letters: work that ended with an error and will not be retried automatically."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

import sqlalchemy as sa
from sqlmodel import Session, col

from shared.tables.queues import DEAD_LETTER_CONDITION, GateRequestRow, Outbox
from shared.tables.watches import ChangeRow, Watch

ABANDONED = col(ChangeRow.fate) == sa.literal_column("'abandoned'")  # a literal, so that the partial index is used


@dataclass(frozen=True)
class DeadLetter:
    kind: str  # message, draft or change
    number: int
    watch: str
    at: datetime
    error: str

    @property
    def id(self) -> str:
        return f"{self.kind}-{self.number}"


def dead_letters_query() -> sa.Select[Any]:
    """Select all dead letters, the latest first."""

    def select_kind(kind: str, number: Any, watch: Any, at: Any, error: Any) -> Any:
        columns = sa.literal(kind).label("kind"), number.label("number"), sa.cast(watch, sa.Text).label("watch")
        return sa.select(*columns, at.label("at"), sa.cast(error, sa.Text).label("error"))

    watch_is_running = sa.exists().where(col(Watch.id) == ChangeRow.watch_id, col(Watch.state) != "ended")
    dead = sa.union_all(
        select_kind("message", Outbox.id, Outbox.mandate, Outbox.created_at, Outbox.error).where(
            sa.text(DEAD_LETTER_CONDITION)
        ),
        select_kind(
            "draft", GateRequestRow.id, GateRequestRow.mandate, GateRequestRow.created_at, GateRequestRow.error
        ).where(sa.text(DEAD_LETTER_CONDITION)),
        select_kind("change", ChangeRow.id, ChangeRow.watch_id, ChangeRow.at, "").where(ABANDONED, watch_is_running),
    ).subquery()
    return sa.select(dead).order_by(dead.c.at.desc(), dead.c.kind, dead.c.number.desc())


def load_dead_letter(session: Session, row: sa.Row[Any]) -> DeadLetter:
    """Load a dead letter. A change's error is stored as JSON, so the query cannot return it with the others."""
    error = session.get_one(ChangeRow, row.number).error if row.kind == "change" else row.error
    return DeadLetter(row.kind, row.number, row.watch, row.at, error)
