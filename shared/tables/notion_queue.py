"""Tables for Notion databases that serve as task queues, and for the claims on their pages."""

from datetime import datetime
from typing import Literal

import sqlalchemy as sa
from sqlmodel import Field

from shared.database import Database, insert_new, json_column
from shared.tables.base import MainTable

AssignmentStage = Literal[
    "claiming",  # the claim is being written to the page
    "claimed",
    "running",
    "reporting",  # the result is being written to the page
    "closing",  # the final status is being written
    "settling",  # its task's proposals are being withdrawn
    "ended",
]
AssignmentOutcome = Literal[
    "complete",
    "failed",
    "released",  # for a retry
    "dropped",  # the page was moved out of the queue, or the watch gave it up
    "declined",  # the claim could not be written, so the page is skipped until it is edited
]

_NOT_ENDED = sa.text("stage != 'ended'")


class NotionQueue(MainTable, table=True):
    """The state of a watch with `then run`. Its assignments change only under its lease."""

    __tablename__ = "board_queue"

    watch: int = Field(primary_key=True, sa_column_kwargs={"autoincrement": False})
    due_at: datetime | None = Field(index=True)  # when the next step is due, or the current lease expires
    lease: str | None = None
    woken: bool = False  # a check has finished polling since the last step began
    allowed: int = 0  # the last mandate version for which it had the approvers' permission
    offered: str = ""  # the Notion database for which missing columns were proposed
    told: str = ""  # the reason for taking no page that was last posted
    failures: int = 0  # consecutive writes that were not done
    spared_until: datetime | None = None  # paused until then, after such a write


class QueueAssignment(MainTable, table=True):
    """A watch's claim on one page, from claiming it until the task's result is written back."""

    __tablename__ = "card_claim"
    __table_args__ = (
        sa.UniqueConstraint("page", "version", "action"),  # each version of a page is claimed once, across all watches
        sa.Index("ix_one_claim_a_card", "page", unique=True, sqlite_where=_NOT_ENDED, postgresql_where=_NOT_ENDED),
        sa.Index("ix_one_card_at_a_time", "watch", unique=True, sqlite_where=_NOT_ENDED, postgresql_where=_NOT_ENDED),
    )

    id: int | None = Field(default=None, primary_key=True)
    page: str
    version: str
    action: Literal["run", "recover"] = Field(sa_type=sa.String)
    watch: int = Field(index=True)
    run: int  # the task's `run`
    connection: str
    board: str  # the Notion database
    title: str = Field(sa_type=json_column(str))
    expires_at: datetime
    retries: int = 0  # before this claim

    stage: AssignmentStage = Field(default="claiming", sa_type=sa.String, index=True)
    changed_at: datetime
    ending: AssignmentOutcome | None = Field(default=None, sa_type=sa.String)
    cause: str = Field(default="", sa_type=json_column(str))
    result: list[str] = Field(default=[], sa_type=json_column(list[str]))  # the paragraphs that are still to be written

    drafts: int = 0  # the number of drafts sent to the gate
    awaited: bool = False  # whether it is waiting for the outcome of the last draft
    tries: int = 0  # attempts at the current write
    unsure: bool = False  # one of those attempts may have taken effect
    # For each tracking column, the values that Watchgate may have written. Any other value was written by a person.
    ours: dict[str, list[str]] = Field(default={}, sa_type=json_column(dict[str, list[str]]))
    # Actions for this page, also from earlier runs.
    acted: list[str] = Field(default=[], sa_type=json_column(list[str]))

    @property
    def label(self) -> str:
        return f"{self.watch}.{self.run}"

    @property
    def draft_key(self) -> str:
        return f"claim:{self.run}:{self.drafts}"


def wake_queue(db: Database, watch: int, now: datetime) -> None:
    """Make the queue's next step due, because its Notion database was just polled."""
    with db.write() as session:
        insert_new(session, NotionQueue(watch=watch, due_at=None))
        queue = session.get_one(NotionQueue, watch, with_for_update=True)
        queue.woken = True
        if not queue.lease:
            queue.due_at = now
