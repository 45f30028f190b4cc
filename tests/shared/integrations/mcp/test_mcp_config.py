"""The settings of an MCP connection, and what its cards show."""

import json

import pytest

from cli.environments import process_environment
from shared.config import load_config
from shared.errors import UserError
from shared.tools.action import ToolCall

LOCAL = 'command = ["mcp-server-git", "-r", "/srv/app"]\n'
REMOTE = 'url = "https://mcp.example/mcp"\n'
TOOLS = 'tools = { git_log = { effect = "read" }, git_create_branch = { effect = "record" } }\n'


@pytest.fixture
def load(tmp_path):
    def load(settings):
        file = tmp_path / "watchgate.toml"
        file.write_text(f'[connections.repo]\nkind = "mcp"\nusers = "everyone"\napprovers = ["U03"]\n{settings}')
        return load_config(file)

    return load


def card_of(config, **arguments):
    call = ToolCall(connection="repo", tool="git_create_branch", arguments=arguments)
    return call.prepare(config.connections["repo"]).display_text()


def test_the_card_shows_the_tool_the_server_and_every_argument(load):
    config = load(f'{LOCAL}{TOOLS}fixed = {{ repo_path = "/srv/app" }}')

    where, arguments, note = card_of(config, branch_name="fix\u202e").split("\n\n")

    assert where == "git_create_branch on mcp-server-git -r /srv/app"
    assert json.loads(arguments) == {"branch_name": "fix\u202e", "repo_path": "/srv/app"}
    assert "\u202e" not in arguments
    assert note == "The connection's fixed repo_path is left out if the tool does not take it."


@pytest.mark.parametrize("setting", ['params = { repo_path = "string" }', 'fixed = { repo_path = "/srv/app" }'])
def test_a_fixed_argument_that_the_tool_is_known_to_take_needs_no_note(load, setting):
    tools = f'tools.git_create_branch = {{ effect = "record", {setting} }}\n'

    card = card_of(load(f'{LOCAL}{tools}fixed = {{ repo_path = "/srv/app" }}'))

    assert json.loads(card.partition("\n\n")[2]) == {"repo_path": "/srv/app"}


@pytest.mark.parametrize(
    ("server", "shown"),
    [
        ("command = \"npx -y server '/my files'\"", 'npx -y server "/my files"'),
        ('command = ["server", "--port", 80]', "server --port 80"),
        ('command = ["server", "--api-key", "hunter2", "-v"]', "server --api-key … -v"),
        ('command = ["server", "--token=hunter2"]', "server --token=…"),
        ('command = ["docker", "run", "-e", "DB_PASSWORD=hunter2"]', "docker run -e DB_PASSWORD=…"),
        ('command = ["server", "postgresql://app:hunter2@db/app"]', "server postgresql://app:…@db/app"),
        ('command = ["proxy", "--header", "Authorization: Bearer hunter2"]', 'proxy --header "Authorization: …"'),
        ('url = "https://mcp.example/mcp?api_key=hunter2hunter2"', "https://mcp.example/mcp?api_key=…"),
    ],
)
def test_the_server_is_shown_and_signed_without_secrets(load, server, shown):
    connection = load(f"{server}\n{TOOLS}").connections["repo"]

    destination, text = connection.describe_call("git_create_branch", {})

    assert destination == f"git_create_branch on {shown}"
    assert text == f"{destination}\n\n{{}}"


@pytest.mark.parametrize(
    ("written", "given"),
    [
        ('["OURS"]', {"OURS": "s3cret"}),
        ('"OURS"', {"OURS": "s3cret"}),
        ('["API_TOKEN=OURS"]', {"API_TOKEN": "s3cret"}),
        ('{ API_TOKEN = "OURS" }', {"API_TOKEN": "s3cret"}),
        ('{ API_TOKEN = "$OURS" }', {"API_TOKEN": "s3cret"}),
        ('{ API_TOKEN = "${OURS}" }', {"API_TOKEN": "s3cret"}),
        ('{ API_TOKEN = "${env.OURS}" }', {"API_TOKEN": "s3cret"}),
        ('{ auth = "Bearer ${env:OURS}" }', {"auth": "Bearer s3cret"}),
        ('{ A = "OURS", DIR = "/srv", READ_ONLY = true }', {"A": "s3cret", "DIR": "/srv", "READ_ONLY": "true"}),
    ],
)
def test_variables_can_be_written_in_many_ways_and_reach_only_their_own_side(load, monkeypatch, written, given):
    monkeypatch.setenv("OURS", "s3cret")
    config = load(f"{LOCAL}read_env = {written}")

    assert config.connections["repo"].environment_for("read") == given
    assert config.connections["repo"].environment_for("write") == {}
    assert process_environment("worker", {"OURS": "s3cret"}, config) == {"OURS": "s3cret"}
    assert process_environment("executor", {"OURS": "s3cret"}, config) == {}


@pytest.mark.parametrize(
    ("settings", "error"),
    [
        ("", "needs either command"),
        (LOCAL + REMOTE, "needs either command"),
        ("command = []", "command"),
        (LOCAL + 'read_token_env = "TOKEN"', "read_token_env is for a url"),
        (REMOTE + 'write_env = ["TOKEN"]', "write_env is for a command"),
        (LOCAL + 'write_env = { API_TOKEN = "hunter2" }', "API_TOKEN is a secret"),
        (LOCAL + 'env = { API_TOKEN = "hunter2" }', "API_TOKEN is a secret"),
        (LOCAL + 'read_env = ["hunter2"]', "not the secret itself"),
        (LOCAL + "read_env = 5", "must be a list of names"),
        ('command = ["server", "${env.TOKEN}"]', "Use read_env and write_env"),
        (LOCAL + 'only = ["a"]', "not apply to MCP"),
        (LOCAL + "standing = { per_day = 1, days = 1 }", 'standing needs a tool with effect = "record"'),
    ],
)
def test_faulty_settings_are_named(load, settings, error):
    with pytest.raises(UserError, match=error) as refusal:
        load(settings)

    assert "hunter2" not in str(refusal.value)
