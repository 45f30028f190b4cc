"""Calls to a single model, through the real SDK."""

import logging
import subprocess
import sys
import traceback
from dataclasses import replace
from datetime import timedelta
from email.utils import format_datetime

import pytest
from structlog.testing import capture_logs

from shared.values import utcnow
from tests.support.llm import HAIKU, OPUS, START, prompt
from tests.support.servers import free_port
from worker.llm.budget import worst_case_cost
from worker.llm.types import BadAnswer, ModelUnavailable
from worker.tasks.prompt import Move


def test_an_answer_is_returned_unvalidated_and_its_call_is_recorded(any_db_llm, claude):
    claude.answer = lambda body: {"tell": "perhaps", "action": "wire money"}
    reply = any_db_llm.ask()
    any_db_llm.models.record_discarded(reply.call_id, 2)
    any_db_llm.models.record_discarded(reply.call_id, 2)

    [call] = any_db_llm.calls()
    usage = reply.tokens
    assert reply.data == {"tell": "perhaps", "action": "wire money"}
    assert reply.model == OPUS
    assert reply.call_id == call.id
    assert usage.input == 8
    assert usage.output == 51
    assert usage.cache_read == 0
    assert usage.cache_write > 900
    assert reply.cost == call.cost == 8 * 4 + 51 * 20 + usage.cache_write * 5
    assert call.at == START
    assert call.watch_id == 7
    assert call.owner == "U01"
    assert call.purpose == "judge"
    assert call.prompt_version == "v1"
    assert call.outcome == "answered"
    assert call.discarded == 2
    assert call.answer is None
    assert call.held_until is None
    assert call.output_tokens == 51
    assert call.cache_write_tokens == usage.cache_write
    assert call.latency_ms > 0


def test_only_the_prefix_is_marked_for_caching_and_the_parts_keep_their_order(llm, claude):
    llm.ask(prompt("first \ud83d", " \n", "second"))
    [body] = claude.requests
    assert body["system"][0]["cache_control"] == {"type": "ephemeral"}
    assert body["messages"][0]["content"] == [{"type": "text", "text": "first ?"}, {"type": "text", "text": "second"}]


def test_a_schema_with_many_defaults_has_no_optional_property_and_still_names_them(llm, claude):
    llm.ask(replace(prompt(), answer_schema=Move))
    schema = claude.requests[0]["output_config"]["format"]["schema"]
    assert schema["required"] == list(Move.model_fields)
    assert "default: 1" in schema["properties"]["page"]["description"]


def test_effort_is_sent_only_to_models_that_accept_it(llm, claude):
    llm.configure(effort="low", condense="claude-haiku-4-5")
    llm.ask()
    llm.ask(cheap=True)
    assert [body["output_config"].get("effort") for body in claude.requests] == ["low", None]
    assert claude.rejected == []


@pytest.mark.parametrize(
    ("kind", "cause", "wait", "billed"),
    [
        (429, "limiting requests", 1, False),
        (529, "overloaded", 5, False),
        (500, "had an error (500)", 5, False),
        (401, "refused the key", 600, False),
        (403, "refused the key", 600, False),
        (402, "out of credit", 600, False),
        ("spending cap", "at its limit", 600, False),
        ("no credit", "out of credit", 600, False),
        ("no workspace", "belongs to one workspace", 600, False),
        (404, "does not know the model", 600, False),
        (400, "did not accept the request (400)", 5, False),
        ("redirect", "did not accept the request (307)", 600, False),
        (504, "provider timed out", 5, True),
        ("timeout", "did not answer within 0.3 seconds", 5, True),
        ("drip", "did not answer within 0.3 seconds", 5, True),
        ("hang up", "broke", 5, True),
        ("nonsense", "invalid response", 5, True),
    ],
)
@pytest.mark.parametrize("model", [OPUS, "local"])
def test_an_outage_is_tried_once_named_and_keeps_the_key_secret(
    llm, claude, caplog, monkeypatch, model, kind, cause, wait, billed
):
    claude.chat_key = claude.key
    monkeypatch.setenv("LOCAL_KEY", claude.key)
    llm.configure(
        decide=model,
        servers={"local": llm.local_servers["local"] | {"key_env": "LOCAL_KEY"}},
        prices={"local": {"input": 1, "output": 2}},
        timeout_seconds=0.3 if kind in ("timeout", "drip") else 30,
    )
    claude.fail(kind)
    with caplog.at_level(logging.INFO), capture_logs() as logs:
        failure = llm.ask_expecting(ModelUnavailable)

    [call] = llm.calls()
    assert cause in failure.cause
    assert failure.wait == wait
    assert len(claude.seen) <= 1
    reserved = worst_case_cost(llm.config.models, model, prompt())
    assert call.outcome == ("unknown" if billed else "failed")
    assert call.cost == (reserved if billed else 0)
    output = f"{logs} {caplog.text} {call} {traceback.format_exception(failure)} {llm.settings!r}"
    assert "model_call" in output
    assert claude.key not in output
    assert "Trouble" not in failure.cause


