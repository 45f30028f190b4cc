"""The two databases, worked on directly, so that it does not matter whether Watchgate is running."""

from collections.abc import Iterator
from contextlib import contextmanager

import sqlalchemy as sa
from sqlmodel import Session, col, func, select

from gate.tables import Head, MandateRow, open_gate_database
from shared.database import Database
from shared.errors import Problem
from shared.mandates import Mandate
from shared.settings import Settings
from shared.tables import Watch, open_main_database

_ADVICE = "Run this with the gate's WATCHGATE_HOME, and with the database URLs that Watchgate runs with."


class Records:
    def __init__(self, settings: Settings) -> None:
        """Refuses databases that do not belong together: watches made in them would never be checked."""
        self.gate = open_gate_database(settings.gate_database)
        with self.gate.read() as session:
            self.gate_has_run = session.get(Head, 1) is not None
            had_mandates = _last(session, MandateRow)
        if had_mandates and not (settings.database_url or (settings.home / "watchgate.db").exists()):
            raise Problem(f"The gate knows watches, but {settings.home} does not hold the main database. {_ADVICE}")
        self.main = open_main_database(settings.main_database)
        with self.main.read() as rows, self.gate.read() as mandates:
            if _last(rows, Watch) > _last(mandates, MandateRow):  # in this order, since a mandate comes before its row
                raise Problem(f"The main database has watches that {self.gate} does not know. {_ADVICE}")

    def states(self) -> dict[int, str]:
        with self.main.read() as session:
            return dict(session.exec(select(Watch.id, col(Watch.state))).all())

    def watches(self) -> dict[int, Watch]:
        with self.main.read() as session:
            return {watch.id: watch for watch in session.exec(select(Watch))}

    def mandates(self) -> list[Mandate]:
        with self.gate.read() as session:
            active = select(MandateRow).where(col(MandateRow.active)).order_by(col(MandateRow.id))
            return [row.view() for row in session.exec(active)]


@contextmanager
def opened(settings: Settings, to_sign: bool) -> Iterator[Records]:
    if not (to_sign or settings.gate_database_url or (settings.home / "gate.db").exists()):
        raise Problem(f"{settings.home} does not hold the gate's database. {_ADVICE}")
    try:
        records = Records(settings)
        try:
            # A gate stops writing when it finds its ledger signed with a key that it does not know.
            if to_sign and records.gate_has_run and not settings.signing_key.exists():
                raise Problem(f"{settings.home} does not hold the gate's key. {_ADVICE}")
            yield records
        finally:
            records.gate.engine.dispose()
            records.main.engine.dispose()
    except sa.exc.DBAPIError as error:
        raise Problem(
            f"The database failed: {str(error.orig).splitlines()[0]}. It is safe to run this again."
        ) from None


class Batch(Database):
    """A database whose writes all join one transaction. Waiting for the disk after each row would be slow."""

    def __init__(self, session: Session) -> None:
        self._session = session

    @contextmanager
    def write(self, alone: str | None = None) -> Iterator[Session]:
        yield self._session


def _last(session: Session, table: type[Watch | MandateRow]) -> int:
    return session.exec(select(func.max(table.id))).one() or 0
