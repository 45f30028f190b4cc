"""Tables for each channel's digest and quiet hours."""

from datetime import datetime, time

from sqlmodel import Field

from shared.database import Database, QueueRow, json_column, queue_indexes
from shared.schedules import CalendarSchedule
from shared.tables.base import MainTable
from shared.values import Value
from shared.watches import TimeZoneName


class DigestSchedule(Value):
    schedule: CalendarSchedule
    zone: TimeZoneName


class DailyHours(Value):
    start: time
    end: time
    zone: TimeZoneName


class DigestRow(MainTable, table=True):
    __tablename__ = "digest"

    channel: str = Field(primary_key=True)
    next_at: datetime | None = Field(index=True)
    # None after the digest is turned off.
    timetable: DigestSchedule | None = Field(default=None, sa_type=json_column(DigestSchedule))
    asked_at: datetime | None = Field(default=None, index=True)  # when somebody asked for the digest early
    leased_until: datetime | None = None
    checks_asked_at: datetime | None = None  # since when the due digest has been waiting for its checks

    since: datetime | None = None  # the start of the current period
    # A change may be committed after the digest that covers its time was built. So each digest looks back to `closed`,
    # which lags behind `since`, and skips the changes that are already in `counted`.
    closed: datetime | None = None
    counted: list[int] | None = Field(default=None, sa_type=json_column(list[int]))


class DigestMessage(QueueRow, MainTable, table=True):
    """A digest message queued for Slack. The bot seals it, so that the worker can neither read nor forge it."""

    __tablename__ = "digest_page"
    __table_args__ = queue_indexes("digest_page")

    channel: str = Field(index=True)
    sealed: str
    thread: str | None = None


class Uptime(MainTable, table=True):
    """A period in which both a bot and a worker were running."""

    __tablename__ = "uptime"

    since: datetime = Field(primary_key=True)
    until: datetime


class QuietHours(MainTable, table=True):
    __tablename__ = "quiet_hours"

    channel: str = Field(primary_key=True)
    hours: DailyHours = Field(sa_type=json_column(DailyHours))


def load_enabled_digest(db: Database, channel: str) -> DigestRow | None:
    """Return the channel's digest, or None if it has none or it is turned off."""
    with db.read() as session:
        digest = session.get(DigestRow, channel)
    return digest if digest and digest.timetable else None
