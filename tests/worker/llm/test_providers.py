"""How real providers fail, and whether each failure is blamed on the model or on the input."""

import pytest

from tests.support.llm import OPUS, PAYER, SONNET, prompt
from worker.llm.budget import worst_case_cost
from worker.llm.types import AmbiguousFailure, BadAnswer, ModelUnavailable, Payer

OTHER = Payer("U02", 8)


@pytest.fixture
def local_llm(llm):
    llm.configure(decide="local", servers=llm.local_servers)
    return llm


def models_asked(claude):
    return [body["model"] for body in claude.requests]


@pytest.mark.parametrize(
    ("kind", "cause"),
    [
        ("content filter", "content filter"),
        ("azure filter", "content filter"),
        ("openrouter flagged", "content filter"),
        ("openrouter flagged late", "content filter"),
        ("groq too large", "too long"),
        ("openai too large", "too long"),
    ],
)
def test_an_error_caused_by_one_input_starts_no_cooldown(local_llm, claude, kind, cause):
    claude.fail(kind)
    failure = local_llm.ask_expecting(BadAnswer)
    assert cause in failure.cause
    assert failure.final
    assert local_llm.ask().model == "local"


@pytest.mark.parametrize(
    ("kind", "cause", "wait"),
    [
        ("groq rate limit", "limiting requests", 7),
        ("gemini rate limit", "limiting requests", 7),
        ("openrouter limited late", "limiting requests", 5),
        ("openai no credit", "out of credit", 600),
    ],
)
def test_a_rate_limit_is_distinguished_from_a_lack_of_credit(local_llm, claude, kind, cause, wait):
    claude.retry_after = 7
    claude.fail(kind)
    failure = local_llm.ask_expecting(ModelUnavailable)
    assert cause in failure.cause
    assert failure.wait == wait


@pytest.mark.parametrize("kind", ["openrouter failed late", "openrouter failed midway"])
def test_an_error_in_a_200_response_is_classified_by_its_code_and_costs_nothing(llm, claude, kind):
    llm.configure(decide="local", servers=llm.local_servers, prices={"local": {"input": 1, "output": 2}})
    claude.fail(kind)
    assert "had an error (502)" in llm.ask_expecting(AmbiguousFailure).cause
    assert [call.cost for call in llm.calls()] == [0]


@pytest.mark.parametrize("kind", [400, 500, 504, "hang up", "nonsense", "firewall", "openrouter failed late"])
def test_a_caller_that_keeps_failing_is_blamed_while_others_are_answered(local_llm, claude, kind):
    claude.failure_for = lambda body: kind if "Poison" in str(body) else None
    failures = []
    for _ in range(3):
        failures.append(local_llm.ask_expecting(AmbiguousFailure, prompt("Poison")))
        assert local_llm.ask(payer=OTHER).model == "local"
    assert [failure.wait for failure in failures] == [5, 10, 20]
    assert [failure.input_at_fault for failure in failures] == [False, False, True]


def test_server_errors_are_not_blamed_on_an_input_while_nobody_is_answered(local_llm, claude):
    local_llm.ask()
    claude.fail(500, times=6)
    assert not any(local_llm.ask_expecting(AmbiguousFailure).input_at_fault for _ in range(6))


def test_a_model_that_fails_for_three_callers_gets_a_cooldown_and_no_input_is_blamed(local_llm, claude):
    claude.fail(504, times=9)
    payers = [Payer("U01", watch) for watch in (1, 2, 3)]
    for payer in payers:
        local_llm.ask_expecting(AmbiguousFailure, payer=payer)
    assert not isinstance(local_llm.ask_expecting(ModelUnavailable, payer=OTHER), AmbiguousFailure)
    assert len(claude.seen) == 3
    for payer in payers * 2:
        local_llm.wait(minutes=5)
        assert not local_llm.ask_expecting(AmbiguousFailure, payer=payer).input_at_fault


def test_after_a_timeout_only_that_caller_tries_the_next_model_first(llm, claude):
    llm.configure(decide=[OPUS, SONNET])
    claude.fail(504)
    assert [llm.ask(payer=payer).model for payer in (PAYER, PAYER, OTHER)] == [SONNET, SONNET, OPUS]


@pytest.mark.parametrize("category", ["cyber", "bio", "frontier_llm", "cryptanalysis", None, "one_yet_to_come"])
def test_a_refusal_goes_to_the_fallback_models_at_their_own_price(llm, claude, category):
    claude.category = category
    claude.fail("refusal", times=2)
    reply = llm.ask()
    assert models_asked(claude) == [OPUS, "claude-opus-5", "claude-opus-4-8"]
    assert reply.cost >= reply.tokens.output * 25 + reply.tokens.input * 5
    assert llm.ask().model == OPUS


def test_a_refusal_by_every_model_is_final_and_names_its_category(llm, claude):
    claude.fail("refusal", times=3)
    failure = llm.ask_expecting(BadAnswer)
    assert failure.cause == "the model declined to answer (category: cyber)."
    assert failure.final


def test_a_refusal_is_not_final_while_a_fallback_is_unavailable(llm, claude):
    claude.failure_for = lambda body: "refusal" if body["model"] == OPUS else 529
    assert not llm.ask_expecting(BadAnswer).final


@pytest.mark.parametrize(
    ("settings", "kind", "category"),
    [({"decide": OPUS}, "refusal", "cyber"), ({}, "refusal", "general_harms"), ({}, "tool_use", None)],
)
def test_the_fallback_models_are_used_only_for_eligible_refusals(llm, claude, settings, kind, category):
    llm.configure(**settings)
    claude.category = category
    claude.fail(kind)
    llm.ask_expecting(BadAnswer)
    assert models_asked(claude) == [OPUS]


