"""Tables for watches and their checks: items, changes, cached verdicts, memory, connection state and webhooks."""

from datetime import datetime
from typing import Any, Literal

import sqlalchemy as sa
from sqlmodel import Field, Session, col, select

from shared.database import json_column, partial_index
from shared.reading.changes import Change, Verdict, WatchMemory
from shared.tables.base import MainTable
from shared.watches import Spec

CheckOutcome = Literal["baseline", "unchanged", "changed", "failed"]
ChangeOutcome = Literal[
    "told",  # posted as an alert
    "proposed",
    "kept",  # for the digest
    "filtered",  # by a condition, or held back while flapping
    "silent",  # the model saw no reason to alert
    "waiting",  # for the model
    "abandoned",  # the model gave no usable answer, even after retries
]
UNJUDGED_OUTCOMES = ("waiting", "abandoned")


class Watch(MainTable, table=True):
    __tablename__ = "watch"

    id: int = Field(primary_key=True, sa_column_kwargs={"autoincrement": False})  # its mandate's id
    version: int
    spec: Spec = Field(sa_type=json_column(Spec))
    # After an edit: the spec that the cursor was made with.
    earlier: Spec | None = Field(default=None, sa_type=json_column(Spec))
    # If `then` calls a tool that is listed without params: the server's schemas for its arguments.
    server_params: dict[str, Any] | None = Field(default=None, sa_type=json_column(dict[str, Any]))
    owner: str  # for budgets
    channel: str  # for the time of its digest
    host: str = Field(index=True)
    state: Literal["active", "paused", "ended"] = Field(default="active", sa_type=sa.String)
    created_at: datetime
    interest_at: datetime  # when a person last interacted with it
    asked_at: datetime | None = None  # when its owner was asked whether it is still wanted

    checked_at: datetime | None = None  # when the last check finished, whatever its outcome
    # When the schedule wants the next check; lateness is measured from here. Only a finished check or a person sets it,
    # never a lease or a busy host. A paused watch that has one is snoozed, and that check wakes it.
    next_check_at: datetime | None
    due_at: datetime | None = Field(index=True)  # when the next check will start, or the current lease expires
    lease: str | None = Field(default=None, index=True)
    parked: bool = False  # its leased check is waiting inside the worker, so it does not count as a request to its host
    expired_leases: int = 0  # since the last finished check

    hooked_at: datetime | None = None  # when the last webhook for it arrived
    wake_at: datetime | None = None  # when a webhook wants it checked; cleared when a check starts

    judge_at: datetime | None = Field(default=None, index=True)  # like `due_at`, but for judging its changes
    judge_lease: str | None = None
    judge_failures: int = 0

    announce: Literal["first", "edit"] | None = Field(default=None, sa_type=sa.String)  # confirm the next check
    cursor: str | None = None  # a `Cursor` as JSON; None until there is a baseline
    reading: str = Field(default="", sa_type=json_column(str))  # a summary of the source's current content
    checks: int = 0
    failures: int = 0  # consecutive failed checks
    refusals: int = 0  # consecutive checks whose credentials were refused
    failing_since: datetime | None = None

    @property
    def spec_to_read(self) -> Spec:
        """Return the spec for the next check.

        After an edit of what is read, one last check uses the earlier spec, so that no change is lost.
        """
        return self.earlier if self.earlier and self.earlier.read_key != self.spec.read_key else self.spec

    @property
    def reads_earlier_spec(self) -> bool:
        """Whether an edit changed what is read, and the last check under the earlier spec is still to be recorded."""
        return self.spec_to_read is not self.spec

    @property
    def planned_at(self) -> datetime | None:
        """Return the time to show as the next check. It is after `next_check_at` if the host asked for a pause."""
        if self.lease or not self.due_at or not self.next_check_at:
            return self.next_check_at
        return max(self.due_at, self.next_check_at)


class ItemRow(MainTable, table=True):
    __tablename__ = "item"

    watch_id: int = Field(primary_key=True, foreign_key="watch.id")
    id: str = Field(primary_key=True)
    hash: str
    content: str


