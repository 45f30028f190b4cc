"""What the watchdog looks at, what it has noticed, and what it has yet to say."""

from datetime import datetime

from sqlmodel import Field

from shared.database import QueueRow, queue_indexes
from shared.tables.base import MainTable


class Incident(MainTable, table=True):
    """It is here from when it is reported until it is over, so that it is reported once, by one bot."""

    __tablename__ = "trouble"

    name: str = Field(primary_key=True)
    since: datetime


class IncidentReportRow(QueueRow, MainTable, table=True):
    """Like an outbox row, it holds neither our words nor a channel."""

    __tablename__ = "report"
    __table_args__ = queue_indexes("report")

    content: str


class Outage(MainTable, table=True):
    """A service that only the workers use, and that one of them could not reach just now."""

    __tablename__ = "outage"

    service: str = Field(primary_key=True)
    seen_at: datetime


class PairingRow(MainTable, table=True):
    """One row, which ties this database to the gate's. See `shared/jobs/pairing_check.py`."""

    __tablename__ = "pairing"

    id: int = Field(default=1, primary_key=True, sa_column_kwargs={"autoincrement": False})
    installation: str
    generation: int
    ledger_seq: int = 0
    ledger_hash: str = ""
