"""Direct access to both databases, so that import and export work whether or not Watchgate is running."""

from collections.abc import Iterator
from contextlib import contextmanager

import sqlalchemy as sa
from sqlmodel import Session, col, func, select

from gate.tables import LedgerHead, MandateRow, open_gate_database
from shared.database import Database
from shared.errors import UserError
from shared.protocol.mandates import Mandate
from shared.settings import Settings
from shared.tables import open_main_database
from shared.tables.watches import Watch

_ADVICE = "Run this with the gate's WATCHGATE_HOME, and with the database URLs that Watchgate runs with."


class DatabasePair:
    def __init__(self, settings: Settings) -> None:
        """Open both databases. Raise if they do not match, since new watches in them would never be checked."""
        self.gate = open_gate_database(settings.gate_database)
        with self.gate.read() as session:
            self.gate_has_run = session.get(LedgerHead, 1) is not None
            had_mandates = _max_id(session, MandateRow)
        if had_mandates and not (settings.database_url or (settings.home / "watchgate.db").exists()):
            raise UserError(f"The gate knows watches, but {settings.home} does not hold the main database. {_ADVICE}")
        self.main = open_main_database(settings.main_database)
        with self.main.read() as main_session, self.gate.read() as gate_session:
            # Read the watches first: a mandate is created before its watch, so the gate is never behind.
            if _max_id(main_session, Watch) > _max_id(gate_session, MandateRow):
                raise UserError(f"The main database has watches that {self.gate} does not know. {_ADVICE}")

    def watch_states(self) -> dict[int, str]:
        with self.main.read() as session:
            return dict(session.exec(select(Watch.id, col(Watch.state))).all())

    def load_watches(self) -> dict[int, Watch]:
        with self.main.read() as session:
            return {watch.id: watch for watch in session.exec(select(Watch))}

    def active_mandates(self) -> list[Mandate]:
        with self.gate.read() as session:
            active = select(MandateRow).where(col(MandateRow.active)).order_by(col(MandateRow.id))
            return [row.to_mandate() for row in session.exec(active)]


@contextmanager
def open_databases(settings: Settings, needs_signing_key: bool) -> Iterator[DatabasePair]:
    if not (needs_signing_key or settings.gate_database_url or (settings.home / "gate.db").exists()):
        raise UserError(f"{settings.home} does not hold the gate's database. {_ADVICE}")
    try:
        databases = DatabasePair(settings)
        try:
            # A gate stops writing when it finds its ledger signed with a key that it does not know.
            if needs_signing_key and databases.gate_has_run and not settings.signing_key_file.exists():
                raise UserError(f"{settings.home} does not hold the gate's key. {_ADVICE}")
            yield databases
        finally:
            databases.gate.engine.dispose()
            databases.main.engine.dispose()
    except sa.exc.DBAPIError as error:
        raise UserError(
            f"The database failed: {str(error.orig).splitlines()[0]}. It is safe to run this again."
        ) from None


class SingleTransaction(Database):
    """A database whose writes all join one open transaction, because a commit for each row would be slow."""

    def __init__(self, session: Session) -> None:
        self._session = session

    @contextmanager
    def write(self, lock: str | None = None) -> Iterator[Session]:
        yield self._session


def _max_id(session: Session, table: type[Watch | MandateRow]) -> int:
    return session.exec(select(func.max(table.id))).one() or 0
