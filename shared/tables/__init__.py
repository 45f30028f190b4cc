"""The main database. The worker can write all of it, so nothing in it is taken as authority."""

from pathlib import Path

from shared.database import Database

# Importing a module adds its tables to `metadata`, which backups and the migration tool need to be complete.
from shared.tables import counters, digests, monitoring, notion_queue, queues, spending, tasks, watches  # noqa: F401


def open_main_database(url: str) -> Database:
    return Database(url).migrate(Path(__file__).parents[1] / "migrations", "main_version")
