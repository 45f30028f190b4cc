"""Digests and quiet hours, by channel."""

from datetime import datetime, time

from sqlmodel import Field

from shared.database import typed
from shared.queues import Queued, queue_indexes
from shared.schedules import Calendar
from shared.tables.base import Table
from shared.values import Value
from shared.watches import Zone


class Timetable(Value):
    schedule: Calendar
    zone: Zone


class Hours(Value):
    start: time
    end: time
    zone: Zone


class Digest(Table, table=True):
    __tablename__ = "digest"

    channel: str = Field(primary_key=True)
    next_at: datetime | None = Field(index=True)
    timetable: Timetable | None = Field(default=None, sa_type=typed(Timetable))  # none once it is turned off
    asked_at: datetime | None = Field(default=None, index=True)  # when somebody asked for the running period
    leased_until: datetime | None = None
    checks_asked_at: datetime | None = None  # since when the digest that is due has waited for its checks

    since: datetime | None = None  # the start of the running period
    # A change may be committed after a digest that its time belongs to. So each digest looks back to `closed`,
    # which lags behind `since`, and leaves out the changes that are `counted` already.
    closed: datetime | None = None
    counted: list[int] | None = Field(default=None, sa_type=typed(list[int]))


class DigestPage(Queued, Table, table=True):
    """A digest's message on its way to Slack, sealed by the bot so that the worker can neither read nor forge it."""

    __tablename__ = "digest_page"
    __table_args__ = queue_indexes("digest_page")

    channel: str = Field(index=True)
    sealed: str
    thread: str | None = None


class Uptime(Table, table=True):
    """A time in which a bot and a worker were both running."""

    __tablename__ = "uptime"

    since: datetime = Field(primary_key=True)
    until: datetime


class QuietHours(Table, table=True):
    __tablename__ = "quiet_hours"

    channel: str = Field(primary_key=True)
    hours: Hours = Field(sa_type=typed(Hours))