@pytest.mark.parametrize("model", [OPUS, "local"])
def test_an_answer_cut_off_by_thinking_is_retried_once_with_a_higher_limit(llm, claude, model):
    llm.configure(decide=model, servers=llm.local_servers)
    claude.thinking = 9000
    assert llm.ask().data == {"tell": True}
    claude.thinking = 20_000
    assert llm.ask_expecting(BadAnswer).final
    assert [body["max_tokens"] for body in claude.requests] == [4000, 16_000] * 2


def test_the_token_limit_is_not_raised_beyond_a_budget(llm, claude):
    llm.configure({"watch_per_day": 0.3})
    claude.thinking = 9000
    assert not llm.ask_expecting(BadAnswer).final
    assert len(claude.requests) == 1


def test_the_operators_token_limit_applies_to_calls_and_batches(llm, claude):
    llm.configure(max_tokens=12_000)
    claude.thinking = 13_000
    llm.ask_expecting(BadAnswer)
    llm.models.submit_batch({"a": prompt()}, PAYER)
    assert [body["max_tokens"] for body in claude.requests] == [12_000, 12_000]


def test_a_limit_beyond_vllms_context_is_left_out(local_llm, claude):
    claude.chat_server = "vllm"
    claude.context = 4096
    assert local_llm.ask().data == {"tell": True}
    assert "too long" in local_llm.ask_expecting(BadAnswer, prompt("word " * 4000)).cause


def test_a_server_that_requires_max_completion_tokens_gets_it_from_then_on(local_llm, claude):
    claude.chat_server = "openai"
    assert local_llm.ask().data == {"tell": True}
    assert local_llm.ask().data == {"tell": True}
    assert [body.get("max_completion_tokens") for body in claude.requests] == [4000, 4000]
    assert len(claude.rejected) == 1


@pytest.mark.parametrize(("context", "words"), [(4096, 2600), (4096, 20_000), (2050, 2600), (3333, 20_000)])
def test_an_answer_to_a_prompt_that_ollama_truncated_is_discarded(local_llm, claude, context, words):
    claude.chat_server = "ollama"
    claude.context = context
    assert "read only a part" in local_llm.ask_expecting(BadAnswer, prompt("word " * words)).cause
    assert local_llm.ask().data == {"tell": True}


@pytest.mark.parametrize("second_request", [None, 504])
def test_ollamas_context_is_probed_once_even_if_that_takes_too_long(local_llm, claude, second_request):
    claude.chat_server = "ollama"
    claude.context = 4096
    claude.failure_for = lambda body: second_request if len(claude.seen) == 2 else None
    for word in ("word ", "text "):
        assert "read only a part" in local_llm.ask_expecting(BadAnswer, prompt(word * 4000)).cause
    assert len(claude.seen) == 3


def test_a_complete_prompt_whose_length_resembles_a_context_size_is_accepted_and_the_probe_is_billed(llm, claude):
    llm.configure(decide="local", servers=llm.local_servers, prices={"local": {"input": 1, "output": 0}})
    missing = 2048 - llm.ask(prompt("four")).tokens.input
    reply = llm.ask(prompt("four" * (missing + 1)))
    assert reply.data == {"tell": True}
    assert len(claude.requests) == 3
    assert 2 * 2048 < reply.cost <= worst_case_cost(llm.config.models, "local", prompt("four" * (missing + 1)))


def test_inference_in_the_us_costs_a_tenth_more_also_in_a_batch_and_was_reserved(llm, claude):
    claude.answer = lambda body: {"reason": "y" * 15_800}
    short = prompt(system="Too short for the cache.")
    usual = llm.ask(short).cost
    claude.geo = "us"
    job = llm.models.submit_batch({"a": short}, PAYER)
    claude.end_batches()
    assert llm.models.collect_batch(job)["a"].cost == pytest.approx(usual * 0.55, abs=1)
    assert llm.ask(short).cost == pytest.approx(usual * 1.1, abs=1)
    assert usual * 1.1 < worst_case_cost(llm.config.models, OPUS, short)


def test_a_token_limit_above_the_sdks_streaming_threshold_is_sent(llm, claude):
    claude.thinking = 20_000
    assert llm.ask(prompt(max_tokens=15_000)).data == {"tell": True}
    assert [body["max_tokens"] for body in claude.requests] == [15_000, 30_000]


@pytest.mark.parametrize("model", [OPUS, "local"])
def test_an_answer_over_the_size_limit_costs_the_whole_reservation(llm, monkeypatch, model):
    llm.configure(decide=model, servers=llm.local_servers, prices={"local": {"input": 1, "output": 2}})
    monkeypatch.setattr("shared.http.MAX_RESPONSE_BYTES", 10)
    assert "too large" in llm.ask_expecting(AmbiguousFailure).cause
    [call] = llm.calls()
    assert call.outcome == "unknown"
    assert call.cost == worst_case_cost(llm.config.models, model, prompt())


@pytest.mark.parametrize("model", [OPUS, "local"])
def test_an_error_over_the_size_limit_is_classified_by_its_status_and_costs_nothing(llm, claude, monkeypatch, model):
    llm.configure(decide=model, servers=llm.local_servers, prices={"local": {"input": 1, "output": 2}})
    monkeypatch.setattr("shared.http.MAX_RESPONSE_BYTES", 10)
    claude.retry_after = 7
    claude.fail(429)
    assert llm.ask_expecting(ModelUnavailable).wait == 7
    assert [(call.outcome, call.cost) for call in llm.calls()] == [("failed", 0)]
