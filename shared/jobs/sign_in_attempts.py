"""Record each sign-in of a connection, so that no worker repeats one that was refused and locks the account."""

import hashlib
from collections.abc import Mapping
from datetime import datetime, timedelta
from functools import cached_property

import sqlalchemy as sa
from sqlmodel import col

from shared.database import Database, insert_new
from shared.interfaces.connection import BaseConnection
from shared.interfaces.sign_in import WebConnection
from shared.reading.errors import SignInRefusedError
from shared.tables.watches import SignInRow
from shared.values import utcnow

ATTEMPT_TIMEOUT = timedelta(seconds=60)  # after this, a sign-in without an outcome counts as interrupted
MAX_QUICK_ATTEMPTS = 2  # sites lock an account after three failures at the earliest
RETRY_GAP = timedelta(minutes=15)  # between further attempts that people ask for


class SignInAttempts:
    def __init__(self, db: Database, connection: str, credential: str) -> None:
        self._db = db
        self._connection = connection
        self._credential = credential

    @cached_property
    def _fingerprint(self) -> str:
        """A slow hash, cut so short that it cannot confirm a guess of a good password."""
        secret = self._credential.encode(errors="backslashreplace")
        return hashlib.scrypt(secret, salt=self._connection.encode(), n=2**14, r=8, p=1, dklen=3).hex()

    def begin(self) -> bool:
        """Record that a sign-in starts, before anything is sent. Return False while another worker's is running.

        Raise SignInRefusedError if this credential has been refused.
        """
        fingerprint = self._fingerprint
        with self._db.write() as session:
            now = utcnow()
            insert_new(session, SignInRow(connection=self._connection, credential=fingerprint, started_at=now))
            row = session.get_one(SignInRow, self._connection, with_for_update=True)
            if row.credential != fingerprint:
                row.credential, row.failures, row.is_running, row.refusal = fingerprint, 0, False, None
            if row.is_running and abs(now - row.started_at) < ATTEMPT_TIMEOUT:
                return False
            if row.is_running and row.failures >= MAX_QUICK_ATTEMPTS:
                row.is_running, row.refusal = False, "the worker stopped again and again while it was signing in."
            if not (refusal := row.refusal):
                row.started_at, row.is_running, row.failures = now, True, row.failures + 1
        if refusal:
            raise SignInRefusedError(refusal)
        return True

    def record_success(self) -> None:
        self._finish(failures=0, refusal=None)

    def record_refusal(self, cause: str) -> None:
        self._finish(refusal=cause)

    def record_no_answer(self) -> None:
        """Record that the site said nothing about the credential, for example because it is down."""
        self._finish(failures=col(SignInRow.failures) - 1)

    def _finish(self, **values: object) -> None:
        own = col(SignInRow.connection) == self._connection, col(SignInRow.credential) == self._fingerprint
        with self._db.write() as session:
            session.exec(sa.update(SignInRow).where(*own).values(is_running=False, **values))


def allow_sign_in(db: Database, connections: list[str], now: datetime) -> None:
    """Let these connections try a refused credential once more, because a person has asked for it."""
    may_retry = (col(SignInRow.failures) < MAX_QUICK_ATTEMPTS) | (col(SignInRow.started_at) < now - RETRY_GAP)
    asked_for = sa.update(SignInRow).where(col(SignInRow.connection).in_(connections), may_retry)
    with db.write() as session:
        session.exec(asked_for.values(refusal=None))


def forget_removed_sign_ins(db: Database, connections: Mapping[str, BaseConnection]) -> None:
    """Delete the records of connections that no longer sign in, since no success would ever end their refusal."""
    names = [name for name, each in connections.items() if isinstance(each, WebConnection) and each.signs_in_to_read]
    with db.write() as session:
        session.exec(sa.delete(SignInRow).where(col(SignInRow.connection).not_in(names)))
