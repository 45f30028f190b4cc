"""The main database. The worker can write all of it, so nothing in it is taken as authority."""

from pathlib import Path

from shared.database import Database
from shared.tables import boards, calls, counters, digests, hooks, task_messages, tasks, troubles
from shared.tables.base import metadata
from shared.tables.judging import CachedVerdict, MemoryRow
from shared.tables.queues import GateRequestRow, Heartbeat, Inbox, LlmJob, Outbox
from shared.tables.watches import (
    UNJUDGED_OUTCOMES,
    ChangeOutcome,
    ChangeRow,
    CheckOutcome,
    CheckRow,
    ConnectionState,
    ItemRow,
    Watch,
)

__all__ = [
    "UNJUDGED_OUTCOMES",
    "CachedVerdict",
    "ChangeOutcome",
    "ChangeRow",
    "CheckOutcome",
    "CheckRow",
    "ConnectionState",
    "GateRequestRow",
    "Heartbeat",
    "Inbox",
    "ItemRow",
    "LlmJob",
    "MemoryRow",
    "Outbox",
    "Watch",
    "boards",
    "calls",
    "counters",
    "digests",
    "hooks",
    "metadata",
    "open_main_database",
    "task_messages",
    "tasks",
    "troubles",
]


def open_main_database(url: str) -> Database:
    return Database(url).migrate(Path(__file__).parents[1] / "migrations", "main_version")
