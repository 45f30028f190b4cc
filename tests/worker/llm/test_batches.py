from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.llm import OPUS, PAYER, SONNET, prompt
from tests.support.llm_server import MIN_CACHE_TOKENS, user_text
from worker.llm.budget import worst_case_cost
from worker.llm.types import BadAnswer, BudgetExceeded, ModelReply, ModelUnavailable

KEYS = ["change 1:a", "ü" * 100, "3"]


def submit(llm, keys=KEYS):
    return llm.models.submit_batch({key: prompt(key) for key in keys}, PAYER)


def test_a_batch_survives_a_restart_and_is_collected_once_at_half_price(any_db_llm, claude):
    llm = any_db_llm
    claude.answer = lambda body: {"about": user_text(body), "odd": "\0\u2028"}
    job = submit(llm)
    halves = [-(-worst_case_cost(llm.config.models, OPUS, prompt(key)) // 2) for key in KEYS]
    assert job == claude.batches[0].id
    assert [call.cost for call in llm.calls()] == halves
    llm.configure()
    assert llm.models.collect_batch(job) is None

    claude.end_batches()
    llm.wait(minutes=20)
    with ThreadPoolExecutor() as pool:
        results, *other_results = pool.map(llm.models.collect_batch, [job] * 3)
    assert {key: reply.data for key, reply in results.items()} == {
        key: {"about": key, "odd": "\0\u2028"} for key in KEYS
    }
    first = results["change 1:a"]
    assert first.cost == (3 * 4 + first.tokens.cache_write * 5 + first.tokens.output * 20 + 1) // 2
    assert [(call.cost, call.latency_ms) for call in llm.calls()] == [(results[key].cost, 1_200_000) for key in KEYS]

    request_count = len(claude.seen)
    llm.configure(key="")
    assert other_results == [results] * 2
    assert llm.models.collect_batch(job) == results
    assert len(claude.seen) == request_count


def test_each_request_has_its_own_outcome_and_only_answers_are_billed(llm, claude):
    outcomes = ["succeeded", "succeeded", "errored", "expired", "canceled", "missing"]
    job = submit(llm, "abcdef")
    claude.fail("refusal")
    claude.end_batches(outcomes)
    for _ in range(2):
        results = llm.models.collect_batch(job)
        assert [type(result) for result in results.values()] == [BadAnswer, ModelReply, *[ModelUnavailable] * 4]
    assert "declined" in results["a"].cause
    assert results["d"].cause == "the batch expired."
    assert [call.cost > 0 for call in llm.calls()] == [True, True, False, False, False, False]


def test_the_cost_of_a_cancelled_batch_is_settled_later(any_db_llm, claude):
    llm = any_db_llm
    job = submit(llm)
    llm.models.cancel_batch(job)
    llm.models.settle_jobs()
    assert claude.batches[0].status == "canceling"
    assert {call.outcome for call in llm.calls()} == {"reserved"}
    claude.end_batches(["succeeded", "canceled", "canceled"])
    llm.models.cancel_batch(job)
    llm.models.settle_jobs()
    assert [(call.outcome, call.cost > 0) for call in llm.calls()] == [("answered", True), *[("failed", False)] * 2]

    request_count = len(claude.seen)
    llm.wait(days=37)
    llm.models.settle_jobs()
    assert [call.answer for call in llm.calls()] == [None] * 3
    assert len(claude.seen) == request_count


@pytest.mark.parametrize("kind", [529, 401, "hang up", "nonsense"])
def test_an_outage_while_collecting_loses_nothing(llm, claude, kind):
    job = submit(llm)
    claude.end_batches()
    claude.fail(kind)
    assert llm.models.collect_batch(job) is None
    assert [type(result) for result in llm.models.collect_batch(job).values()] == [ModelReply] * 3


@pytest.mark.parametrize("how", ["forgotten", "too old"])
def test_a_batch_that_cannot_be_fetched_keeps_its_reservation(llm, claude, how):
    job = submit(llm, "a")
    [reserved] = llm.calls()
    if how == "forgotten":
        claude.batches.clear()
    else:
        llm.wait(days=30)
    assert "lost" in llm.models.collect_batch(job)["a"].cause
    assert [(call.outcome, call.cost) for call in llm.calls()] == [("unknown", reserved.cost)]


def test_a_batch_is_settled_after_its_model_was_removed_from_the_settings(llm, claude, monkeypatch):
    monkeypatch.setitem(MIN_CACHE_TOKENS, "claude-new", 512)
    llm.configure(decide="claude-new", prices={"claude-new": {"input": 1, "output": 1}})
    job = submit(llm, "ab")
    reserved = llm.calls()[0].cost
    llm.configure(decide=SONNET)
    claude.end_batches(["succeeded", "expired"])
    assert llm.models.collect_batch(job)["a"].cost == reserved
    assert llm.calls()[1].cost == 0


@pytest.mark.parametrize(("kind", "billed"), [(529, False), (404, False), (413, False), ("hang up", True)])
def test_a_failed_submission_raises_unavailable_and_direct_calls_still_work(llm, claude, kind, billed):
    claude.fail(kind)
    with pytest.raises(ModelUnavailable):
        submit(llm)
    assert [(call.cost > 0, call.held_until) for call in llm.calls()] == [(billed, None)] * 3
    assert llm.ask().model == OPUS


def test_a_batch_is_reserved_in_full_and_keeps_its_reservation_while_it_runs(llm, claude):
    llm.configure({"watch_per_day": 0.2})
    with pytest.raises(BudgetExceeded):
        submit(llm, "abcd")
    assert llm.calls() == []
    assert claude.seen == []
    submit(llm)
    llm.wait(hours=5)
    assert "under way" in llm.ask_expecting(ModelUnavailable).cause
    claude.end_batches()
    llm.models.settle_jobs()
    assert llm.ask().model == OPUS


def test_results_over_the_size_limit_are_not_read_and_the_batch_stays_open(llm, claude, monkeypatch):
    claude.answer = lambda body: {"about": "x" * 2000}
    job = submit(llm)
    claude.end_batches()
    with monkeypatch.context() as patch:
        patch.setattr("shared.http.MAX_RESPONSE_BYTES", 2000)
        assert llm.models.collect_batch(job) is None
    assert list(llm.models.collect_batch(job)) == KEYS
