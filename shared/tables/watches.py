"""Parts of queries of the stored changes.

Webhooks that have come.

What is kept between judgements.

Watches, and what their checks found.
"""

from datetime import datetime
from typing import Literal

import sqlalchemy as sa
from sqlmodel import Field, Session, col, select

from shared.database import json_column, partial_index
from shared.reading.changes import Change, Verdict, WatchMemory
from shared.tables.base import MainTable
from shared.watches import Spec

CheckOutcome = Literal["baseline", "unchanged", "changed", "failed"]
ChangeOutcome = Literal[
    "told",
    "proposed",
    "kept",  # for the digest
    "filtered",  # by a condition, or held back while flapping
    "silent",  # the model saw no reason to tell
    "waiting",  # for the model
    "abandoned",  # the model gave no usable answer, however often it was asked
]
UNJUDGED_OUTCOMES = ("waiting", "abandoned")


class Watch(MainTable, table=True):
    __tablename__ = "watch"

    id: int = Field(primary_key=True, sa_column_kwargs={"autoincrement": False})  # its mandate's id
    version: int
    spec: Spec = Field(sa_type=json_column(Spec))
    earlier: Spec | None = Field(
        default=None, sa_type=json_column(Spec)
    )  # after an edit: what the cursor was made under
    owner: str  # for budgets
    channel: str  # for the time of its digest
    host: str = Field(index=True)
    state: Literal["active", "paused", "ended"] = Field(default="active", sa_type=sa.String)
    created_at: datetime
    interest_at: datetime  # when a person last did anything with it
    asked_at: datetime | None = None  # when its owner was asked whether it is still wanted

    checked_at: datetime | None = None  # when the last check finished, whatever its outcome
    # When the schedule wants the next check; lateness is measured from here. Only a finished check or a person sets it,
    # never a lease or a busy host. A paused watch that has one is snoozed, and that check wakes it.
    next_check_at: datetime | None
    due_at: datetime | None = Field(index=True)  # when the next check will start, or the lease on this one runs out
    lease: str | None = Field(default=None, index=True)
    parked: bool = False  # its leased check waits for the worker, so it does not count as a request to its host
    expired_leases: int = 0  # since the last finished check

    hooked_at: datetime | None = None  # when a webhook last concerned it
    wake_at: datetime | None = None  # when a webhook wants it checked; cleared when a check starts

    judge_at: datetime | None = Field(default=None, index=True)  # as `due_at`, for its changes that wait for the model
    judge_lease: str | None = None
    judge_failures: int = 0

    announce: Literal["first", "edit"] | None = Field(default=None, sa_type=sa.String)  # confirm the next check
    cursor: str | None = None  # the worker's own record of where it stands; none until there is a baseline
    reading: str = Field(default="", sa_type=json_column(str))
    checks: int = 0
    failures: int = 0
    refusals: int = 0
    failing_since: datetime | None = None

    @property
    def spec_to_read(self) -> Spec:
        """An edit of what is read loses no change: there is one last look under the earlier terms."""
        return self.earlier if self.earlier and self.earlier.read_key != self.spec.read_key else self.spec

    @property
    def planned_at(self) -> datetime | None:
        """The time to show as the next check. It is later than `next_check_at` if the host asked for a pause."""
        if self.lease or not self.due_at or not self.next_check_at:
            return self.next_check_at
        return max(self.due_at, self.next_check_at)


class ItemRow(MainTable, table=True):
    __tablename__ = "item"

    watch_id: int = Field(primary_key=True, foreign_key="watch.id")
    id: str = Field(primary_key=True)
    hash: str
    content: str


class CheckRow(MainTable, table=True):
    __tablename__ = "watch_check"
    __table_args__ = (partial_index("ix_check_failed", "at", where="outcome = 'failed'"),)

    watch_id: int = Field(primary_key=True, foreign_key="watch.id")
    number: int = Field(primary_key=True)  # with the watch, keeps one check from being recorded twice
    at: datetime = Field(index=True)
    outcome: CheckOutcome = Field(sa_type=sa.String)
    detail: str = Field(default="", sa_type=json_column(str))


class ChangeRow(MainTable, table=True):
    """A change, and what became of it. This is the history that `try`, `why` and digests read."""

    __tablename__ = "change"
    __table_args__ = (
        sa.Index("ix_change_watch", "watch_id", "fate", "id"),
        partial_index("ix_change_abandoned", "at", where="fate = 'abandoned'"),
    )

    id: int | None = Field(default=None, primary_key=True)
    watch_id: int = Field(foreign_key="watch.id")
    check_number: int
    at: datetime = Field(index=True)
    change: Change = Field(sa_type=json_column(Change))
    fate: ChangeOutcome = Field(sa_type=sa.String)
    settled_at: datetime | None = Field(default=None, index=True)  # when it got its fate; none while it waits
    verdict: Verdict | None = Field(default=None, sa_type=json_column(Verdict))
    attempts: int = 0
    error: str = Field(default="", sa_type=json_column(str))  # why it is not yet judged
    job: str | None = None  # the provider's batch that it is in


class ConnectionState(MainTable, table=True):
    __tablename__ = "connectionstate"

    name: str = Field(primary_key=True)
    free_at: datetime | None = None  # when the next request may be made, by any worker
    spared_until: datetime | None = None  # after a rate limit
    refused_at: datetime | None = None  # since when its read credential is refused


class CachedVerdict(MainTable, table=True):
    __tablename__ = "verdict"

    key: str = Field(primary_key=True)  # of the content, the rule and the prompt's version
    at: datetime = Field(index=True)
    verdict: Verdict = Field(sa_type=json_column(Verdict))
    cost: int  # its share of the call, in millionths of a dollar


class MemoryRow(MainTable, table=True):
    __tablename__ = "memory"

    watch_id: int = Field(primary_key=True, foreign_key="watch.id")
    memory: WatchMemory = Field(sa_type=json_column(WatchMemory))


class ReceivedWebhook(MainTable, table=True):
    __tablename__ = "hook"

    connection: str = Field(primary_key=True)
    key: str = Field(primary_key=True)  # a hash of something signed; keeps a replay from waking anything
    at: datetime = Field(index=True)


def was_ignored() -> sa.ColumnElement[bool]:
    """Whether an ignore rule hid the change. Quotes inside JSON strings are escaped, so no source can fake this."""
    names_a_rule = sa.type_coerce(col(ChangeRow.change), sa.Text).contains('"ignored_by":"', autoescape=True)
    return (col(ChangeRow.fate) == "filtered") & names_a_rule


def load_merged_changes(session: Session, *where: sa.ColumnElement[bool]) -> list[ChangeRow]:
    """The rows that stand for several changes each, because their check found too many to keep apart."""
    text = sa.type_coerce(col(ChangeRow.change), sa.Text)
    several = text.contains('"count":') & ~text.contains('"count":1,')
    return list(session.exec(select(ChangeRow).where(*where, several)))
