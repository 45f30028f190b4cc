"""Copying a database row by row, between any two kinds."""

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
    name: str
    file: str
    variable: str
    metadata: sa.MetaData
    migrations: Path
    open: Callable[[str], Database]
    url: Callable[[Settings], str]

    def open_migrated(self, url: str) -> AbstractContextManager[Database]:
        """Migrated, and so with all its tables."""
        return _closing_database(self.open(url))

    def open_unmigrated(self, url: str) -> AbstractContextManager[Database]:
        return _closing_database(Database(url))

    def revision(self, db: Database) -> str | None:
        """None if it has never been used as this store."""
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
                connection.scalar(sa.select(sa.exists().select_from(one))) for one in self.metadata.sorted_tables
            )

    def copy(self, source: Database, target: Database) -> None:
        """The source as of one moment, in place of all that the target held; whole or not at all."""
        with self.snapshot(source) as reading:
            self.copy_snapshot(reading, target)

    @contextmanager
    def snapshot(self, db: Database) -> Iterator[sa.Connection]:
        with db.engine.connect() as connection:
            connection.exec_driver_sql("BEGIN" if db.is_sqlite else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            connection.exec_driver_sql(f"SELECT * FROM {self.name}_version").all()  # the first read fixes the moment
            yield connection

    def copy_snapshot(self, reading: sa.Connection, target: Database) -> None:
        with target.write() as session:
            writing = session.connection()
            for table in reversed(self.metadata.sorted_tables):
                writing.execute(table.delete())
            for table in self.metadata.sorted_tables:
                # Typed values go across as the text that they are stored as, so that no byte of them changes.
                columns = (
                    sa.column(one.name, sa.Text() if isinstance(one.type, JsonColumn) else one.type) for one in table.c
                )
                plain = sa.table(table.name, *columns)
                for rows in reading.execute(sa.select(plain).execution_options(yield_per=2000)).mappings().partitions():
                    writing.execute(plain.insert(), [dict(row) for row in rows])
                if not target.is_sqlite and (counter := table.autoincrement_column) is not None:
                    sequence = sa.func.pg_get_serial_sequence(f'"{table.name}"', counter.name)
                    writing.execute(
                        sa.select(sa.func.setval(sequence, sa.func.coalesce(sa.func.max(counter), 0) + 1, False))
                    )


@contextmanager
def _closing_database(db: Database) -> Iterator[Database]:
    try:
        yield db
    except sa.exc.DBAPIError as error:
        raise UserError(f"The database {db} failed: {str(error.orig).splitlines()[0]}") from None
    finally:
        db.engine.dispose()


# The main database first: the gate's copy then knows every watch and draft that the other does.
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
