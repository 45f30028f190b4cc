"""The main database's tables. The worker can write to all of them, so nothing in them is trusted as authorisation."""

from pathlib import Path

from shared.database import Database

# Importing a module adds its tables to `metadata`, which backups and the migration tool need to be complete.
from shared.tables import counters, digests, monitoring, notion_queue, queues, spending, tasks, watches  # noqa: F401


def open_main_database(url: str) -> Database:
    return Database(url).migrate(Path(__file__).parents[1] / "migrations", "main_version")
