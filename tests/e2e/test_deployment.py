"""The compose file's four commands and settings, under four real users and without containers."""

import os
import subprocess
import sys
import tempfile
from configparser import ConfigParser
from contextlib import ExitStack
from functools import reduce
from pathlib import Path

import pytest
import yaml

from tests.support.gate import APPROVER
from tests.support.servers import require_program
from tests.support.system import configured_system
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
SECRETS = {"gate": "", "bot": "SLACK_", "worker": "SHOP_READ", "executor": ("SHOP_WRITE", "CHAT_")}


def test_under_systemd_the_gate_stops_last():
    target = ConfigParser()
    order = ConfigParser()
    target.read(ROOT / "deploy/systemd/watchgate.target")
    order.read(ROOT / "deploy/systemd/watchgate@gate.service.d/order.conf")
    assert set(target["Unit"]["Wants"].split()) - set(order["Unit"]["Before"].split()) == {"watchgate@gate.service"}


def test_four_users_make_an_approved_call_and_the_worker_can_read_nothing_of_the_others(postgres, redis):
    if os.geteuid() or subprocess.run(["/usr/bin/env", "/usr/bin/python3", "-c", "import tomllib"]).returncode:
        pytest.skip("this needs root, and a system Python 3.11 that other users may run")
    services = yaml.safe_load((ROOT / "deploy/compose.yaml").read_text())["services"]
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        folder.chmod(0o755)
        uv = [sys.executable, "-m", "uv", "--quiet"]
        python = folder / "venv/bin/python"
        subprocess.run([*uv, "venv", "--python", "/usr/bin/python3", folder / "venv"], check=True)
        install = ["--python", python, "--link-mode", "copy", "--constraints", ROOT / "requirements.lock", ROOT]
        subprocess.run([*uv, "pip", "install", *install], check=True)
        passwords = ["-v", "main_password=one", "-v", "gate_password=two", "-v", "ON_ERROR_STOP=1"]
        subprocess.run(
            [require_program("psql"), postgres.url("postgres"), "-q", *passwords, "-f", ROOT / "deploy/databases.sql"],
            check=True,
        )
        system = stack.enter_context(configured_system(folder))
        subprocess.run([ROOT / "deploy/prepare.sh", folder / "homes", folder / "watchgate.toml"], check=True)

        def as_user(name):
            id_ = int(services[name]["user"].partition(":")[0])
            replacements = {
                "/home/watchgate": f"{folder}/homes/{name}",
                "/public/": f"{folder}/homes/public/",
                "gate:8421": f"127.0.0.1:{system.env['WATCHGATE_GATE_PORT']}",
                "0.0.0.0": "127.0.0.1",
                "${MAIN_PASSWORD:?}": "one",
                "${GATE_PASSWORD:?}": "two",
                "@postgres/": f"@127.0.0.1:{postgres.port}/",
                "redis://redis": redis.new_database(),
            }
            env = {
                key: system.env[key] for key in ("WATCHGATE_PORT", "WATCHGATE_GATE_PORT", "WATCHGATE_ALLOW_NETWORKS")
            }
            env |= {key: value for key, value in system.env.items() if SECRETS[name] and key.startswith(SECRETS[name])}
            for key, value in services[name]["environment"].items():
                env[key] = reduce(lambda text, pair: text.replace(*pair), replacements.items(), value)
            return {"user": id_, "group": id_, "extra_groups": [], "env": env, "cwd": "/", "text": True}

        for name in SECRETS:
            command = [folder / "venv/bin/watchgate", *services[name]["command"]]
            process = stack.enter_context(subprocess.Popen(command, stderr=subprocess.PIPE, **as_user(name)))
            stack.callback(process.terminate)
            first_line = process.stderr.readline()
            assert "ready" in first_line, first_line + process.stderr.read()
        slack_channel = system.new_channel()
        system.slack.press(APPROVER, slack_channel.watch_until_proposed(), "approve")
        slack_channel.card(saying="Done")
        assert len(slack_channel.orders()) == 1

        def worker_can(code):
            return subprocess.run([python, "-c", code], capture_output=True, **as_user("worker")).returncode == 0

        assert worker_can(f"open('{folder}/homes/worker/keys/worker.token')")
        for file in ("gate/keys/signing.pem", "bot/keys/bot.token", "executor/keys/executor.token"):
            assert not worker_can(f"open('{folder}/homes/{file}')"), file
        assert not worker_can(f"open('{folder}/homes/public/public.json', 'a')")
        connect = f"import psycopg; psycopg.connect('postgresql://watchgate@127.0.0.1:{postgres.port}/{{}}')"
        assert worker_can(connect.format("watchgate"))
        assert not worker_can(connect.format("watchgate_gate"))
        _, _, _, script, url, part = services["executor"]["healthcheck"]["test"]
        health_check = [python, "-c", script, url.replace("bot:8420", f"127.0.0.1:{system.port}"), part]
        eventually(lambda: subprocess.run(health_check, env={}).returncode == 0)
