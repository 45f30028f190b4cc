"""Failover, cooldowns, the order of calls, and OpenAI-compatible servers."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from shared.config import ModelServer
from tests.support.llm import HAIKU, OPUS, SONNET, prompt
from worker.llm.openai import build_chat_request
from worker.llm.types import AmbiguousFailure, BadAnswer, ModelUnavailable

LARGE_BUDGETS = {
    f"{scope}_per_{period}": 100 for scope in ("watch", "user", "workspace") for period in ("day", "month")
}


def run_concurrently(count, work):
    with ThreadPoolExecutor(count) as pool:
        return [future.result() for future in [pool.submit(work) for _ in range(count)]]


def test_fallbacks_are_asked_in_order_and_each_call_is_recorded(llm, claude):
    llm.configure(decide=[OPUS, SONNET, "local"], servers=llm.local_servers)
    claude.fail(529)
    claude.fail("refusal")
    assert llm.ask().model == "local"
    assert [(call.model, call.outcome, call.cost > 0) for call in llm.calls()] == [
        (OPUS, "failed", False),
        (SONNET, "unusable", True),
        ("local", "answered", False),
    ]


def test_a_model_that_is_down_is_skipped_until_its_cooldown_ends(llm, claude):
    llm.configure(decide=[OPUS, SONNET])
    claude.fail(529)
    assert llm.ask().model == SONNET
    assert llm.ask().model == SONNET
    assert len(claude.seen) == 3
    llm.wait(seconds=5)
    assert llm.ask().model == OPUS


def test_cooldowns_double_up_to_a_limit_and_reset_after_a_success(llm, claude):
    claude.fail(500, times=10)
    waits = []
    for _ in range(10):
        waits.append(llm.ask_expecting(ModelUnavailable).wait)
        llm.wait(seconds=waits[-1])
    assert waits == [5, 10, 20, 40, 80, 160, 320, 640, 900, 900]
    llm.ask()
    claude.fail(500)
    assert llm.ask_expecting(ModelUnavailable).wait == 5


def test_one_rejected_request_does_not_hold_up_the_others(llm, claude):
    claude.fail(400)
    llm.ask_expecting(ModelUnavailable)
    assert llm.ask().model == OPUS


@pytest.mark.parametrize(
    ("failures", "raised", "cause"),
    [
        ([401, 529], ModelUnavailable, "overloaded"),
        (["refusal", 529], BadAnswer, "declined"),
        ([529, "refusal"], BadAnswer, "declined"),
        (["too long", 529], BadAnswer, "too long"),
        ([529, "too long"], AmbiguousFailure, "overloaded"),
    ],
)
def test_when_all_fail_a_bad_answer_counts_unless_the_first_choice_may_be_back(llm, claude, failures, raised, cause):
    llm.configure(decide=[OPUS, SONNET])
    for kind in failures:
        claude.fail(kind)
    assert cause in llm.ask_expecting(raised).cause


def test_a_free_fallback_runs_when_the_money_is_spent(llm, claude):
    llm.configure(servers=llm.local_servers)
    llm.record_spending(2_000_000)
    assert llm.ask().model == "local"
    assert llm.ask().cost == 0
    claude.fail("too long")
    assert not llm.ask_expecting(BadAnswer).final


def test_the_cheap_model_is_asked_only_when_wanted_and_falls_back(llm, claude):
    assert llm.models.can_condense is False
    assert llm.ask(cheap=True).model == OPUS
    llm.configure(condense=HAIKU)
    assert llm.models.can_condense is True
    assert llm.ask(cheap=True).model == HAIKU
    assert llm.ask().model == OPUS
    claude.fail(529)
    assert llm.ask(cheap=True).model == OPUS


def test_one_call_fills_a_cold_cache_and_the_others_then_run_together(llm, claude):
    llm.configure(LARGE_BUDGETS)
    for _ in range(2):
        first = threading.Lock()
        others = threading.Barrier(5, timeout=20)

        def answer(body, first=first, others=others):
            if not first.acquire(blocking=False):
                others.wait()  # passes only if all five run concurrently
            return {}

        claude.answer = answer
        replies = sorted(run_concurrently(6, llm.ask), key=lambda reply: reply.call_id)
        assert [bool(reply.tokens.cache_read) for reply in replies] == [False] + [True] * 5
        assert replies[1].cost == round(32 + 41 * 20 + replies[1].tokens.cache_read * 0.2 + 0.4)
        llm.wait(minutes=6)


def test_another_prefix_does_not_wait(llm, claude):
    both = threading.Barrier(2, timeout=20)
    claude.answer = lambda body: {"place": both.wait()}
    with ThreadPoolExecutor() as pool:
        replies = pool.map(llm.ask, [prompt(), prompt(system="Too short for the cache.")])
    assert [reply.tokens.cache_write > 0 for reply in replies] == [True, False]


def test_waiting_calls_do_not_try_a_model_that_the_first_call_found_down(llm, claude):
    claude.fail(529)
    assert {failure.wait for failure in run_concurrently(5, lambda: llm.ask_expecting(ModelUnavailable))} == {5}
    assert len(claude.seen) == 1


def test_a_local_server_works_without_an_anthropic_key(llm, claude):
    llm.configure(key="", servers=llm.local_servers)
    reply = llm.ask()
    assert llm.models.primary_model == "local"
    assert llm.models.can_batch is False
    assert reply.data == {"tell": True}
    assert reply.cost == 0
    [body] = claude.requests
    [(path, headers)] = claude.seen
    assert path == "/v1/chat/completions"
    assert headers["Authorization"] is None
    assert body["model"] == "small"
    assert body["messages"][1]["content"] == "The price fell.\n\nTell of prices."
    assert body["response_format"]["json_schema"]["schema"]["required"] == ["tell", "reason", "confidence", "steps"]


def test_a_server_uses_its_own_key_and_its_own_price(llm, claude, monkeypatch):
    servers = {"local": llm.local_servers["local"] | {"key_env": "LOCAL_KEY"}}
    llm.configure(decide="local", servers=servers, prices={"local": {"input": 3, "output": 7}})
    monkeypatch.delenv("LOCAL_KEY", raising=False)
    assert "is not set" in llm.ask_expecting(ModelUnavailable).cause
    assert claude.seen == []
    monkeypatch.setenv("LOCAL_KEY", claude.key[::-1])
    claude.chat_key = claude.key[::-1]
    llm.wait(minutes=10)
    reply = llm.ask()
    assert reply.cost == reply.tokens.input * 3 + 4 * 7 > 1000


@pytest.mark.parametrize("text", ['```json\n{"a": "```"}\n```\n', '<think>{"b": 1}\n</think>\n{"a": "```"}'])
def test_a_local_answer_is_read_without_its_wrapping(llm, claude, text):
    llm.configure(decide="local", servers=llm.local_servers)
    claude.answer = lambda body: text
    assert llm.ask().data == {"a": "```"}


@pytest.mark.parametrize(
    ("stop", "cause"), [("max_tokens", "cut off"), ("refusal", "declined"), ("tool_use", "finish")]
)
def test_a_local_answer_that_did_not_finish_normally_is_a_bad_answer(llm, claude, stop, cause):
    llm.configure(decide="local", servers=llm.local_servers, max_tokens=4000)
    claude.fail(stop)
    assert cause in llm.ask_expecting(BadAnswer).cause


@pytest.mark.parametrize("host", ["api.openai.com", "eu.api.openai.com", "acme.openai.azure.com"])
def test_openai_hosts_get_max_completion_tokens(host):
    body = build_chat_request(ModelServer(url=f"https://{host}/v1", model="any"), prompt())
    assert body["max_completion_tokens"] == 4000
    assert "max_tokens" not in body


def test_a_cooldown_that_began_while_the_clock_was_ahead_ends_when_it_is_corrected(llm, claude):
    llm.wait(days=1)
    claude.fail(529)
    llm.ask_expecting(ModelUnavailable)
    llm.wait(days=-1)
    assert llm.ask().model == OPUS
