"""Describe the two databases, and copy either of them row by row between SQLite and PostgreSQL."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path

import sqlalchemy as sa

import gate.tables
import shared.tables.base
from shared.database import Database, JsonColumn, known_revisions, stored_revision
from shared.errors import UserError
from shared.settings import Settings


@dataclass(frozen=True)
class DatabaseSpec:
    """The names, schema and migrations of one of Watchgate's two databases."""

    name: str
    file: str
    variable: str  # the environment variable that sets its URL
    metadata: sa.MetaData
    migrations: Path
    open: Callable[[str], Database]
    url: Callable[[Settings], str]

    def open_migrated(self, url: str) -> AbstractContextManager[Database]:
        """Open the database and migrate it to the current revision."""
        return _closing_database(self.open(url))

    def open_unmigrated(self, url: str) -> AbstractContextManager[Database]:
        return _closing_database(Database(url))

    def revision(self, db: Database) -> str | None:
        """Return the stored schema revision, or None if `db` has never been used as this database."""
        with db.engine.connect() as connection:
            return stored_revision(connection, f"{self.name}_version")

    @property
    def known_revisions(self) -> list[str]:
        return known_revisions(self.migrations)

    def sqlite_file(self, settings: Settings) -> Path | None:
        url = sa.make_url(self.url(settings))
        return Path(url.database or "") if url.get_backend_name() == "sqlite" else None

    def is_empty(self, db: Database) -> bool:
        with db.engine.connect() as connection:
            return not any(
                connection.scalar(sa.select(sa.exists().select_from(table))) for table in self.metadata.sorted_tables
            )

    def copy(self, source: Database, target: Database) -> None:
        """Replace all of the target's rows with a snapshot of the source, in one transaction."""
        with self.snapshot(source) as source_connection:
            self.copy_snapshot(source_connection, target)

    @contextmanager
    def snapshot(self, db: Database) -> Iterator[sa.Connection]:
        with db.engine.connect() as connection:
            connection.exec_driver_sql("BEGIN" if db.is_sqlite else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            connection.exec_driver_sql(f"SELECT * FROM {self.name}_version").all()  # the first read starts the snapshot
            yield connection

    def copy_snapshot(self, source_connection: sa.Connection, target: Database) -> None:
        with target.write() as session:
            target_connection = session.connection()
            for table in reversed(self.metadata.sorted_tables):
                target_connection.execute(table.delete())
            for table in self.metadata.sorted_tables:
                # Copy JSON columns as raw text, so that not one byte of them changes.
                columns = (
                    sa.column(column.name, sa.Text() if isinstance(column.type, JsonColumn) else column.type)
                    for column in table.c
                )
                raw_table = sa.table(table.name, *columns)
                for rows in (
                    source_connection.execute(sa.select(raw_table).execution_options(yield_per=2000))
                    .mappings()
                    .partitions()
                ):
                    target_connection.execute(raw_table.insert(), [dict(row) for row in rows])
                if not target.is_sqlite and (id_column := table.autoincrement_column) is not None:
                    sequence = sa.func.pg_get_serial_sequence(f'"{table.name}"', id_column.name)
                    target_connection.execute(
                        sa.select(sa.func.setval(sequence, sa.func.coalesce(sa.func.max(id_column), 0) + 1, False))
                    )


@contextmanager
def _closing_database(db: Database) -> Iterator[Database]:
    try:
        yield db
    except sa.exc.DBAPIError as error:
        raise UserError(f"The database {db} failed: {str(error.orig).splitlines()[0]}") from None
    finally:
        db.engine.dispose()


# The main database comes first, so that the gate's snapshot has every watch and draft that the main one has.
DATABASES = (
    DatabaseSpec(
        "main",
        "watchgate.db",
        "WATCHGATE_DATABASE_URL",
        shared.tables.base.metadata,
        Path(shared.__path__[0]) / "migrations",
        shared.tables.open_main_database,
        lambda settings: settings.main_database,
    ),
    DatabaseSpec(
        "gate",
        "gate.db",
        "WATCHGATE_GATE_DATABASE_URL",
        gate.tables.metadata,
        Path(gate.__path__[0]) / "migrations",
        gate.tables.open_gate_database,
        lambda settings: settings.gate_database,
    ),
)
MAIN_DATABASE, GATE_DATABASE = DATABASES
