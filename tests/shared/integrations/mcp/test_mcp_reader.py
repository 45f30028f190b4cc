"""The worker's reads, from servers that work and from servers that misbehave."""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from shared.integrations.mcp import reader as reader_module
from shared.integrations.mcp.client import local, session
from shared.integrations.mcp.reader import McpReader
from shared.reading.errors import SourceAuthError, SourceError, SourceRateLimitError
from tests.support.mcp import is_running, mcp_connection
from tests.support.mcp_server import LEGACY, MODERN
from tests.support.servers import free_port
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow
TICKETS = [{"key": "OPS-1"}]
both_kinds = pytest.mark.parametrize("address", ["local", "remote"], indirect=True)
only_local = pytest.mark.parametrize("address", ["local"], indirect=True)


@pytest.fixture
def open_reader(address, monkeypatch):
    monkeypatch.setattr(local, "EXIT_SECONDS", 0.2)
    readers = []

    def open_reader(**settings):
        readers.append(McpReader("desk", mcp_connection(**address | settings)))
        return readers[-1]

    yield open_reader
    for reader in readers:
        reader.close()


def failure_of(reader, **arguments):
    with pytest.raises(SourceError) as failure:
        reader.read("tickets", arguments)
    return failure.value


def pids(server):
    return [start["pid"] for start in server.records("starts")]


@both_kinds
@pytest.mark.parametrize("version", [MODERN, LEGACY])
def test_threads_share_one_session_in_either_version(server, open_reader, version):
    server.set(version=version, page_size=1)
    reader = open_reader()

    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda _: reader.read("tickets", {}), range(8)))

    assert answers == [TICKETS] * 8
    assert [message["method"] for message in server.records("messages")].count("server/discover") == 1


@both_kinds
@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("endless line", "more than the limit of 10 MB"),
        ("notifications", "a flood of messages"),
        ("pings", "a flood of messages"),
        ("die", "exited with status 1|connection to the server was lost"),
        ("input required", "asked for more input"),
    ],
)
def test_a_fault_fails_one_read_and_the_next_works(server, open_reader, fault, cause):
    reader = open_reader()
    server.tool("tickets", fault=fault)
    with pytest.raises(SourceError, match=cause) as failure:
        reader.read("tickets", {})
    server.tool("tickets", answer=TICKETS)

    assert not failure.value.permanent
    assert reader.read("tickets", {}) == TICKETS


@both_kinds
def test_a_call_that_hangs_is_given_up_and_its_server_is_ended(server, open_reader, monkeypatch):
    monkeypatch.setattr(reader_module, "READ_TIMEOUT", 0.3)
    server.tool("tickets", fault="hang")

    assert str(failure_of(open_reader())) == "the server did not answer within 0.3 seconds."
    eventually(lambda: not any(map(is_running, pids(server))))


@only_local
def test_a_server_that_cannot_start_is_restarted_only_after_a_delay(server, open_reader, monkeypatch):
    monkeypatch.setattr(reader_module, "backoff_seconds", lambda *_: 1000)
    monkeypatch.setenv("DESK_READ", "read-secret-value")
    server.set(start_fault="die")
    reader = open_reader(read_env={"API_TOKEN": "DESK_READ"})

    causes = {str(failure_of(reader)) for _ in range(5)}
    server.set(start_fault=None)
    later = time.monotonic() + 1001
    monkeypatch.setattr(reader_module, "time", type("Clock", (), {"monotonic": lambda: later}))

    assert causes == {"the server exited with status 1: “Error: the token … is wrong”."}
    assert len(pids(server)) == 1
    assert reader.read("tickets", {}) == TICKETS


@both_kinds
def test_a_server_that_hangs_at_its_start_is_given_up(server, open_reader, monkeypatch):
    monkeypatch.setattr(session, "START_TIMEOUT", 0.3)
    server.set(start_fault="hang")

    assert "did not answer within" in str(failure_of(open_reader()))


@only_local
def test_endless_text_that_is_no_message_is_a_flood(server, open_reader):
    server.set(start_fault="garbage")

    assert "flood" in str(failure_of(open_reader()))


@only_local
def test_text_that_was_cut_inside_an_emoji_is_read(server, open_reader):
    server.tool("tickets", answer="Party \ud83c")

    assert open_reader().read("tickets", {}) == "Party ?"


@only_local
def test_an_endless_log_does_no_harm(server, open_reader):
    server.tool("tickets", answer=TICKETS, fault="log")
    reader = open_reader()

    assert [reader.read("tickets", {}) for _ in range(2)] == [TICKETS] * 2


@both_kinds
def test_a_large_result_is_read_and_a_huge_one_is_refused(server, open_reader):
    reader = open_reader()
    server.tool("tickets", answer="x" * 3_000_000)
    assert len(reader.read("tickets", {})) == 3_000_000

    server.tool("tickets", answer="x" * 10_000_001)
    assert "limit of 10 MB" in str(failure_of(reader))


def test_an_endless_list_of_tools_is_refused(server, open_reader):
    server.set(page_size=0)

    assert "more than 100 pages" in str(failure_of(open_reader()))


@only_local
def test_the_server_is_offered_nothing_and_its_requests_are_refused(server, open_reader):
    server.set(version=LEGACY)
    server.tool("tickets", answer=TICKETS, fault="sampling")

    assert open_reader().read("tickets", {}) == TICKETS
    [refusal] = eventually(lambda: [message for message in server.records("messages") if message.get("id") == "s"])
    [greeting] = [message for message in server.records("messages") if message.get("method") == "initialize"]
    assert "error" in refusal
    assert greeting["params"]["capabilities"] == {}


