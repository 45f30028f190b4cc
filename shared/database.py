"""Open, migrate and write a database in the same way on SQLite and PostgreSQL, and classify its failures."""

import sqlite3
import threading
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Any, Literal, TypeVar

import sqlalchemy as sa
from pydantic import TypeAdapter
from sqlalchemy.dialects import postgresql, sqlite
from sqlmodel import Field, Session, SQLModel

from shared.errors import UserError
from shared.logs import log

T = TypeVar("T")

# Failures of a whole database, as opposed to one statement. "away" means unreachable.
StorageFault = Literal["away", "full", "read-only", "locked", "damaged"]

# Each completes the sentence "The database …". They name no path or host, so they are safe to show in Slack.
FAULT_DESCRIPTIONS: dict[StorageFault, str] = {
    "away": "is unreachable",
    "full": "cannot be written, because its disk is full or failing",
    "read-only": "is read-only",
    "locked": "is kept locked by another program",
    "damaged": "is damaged",
}

_SQLITE_FAULTS: dict[int, StorageFault] = {
    sqlite3.SQLITE_BUSY: "locked",
    sqlite3.SQLITE_READONLY: "read-only",
    sqlite3.SQLITE_IOERR: "full",  # also reported for a quota or a file size limit
    sqlite3.SQLITE_FULL: "full",
    sqlite3.SQLITE_CANTOPEN: "away",
    sqlite3.SQLITE_CORRUPT: "damaged",
    sqlite3.SQLITE_NOTADB: "damaged",
}
# Keyed by a prefix of the SQLSTATE code.
_POSTGRES_FAULTS: dict[str, StorageFault] = {
    "08": "away",
    "57P": "away",
    "25006": "read-only",
    "42501": "read-only",  # the user has lost the privilege
    "53100": "full",
    "58": "full",
    "XX001": "damaged",
    "XX002": "damaged",
}
MIN_SQLITE_VERSION = (3, 35)  # for RETURNING
MAX_WAL_BYTES = 4 * 1024 * 1024  # above this size, SQLite's write-ahead log is checkpointed
PROBE_BYTES = 256 * 1024  # about what one batch of checks stores

# A process that stalls inside a transaction must not keep its locks for ever. The limit is set per transaction, since a
# pooler such as PgBouncer refuses start-up options and shares each session between clients.
_LIMIT_IDLE_TIME = sa.func.set_config("idle_in_transaction_session_timeout", "30s", True)
_BEGIN = sa.select(_LIMIT_IDLE_TIME)
_BEGIN_WITH_LOCK = sa.select(_LIMIT_IDLE_TIME, sa.func.pg_advisory_xact_lock(sa.bindparam("lock", type_=sa.BigInteger)))


def classify_fault(error: sa.exc.DBAPIError) -> StorageFault | None:
    """Return the kind of failure, or None if the error affects only its own transaction, as a deadlock does."""
    if code := getattr(error.orig, "sqlite_errorcode", None):
        return _SQLITE_FAULTS.get(code & 0xFF)
    if state := getattr(error.orig, "sqlstate", None):
        return next((fault for start, fault in _POSTGRES_FAULTS.items() if state.startswith(start)), None)
    return "away" if isinstance(error, sa.exc.OperationalError) else None


def explain_fault(error: Exception) -> str | None:
    """Return a message for the operator if the error is a database failure, otherwise None."""
    if isinstance(error, sa.exc.DBAPIError) and (fault := classify_fault(error)):
        return f"A database {FAULT_DESCRIPTIONS[fault]} ({str(error.orig).splitlines()[0]}). Run `watchgate doctor`."
    return None


class JsonColumn(sa.TypeDecorator[Any]):
    """A typed value stored as JSON text. JSON's escapes also let PostgreSQL hold any character, including NUL."""

    impl = sa.Text
    cache_ok = True

    def __init__(self, kind: Any) -> None:
        super().__init__()
        self.kind = kind
        self._adapter = TypeAdapter(kind)

    def process_bind_param(self, value: Any, dialect: sa.Dialect) -> str | None:
        return None if value is None else self._adapter.dump_json(value).decode()

    def process_result_value(self, value: str | None, dialect: sa.Dialect) -> Any:
        return None if value is None else self._adapter.validate_json(value)


def json_column(kind: Any) -> Any:
    """Return a `JsonColumn` typed as `Any`, since `Field(sa_type=...)` is annotated to accept only classes."""
    return JsonColumn(kind)


def partial_index(name: str, *columns: str, where: str) -> sa.Index:
    return sa.Index(name, *columns, sqlite_where=sa.text(where), postgresql_where=sa.text(where))


