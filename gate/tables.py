"""The gate's own database."""

from datetime import datetime, timedelta
from pathlib import Path

import sqlalchemy as sa
from sqlmodel import Field, SQLModel

from shared.database import Database, QueueRow, json_column, queue_indexes
from shared.protocol.mandates import Mandate, Person
from shared.protocol.messages import GateNotice, MessageLocation
from shared.protocol.proposals import (
    WHOLE_SOURCE_SUBJECT,
    EarlierEdit,
    Observation,
    Proposal,
    ProposalBasis,
    ProposalState,
    WorkerRequest,
)
from shared.watches import Spec

metadata = sa.MetaData()

WAITING_STATES = (ProposalState.QUEUED, ProposalState.PENDING)
OPEN_STATES = (*WAITING_STATES, ProposalState.GRANTED)  # can still be stopped
REPEATABLE_STATES = (ProposalState.UNKNOWN, ProposalState.NOT_DONE, ProposalState.EXPIRED)  # can be proposed again


class GateTable(SQLModel):
    metadata = metadata


class LedgerHead(GateTable, table=True):
    """One row. Every write locks it, which puts votes, caps, freezes and claims in one order."""

    __tablename__ = "head"

    id: int = Field(default=1, primary_key=True, sa_column_kwargs={"autoincrement": False})
    seq: int = 0
    hash: str = ""
    signed: str = ""
    epoch: int = 1
    frozen_by: str | None = None


class LedgerEntry(GateTable, table=True):
    __tablename__ = "ledger"

    seq: int = Field(primary_key=True, sa_column_kwargs={"autoincrement": False})
    body: str  # canonical JSON, which holds the hash of the entry before
    hash: str
    mandate: int | None = Field(index=True)
    proposal: str | None = Field(index=True)


class MandateRow(GateTable, table=True):
    __tablename__ = "mandate"

    id: int = Field(primary_key=True, sa_column_kwargs={"autoincrement": False})
    version: int = 1
    active: bool = True
    task: bool = False
    fulfilled: bool = False  # it ended because its one proposal was settled
    owner: str = Field(index=True)
    owner_as: Person = Field(sa_type=json_column(Person))
    author: str  # who asked for its present terms
    channel: str = Field(index=True)
    spec: Spec = Field(sa_type=json_column(Spec))
    ends_at: datetime | None = Field(default=None, index=True)
    restored_from: datetime | None = None  # the backup's time, until people have next decided on one of its cards
    standing: str | None = None  # the approved proposal that lets it act without a press

    def to_mandate(self) -> Mandate:
        return Mandate(
            id=self.id, version=self.version, active=self.active, owner=self.owner, channel=self.channel, spec=self.spec
        )


class ProposalRow(GateTable, table=True):
    __tablename__ = "proposal"

    id: str = Field(primary_key=True)
    mandate: int = Field(foreign_key="mandate.id", index=True)
    subject: str
    record: Proposal = Field(sa_type=json_column(Proposal))
    editors: tuple[str, ...] = Field(sa_type=json_column(tuple[str, ...]))  # of the proposals that it was made from
    outdated: bool = False  # a later reading no longer supports it, or has a proposal of its own
    fingerprint: str  # what counts as the same thing after a rejection
    created_at: datetime

    state: ProposalState = Field(sa_type=sa.Enum(ProposalState, native_enum=False, length=20), index=True)
    cause: str = Field(default="", sa_type=json_column(str))
    by: str | None = None
    changed_at: datetime = Field(index=True)
    due_at: datetime | None = Field(default=None, index=True)  # when the clock next has a say
    expires_at: datetime | None = None  # of the card, then of the grant, then of the claim
    follower: str | None = None  # the proposal that undoes this one, or tries it again

    grant: str | None = None
    standing: str | None = None
    offer_at: datetime | None = Field(default=None, index=True)
    attempt: str | None = None
    reference: str | None = None
    basis: ProposalBasis | None = Field(default=None, sa_type=json_column(ProposalBasis))
    latest: Observation | None = Field(default=None, sa_type=json_column(Observation))
    earlier_edit: EarlierEdit | None = Field(default=None, sa_type=json_column(EarlierEdit))
    recheck_at: datetime | None = Field(default=None, index=True)  # when a worker is next asked to read its source
    recheck_failure: str | None = Field(default=None, sa_type=json_column(str))
    confirmed_at: datetime | None = None  # when a reading last supported it

    @property
    def needs_recheck(self) -> bool:
        """An undo, a standing permission and a board's own writes rest on no reading."""
        return self.subject.startswith((f"source:{WHOLE_SOURCE_SUBJECT}", "source:item:", "source:task:"))

    def prepare_offer(self, now: datetime) -> None:
        """Have its grant offered to the executor, after a fresh check if it needs one."""
        self.confirmed_at = None
        self.offer_at, self.recheck_at = (None, now) if self.needs_recheck else (now, None)

    def is_confirmed_within(self, span: timedelta, now: datetime) -> bool:
        return not self.needs_recheck or (self.confirmed_at is not None and now - span < self.confirmed_at <= now)


class LatestRequest(GateTable, table=True):
    """The worker's word on a subject from its newest reading, by which a draft from an older one is known."""

    __tablename__ = "latest_request"

    mandate: int = Field(primary_key=True, foreign_key="mandate.id")
    subject: str = Field(primary_key=True)
    request: WorkerRequest = Field(sa_type=json_column(WorkerRequest))


class Vote(GateTable, table=True):
    __tablename__ = "vote"

    proposal: str = Field(primary_key=True, foreign_key="proposal.id")
    person: str = Field(primary_key=True)  # with the proposal, keeps anyone from counting twice
    digest: str
    at: datetime


class ShownCard(GateTable, table=True):
    """A card that was put before an approver."""

    __tablename__ = "attention"

    approver: str = Field(primary_key=True)
    proposal: str = Field(primary_key=True, foreign_key="proposal.id")
    at: datetime = Field(index=True)


class GateMessageRow(QueueRow, GateTable, table=True):
    __tablename__ = "parcel"
    __table_args__ = queue_indexes("parcel")

    mandate: int = Field(foreign_key="mandate.id")
    proposal: str | None = None
    notice: GateNotice | None = Field(default=None, sa_type=json_column(GateNotice))  # none for a card
    revision: int = 1
    place: MessageLocation | None = Field(default=None, sa_type=json_column(MessageLocation))


class LastSeen(GateTable, table=True):
    __tablename__ = "presence"

    role: str = Field(primary_key=True)
    at: datetime


class StampRow(GateTable, table=True):
    """One row, which ties this database to the main one. See `shared/jobs/pairing_check.py`."""

    __tablename__ = "stamp"

    id: int = Field(default=1, primary_key=True, sa_column_kwargs={"autoincrement": False})
    installation: str
    generation: int


class AnsweredRequest(GateTable, table=True):
    """Requests that have had their effect, so that a repeat gets the same answer and has none."""

    __tablename__ = "answered"

    key: str = Field(primary_key=True)
    answer: str


def open_gate_database(url: str) -> Database:
    return Database(url).migrate(Path(__file__).parent / "migrations", "gate_version")
