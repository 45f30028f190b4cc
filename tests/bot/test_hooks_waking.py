"""What a delivery does to the database, and when a woken watch is checked."""

import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

import pytest
from sqlmodel import select

from shared.tables import ConnectionState, Watch
from shared.tables.hooks import Hook
from tests.support.hooks import BOARD, CARD, ISSUE, SECRETS, START, opened
from tests.support.servers import program
from tests.support.team import assembled, shown
from worker.cursor import Cursor

HOUR = 3600
PORTAL = "portal.example using portal"


@pytest.fixture
def door(storage, tmp_path, monkeypatch):
    with opened(storage, tmp_path, monkeypatch) as door:
        yield door


def after(seconds):
    return START + timedelta(seconds=seconds)


def test_each_watch_is_woken_as_soon_as_it_may_be(door):
    untouched = (HOUR, None, None)
    expected = {
        door.watch(): (2, 2, 0),
        door.watch('https://PORTAL.example:443/a using "Portal" adaptive'): (2, 2, 0),
        door.watch(ago=5): (10, 10, 0),
        door.watch(f'{PORTAL} if "it matters"', ago=100): (500, 500, 0),
        door.watch(f'{PORTAL} if "it matters"', ago=700): (2, 2, 0),
        door.watch(due_at=after(1)): (1, 2, 0),
        door.watch(lease="held", due_at=after(90)): (90, 15, 0),
        door.watch(f'{PORTAL} if "it matters"', ago=700, lease="held", due_at=after(90)): (90, 600, 0),
        door.watch(state="paused"): untouched,
        door.watch(state="ended", due_at=None): (None, None, None),
        door.watch(f"{PORTAL} every weekday at 9am"): untouched,
        door.watch(failures=1): untouched,
        door.watch("portal.example"): untouched,
        door.watch("portal.example using plain"): untouched,
        door.watch("mail:support using support"): untouched,
    }
    assert door.knock().status_code == 200
    assert {id_: door.times(id_) for id_ in expected} == expected


def test_a_burst_neither_adds_checks_nor_puts_one_off(door):
    plain, judged = door.watch(), door.watch(f'{PORTAL} if "it matters"', ago=0)
    for second in range(5):
        door.now = after(second)
        door.knock(f"m{second}")
    assert (door.times(plain), door.times(judged)) == ((2, 2, 4), (600, 600, 4))


def test_a_connection_that_must_wait_is_not_read_sooner(door):
    site, mailbox = door.watch(), door.watch("mail:support using support")
    with door.db.write() as session:
        session.add(ConnectionState(name="portal", refused_at=START))
        session.add(ConnectionState(name="support", free_at=after(120)))
    door.knock(name="portal"), door.knock(name="support")
    assert (door.times(site), door.times(mailbox)) == ((HOUR, None, None), (120, 120, 0))


def test_a_replay_wakes_nothing_and_is_forgotten_after_a_week(door):
    def send(attempt):
        event = "page.created", CARD, {"parent": {"id": BOARD, "type": "database"}}
        answers = door.github(ISSUE, str(attempt)), door.notion(*event, attempt_number=attempt), door.knock()
        return {answer.json()["detail"] for answer in answers}

    assert send(1) == {"Received."}
    door.watch(), door.watch("github:acme/proxy issues using github"), door.watch(f"notion.so/{BOARD} using notion")
    door.now += timedelta(days=1)
    door.restart()
    door.receiver.forget()
    assert (send(2), door.woken(), len(door.rows(Hook))) == ({"Received before, and ignored."}, [], 3)
    door.now += timedelta(days=6, seconds=1)
    door.receiver.forget()
    assert door.rows(Hook) == []


def test_of_copies_that_come_together_one_counts(door):
    door.watch(), door.watch()
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda n: door.receiver.receive("portal", door.signed(f"m{n % 2}"), b"{}"), range(8)))
    assert sorted(answers) == [(200, "Received before, and ignored.")] * 6 + [(200, "Received.")] * 2
    assert door.woken() == [1, 2]


def test_the_manuals_shell_example_wakes_a_watch(tmp_path):
    program("curl"), program("openssl")
    example = re.search(r"(?s)```sh\n(.*?)```", (Path(__file__).parents[2] / "docs/webhooks.md").read_text("utf-8"))[1]
    with assembled(tmp_path, socket_mode=True) as team:
        with (tmp_path / "watchgate.toml").open("a") as file:
            file.write(f'[connections.portal]\nkind = "http"\nurl = "{team.site.url()}"\nusers = "everyone"\n')
            file.write('hook_secret_env = "HOOK_SECRET"\n')
        team.env["HOOK_SECRET"] = SECRETS["ANY"]
        team.start()
        room = team.room()
        room.watch_price("using portal every 6h")
        team.sql("UPDATE watch_check SET at = '2020-01-01 00:00:00'")  # so that it has had its rest
        room.price(95)
        env = team.env | {"HOOK_URL": f"http://127.0.0.1:{team.port}/hooks/portal", "no_proxy": "*"}
        sent = subprocess.run(["sh", "-e", "-c", example], env=env, capture_output=True, text=True, timeout=30)
        assert (sent.returncode, sent.stdout, sent.stderr) == (0, '{"detail":"Received."}', "")
        assert "95" in shown(room.nth("alert"))
        assert [name for name, child in team.children().items() if "HOOK_SECRET" in child.environ()] == ["bot"]
        assert SECRETS["ANY"] not in team.log()


def test_a_woken_watch_does_not_believe_a_304(door):
    door.watch(cursor=Cursor(etag='"same"').model_dump_json())
    door.knock()
    with door.db.read() as session:
        assert not Cursor.model_validate_json(session.exec(select(Watch.cursor)).one()).conditional
