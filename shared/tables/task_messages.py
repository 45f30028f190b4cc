"""What the bot keeps of tasks in Slack. The worker can write these rows too, so the bot checks each before use."""

from datetime import datetime

from sqlmodel import Field

from shared.tables.base import MainTable


class ContractDraftRow(MainTable, table=True):
    """A contract that waits for its Start button, which holds the digest."""

    __tablename__ = "task_draft"

    digest: str = Field(primary_key=True)
    created_at: datetime
    content: str


class TaskMessage(MainTable, table=True):
    """Where a task's message stands, or a part of a long artifact."""

    __tablename__ = "task_message"

    key: str = Field(primary_key=True)
    channel: str
    ts: str
    seal: str
    shown: str  # a digest of what it shows
