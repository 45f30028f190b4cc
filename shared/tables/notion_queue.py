"""Claims on the cards of boards that are queues of tasks."""

from datetime import datetime
from typing import Literal

import sqlalchemy as sa
from sqlmodel import Field

from shared.database import Database, insert_new, json_column
from shared.tables.base import MainTable

AssignmentStage = Literal[
    "claiming",  # the claim is on its way to the board
    "claimed",
    "running",
    "reporting",  # the result is on its way to the card
    "closing",  # and so is the last status
    "settling",  # its task's proposals are being withdrawn
    "ended",
]
AssignmentOutcome = Literal[
    "complete",
    "failed",
    "released",  # for a retry
    "dropped",  # the card was moved away, or the watch let go of it
    "declined",  # the claim could not be written, so the card is passed over until it is edited
]

_NOT_ENDED = sa.text("stage != 'ended'")


class NotionQueue(MainTable, table=True):
    """One for each watch with `then run`. Its claims change only under its lease."""

    __tablename__ = "board_queue"

    watch: int = Field(primary_key=True, sa_column_kwargs={"autoincrement": False})
    due_at: datetime | None = Field(index=True)  # its next step, or when the lease on this one runs out
    lease: str | None = None
    woken: bool = False  # by a check, since the last step began
    allowed: int = 0  # the last version of its mandate under which it had the approvers' permission
    offered: str = ""  # the board for which missing columns were proposed
    told: str = ""  # why it takes no card
    failures: int = 0  # writes in a row that were not done
    spared_until: datetime | None = None  # after one of those


class QueueAssignment(MainTable, table=True):
    __tablename__ = "card_claim"
    __table_args__ = (
        sa.UniqueConstraint("page", "version", "action"),  # a card in one state is taken once, by any watch or worker
        sa.Index("ix_one_claim_a_card", "page", unique=True, sqlite_where=_NOT_ENDED, postgresql_where=_NOT_ENDED),
        sa.Index("ix_one_card_at_a_time", "watch", unique=True, sqlite_where=_NOT_ENDED, postgresql_where=_NOT_ENDED),
    )

    id: int | None = Field(default=None, primary_key=True)
    page: str
    version: str
    action: Literal["run", "recover"] = Field(sa_type=sa.String)
    watch: int = Field(index=True)
    run: int  # of its task
    connection: str
    board: str
    title: str = Field(sa_type=json_column(str))
    expires_at: datetime
    retries: int = 0  # before this claim

    stage: AssignmentStage = Field(default="claiming", sa_type=sa.String, index=True)
    changed_at: datetime
    ending: AssignmentOutcome | None = Field(default=None, sa_type=sa.String)
    cause: str = Field(default="", sa_type=json_column(str))
    result: list[str] = Field(default=[], sa_type=json_column(list[str]))  # the paragraphs that are still to be written

    drafts: int = 0
    awaited: bool = False  # the fate of the last of them is
    tries: int = 0  # of the write in hand
    unsure: bool = False  # one of those may have had its effect
    # By mirror column, what Watchgate may have put there. Anything else in it is a person's.
    ours: dict[str, list[str]] = Field(default={}, sa_type=json_column(dict[str, list[str]]))
    acted: list[str] = Field(default=[], sa_type=json_column(list[str]))  # for this card, also in its earlier runs

    @property
    def label(self) -> str:
        return f"{self.watch}.{self.run}"

    @property
    def draft_key(self) -> str:
        return f"claim:{self.run}:{self.drafts}"


def wake_queue(db: Database, watch: int, now: datetime) -> None:
    """Have a worker take the queue's next step, because its board was just polled."""
    with db.write() as session:
        insert_new(session, NotionQueue(watch=watch, due_at=None))
        queue = session.get_one(NotionQueue, watch, with_for_update=True)
        queue.woken, queue.due_at = True, queue.due_at if queue.lease else now
