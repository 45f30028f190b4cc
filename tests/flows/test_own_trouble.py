"""Watchgate's own outages, through the real processes."""

import resource

import psutil

from tests.support.desk import APPROVER
from tests.support.servers import Redis
from tests.support.team import assembled, running, shown
from tests.support.waiting import eventually


def failing_parts(team):
    return {part for part, healthy in team.http("/healthz").json().items() if not healthy}


def reports(room, words):
    return [text for text in map(shown, room.posted("notice")) if words in text]


def test_without_redis_checks_go_on_and_the_outage_is_told(tmp_path):
    with Redis() as redis, assembled(tmp_path) as team:
        team.env["WATCHGATE_REDIS_URL"] = redis.new_database()
        team.start()
        room = team.room()
        room.watch_price("when below 100")
        redis.stop()
        eventually(lambda: failing_parts(team) == {"queue"})
        room.change(95)
        assert "95" in shown(room.nth("alert"))
        assert len(eventually(lambda: reports(room, "Redis has not worked"), seconds=90)) == 1

        redis.start()
        eventually(lambda: reports(room, "Redis is back"), seconds=90)
        assert failing_parts(team) == set()
        assert "Traceback" not in team.log()


def test_a_full_disk_is_told_and_nothing_is_lost(tmp_path):
    def limit_files(size):
        for child in team.children().values():
            child.rlimit(psutil.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    with assembled(tmp_path) as team:
        room = team.room()
        team.env["WATCHGATE_OPERATORS_CHANNEL"] = room.id
        team.start()
        room.watch_price("when below 100")
        eventually(lambda: not team.sql("SELECT 1 FROM outbox WHERE due_at IS NOT NULL"))
        limit_files(1)  # for the log too
        room.price(95)
        [report] = eventually(lambda: reports(room, "The main database cannot be written"), seconds=90)
        assert "its disk is full" in report
        assert team.http("/healthz").status_code == 503

        limit_files(resource.RLIM_INFINITY)
        eventually(lambda: reports(room, "The main database works again"), seconds=90)
        eventually(team.healthy, seconds=90)
        room.change(95)
        assert "95" in shown(room.nth("alert"))
        assert len(reports(room, "The main database cannot be written")) == 1


def test_up_refuses_an_emptied_gate_database_and_runs_again_after_the_way_out(tmp_path, storage):
    with running(tmp_path, storage) as team:
        room = team.room()
        team.slack.press(APPROVER, room.watch_until_proposed(), "approve")
        room.card(saying="Done")
        team.stop()
        if storage.postgres:
            team.env["WATCHGATE_GATE_DATABASE_URL"] = storage.postgres.new_database()
        for file in tmp_path.glob("gate.db*"):
            file.unlink()

        refused = team.cli("up")
        assert refused.returncode == 2
        assert "the gate's database is empty" in refused.stderr
        assert "watchgate reconcile" in refused.stderr

        assert "one set again" in team.cli("reconcile").stdout
        [lost] = tmp_path.glob("before-reconcile-*/lost-watches.jsonl")
        assert "1 imported" in team.cli("import", lost).stdout
        team.start()
        assert room.url in team.cli("export").stdout
        assert "#1" in room.ask("list")
        assert len(room.orders()) == 1
