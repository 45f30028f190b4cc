"""Queue tables that pass work between processes, along with sealed records and the workers' heartbeats."""

import re
from datetime import datetime

import sqlalchemy as sa
from sqlmodel import Field, col

from shared.database import QueueRow, partial_index, queue_indexes
from shared.tables.base import MainTable

DEAD_LETTER_CONDITION = "due_at IS NULL AND error <> ''"


class Outbox(QueueRow, MainTable, table=True):
    """Messages queued for Slack."""

    __tablename__ = "outbox"
    __table_args__ = (*queue_indexes("outbox"), partial_index("ix_outbox_dead", "id", where=DEAD_LETTER_CONDITION))

    mandate: int
    message: str  # JSON, parsed row by row so that a malformed message blocks no others
    topic: str | None = Field(default=None, index=True)  # later messages on the same topic go into its thread
    thread: str | None = None  # the ts of the message that this one continues
    ts: str | None = None
    version: int | None = None  # the mandate version to deliver it under; None for the current one

    @property
    def kind(self) -> str:
        """The message's kind, which is its first field. This works even if the rest is malformed."""
        match = re.match(r'\{"kind":"(\w+)"', self.message)
        return match[1] if match else ""

    @classmethod
    def is_kind(cls, *kinds: str) -> sa.ColumnElement[bool]:
        return sa.or_(*(col(cls.message).startswith(f'{{"kind":"{kind}"') for kind in kinds))


class GateRequestRow(QueueRow, MainTable, table=True):
    """Drafts and withdrawals queued for the gate."""

    __tablename__ = "relay"
    __table_args__ = (*queue_indexes("relay"), partial_index("ix_relay_dead", "id", where=DEAD_LETTER_CONDITION))

    mandate: int
    request: str


class Inbox(QueueRow, MainTable, table=True):
    """Commands from Slack, sealed by the bot so that the worker can neither read nor forge them."""

    __tablename__ = "inbox"
    __table_args__ = queue_indexes("inbox")

    sealed: str


class PrivateMessage(QueueRow, MainTable, table=True):
    """Replies to commands, and the bot's direct messages, queued for Slack. They are sealed like the inbox."""

    __tablename__ = "private_message"
    __table_args__ = queue_indexes("private_message")

    sealed: str


class SealedRecord(MainTable, table=True):
    """A record that only the bot may write, such as an owner's consent to a channel's audience."""

    __tablename__ = "sealed_record"

    key: str = Field(primary_key=True)
    sealed: str


class LlmJob(QueueRow, MainTable, table=True):
    """A job that the bot queues for a worker, since only workers can reach the model. The bot waits for `result`."""

    __tablename__ = "errand"
    __table_args__ = queue_indexes("errand")

    request: str
    result: str | None = None


class Heartbeat(MainTable, table=True):
    __tablename__ = "heartbeat"

    worker: str = Field(primary_key=True)
    at: datetime
    model: str | None = None  # this worker's primary model
