"""The gate's transactions. A write locks the ledger's head, and signs it again if it appended entries."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from pydantic_core import to_jsonable_python
from sqlmodel import Session

from gate.keys import Keyring
from gate.tables import LedgerEntry, LedgerHead, MandateRow, ProposalRow, open_gate_database
from shared.config import Config
from shared.database import insert_new
from shared.errors import UserError
from shared.grants import SignatureError, verify_signed
from shared.settings import Settings
from shared.values import canonical_json, utcnow

HEAD_JWT_TYPE = "watchgate-head+jwt"


class LedgerTamperedError(UserError):
    """The ledger's head does not match its signature."""


@dataclass
class Transaction:
    """A database session, with the ledger's head, the policy, the keys and the time that apply to it."""

    session: Session
    head: LedgerHead
    config: Config
    keys: Keyring
    now: datetime

    def append_to_ledger(self, kind: str, about: MandateRow | ProposalRow | None, **facts: Any) -> None:
        proposal = about.id if isinstance(about, ProposalRow) else None
        mandate = about.mandate if isinstance(about, ProposalRow) else about.id if about else None
        seq = self.head.seq + 1
        entry = {"seq": seq, "previous": self.head.hash, "at": self.now, "kind": kind, "facts": facts}
        body = canonical_json(to_jsonable_python(entry | {"mandate": mandate, "proposal": proposal}))
        self.head.seq = seq
        self.head.hash = hashlib.sha256(body).hexdigest()
        self.session.add(
            LedgerEntry(seq=seq, body=body.decode(), hash=self.head.hash, mandate=mandate, proposal=proposal)
        )

    def mandate(self, id_: int) -> MandateRow:
        if row := self.session.get(MandateRow, id_):
            return row
        raise UserError(f"There is no watch #{id_}.")

    def proposal(self, id_: str) -> ProposalRow:
        if row := self.session.get(ProposalRow, id_):
            return row
        raise UserError(f"The gate knows no proposal {id_}.")


class Gate:
    """The gate's database, keys, policy and clock."""

    def __init__(self, settings: Settings, config: Config, clock: Callable[[], datetime] = utcnow) -> None:
        self.db = open_gate_database(settings.gate_database)
        self.keys = Keyring(settings)
        self.config = config
        self.clock = clock
        self.on_change: Callable[[], None] = lambda: None
        self._verified_head = (0, "", "")
        with self.db.write() as session:
            insert_new(session, LedgerHead())
            session.get_one(LedgerHead, 1, with_for_update=True)
            self.keys.create_missing()

    @contextmanager
    def read(self) -> Iterator[Transaction]:
        with self.db.read() as session:
            yield Transaction(session, session.get_one(LedgerHead, 1), self.config, self.keys, self.clock())

    @contextmanager
    def write(self) -> Iterator[Transaction]:
        with self.db.write() as session:
            head = session.get_one(LedgerHead, 1, with_for_update=True)
            self._check_head(head)
            before = head.seq
            now = self.clock()
            yield Transaction(session, head, self.config, self.keys, now)
            if head.seq != before:
                head.signed = self.keys.sign(HEAD_JWT_TYPE, {"seq": head.seq, "hash": head.hash, "at": now.isoformat()})
                self._verified_head = head.seq, head.hash, head.signed
        self.on_change()

    def _check_head(self, head: LedgerHead) -> None:
        """Raise if the head is not the signed one. Signing on top of a rewritten ledger would legitimise it."""
        if (head.seq, head.hash, head.signed) in (self._verified_head, (0, "", "")):
            return
        with suppress(SignatureError):
            signed = verify_signed(head.signed, HEAD_JWT_TYPE, self.keys.public_keys())
            if (signed["seq"], signed["hash"]) == (head.seq, head.hash):
                self._verified_head = head.seq, head.hash, head.signed
                return
        raise LedgerTamperedError(
            "The ledger's head is not the one that the gate signed, so the gate writes nothing more. "
            "The operator can see why with `watchgate ledger verify`."
        )
