"""Heavy sources beside an ordinary one, through the real processes, each of which may have 1 GB of memory."""

import re
import resource

import pytest

from tests.support.shapes import SHAPES
from tests.support.team import running, shown
from tests.support.waiting import eventually
from worker.bounded import MEMORY

ENDLESS = 'select "' + "//*[count(" * 6 + "//*" + ") > 1]" * 6 + '"'

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]


@pytest.fixture
def team(tmp_path):
    with running(tmp_path) as team:
        for process in team.children().values():
            process.rlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
        yield team


def test_a_million_changed_numbers_are_told(team):
    room, shape = team.room(), SHAPES["JSON numbers"]
    for version in (0, 1):
        document = shape.document(shape.most, version)
        team.site.serve(room.path, document.body, headers=document.headers)
        room.send("check 1" if version else room.url)
        assert eventually(lambda kind="alert" if version else "notice": room.posted(kind), 250)
    [(detail,)] = team.sql("SELECT detail FROM watch_check WHERE outcome = 'changed'")
    assert int(re.sub(r"\D", "", detail)) > 1_000_000


def test_an_alert_does_not_wait_for_seven_pages_with_a_slow_xpath(team):
    room, slow = team.room(), team.room()
    room.watch_price()
    for number in range(7):
        slow.send(f"{team.site.serve(f'/slow/{number}', '<p>x</p>' * 500)} {ENDLESS}")
    eventually(lambda: sum(seen.path.startswith("/slow/") for seen in team.site.requests) == 7, 60)
    room.change(95)
    assert "95" in shown(room.nth("alert"))
    assert team.sql("SELECT DISTINCT watch_id FROM watch_check") == [(room.number,)]
