"""`watchgate up` as a supervisor, and the four processes when started separately."""

import signal
import subprocess

import psutil
import pytest

from tests.support.gate import APPROVER
from tests.support.system import configured_system, running_system, visible_text
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


def all_exited(processes):
    def alive(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return not any(map(alive, processes))


def test_each_process_gets_only_its_own_secrets(tmp_path, storage):
    with configured_system(tmp_path, storage) as system:
        system.env |= {"ANTHROPIC_API_KEY": "model-secret", "UNRELATED_SECRET": "unrelated-secret"}
        system.start()
        values_by_process = {name: set(child.environ().values()) for name, child in system.children().items()}
        tokens = {role: (tmp_path / f"keys/{role}.token").read_text() for role in ("bot", "worker", "executor")}
        holders = {
            "SLACK_BOT_TOKEN": {"bot"},
            "SLACK_SIGNING_SECRET": {"bot"},
            "SHOP_READ_TOKEN": {"worker"},
            "ANTHROPIC_API_KEY": {"worker"},
            "SHOP_WRITE_TOKEN": {"executor"},
            "CHAT_TOKEN": {"executor"},
            "UNRELATED_SECRET": set(),
            "WATCHGATE_DATABASE_URL": {"bot", "worker"},
            "WATCHGATE_GATE_DATABASE_URL": {"gate"},
            "WATCHGATE_REDIS_URL": {"worker"},
        }
        expected = {system.env[name]: roles for name, roles in holders.items() if name in system.env}
        expected |= {token: {role} for role, token in tokens.items()}
        assert {
            secret: {name for name in values_by_process if secret in values_by_process[name]} for secret in expected
        } == expected
        assert (tmp_path / "keys/signing.pem").stat().st_mode & 0o077 == 0


def test_up_prints_the_admin_url_and_the_token_file_but_not_the_token(tmp_path):
    with running_system(tmp_path) as system:
        hint = system.process.stdout.readline()
        token = (tmp_path / "admin.token").read_text()
        assert f"http://127.0.0.1:{system.port}/admin" in hint
        assert str(tmp_path / "admin.token") in hint
        assert token.strip() not in hint


def test_killed_processes_come_back_and_the_card_still_works(tmp_path):
    with running_system(tmp_path, socket_mode=True) as system:
        slack_channel = system.new_channel()
        card = slack_channel.watch_until_proposed()
        eventually(lambda: not system.sql("SELECT 1 FROM parcel WHERE lease IS NOT NULL", gate=True))
        killed = system.children()
        for child in killed.values():
            child.kill()
        eventually(lambda: all_exited(killed.values()) and system.is_healthy())
        system.slack.refresh_sockets()  # the next command must be answered on the new connection
        assert "unchanged" in slack_channel.command(f"check {slack_channel.number}")
        system.slack.press(APPROVER, card, "approve")
        slack_channel.card(saying="Done")
        assert len(slack_channel.orders()) == 1
        assert system.children().keys() == killed.keys()


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_up_leaves_no_orphan_processes(tmp_path, signal_number):
    with running_system(tmp_path) as system:
        children = system.children().values()
        assert len(children) == 4
        system.process.send_signal(signal_number)
        if signal_number == signal.SIGKILL:
            eventually(lambda: all_exited(children))
        else:
            assert system.process.wait(60) == 0
            assert all_exited(children) is True
        refused = system.cli("check", "--all")
        assert refused.returncode == 2
        assert "No worker is running" in refused.stderr


def test_stopping_lets_an_action_under_way_finish_and_report(tmp_path):
    with running_system(tmp_path) as system:
        slack_channel = system.new_channel()
        card = slack_channel.watch_until_proposed()
        bot = system.children()["bot"]

        def respond_after_bot_exits(handler):
            eventually(lambda: all_exited([bot]))
            handler.answer(200, {}, b"")

        system.site.route("/orders", respond_after_bot_exits)
        system.slack.press(APPROVER, card, "approve")
        eventually(slack_channel.orders)
        system.stop()
        assert system.sql("SELECT state FROM proposal", gate=True) == [("DONE",)]


@pytest.mark.parametrize(
    ("command", "change", "cause"),
    [
        ("up", {"WATCHGATE_PORT": "eighty"}, "WATCHGATE_PORT"),
        ("up", {"WATCHGATE_ALLOW_NETWORKS": "10.0.0.0/33"}, "WATCHGATE_ALLOW_NETWORKS"),
        ("up", {"WATCHGATE_DATABASE_URL": "mysql://db/x"}, "must start with postgresql://"),
        ("up", {"SLACK_BOT_TOKEN": "xoxb-wrong"}, "Slack refused SLACK_BOT_TOKEN"),
        ("bot", {"SLACK_APP_TOKEN": "xapp-wrong", "WATCHGATE_GATE_TOKEN": "any"}, "Slack refused SLACK_APP_TOKEN"),
        ("bot", {"SLACK_SIGNING_SECRET": ""}, "SLACK_APP_TOKEN for Socket Mode"),
        ("up", {"WATCHGATE_GATE_PORT": "{busy}"}, "set WATCHGATE_GATE_PORT"),
        ("gate", {"WATCHGATE_GATE_DATABASE_URL": "postgresql://u:hunter2@127.0.0.1:{closed}/x"}, "Cannot open the"),
    ],
)
def test_a_wrong_setting_is_named_without_a_traceback(tmp_path, command, change, cause):
    with configured_system(tmp_path) as system:
        system.env |= {
            name: value.format(busy=system.site.server_port, closed=system.port) for name, value in change.items()
        }
        result = system.cli(command)
    assert result.returncode == 2, result.stderr
    assert cause in result.stderr, result.stderr
    assert "Traceback" not in result.stderr
    assert "hunter2" not in result.stderr


def test_the_four_processes_run_separately_and_a_command_waits_for_the_gate(tmp_path):
    with configured_system(tmp_path) as system:
        processes = []

        def start(name):
            processes.append(
                subprocess.Popen([system.program, name], env=system.env, stderr=subprocess.PIPE, text=True)
            )
            assert "ready" in processes[-1].stderr.readline()
            return processes[-1]

        try:
            gate = start("gate")
            for name in ("bot", "worker", "executor"):
                start(name)
            gate.terminate()
            assert gate.wait(30) == 0
            slack_channel = system.new_channel()
            slack_channel.price(120)
            slack_channel.send(f"{slack_channel.url} then call shop")
            start("gate")
            assert "Watching #1" in visible_text(slack_channel.wait_for_post("notice"))
        finally:
            for process in processes:
                process.terminate()
            for process in processes:
                process.communicate(timeout=60)
