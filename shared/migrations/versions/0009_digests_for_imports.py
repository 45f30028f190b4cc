"""Set up a daily digest in each channel that has a watch with `in digest` but no digest.

The first release's import left this to the bot, which may not have run since.
"""

import json
from datetime import UTC, datetime, time, timedelta
from zoneinfo import ZoneInfo

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"

TIME = sa.DateTime(timezone=True)
WATCH = sa.table("watch", *map(sa.column, ("id", "channel", "state", "spec")), sa.column("created_at", TIME))
DIGEST = sa.table(
    "digest",
    *map(sa.column, ("channel", "timetable")),
    *(sa.column(name, TIME) for name in ("next_at", "since", "closed", "checks_asked_at")),
)


def upgrade() -> None:
    connection = op.get_bind()
    enabled = sa.select(DIGEST.c.channel).where(DIGEST.c.timetable.is_not(None))
    watches = sa.select(WATCH).where(WATCH.c.state != "ended", WATCH.c.channel.not_in(enabled)).order_by(WATCH.c.id)
    first_by_channel: dict[str, tuple[str, datetime]] = {}
    for watch in connection.execute(watches).all():
        if (spec := json.loads(watch.spec)).get("digest"):
            first_by_channel.setdefault(watch.channel, (spec["zone"], watch.created_at))
    for channel, (zone, since) in first_by_channel.items():
        _enable_digest(connection, channel, zone, since)


def _enable_digest(connection: sa.Connection, channel: str, zone: str, since: datetime) -> None:
    timetable = json.dumps({"schedule": {"kind": "calendar", "cron": ["0 9 * * *"]}, "zone": zone})
    values = {"timetable": timetable, "next_at": _next_nine_oclock(ZoneInfo(zone)), "checks_asked_at": None}
    disabled = connection.execute(sa.select(DIGEST).where(DIGEST.c.channel == channel)).first()
    if disabled is None:
        connection.execute(sa.insert(DIGEST).values(channel=channel, since=since, closed=since, **values))
        return
    if disabled.next_at is None:  # otherwise its last period is still open, and continues
        values["since"] = values["closed"] = max(since, disabled.since or since)
    connection.execute(sa.update(DIGEST).where(DIGEST.c.channel == channel).values(values))


def _next_nine_oclock(zone: ZoneInfo) -> datetime:
    now = datetime.now(zone)
    day = now.date() if now.hour < 9 else now.date() + timedelta(days=1)
    return datetime.combine(day, time(9), zone).astimezone(UTC)
