"""The config and environment that `watchgate up` gives the processes in the playground."""

import json
import socket
import subprocess
import sys

import pytest

from bot.commands.router import HANDLERS
from bot.grammar.parser import parse_sentence
from bot.slack.manifest import build_manifest
from cli.environments import process_environment
from cli.playground import prepare_playground
from playground.chat import PlaygroundSlack
from playground.config import APPROVER, Endpoints, allocate_endpoints, example_commands, load_endpoints
from playground.slack.markup import escape_command
from shared.config import load_config
from shared.errors import UserError
from shared.settings import Settings
from shared.tools.presets import preset_names, read_preset
from shared.values import utcnow
from tests.support.playground import write_free_ports

REAL = r"""
[policy]
forbidden = ["deletion"]

[connections.shop]
kind = "http"
url = "https://shop.example/orders"
users = ["U01"]
approvers = ["U01"]
read_token_env = "SHOP_READ"
write_token_env = "SHOP_WRITE"

[connections.mine]
kind = "http"
url = "https://mine.example/"
users = "everyone"
approvers = "owner"
write_headers_env = { X-Key = "MINE_WRITE" }

[connections.board]
kind = "http"
url = "https://board.example/"
users = "everyone"
approvers = ["U01", "U_APPROVER"]
quorum = 2
write_token_env = "BOARD_WRITE"

[connections."staging.eu"]
kind = "http"
url = "https://staging.example/"
users = ["U01"]
approvers = ["U01", "U_APPROVER"]
write_token_env = "STAGING_WRITE"
schema = { title = "a \"b\"\n\\ 😀 \u007f", properties = { n = { minimum = 0.5, enum = [1, true] } } }

[connections.chat]
kind = "slack"
users = "everyone"
approvers = ["U_APPROVER"]
write_token_env = "CHAT_WRITE"
"""
CREDENTIALS = ["SHOP_READ", "SHOP_WRITE", "MINE_WRITE", "BOARD_WRITE", "STAGING_WRITE", "CHAT_WRITE"]
SETTINGS = ["WATCHGATE_DATABASE_URL", "WATCHGATE_GATE_DATABASE_URL", "WATCHGATE_REDIS_URL", "WATCHGATE_GATE_TOKEN"]


def prepare(home, connections):
    """Return the playground's config, and the (process, variable) pairs in which a real value was passed on."""
    (home / "watchgate.toml").write_text(REAL)
    write_free_ports(home / "playground")
    environ = dict.fromkeys([*CREDENTIALS, *SETTINGS, "https_proxy"], "real")
    settings, environ, _ = prepare_playground(Settings(home=home), environ, connections)
    config = load_config(settings.config_file)
    processes = ("gate", "bot", "worker", "executor", "playground")
    passed = {
        (process, name)
        for process in processes
        for name, value in process_environment(process, environ, config).items()
        if value == "real"
    }
    return config, passed


def test_no_real_connection_is_loaded_by_default(tmp_path):
    config, passed = prepare(tmp_path, connections=False)
    assert list(config.connections) == ["shop", "slack", "sample-tracker"]
    assert passed == set()


def test_a_real_connection_can_write_only_if_it_lists_playground_approvers(tmp_path):
    config, passed = prepare(tmp_path, connections=True)
    approvers = {name: connection.approvers for name, connection in config.connections.items()}
    writing = dict.fromkeys(["shop", "slack", "sample-tracker", "staging.eu"], (APPROVER,))
    assert approvers == writing | dict.fromkeys(["real-shop", "mine", "board"], ())
    assert passed == {("worker", "SHOP_READ"), ("executor", "STAGING_WRITE")}
    assert config.connections["shop"].url.startswith("http://127.0.0.1:")
    real = load_config(tmp_path / "watchgate.toml")
    assert config.connections["staging.eu"].payload_schema == real.connections["staging.eu"].payload_schema
    assert config.policy == real.policy


