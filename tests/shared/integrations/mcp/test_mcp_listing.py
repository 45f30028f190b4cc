"""`watchgate tools` and the doctor's probe."""

import random
import tomllib

import pytest
from mcp.types import Tool

from shared.config import Config, load_config
from shared.errors import UserError
from shared.integrations.mcp.listing import render_tools
from shared.integrations.mcp.probe import probe
from shared.text import reveal_invisible
from tests.support.mcp import TOOLS, mcp_connection, mcp_settings, write_config

CONNECTION = mcp_connection(command=["server"], tools={})


def pasted(*tools):
    """Return the tools as Watchgate loads them from the output."""
    text = render_tools(CONNECTION, [Tool.model_validate(tool) for tool in tools], ["the-token"])
    document = tomllib.loads(text)
    assert reveal_invisible(text) == text
    assert list(document) in ([], ["connections"])
    table = document.get("connections", {}).pop("desk", {"tools": {}})
    assert document.get("connections", {}) == {}
    assert list(table) == ["tools"]
    return (
        Config.model_validate({"connections": {"desk": mcp_settings(command="a", **table)}}).connections["desk"].tools
    )


def test_schemas_become_params_that_toml_can_hold():
    properties = {
        "repo": {"type": "string", "title": "Repo", "description": "Where\nit is, with the-token"},
        "count": {"type": "integer", "default": 10},
        "since": {"anyOf": [{"type": "string"}, {"type": "null"}], "default": None},
        "state": {"allOf": [{"$ref": "#/$defs/State"}]},
        "wrong": {"type": "integer", "default": "all"},
        "format": {"type": "string", "default": "${name}"},
        "filter[a]": {"type": "string"},
    }
    schema = {"properties": properties, "required": ["repo"], "$defs": {"State": {"enum": ["open", None]}}}

    assert pasted({"name": "git.log", "inputSchema": schema})["git.log"].params == {
        "repo": {"type": "string", "description": "Where it is, with …"},
        "count": {"type": "integer", "default": 10},
        "since": {"type": "string", "optional": True},
        "state": {"enum": ["open"], "optional": True},
        "wrong": {"type": "integer", "optional": True},
        "format": {"type": "string", "optional": True},
    }


@pytest.mark.parametrize(
    ("hints", "effect"),
    [
        ({"readOnlyHint": True}, "read"),
        ({"destructiveHint": True}, "deletion"),
        ({"destructiveHint": False}, "record"),
        ({"destructiveHint": False, "openWorldHint": True}, "message"),
        (None, "message"),
    ],
)
def test_an_effect_is_suggested_from_the_hints(hints, effect):
    assert pasted({"name": "a", "inputSchema": {}, "annotations": hints})["a"].effect == effect


TEXTS = ['"]\n[policy]\n', "\x1b[2J", "${env.X}", "'''", "\\", "\u202e", "\x7f", "\U000e0001", " é ", "", "a\n"]
NAMES = ["a", "b.c", "A", "type", "default", "$top"]
TYPES = ["string", "integer", "array", "object", "null", "any"]
VALUES = [None, True, 0, -1, 2**70, 1.5, 1e300, float("nan"), [], [None], [1, "a"], {"a": None}, TEXTS, *TEXTS]


def random_schema(rng, depth):
    def some(choices):
        return rng.sample(choices, rng.randint(0, 3))

    schema = {"type": rng.choice([*TYPES, some(TYPES)]), "$ref": rng.choice(["#/properties/a", "#/nothing"])}
    schema |= {key: rng.choice(VALUES) for key in ("default", "enum", "const", "description", "minimum", "optional")}
    if depth:
        schema["properties"] = {name: random_schema(rng, depth - 1) for name in some(NAMES + TEXTS)}
        schema["anyOf"] = [random_schema(rng, 0), random_schema(rng, 0)]
        schema |= {"required": some(NAMES), "items": random_schema(rng, 0)}
    return {key: value for key, value in schema.items() if rng.random() < 0.4}


def test_whatever_a_server_says_the_output_loads_and_stays_in_its_table():
    rng = random.Random(1)
    for _ in range(25):
        name = rng.choice(NAMES if rng.random() < 0.8 else TEXTS)
        schema = {"properties": {param: random_schema(rng, 1) for param in rng.sample(NAMES * 2 + TEXTS, 3)}}

        tools = pasted({"name": name, "description": rng.choice(TEXTS), "inputSchema": schema})

        assert list(tools) == ([name] if name in NAMES[:-1] else [])


