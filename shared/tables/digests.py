"""Digests and quiet hours, by channel."""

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
    timetable: DigestSchedule | None = Field(
        default=None, sa_type=json_column(DigestSchedule)
    )  # none once it is turned off
    asked_at: datetime | None = Field(default=None, index=True)  # when somebody asked for the running period
    leased_until: datetime | None = None
    checks_asked_at: datetime | None = None  # since when the digest that is due has waited for its checks

    since: datetime | None = None  # the start of the running period
    # A change may be committed after a digest that its time belongs to. So each digest looks back to `closed`,
    # which lags behind `since`, and leaves out the changes that are `counted` already.
    closed: datetime | None = None
    counted: list[int] | None = Field(default=None, sa_type=json_column(list[int]))


class DigestMessage(QueueRow, MainTable, table=True):
    """A digest's message on its way to Slack, sealed by the bot so that the worker can neither read nor forge it."""

    __tablename__ = "digest_page"
    __table_args__ = queue_indexes("digest_page")

    channel: str = Field(index=True)
    sealed: str
    thread: str | None = None


class Uptime(MainTable, table=True):
    """A time in which a bot and a worker were both running."""

    __tablename__ = "uptime"

    since: datetime = Field(primary_key=True)
    until: datetime


class QuietHours(MainTable, table=True):
    __tablename__ = "quiet_hours"

    channel: str = Field(primary_key=True)
    hours: DailyHours = Field(sa_type=json_column(DailyHours))


def load_enabled_digest(db: Database, channel: str) -> DigestRow | None:
    """None if the channel has no digest, or it is turned off."""
    with db.read() as session:
        digest = session.get(DigestRow, channel)
    return digest if digest and digest.timetable else None