def test_a_changed_schema_is_noticed_at_the_next_read(server, open_reader):
    server.tool("tickets", {"limit": "integer"}, answer=TICKETS)
    reader = open_reader()
    reader.read("tickets", {"limit": "5"})
    server.tool("tickets", {"limits": "integer"})

    failure = failure_of(reader, limit="5")

    assert str(failure) == "on the server, desk/tickets has no argument “limit”. Did you mean “limits”?"
    assert failure.permanent
    assert server.calls() == [{"limit": 5}]


def test_an_error_of_the_tool_fails_the_check_with_its_text(server, open_reader, monkeypatch):
    monkeypatch.setenv("DESK_READ", "read-secret-value")
    server.tool("tickets", result={"isError": True, "content": [{"type": "text", "text": "No read-secret-value"}]})

    assert str(failure_of(open_reader(read_token_env="DESK_READ"))) == "the tool reported an error: “No …”."


@only_local
def test_a_local_server_gets_its_own_variables_and_no_others(server, open_reader, monkeypatch):
    for name in ("DESK_READ", "DESK_WRITE", "ANTHROPIC_API_KEY", "WATCHGATE_GATE_TOKEN"):
        monkeypatch.setenv(name, f"value of {name}")
    settings = {"read_env": {"API_TOKEN": "DESK_READ"}, "write_env": {"API_TOKEN": "DESK_WRITE"}, "env": {"A": "B"}}

    open_reader(**settings).read("tickets", {})

    [start] = server.records("starts")
    secrets = {name: value for name, value in start["environment"].items() if value.startswith("value of")}
    assert secrets == {"API_TOKEN": "value of DESK_READ"}
    assert start["environment"]["A"] == "B"


@only_local
@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"command": ["no-such-server"]}, "the command “no-such-server” was not found."),
        ({"read_env": ["NOT_SET"]}, "the variable NOT_SET, which is not set"),
    ],
)
def test_what_is_missing_is_named(open_reader, settings, cause):
    failure = failure_of(open_reader(**settings))

    assert cause in str(failure)
    assert failure.permanent


@only_local
def test_an_idle_server_is_ended_and_started_again_when_needed(server, open_reader, monkeypatch):
    reader = open_reader()
    reader.read("tickets", {})
    with monkeypatch.context() as patch:
        patch.setattr(reader_module, "IDLE_SECONDS", 0.5)
        reader.read("tickets", {})

    eventually(lambda: not is_running(pids(server)[0]))

    assert reader.read("tickets", {}) == TICKETS


@only_local
def test_a_server_that_died_between_reads_fails_no_read(server, open_reader):
    reader = open_reader()
    reader.read("tickets", {})
    psutil.Process(pids(server)[0]).kill()

    assert reader.read("tickets", {}) == TICKETS


def test_a_killed_worker_leaves_no_process_behind(server):
    server.tool("tickets", fault="hang")  # it then ignores both its input and SIGTERM
    command = ["sh", "-c", '"$@"; true', "launcher", *server.command]  # a grandchild, as under npx
    script = (
        "from shared.integrations.mcp.reader import McpReader; from tests.support.mcp import mcp_connection;"
        f"McpReader('desk', mcp_connection(command={command})).read('tickets', {{}})"
    )
    with subprocess.Popen([sys.executable, "-c", script]) as worker:
        eventually(server.calls)
        started = [child.pid for child in psutil.Process(worker.pid).children(recursive=True)]
        worker.kill()

    assert pids(server)[0] in started
    eventually(lambda: not any(map(is_running, started)))


def test_a_session_that_the_server_has_forgotten_is_replaced(server, open_reader):
    server.set(version=LEGACY)
    reader = open_reader()
    reader.read("tickets", {})
    server.set(session="after a restart")

    assert reader.read("tickets", {}) == TICKETS


def test_a_token_is_sent_and_a_refusal_says_what_to_do(server, open_reader, monkeypatch):
    monkeypatch.setenv("DESK_READ", "right")
    server.set(token="right")
    reader = open_reader(read_token_env="DESK_READ")
    assert reader.read("tickets", {}) == TICKETS
    server.set(token="changed")

    refused, missing = failure_of(reader), failure_of(open_reader())

    assert isinstance(refused, SourceAuthError)
    assert str(refused) == "the server answered 401. Check DESK_READ."
    assert str(missing) == "the server answered 401. Run `watchgate login desk`, or set read_token_env."


def test_a_rate_limit_is_reported_as_one(server, open_reader):
    server.tool("tickets", fault=429)

    assert isinstance(failure_of(open_reader()), SourceRateLimitError)


def test_odd_characters_in_an_error_are_shown_as_codes(server, open_reader):
    server.tool("tickets", {"\0\x1b": "string"})
    assert str(failure_of(open_reader())).endswith("needs `⟨U+0000⟩⟨U+001B⟩`.")


def test_a_wrong_url_is_explained(address, open_reader):
    assert "streamable HTTP" in str(failure_of(open_reader(url=address["url"].replace("mcp", "sse"))))
    assert "no connection could be made" in str(failure_of(open_reader(url=f"http://127.0.0.1:{free_port()}/mcp")))
