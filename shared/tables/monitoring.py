"""Tables for monitoring: incidents and their reports, outages, and the pairing with the gate's database."""

from datetime import datetime

from sqlmodel import Field

from shared.database import QueueRow, queue_indexes
from shared.tables.base import MainTable


class Incident(MainTable, table=True):
    """An incident that was reported and is not over. The row ensures that only one bot reports it, and only once."""

    __tablename__ = "trouble"

    name: str = Field(primary_key=True)
    since: datetime


class IncidentReportRow(QueueRow, MainTable, table=True):
    """An incident report queued for Slack. Like an outbox row, it holds only data, and no wording or channel."""

    __tablename__ = "report"
    __table_args__ = queue_indexes("report")

    content: str


class Outage(MainTable, table=True):
    """A service that only the workers use, and when one of them last failed to reach it."""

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
