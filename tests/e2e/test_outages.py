"""Watchgate's own outages, through the real processes."""

import resource

import psutil
import pytest

from tests.support.gate import APPROVER
from tests.support.servers import Redis
from tests.support.system import configured_system, running_system, visible_text
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


def failing_parts(system):
    return {part for part, healthy in system.http("/healthz").json().items() if not healthy}


def reports(slack_channel, words):
    return [text for text in map(visible_text, slack_channel.posted("notice")) if words in text]


def test_without_redis_checks_continue_and_the_outage_is_reported(tmp_path):
    with Redis() as redis, configured_system(tmp_path) as system:
        system.env["WATCHGATE_REDIS_URL"] = redis.new_database()
        system.start()
        slack_channel = system.new_channel()
        slack_channel.watch_price("when below 100")
        redis.stop()
        eventually(lambda: failing_parts(system) == {"queue"})
        slack_channel.change_price(95)
        assert "95" in visible_text(slack_channel.wait_for_post("alert"))
        assert len(eventually(lambda: reports(slack_channel, "Redis has not worked"), seconds=90)) == 1

        redis.start()
        eventually(lambda: reports(slack_channel, "Redis is back"), seconds=90)
        assert failing_parts(system) == set()
        assert "Traceback" not in system.log()


def test_a_full_disk_is_reported_and_nothing_is_lost(tmp_path):
    def limit_files(size):
        for child in system.children().values():
            child.rlimit(psutil.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    with configured_system(tmp_path) as system:
        slack_channel = system.new_channel()
        system.env["WATCHGATE_OPERATORS_CHANNEL"] = slack_channel.id
        system.start()
        slack_channel.watch_price("when below 100")
        eventually(lambda: not system.sql("SELECT 1 FROM outbox WHERE due_at IS NOT NULL"))
        limit_files(1)  # this also stops writes to the log
        slack_channel.price(95)
        [report] = eventually(lambda: reports(slack_channel, "The main database cannot be written"), seconds=90)
        assert "its disk is full" in report
        assert system.http("/healthz").status_code == 503

        limit_files(resource.RLIM_INFINITY)
        eventually(lambda: reports(slack_channel, "The main database works again"), seconds=90)
        eventually(system.is_healthy, seconds=90)
        slack_channel.change_price(95)
        assert "95" in visible_text(slack_channel.wait_for_post("alert"))
        assert len(reports(slack_channel, "The main database cannot be written")) == 1


def test_up_refuses_an_emptied_gate_database_and_starts_again_after_reconcile(tmp_path, storage):
    with running_system(tmp_path, storage) as system:
        slack_channel = system.new_channel()
        system.slack.press(APPROVER, slack_channel.watch_until_proposed(), "approve")
        slack_channel.card(saying="Done")
        system.stop()
        if storage.postgres:
            system.env["WATCHGATE_GATE_DATABASE_URL"] = storage.postgres.new_database()
        for file in tmp_path.glob("gate.db*"):
            file.unlink()

        refused = system.cli("up")
        assert refused.returncode == 2
        assert "the gate's database is empty" in refused.stderr
        assert "watchgate reconcile" in refused.stderr

        assert "match again" in system.cli("reconcile").stdout
        [lost] = tmp_path.glob("before-reconcile-*/lost-watches.jsonl")
        assert "1 imported" in system.cli("import", lost).stdout
        system.start()
        assert slack_channel.url in system.cli("export").stdout
        assert "#1" in slack_channel.command("list")
        assert len(slack_channel.orders()) == 1
