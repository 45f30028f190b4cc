"""Encrypt and authenticate the bot's records with a secret that only the bot has.

The records are stored in the main database, which workers can also write to.
"""

import base64
import hmac
from collections.abc import Iterable
from typing import Generic, TypeVar

from cryptography.fernet import Fernet, InvalidToken
from sqlmodel import Session, col, select

from shared.database import chunked
from shared.tables.queues import SealedRecord
from shared.values import Value

V = TypeVar("V", bound=Value)


def cipher_for(purpose: str, secret: str) -> Fernet:
    """Derive a separate key for each purpose, so that a row copied from one queue does not decrypt in another."""
    return Fernet(base64.urlsafe_b64encode(hmac.digest(secret.encode(), purpose.encode(), "sha256")))


class SealedRecords(Generic[V]):
    """An encrypted key-value store. A worker can delete a value or restore an old one, but not read or forge one."""

    def __init__(self, purpose: str, secret: str, value_type: type[V]) -> None:
        self._purpose = purpose
        self._secret = secret
        self._value_type = value_type

    def get(self, session: Session, key: object) -> V | None:
        return self._unseal(session.get(SealedRecord, self._key(key)))

    def get_many(self, session: Session, keys: Iterable[int]) -> dict[int, V]:
        keys_by_row_key = {self._key(key): key for key in keys}
        queries = (select(SealedRecord).where(col(SealedRecord.key).in_(chunk)) for chunk in chunked(keys_by_row_key))
        return {
            keys_by_row_key[row.key]: value
            for query in queries
            for row in session.exec(query)
            if (value := self._unseal(row))
        }

    def all(self, session: Session) -> dict[str, V]:
        prefix = self._key("")
        rows = session.exec(select(SealedRecord).where(col(SealedRecord.key).startswith(prefix)))
        return {row.key.removeprefix(prefix): value for row in rows if (value := self._unseal(row))}

    def put(self, session: Session, key: object, value: V) -> None:
        sealed = cipher_for(self._key(key), self._secret).encrypt(value.model_dump_json().encode())
        session.merge(SealedRecord(key=self._key(key), sealed=sealed.decode()))

    def _key(self, key: object) -> str:
        return f"{self._purpose}:{key}"

    def _unseal(self, row: SealedRecord | None) -> V | None:
        if row is None:
            return None
        try:
            return self._value_type.model_validate_json(cipher_for(row.key, self._secret).decrypt(row.sealed.encode()))
        except InvalidToken:
            return None
