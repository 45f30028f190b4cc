"""The tables of the gate's database, which is separate from the main one."""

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
    FollowStatus,
    Observation,
    Proposal,
    ProposalBasis,
    ProposalState,
    WorkerRequest,
)
from shared.watches import Spec

metadata = sa.MetaData()

REPEATABLE_STATES = (ProposalState.UNKNOWN, ProposalState.NOT_DONE, ProposalState.EXPIRED)  # can be proposed again


class GateTable(SQLModel):
    metadata = metadata


class LedgerHead(GateTable, table=True):
    """The single row that every write locks, which serialises votes, daily caps, freezes and claims."""

    __tablename__ = "head"

    id: int = Field(default=1, primary_key=True, sa_column_kwargs={"autoincrement": False})
    seq: int = 0
    hash: str = ""
    signed: str = ""
    epoch: int = 1  # incremented by a restore, which invalidates all earlier grants
    frozen_by: str | None = None


class LedgerEntry(GateTable, table=True):
    __tablename__ = "ledger"

    seq: int = Field(primary_key=True, sa_column_kwargs={"autoincrement": False})
    body: str  # canonical JSON, including the hash of the previous entry
    hash: str
    mandate: int | None = Field(index=True)
    proposal: str | None = Field(index=True)


class MandateRow(GateTable, table=True):
    __tablename__ = "mandate"

    id: int = Field(primary_key=True, sa_column_kwargs={"autoincrement": False})
    version: int = 1
    active: bool = True
    task: bool = False
    fulfilled: bool = False  # a `once` watch that ended because its proposal was settled
    owner: str = Field(index=True)
    owner_as: Person = Field(sa_type=json_column(Person))  # the owner's Slack account when this version was authorised
    author: str  # who requested the current version
    channel: str = Field(index=True)
    spec: Spec = Field(sa_type=json_column(Spec))
    ends_at: datetime | None = Field(default=None, index=True)
    restored_from: datetime | None = None  # the time of a restored backup, until someone decides on a card
    standing: str | None = None  # the id of its approved standing permission

    def to_mandate(self) -> Mandate:
        return Mandate(
            id=self.id, version=self.version, active=self.active, owner=self.owner, channel=self.channel, spec=self.spec
        )


class ProposalRow(GateTable, table=True):
    __tablename__ = "proposal"

    id: str = Field(primary_key=True)
    mandate: int = Field(foreign_key="mandate.id", index=True)
    subject: str  # what it is about, such as one item; a newer draft with the same subject replaces it
    record: Proposal = Field(sa_type=json_column(Proposal))
    editors: tuple[str, ...] = Field(sa_type=json_column(tuple[str, ...]))  # authors of its predecessors
    outdated: bool = False  # a later reading no longer supports it, or has a proposal of its own
    fingerprint: str  # identifies the same action after a rejection
    created_at: datetime

    state: ProposalState = Field(sa_type=sa.Enum(ProposalState, native_enum=False, length=20), index=True)
    cause: str = Field(default="", sa_type=json_column(str))
    by: str | None = None
    changed_at: datetime = Field(index=True)
    due_at: datetime | None = Field(default=None, index=True)  # when `timers` next handles it
    expires_at: datetime | None = None  # of the card, then of the grant, then of the claim
    follower: str | None = None  # the proposal that undoes, retries or replaces this one

    grant: str | None = None  # the signed token
    standing: str | None = None  # the id of the standing permission under which it was granted
    # When the grant is next offered to the executor: to carry it out or, if the outcome is unknown, to look for proof.
    # It is None while a recheck must come first.
    offer_at: datetime | None = Field(default=None, index=True)
    attempt: str | None = None  # the random id of the executor's claim
    reference: str | None = None  # the id of what the action created, for an undo
    basis: ProposalBasis | None = Field(default=None, sa_type=json_column(ProposalBasis))
    latest: Observation | None = Field(default=None, sa_type=json_column(Observation))
    earlier_edit: EarlierEdit | None = Field(default=None, sa_type=json_column(EarlierEdit))
    recheck_at: datetime | None = Field(default=None, index=True)  # when a worker is next asked to read its source
    recheck_failure: str | None = Field(default=None, sa_type=json_column(str))
    confirmed_at: datetime | None = None  # when a reading last supported it
    excerpt: str | None = Field(default=None, sa_type=json_column(str))  # the start of a tool's answer
    follow: FollowStatus | None = Field(default=None, sa_type=json_column(FollowStatus))

    @property
    def is_following(self) -> bool:
        """Whether it is done, and its tool's `follow` has yet to end."""
        return self.follow is not None and self.follow.outcome is None

    @property
    def needs_recheck(self) -> bool:
        """Whether it depends on a source. An undo, a standing permission and a Notion queue's own writes do not."""
        return self.subject.startswith((f"source:{WHOLE_SOURCE_SUBJECT}", "source:item:", "source:task:"))

    def schedule_recheck_or_offer(self, now: datetime) -> None:
        """Schedule a recheck if the proposal needs one, or else the offer of its grant to the executor."""
        self.confirmed_at = None
        if self.needs_recheck:
            self.offer_at = None
            self.recheck_at = now
        else:
            self.offer_at = now
            self.recheck_at = None

    def is_rechecked_within(self, span: timedelta, now: datetime) -> bool:
        return not self.needs_recheck or (self.confirmed_at is not None and now - span < self.confirmed_at <= now)


class LatestRequest(GateTable, table=True):
    """The worker's request from the newest reading of a subject, used to recognise drafts from older readings."""

    __tablename__ = "latest_request"

    mandate: int = Field(primary_key=True, foreign_key="mandate.id")
    subject: str = Field(primary_key=True)
    request: WorkerRequest = Field(sa_type=json_column(WorkerRequest))


class Vote(GateTable, table=True):
    __tablename__ = "vote"

    proposal: str = Field(primary_key=True, foreign_key="proposal.id")
    person: str = Field(primary_key=True)  # part of the primary key, so that nobody votes twice
    digest: str
    at: datetime


class ShownCard(GateTable, table=True):
    """A card that was shown to an approver, and counts towards their daily cap."""

    __tablename__ = "attention"

    approver: str = Field(primary_key=True)
    proposal: str = Field(primary_key=True, foreign_key="proposal.id")
    at: datetime = Field(index=True)


class GateMessageRow(QueueRow, GateTable, table=True):
    """A card or notice for the bot to deliver."""

    __tablename__ = "parcel"
    __table_args__ = queue_indexes("parcel")

    mandate: int = Field(foreign_key="mandate.id")
    proposal: str | None = None
    notice: GateNotice | None = Field(default=None, sa_type=json_column(GateNotice))  # None for a card
    revision: int = 1
    place: MessageLocation | None = Field(default=None, sa_type=json_column(MessageLocation))


class LastSeen(GateTable, table=True):
    """When a process last asked the gate for work."""

    __tablename__ = "presence"

    role: str = Field(primary_key=True)
    at: datetime


class StampRow(GateTable, table=True):
    """The single row that ties this database to the main one. See `shared/jobs/pairing_check.py`."""

    __tablename__ = "stamp"

    id: int = Field(default=1, primary_key=True, sa_column_kwargs={"autoincrement": False})
    installation: str
    generation: int


class AnsweredRequest(GateTable, table=True):
    """The answer to a request that was handled, so that a repeat gets the same answer and has no effect."""

    __tablename__ = "answered"

    key: str = Field(primary_key=True)
    answer: str


def open_gate_database(url: str) -> Database:
    return Database(url).migrate(Path(__file__).parent / "migrations", "gate_version")
