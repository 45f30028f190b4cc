"""Migrating `in digest` watches that the first release imported, if the bot has not run since."""

import sqlite3
from contextlib import closing
from datetime import UTC, datetime

import pytest
from sqlmodel import select

from bot.digests.schedules import DAILY, next_digest_at
from shared.tables import open_main_database
from shared.tables.digests import DigestRow, DigestSchedule
from shared.values import utcnow
from tests.stored.test_stored import unpack

WEEKLY = '{"schedule":{"kind":"calendar","cron":["0 9 * * 1"]},"zone":"UTC"}'
IMPORTED_AT, EARLIER, LATER = (datetime(2026, 11, day, 12, tzinfo=UTC) for day in (10, 5, 15))


def sqlite_time(time):
    return time and f"{time:%F %T.%f}"


def migrate(home, state="active", digest=None):
    """Put one stored watch `in digest` in C09. `digest` is that channel's timetable, `next_at` and `since`."""
    unpack("first", home)
    with closing(sqlite3.connect(home / "watchgate.db")) as db, db:
        db.execute("DELETE FROM digest")
        db.execute("UPDATE watch SET spec = json_set(spec, '$.digest', json('false'))")
        db.execute(
            "UPDATE watch SET spec = json_set(spec, '$.digest', json('true'), '$.zone', 'Asia/Tokyo'),"
            " channel = 'C09', state = ?, created_at = ? WHERE id = (SELECT min(id) FROM watch)",
            (state, sqlite_time(IMPORTED_AT)),
        )
        if digest:
            timetable, *times = digest
            db.execute(
                "INSERT INTO digest (channel, timetable, next_at, since) VALUES ('C09', ?, ?, ?)",
                (timetable, *map(sqlite_time, times)),
            )
    with open_main_database(f"sqlite:///{home / 'watchgate.db'}") as database, database.read() as session:
        return session.exec(select(DigestRow)).all()


@pytest.mark.parametrize(
    ("before", "since"),
    [
        pytest.param(None, IMPORTED_AT, id="never had one"),
        pytest.param((None, None, EARLIER), IMPORTED_AT, id="turned off before the import"),
        pytest.param((None, None, LATER), LATER, id="last sent after the import"),
        pytest.param((None, LATER, EARLIER), EARLIER, id="turned off with its last period open"),
    ],
)
def test_the_channel_gets_a_daily_digest(tmp_path, before, since):
    started = utcnow()
    [digest] = migrate(tmp_path, digest=before)
    assert digest.channel == "C09"
    assert digest.timetable == DigestSchedule(schedule=DAILY, zone="Asia/Tokyo")
    assert digest.next_at in [next_digest_at(digest.timetable, now) for now in (started, utcnow())]
    assert digest.since == since


def test_an_enabled_digest_is_left_alone(tmp_path):
    [digest] = migrate(tmp_path, digest=(WEEKLY, LATER, EARLIER))
    assert digest.timetable == DigestSchedule.model_validate_json(WEEKLY)
    assert digest.next_at == LATER


def test_an_ended_watch_gets_no_digest(tmp_path):
    assert migrate(tmp_path, state="ended") == []