class ItemThread(MainTable, table=True):
    """The alert that reported an item as added. Its going is told in that alert's thread, which deletes this row."""

    __tablename__ = "item_thread"

    watch_id: int = Field(primary_key=True, foreign_key="watch.id")
    key: str = Field(primary_key=True)  # a hash of the item's id, its source and the channel
    thread: str  # the alert's ts
    at: datetime  # when the alert was queued


class CheckRow(MainTable, table=True):
    __tablename__ = "watch_check"
    __table_args__ = (partial_index("ix_check_failed", "at", where="outcome = 'failed'"),)

    watch_id: int = Field(primary_key=True, foreign_key="watch.id")
    number: int = Field(primary_key=True)  # unique per watch, so that no check is recorded twice
    at: datetime = Field(index=True)
    outcome: CheckOutcome = Field(sa_type=sa.String)
    detail: str = Field(default="", sa_type=json_column(str))


class ChangeRow(MainTable, table=True):
    """A change and its outcome (`fate`). This is the history that `try`, `why` and digests read."""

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
    settled_at: datetime | None = Field(default=None, index=True)  # when its outcome was decided; None while it waits
    verdict: Verdict | None = Field(default=None, sa_type=json_column(Verdict))
    attempts: int = 0
    error: str = Field(default="", sa_type=json_column(str))  # why it is not yet judged
    # The provider's batch that it is in, as "BATCH_ID partN". Changes with the same part are judged in one request.
    job: str | None = None


class ConnectionState(MainTable, table=True):
    __tablename__ = "connectionstate"

    name: str = Field(primary_key=True)
    free_at: datetime | None = None  # when the next request may be made, by any worker
    spared_until: datetime | None = None  # paused until then, after a rate limit
    refused_at: datetime | None = None  # since when its read credential has been refused
    sign_in_refused: bool = False  # that credential is the one of its `login` or `oauth`


class SignInRow(MainTable, table=True):
    """The latest sign-in of a connection that has `login` or `oauth`."""

    __tablename__ = "sign_in"

    connection: str = Field(primary_key=True)
    credential: str  # a hash of the settings and secrets that it used
    started_at: datetime
    is_running: bool = False
    failures: int = 0  # attempts since the last success that were refused or have no outcome
    refusal: str | None = None  # the cause, for as long as this credential must not be tried again


class CachedVerdict(MainTable, table=True):
    __tablename__ = "verdict"

    key: str = Field(primary_key=True)  # a hash of the content, the rule and the prompt's version
    at: datetime = Field(index=True)
    verdict: Verdict = Field(sa_type=json_column(Verdict))
    cost: int  # its share of the call, in micro-dollars


class MemoryRow(MainTable, table=True):
    __tablename__ = "memory"

    watch_id: int = Field(primary_key=True, foreign_key="watch.id")
    memory: WatchMemory = Field(sa_type=json_column(WatchMemory))


class ReceivedWebhook(MainTable, table=True):
    __tablename__ = "hook"

    connection: str = Field(primary_key=True)
    key: str = Field(primary_key=True)  # a hash of signed content, so that a replayed webhook wakes nothing
    at: datetime = Field(index=True)


def was_ignored() -> sa.ColumnElement[bool]:
    """Match the changes that an ignore rule hid. Quotes in JSON strings are escaped, so no source can fake this."""
    has_ignore_rule = sa.type_coerce(col(ChangeRow.change), sa.Text).contains('"ignored_by":"', autoescape=True)
    return (col(ChangeRow.fate) == "filtered") & has_ignore_rule


def load_merged_changes(session: Session, *where: sa.ColumnElement[bool]) -> list[ChangeRow]:
    """Return the rows that each represent several changes, because their check found too many to store separately."""
    text = sa.type_coerce(col(ChangeRow.change), sa.Text)
    is_merged = text.contains('"count":') & ~text.contains('"count":1,')
    return list(session.exec(select(ChangeRow).where(*where, is_merged)))