class QueueRow(SQLModel):
    """The columns of a table that `shared.jobs.queue` works on."""

    id: int | None = Field(default=None, primary_key=True)
    key: str = Field(unique=True)  # prevents the same work from being queued twice
    lane: str  # rows in one lane are processed in order
    created_at: datetime
    due_at: datetime | None = Field(index=True)  # None once finished; a lease moves it into the future
    lease: str | None = None
    failures: int = 0
    error: str = ""
    unsure: bool = False  # an earlier attempt may already have taken effect


def queue_indexes(table: str) -> tuple[sa.Index]:
    return (partial_index(f"ix_{table}_lane", "lane", "id", where="due_at IS NOT NULL"),)


class Database:
    def __init__(self, url: str) -> None:
        parsed_url = sa.make_url(url)
        self.is_sqlite = parsed_url.get_backend_name() == "sqlite"
        self.fault: StorageFault | None = None  # why a write failed; cleared only when `probe_write` succeeds
        self.engine = _sqlite_engine(parsed_url) if self.is_sqlite else _postgres_engine(parsed_url)
        self._wal = Path(f"{parsed_url.database}-wal")
        # SQLite's writers wait for each other by polling. Within one process, a lock is faster.
        self._write_lock: AbstractContextManager[Any] = threading.Lock() if self.is_sqlite else nullcontext()

    def __enter__(self) -> "Database":
        return self

    def __exit__(self, *_: object) -> None:
        """Close all connections. SQLite then checkpoints its write-ahead log and removes it."""
        self.engine.dispose()

    def read(self) -> Session:
        return Session(self.engine, expire_on_commit=False)

    def has_rows(self, query: sa.Executable, **values: object) -> bool:
        """Return whether the query finds a row. With a prebuilt query, this is much cheaper to poll than a session."""
        with self.engine.connect() as connection:
            return connection.execute(query, values).first() is not None

    def any_due(self, column: Any, now: datetime) -> bool:
        return self.has_rows(first_due_query(column), now=now)

    @contextmanager
    def write(self, lock: str | None = None) -> Iterator[Session]:
        """Run a write transaction. Those with the same `lock` name never overlap, and on SQLite none ever do."""
        with self._write_lock:
            try:
                with self.read() as session, session.begin():
                    self._begin(session.connection(), lock)
                    yield session
            except sa.exc.DBAPIError as error:
                self.fault = classify_fault(error) or self.fault
                raise
            finally:
                if self.is_sqlite:
                    self._checkpoint()

    def probe_write(self) -> None:
        """Raise unless a write of realistic size succeeds. On a full disk, a small update often still works."""
        rows = [{"filler": "x" * 1024}] * (PROBE_BYTES // 1024)  # PostgreSQL would compress longer values
        with self.write(lock="probe") as session:
            connection = session.connection()
            connection.exec_driver_sql("CREATE TABLE write_probe (filler TEXT)")
            connection.execute(sa.table("write_probe", sa.column("filler", sa.Text)).insert().values(rows))
            connection.exec_driver_sql("DROP TABLE write_probe")
        self.fault = None

    def _begin(self, connection: sa.Connection, lock: str | None) -> None:
        if self.is_sqlite:  # unless it locks first, a transaction that reads and then writes can lose updates
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        elif lock:
            connection.execute(_BEGIN_WITH_LOCK, {"lock": zlib.crc32(lock.encode())})
        else:
            connection.execute(_BEGIN)

    def _checkpoint(self) -> None:
        """Copy a long write-ahead log into the database, while another connection holds the write lock.

        Before 3.51.3, SQLite can corrupt a database if one connection commits while another runs a checkpoint (the
        "WAL-reset bug"). Its automatic checkpoints run without the write lock, so they are switched off.
        """
        with suppress(OSError, sa.exc.DBAPIError):  # the log stays valid, and the next write tries again
            if self._wal.stat().st_size > MAX_WAL_BYTES:
                with self.engine.connect() as locker, self.engine.connect() as copier:
                    locker.exec_driver_sql("BEGIN IMMEDIATE")
                    copier.exec_driver_sql("PRAGMA wal_checkpoint(PASSIVE)").all()

    def migrate(self, migrations: Path, version_table: str) -> "Database":
        """Bring the schema up to date, under a lock."""
        try:
            while not self._try_migrate(migrations, version_table):
                time.sleep(1)
        except sa.exc.DatabaseError as error:
            raise UserError(f"Cannot open the database {self}: {str(error.orig).splitlines()[0]}") from None
        return self

    def _try_migrate(self, migrations: Path, version_table: str) -> bool:
        """Migrate, or return False if another process has SQLite locked, as it does during a long migration."""
        known = known_revisions(migrations)
        try:
            with self.write(lock="migration") as session:
                connection = session.connection()
                stored = stored_revision(connection, version_table)
                if stored is not None and stored not in known:
                    raise UserError(f"The database {self} was written by a newer Watchgate. Upgrade this one.")
                if stored != known[-1]:
                    _upgrade(connection, migrations, version_table)
        except sa.exc.OperationalError as error:
            if getattr(error.orig, "sqlite_errorcode", None) != sqlite3.SQLITE_BUSY:
                raise
            log.warning("waiting for another process to unlock the database", database=str(self))
            return False
        return True

    def __str__(self) -> str:
        return self.engine.url.set(query={}).render_as_string(hide_password=True)


def known_revisions(migrations: Path) -> list[str]:
    """Return the revision ids in order. Each migration's file name starts with its id."""
    return sorted(file.name.partition("_")[0] for file in (migrations / "versions").glob("[0-9]*.py"))


def stored_revision(connection: sa.Connection, version_table: str) -> str | None:
    stored = sa.select(sa.column("version_num", sa.String)).select_from(sa.table(version_table))
    return connection.scalar(stored) if sa.inspect(connection).has_table(version_table) else None


def insert_new(session: Session, *rows: SQLModel) -> int:
    """Insert rows into one table, skipping those whose unique key exists. Return the number inserted."""
    if not rows:
        return 0
    table = sa.inspect(type(rows[0]), raiseerr=True).local_table
    names = [
        column.name for column in table.columns if not (column.primary_key and getattr(rows[0], column.name) is None)
    ]
    values = [{name: getattr(row, name) for name in names} for row in rows]
    return len(
        session.connection().execute(_insert_new_statement(table, session.get_bind().dialect.name), values).all()
    )


@cache
def _insert_new_statement(table: sa.Table, dialect: str) -> sa.Executable:
    insert = sqlite.insert if dialect == "sqlite" else postgresql.insert
    return insert(table).on_conflict_do_nothing().returning(*table.primary_key)


@cache
def first_due_query(column: Any) -> sa.Select[Any]:
    return sa.select(column).where(column <= sa.bindparam("now")).order_by(column).limit(1)


def _postgres_engine(url: sa.URL) -> sa.Engine:
    # These make a query fail within half a minute if the server vanishes. Values in the URL take precedence.
    defaults = {"connect_timeout": "5", "keepalives_idle": "10", "tcp_user_timeout": "30000"}
    return sa.create_engine(
        url.set(drivername="postgresql+psycopg", query={**defaults, **url.query}),
        connect_args={"prepare_threshold": None},  # behind a pooler, the next transaction may run in another session
        pool_size=12,
        max_overflow=3,
        pool_pre_ping=True,
        hide_parameters=True,
    )


def _sqlite_engine(url: sa.URL) -> sa.Engine:
    if sqlite3.sqlite_version_info < MIN_SQLITE_VERSION:
        raise UserError(
            f"This Python has SQLite {sqlite3.sqlite_version}, and Watchgate needs 3.35 or later. "
            "Install a newer Python, or use PostgreSQL."
        )
    file = Path(url.database or "")
    file.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    if not file.exists():
        file.touch(mode=0o600)
    engine = sa.create_engine(url, connect_args={"timeout": 10}, max_overflow=-1, hide_parameters=True)
    sa.event.listen(engine, "connect", _prepare_sqlite)
    return engine


def _prepare_sqlite(connection: sqlite3.Connection, _: object) -> None:
    connection.isolation_level = None
    for _attempt in range(50):  # switching to WAL ignores the busy timeout if another process is switching too
        try:
            connection.execute("PRAGMA journal_mode=WAL")
            break
        except sqlite3.OperationalError:
            time.sleep(0.1)
    connection.execute("PRAGMA wal_autocheckpoint=0")  # see Database._checkpoint
    connection.execute(f"PRAGMA journal_size_limit={MAX_WAL_BYTES}")
    connection.execute("PRAGMA synchronous=FULL")
    connection.execute("PRAGMA foreign_keys=ON")


def _upgrade(connection: sa.Connection, migrations: Path, version_table: str) -> None:
    from alembic import command  # slow to import, and needed only on the first run and after an upgrade
    from alembic.config import Config

    config = Config(attributes={"connection": connection, "version_table": version_table})
    config.set_main_option("script_location", str(Path(__file__).parent / "migrations").replace("%", "%%"))
    config.set_main_option("path_separator", "newline")
    config.set_main_option("version_locations", str(migrations / "versions").replace("%", "%%"))
    command.upgrade(config, "head")


def chunked(items: Iterable[T], size: int = 500) -> list[list[T]]:
    """Split items, such as ids, into chunks that fit SQL's parameter limit."""
    item_list = list(items)
    return [item_list[start : start + size] for start in range(0, len(item_list), size)]
