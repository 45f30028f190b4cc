"""Work on its way from one process to another."""

from datetime import datetime

from sqlmodel import Field

from shared.database import QueueRow, partial_index, queue_indexes
from shared.tables.base import MainTable

DEAD_LETTER_CONDITION = "due_at IS NULL AND error <> ''"


class Outbox(QueueRow, MainTable, table=True):
    """Messages on their way to Slack."""

    __tablename__ = "outbox"
    __table_args__ = (*queue_indexes("outbox"), partial_index("ix_outbox_dead", "id", where=DEAD_LETTER_CONDITION))

    mandate: int
    message: str  # parsed row by row, so that a malformed one holds up no other
    topic: str | None = Field(default=None, index=True)  # later news of the same thing goes into its thread
    thread: str | None = None  # the ts of the message that this one continues
    ts: str | None = None
    version: int | None = None  # the mandate's version under which to deliver it; none for the current one


class GateRequestRow(QueueRow, MainTable, table=True):
    """Drafts and withdrawals on their way to the gate."""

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
    """Answers to commands, and the bot's direct messages, until Slack has taken them. Sealed like the inbox."""

    __tablename__ = "private_message"
    __table_args__ = queue_indexes("private_message")

    sealed: str


class SealedRecord(MainTable, table=True):
    """What only the bot may write, such as an owner's consent to a channel's audience."""

    __tablename__ = "sealed_record"

    key: str = Field(primary_key=True)
    sealed: str


class LlmJob(QueueRow, MainTable, table=True):
    """Something that the bot needs a worker for, since only a worker can reach the model. The bot awaits its result."""

    __tablename__ = "errand"
    __table_args__ = queue_indexes("errand")

    request: str
    result: str | None = None


class Heartbeat(MainTable, table=True):
    __tablename__ = "heartbeat"

    worker: str = Field(primary_key=True)
    at: datetime
    model: str | None = None  # the first that this worker would ask