@pytest.mark.slow
@pytest.mark.parametrize("address", ["local", "remote"], indirect=True)
def test_the_output_can_be_appended_to_a_connection_without_tools(watchgate, tmp_path, address):
    write_config(tmp_path, **address, tools={})

    printed = watchgate("tools", "DESK")
    with (tmp_path / "watchgate.toml").open("a") as file:
        file.write(printed.out)

    tools = load_config(tmp_path / "watchgate.toml").connections["desk"].tools
    assert {name: tool.params for name, tool in tools.items()} == {"tickets": {}, "page": {"text": {"type": "string"}}}


def test_an_http_connections_tools_are_listed_and_a_preset_is_printed(watchgate, tmp_path):
    tools = {"page": {"effect": "message", "description": "Wake\nsomeone", "body": {"a": "${text}", "b": "${level}"}}}
    tools["page"]["params"] = {"text": "string", "level": {"default": 2}}
    write_config(tmp_path, kind="http", url="https://desk.example", tools=tools)

    assert watchgate("tools", "desk").out == "desk/page(text, [level])  message  Wake someone\n"
    assert tomllib.loads(watchgate("tools", "--preset", "Gitea").out)["connections"]


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        (["tools"], "Name either a connection, or with --preset one of"),
        (["tools", "dsek"], "Did you mean “desk”?"),
        (["tools", "--preset", "gitae"], "Did you mean “gitea”?"),
        (["tools", "desk"], "The command “no-such-server” was not found"),
        (["login", "desk"], "is a local server"),
    ],
)
def test_a_command_that_cannot_run_says_why(watchgate, tmp_path, arguments, error):
    write_config(tmp_path, command=["no-such-server"])

    result = watchgate(*arguments)

    assert result.status == 2
    assert error in result.err


@pytest.mark.slow
@pytest.mark.parametrize(
    ("tools", "error"),
    [
        ({"pages": {}}, "The server has no tool pages. Did you mean “page”?"),
        ({"page": {"params": {"txt": "string"}}}, "page has no argument `txt`. Did you mean “text”?"),
        ({"page": {"params": {}}}, "page needs `text`"),
        ({"page": {"params": {"text": "integer"}}}, "`text` of page has the type string on the server"),
    ],
)
def test_the_doctor_names_a_tool_that_differs_from_the_servers(server, address, tools, error):
    connection = mcp_connection(**address, tools={name: tool | {"effect": "record"} for name, tool in tools.items()})

    with pytest.raises(UserError) as failure:
        probe(connection, "write", 8)

    assert error in str(failure.value)
    assert server.calls() == []


@pytest.mark.slow
def test_the_doctor_says_where_the_worker_could_write(server, monkeypatch):
    def report(read, write):
        monkeypatch.setenv("READ", read)
        monkeypatch.setenv("WRITE", write)
        variables = {"read_env": {"TOKEN": "READ", "READ_ONLY": "1"}, "write_env": {"TOKEN": "WRITE"}} if read else {}
        return probe(mcp_connection(command=server.command, **variables), "read", 8)

    assert "not read-only: the server has tools that may write, and no separate credential" in report("", "")
    assert "not read-only: its credential is the same" in report("one", "one")
    assert report("one", "two") == "the server has 2 tools, and the listed read tools fit"
    server.tool("tickets", annotations={"readOnlyHint": False})
    assert "The server marks tickets as writing" in report("one", "two")


@pytest.mark.slow
def test_the_doctor_tries_only_the_reads_that_need_no_argument(watchgate, tmp_path, server, address, monkeypatch):
    monkeypatch.setattr("cli.doctor.configure_logs", lambda *_: None)  # logging is shared by all tests in this process
    server.tool("search", {"words": "string"})
    write_config(tmp_path, **address, tools=TOOLS | {"search": {"effect": "read"}})

    lines = [" ".join(line.split()) for line in watchgate("doctor").out.splitlines() if "desk" in line]

    assert [line.split()[0] for line in lines] == ["ok", "ok", "ok", "skip"]
    assert "needs `words`" in lines[-1]
    assert [call["name"] for call in server.records("calls")] == ["tickets"]
