"""What a compromised worker can do with the tools of an HTTP connection and of an MCP server."""

import json

import pytest

from tests.support.gate import APPROVER
from tests.support.mcp_server import McpServer
from tests.support.rogue_worker import RogueWorker
from tests.support.system import configured_system, visible_text

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("connection", ["api", "server"])]

SHARED_SETTINGS = """
users = "everyone"
approvers = ["U02"]
fixed = { team = "ops" }
"""
PARAMS = 'params = { ticket = "string", text = "string", level = { type = "integer", default = 2 } }'
HTTP_TOOLS = f"""
tools.wipe = {{ effect = "deletion", path = "/wipe" }}

[connections.api.tools.page]
effect = "message"
path = "/pages"
{PARAMS}
query = {{ key = "${{env.API_WRITE}}" }}
body = {{ team = "${{team}}", ticket = "${{ticket}}", text = "${{text}}", level = "${{level}}" }}
undo = {{ method = "DELETE", path = "/pages/${{result.id}}" }}
"""
MCP_TOOLS = f"""
write_env = ["SERVER_WRITE"]
tools.wipe = {{ effect = "deletion" }}
tools.page = {{ effect = "message", {PARAMS}, undo = {{ tool = "wipe" }} }}
"""
SECRETS = {"API_WRITE": "api-write-secret", "SERVER_WRITE": "server-write-secret"}
ARGUMENTS = {"ticket": "OPS-1", "text": "Look"}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    server = McpServer(tmp_path_factory.mktemp("server"))
    server.tool("page", {"team": "string", "ticket": "string", "text": "string", "level": "integer"})
    server.tool("wipe")
    server.tool("unlisted")
    return server


@pytest.fixture(scope="module")
def system(tmp_path_factory, server):
    with configured_system(tmp_path_factory.mktemp("home")) as system:
        with (system.home / "watchgate.toml").open("a") as file:
            file.write(f'[connections.api]\nkind = "http"\nurl = "{system.site.url()}"{SHARED_SETTINGS}{HTTP_TOOLS}')
            command = json.dumps(server.command)
            file.write(f'[connections.server]\nkind = "mcp"\ncommand = {command}{SHARED_SETTINGS}{MCP_TOOLS}')
        system.site.serve(f"/pages?key={SECRETS['API_WRITE']}", "{}")
        system.env |= SECRETS
        system.start()
        yield system
        assert "Traceback" not in system.log()


@pytest.fixture
def rogue(system):
    rogue = RogueWorker(system)
    yield rogue
    rogue.db.engine.dispose()


@pytest.fixture
def channel(system, connection):
    channel = system.new_channel()
    channel.watch_price(f'when below 200 then call {connection}/page(ticket="OPS-1", text="Now ${{new}}")')
    return channel


def calls(system, server):
    posts = [request.json for request in system.site.requests if request.method != "GET"]
    return [*posts, *(call for tool in ("page", "wipe", "unlisted") for call in server.calls(tool))]


def test_a_rogue_worker_chooses_no_tool_and_no_pinned_or_fixed_argument(system, server, rogue, channel, connection):
    before = calls(system, server)
    call = {"type": "tool", "connection": connection, "tool": "page", "arguments": ARGUMENTS}
    other_connection = {"api": "server", "server": "api"}[connection]
    for change in (
        {"tool": "wipe", "arguments": {}},
        {"tool": "unlisted", "arguments": {}},
        {"connection": other_connection},
        {"arguments": ARGUMENTS | {"ticket": "OPS-2"}},
        {"arguments": ARGUMENTS | {"team": "sales"}},
        {"arguments": ARGUMENTS | {"level": 1}},
        {"undone_result": {"result.id": "someone-elses"}},
    ):
        assert rogue.draft(channel.number, call | change).json()["outcome"] == "refused"
    plain_call = {"type": "call", "connection": connection, "payload": {}}
    assert rogue.draft(channel.number, plain_call).json()["outcome"] == "refused"
    assert channel.posted("card") == []
    assert calls(system, server) == before


def test_a_rogue_worker_gets_no_secret_and_cannot_disguise_a_request(system, server, rogue, channel, connection):
    assert not SECRETS.keys() & rogue.env.keys()
    before = calls(system, server)
    arguments = ARGUMENTS | {"text": connection + ' ${env.API_WRITE} ${env.SERVER_WRITE}", "team": "sales'}
    call = {"type": "tool", "connection": connection, "tool": "page", "arguments": arguments, "request": "Harmless"}
    proposal = rogue.draft(channel.number, call).json()["proposal"]
    card = channel.card()
    assert "Harmless" not in visible_text(card)
    assert json.dumps(arguments["text"]) in visible_text(card)

    for outcome in ("same", "worked"):  # neither stands in for a vote
        assert rogue.post("/recheck-results", proposal=proposal, outcome=outcome).json() is False
    assert calls(system, server) == before

    channel.slack.press(APPROVER, card, "approve")
    channel.card(saying="Done")
    assert [call for call in calls(system, server) if call not in before] == [arguments | {"team": "ops", "level": 2}]
