"""Approved calls of MCP tools: each is sent at most once, and its outcome says what is known."""

import psutil
import pytest

from shared.integrations.mcp import writer
from shared.integrations.mcp.client import local
from shared.protocol.proposals import ProposalState
from tests.support.mcp import is_running, mcp_settings
from tests.support.mcp_server import LEGACY, MODERN
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow
only_local = pytest.mark.parametrize("address", ["local"], indirect=True)


@pytest.fixture
def propose(approvals, address, monkeypatch):
    monkeypatch.setattr(local, "EXIT_SECONDS", 0.2)

    def propose(arguments='text="Now ${new}"', **settings):
        approvals.add_connection("desk", **mcp_settings(**address | settings))
        approvals.watch_price(f"when below 100 then call desk/page({arguments})")
        approvals.check(95)

    return propose


def before_the_claim(approvals, monkeypatch, act):
    claim = approvals.executor._gate.claim
    monkeypatch.setattr(approvals.executor._gate, "claim", lambda request: (act(), claim(request))[1])


@only_local
def test_a_call_shows_its_result_and_is_undone_by_another_tool(approvals, server, propose):
    server.tool("resolve", {"id": "integer"})
    undo = {"tool": "resolve", "args": {"id": "${result.id}"}}
    page = {"effect": "message", "result": "Paged as ${result.id}", "undo": undo}
    propose(tools={"page": page, "resolve": {"effect": "record"}})
    [workers_server] = server.records("starts")

    approvals.press()
    approvals.press("undo")
    approvals.press()

    assert "Paged as 7" in approvals.posted_cards()[0]
    assert server.calls() == [{"text": "Now 95"}, {"id": 7}]
    assert not any(is_running(start["pid"]) for start in server.records("starts") if start != workers_server)


@pytest.mark.parametrize(
    ("address", "fault", "version", "state"),
    [
        ("local", "die", MODERN, ProposalState.UNKNOWN),
        ("local", "hang", LEGACY, ProposalState.UNKNOWN),
        ("local", "endless line", MODERN, ProposalState.UNKNOWN),
        ("remote", "die", MODERN, ProposalState.UNKNOWN),
        ("remote", "header mismatch", MODERN, ProposalState.UNKNOWN),
        ("remote", "input required", MODERN, ProposalState.UNKNOWN),
        ("remote", "invalid params", LEGACY, ProposalState.UNKNOWN),
        ("remote", "drop stream", LEGACY, ProposalState.UNKNOWN),
        ("remote", 307, MODERN, ProposalState.UNKNOWN),
        ("remote", 404, LEGACY, ProposalState.UNKNOWN),
        ("remote", 502, MODERN, ProposalState.UNKNOWN),
        ("remote", 401, MODERN, ProposalState.NOT_DONE),
    ],
    indirect=["address"],
)
def test_a_call_is_never_sent_again(approvals, server, propose, monkeypatch, fault, version, state):
    if fault == "hang":
        monkeypatch.setattr(writer, "ACTION_TIMEOUT", 0.5)
    server.set(version=version)
    server.tool("page", {"text": "string"}, fault=fault)
    propose()

    card = approvals.press()
    approvals.wait(minutes=10)

    assert card.state is state
    assert len(server.calls()) == 1


def test_a_url_that_always_redirects_still_works(approvals, server, address, propose):
    propose(url=address["url"] + "/")

    assert approvals.press().state is ProposalState.DONE
    assert len(server.calls()) == 1


@pytest.mark.parametrize(
    ("tool", "result", "state"),
    [
        ({}, {"isError": True, "content": [{"type": "text", "text": "No write-secret"}]}, ProposalState.UNKNOWN),
        (
            {"ok": 'text contains "Paged"'},
            {"content": [{"type": "text", "text": "No write-secret"}]},
            ProposalState.NOT_DONE,
        ),
        ({"ok": "id > 0"}, {"content": [], "structuredContent": {"id": 1, "a": "No write-secret"}}, ProposalState.DONE),
    ],
)
def test_the_answer_decides_the_outcome_and_is_shown_without_secrets(
    approvals, server, propose, monkeypatch, tool, result, state
):
    monkeypatch.setenv("DESK_WRITE", "write-secret")
    server.set(token="write-secret")
    server.tool("page", {"text": "string"}, result=result)
    propose(write_token_env="DESK_WRITE", tools={"page": {"effect": "message"} | tool})

    assert approvals.press().state is state
    assert "No …" in approvals.posted_cards()[0]


def test_a_schema_that_changed_after_the_card_is_not_done_and_never_claimed(approvals, server, propose):
    propose()
    server.tool("page", {"text": "string", "level": "integer"})

    assert approvals.press().state is ProposalState.NOT_DONE
    assert "desk/page needs `level`" in approvals.posted_cards()[0]
    assert "claimed" not in [entry["kind"] for entry in approvals.gate.ledger()]
    assert server.calls() == []


def test_fixed_arguments_objects_and_nulls_are_sent_as_shown(approvals, server, propose):
    server.tool("tickets", {"project": "string"})
    server.tool("page", {"extra": "object", "team": "string"})
    propose('extra={"z": 1, "a": null}', fixed={"team": "ops", "project": "OPS"})

    assert approvals.press().state is ProposalState.DONE
    assert server.calls() == [{"extra": {"z": 1, "a": None}, "team": "ops"}]


def test_what_a_server_says_is_made_safe_to_store_and_show(approvals, server, propose):
    propose()
    server.tool("page", {"\0\x1b[2J": "string"})

    assert approvals.press().state is ProposalState.NOT_DONE
    assert "⟨U+0000⟩⟨U+001B⟩[2J" in approvals.posted_cards()[0]


def test_a_call_is_followed_through_a_read_tool(approvals, server, propose):
    server.tool("job", {"id": "string"}, answer={"state": "live"})
    follow = {"tool": "job", "args": {"id": "${result.id}"}, "done": 'state is "live"'}
    propose(tools={"page": {"effect": "record", "follow": follow}, "job": {"effect": "read"}})

    approvals.press()
    approvals.wait(seconds=30)

    assert server.calls("job") == [{"id": "7"}]
    assert "live" in approvals.notices()


@only_local
def test_the_server_is_ended_when_the_claim_is_refused(approvals, server, propose, monkeypatch):
    propose()
    before_the_claim(approvals, monkeypatch, approvals.gate.freeze)

    approvals.press()

    [_, start] = server.records("starts")
    assert not is_running(start["pid"])
    assert server.calls() == []


@only_local
def test_a_server_that_dies_before_the_call_is_not_done(approvals, server, propose, monkeypatch):
    def kill_server():
        pid = server.records("starts")[-1]["pid"]
        psutil.Process(pid).kill()
        eventually(lambda: not is_running(pid))

    propose()
    before_the_claim(approvals, monkeypatch, kill_server)

    assert approvals.press().state is ProposalState.NOT_DONE