def test_real_connections_keep_their_tools(tmp_path):
    (tmp_path / "watchgate.toml").write_text("".join(map(read_preset, preset_names())))
    write_free_ports(tmp_path / "playground")
    settings, _, _ = prepare_playground(Settings(home=tmp_path), {}, connections=True)
    copied = load_config(settings.config_file).connections
    for name, connection in load_config(tmp_path / "watchgate.toml").connections.items():
        assert copied[name].tools == connection.tools


def test_a_home_from_before_the_tracker_gets_its_connection_and_keeps_its_ports(tmp_path):
    ports = write_free_ports(tmp_path / "playground")
    (tmp_path / "playground/playground.json").write_text(json.dumps(ports | {"shop_token": "earlier"}))
    settings, environ, _ = prepare_playground(Settings(home=tmp_path), {}, False)
    config = load_config(settings.config_file)
    endpoints = load_endpoints(settings.home)
    assert config.connections["sample-tracker"].url == f"http://127.0.0.1:{ports['shop_port']}/tracker/api"
    assert environ["PLAYGROUND_SHOP_TOKEN"] == "earlier"
    assert endpoints.tracker_read_token in process_environment("worker", environ, config).values()
    assert endpoints.tracker_write_token not in process_environment("worker", environ, config).values()


def test_the_playground_has_its_own_data_and_watches_may_not_read_its_chat(tmp_path):
    ports = write_free_ports(tmp_path / "playground")
    real = Settings(home=tmp_path, database_url="postgresql://db/x", allow_networks="10.0.0.0/8", refuse_ports="9000")
    settings, environ, page_url = prepare_playground(real, {}, False)
    assert settings.main_database == f"sqlite:///{tmp_path}/playground/watchgate.db"
    assert page_url == f"http://127.0.0.1:{ports['page_port']}"
    assert environ["WATCHGATE_ALLOW_NETWORKS"] == "10.0.0.0/8,127.0.0.1/32"
    assert environ["WATCHGATE_REFUSE_PORTS"] == f"9000,{ports['page_port']},{ports['slack_port']}"
    assert (tmp_path / "playground/playground.json").stat().st_mode & 0o077 == 0
    with pytest.raises(UserError, match="already"):
        prepare_playground(real, {}, False)


def test_a_taken_port_is_replaced_and_the_new_one_is_saved(tmp_path):
    ports = write_free_ports(tmp_path)
    with socket.create_server(("127.0.0.1", ports["page_port"])):
        moved = allocate_endpoints(tmp_path, reserved={ports["page_port"] + 3})
    assert moved.page_port not in {*ports.values(), ports["page_port"] + 3}
    assert moved.shop_port == ports["shop_port"]
    assert moved.slack_port == ports["slack_port"]
    assert allocate_endpoints(tmp_path, reserved=set()) == moved


def test_the_supervisor_loads_no_web_server():
    code = "import sys, cli.playground; print({'starlette', 'uvicorn', 'httpx'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.parametrize("example", example_commands(Endpoints().shop_url), ids=lambda example: example["meaning"])
def test_the_bot_understands_every_example(tmp_path, example):
    text = escape_command(
        PlaygroundSlack(tmp_path, Endpoints(), build_manifest(None)), example["command"].removeprefix("/watch ")
    )
    if text not in (*HANDLERS, "help"):
        assert parse_sentence(text, utcnow(), "UTC").sources == [example["command"].split()[1]]


def test_the_operators_models_and_budgets_are_used_without_their_connections(tmp_path):
    models = '[models.servers.local]\nurl = "http://127.0.0.1:11434/v1"\nmodel = "qwen3-8b"\nkey_env = "LOCAL_KEY"\n'
    (tmp_path / "watchgate.toml").write_text(f"{REAL}\n{models}\n[budgets]\nworkspace_per_day = 2\n")
    write_free_ports(tmp_path / "playground")
    settings, environ, _ = prepare_playground(Settings(home=tmp_path), {"LOCAL_KEY": "key"}, connections=False)
    config = load_config(settings.config_file)
    assert config.models == load_config(tmp_path / "watchgate.toml").models
    assert config.budgets.workspace_per_day == 2
    assert list(config.connections) == ["shop", "slack", "sample-tracker"]
    assert process_environment("worker", environ, config)["LOCAL_KEY"] == "key"
