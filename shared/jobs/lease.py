"""Leases on rows whose work runs in a Dramatiq actor. They are short, and renewed while their worker is alive."""

import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import Any, Generic, TypeVar

import sqlalchemy as sa
from sqlmodel import Session, SQLModel

from shared.database import Database

LEASE_DURATION = timedelta(seconds=30)

Row = TypeVar("Row", bound=SQLModel)


class Lease(Generic[Row]):
    """One worker's use of a lease that is stored in two columns of a table.

    `due_at` is when the work is due or, while it is leased, when the lease expires. `token` identifies the holder,
    who must check that it is unchanged in the transaction that stores the result.
    """

    def __init__(self, db: Database, table: type[Row], due_at: Any, token: Any) -> None:
        self._db = db
        self._table = table
        self._due_at = due_at
        self._token = token
        self._id = sa.inspect(table, raiseerr=True).primary_key[0]
        self._held: dict[str, int] = {}  # the row's id for each token

    def dispatch(self, send: Callable[[int, str], object], now: datetime, limit: int) -> bool:
        """Lease the most overdue rows, and send each id with its token. Rows held already count towards `limit`."""
        if not self._db.any_due(self._due_at, now):
            return False
        is_due = self._due_at <= now
        free_slots = max(limit - len(self._held), 0)
        with self._db.read() as session:
            if not (
                ids := session.scalars(sa.select(self._id).where(is_due).order_by(self._due_at).limit(free_slots)).all()
            ):
                return False
        selected = self._id.in_(ids) & is_due
        with self._db.write() as session:
            values = self._new_lease(now) | self._on_dispatch(session, selected, now)
            take_leases = sa.update(self._table).where(selected).values(values).returning(self._id, self._token)
            leased = session.connection().execute(take_leases).all()
        for id_, token in leased:
            send(id_, token)
        return bool(leased)

    @contextmanager
    def hold(self, id_: int, token: str, now: datetime) -> Iterator[Row | None]:
        """Renew a dispatched lease and yield its row, or None if the lease has been lost.

        The row gets a new token, so that a message that is delivered twice finds nothing the second time.
        """
        values = self._new_lease(now)
        replace_token = sa.update(self._table).where(self._id == id_, self._token == token).values(values)
        with self._db.write() as session:
            row = session.scalars(replace_token.returning(self._table)).first()
        if row is None:
            yield None
            return
        self._held[values[self._token.key]] = id_
        try:
            yield row
        finally:
            del self._held[values[self._token.key]]

    def renew(self, now: datetime) -> None:
        self._set_expiry(now + LEASE_DURATION)

    def release(self, now: datetime) -> None:
        """At shutdown, let another worker take over the unfinished work immediately."""
        self._set_expiry(now)

    def _on_dispatch(self, session: Session, selected: sa.ColumnElement[bool], now: datetime) -> dict[str, Any]:
        """Called just before the selected rows are leased. Returns further values to store in them."""
        return {}

    def _new_lease(self, now: datetime) -> dict[str, Any]:
        return {self._token.key: secrets.token_hex(8), self._due_at.key: now + LEASE_DURATION}

    def _set_expiry(self, until: datetime) -> None:
        if held := self._held.copy():
            still_held = sa.update(self._table).where(self._id.in_(held.values()), self._token.in_(held.keys()))
            with self._db.write() as session:
                session.exec(still_held.values({self._due_at.key: until}))