@pytest.mark.parametrize(("header", "wait"), [("90", 90), ("1.5", 1.5), ("9" * 400, 3600), ("soon", 5), ("-1", 5)])
def test_retry_after_is_obeyed_up_to_a_limit(llm, claude, header, wait):
    claude.retry_after = header
    claude.fail(429)
    assert llm.ask_expecting(ModelUnavailable).wait == wait


def test_retry_after_may_be_a_date(llm, claude):
    claude.retry_after = format_datetime(utcnow() + timedelta(minutes=30), usegmt=True)
    claude.fail(429)
    assert llm.ask_expecting(ModelUnavailable).wait == pytest.approx(1800, abs=60)


@pytest.mark.parametrize("model", [OPUS, "local"])
def test_a_call_that_never_connected_costs_nothing(llm, model):
    closed_port = f"http://127.0.0.1:{free_port()}"
    servers = {"local": {"url": closed_port, "model": "small"}}
    prices = {"local": {"input": 1, "output": 2}}
    llm.configure(url=closed_port, decide=model, servers=servers, prices=prices)
    assert "could not be reached" in llm.ask_expecting(ModelUnavailable).cause
    assert [(call.outcome, call.cost) for call in llm.calls()] == [("failed", 0)]


@pytest.mark.parametrize(
    ("stop", "cause"),
    [
        ("refusal", "declined"),
        ("max_tokens", "cut off"),
        ("model_context_window_exceeded", "too long"),
        *((stop, "did not finish") for stop in "stop_sequence tool_use pause_turn schema_enforcement_failed".split()),
        ("one_that_is_yet_to_come", "did not finish"),
    ],
)
def test_every_other_stop_reason_is_a_bad_answer_and_is_billed(llm, claude, stop, cause):
    llm.configure(decide=OPUS, max_tokens=4000)
    claude.fail(stop)
    assert cause in llm.ask_expecting(BadAnswer).cause
    [call] = llm.calls()
    assert call.outcome == "unusable"
    assert call.cost == 32 + call.output_tokens * 20 + call.cache_write_tokens * 5
    assert llm.ask().data == {"tell": True}


@pytest.mark.parametrize(
    "text", ["", "Yes.", "[]", '{"a": NaN}', '{"a": "\\ud83d"}', "[" * 5000], ids=lambda text: text[:9]
)
def test_what_is_not_a_json_object_is_a_bad_answer(llm, claude, text):
    claude.answer = lambda body: text
    assert ("not in the requested format" if text else "empty") in llm.ask_expecting(BadAnswer).cause


@pytest.mark.parametrize("kind", ["too long", 413])
def test_a_prompt_that_is_too_long_is_a_bad_answer_that_costs_nothing(llm, claude, kind):
    claude.fail(kind)
    assert "too long" in llm.ask_expecting(BadAnswer).cause
    assert [(call.outcome, call.cost) for call in llm.calls()] == [("unusable", 0)]


def test_unrelated_credentials_and_proxies_in_the_environment_are_not_used(llm, claude, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", "someone-elses")
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", "Authorization: Bearer someone-elses")
    monkeypatch.setenv("ANTHROPIC_PROFILE", "someone")
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("no_proxy", "")
    llm.configure(url=f"{claude.url}/v1/")
    assert llm.ask().model == OPUS

    llm.configure(key="", condense=HAIKU)
    assert llm.models.primary_model is None
    assert llm.models.can_condense is False
    assert llm.models.can_batch is False
    assert "ANTHROPIC_API_KEY" in llm.ask_expecting(ModelUnavailable).cause
    assert len(claude.seen) == 1


def test_the_sdk_is_not_imported_before_it_is_needed(llm):
    script = f"""
import sys
from shared.config import Config
from shared.settings import Settings
from shared.tables import open_main_database
from worker.llm.client import LlmClient
settings = Settings(ANTHROPIC_API_KEY="key", ANTHROPIC_BASE_URL={llm.claude.url!r})
models = LlmClient(open_main_database({llm.url!r}), settings, Config())
models.settle_jobs()
print(models.primary_model, "anthropic" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == [OPUS, "False"]
