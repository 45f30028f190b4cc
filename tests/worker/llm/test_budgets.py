import subprocess
import sys
from datetime import UTC, datetime

import pytest

from shared.config import ModelsConfig
from tests.support.llm import HAIKU, OPUS, PAYER, prompt
from worker.llm.budget import BudgetTracker, token_cost, worst_case_cost
from worker.llm.types import BudgetExceeded, ModelUnavailable, Payer, TokenUsage

WORST = worst_case_cost(ModelsConfig(), OPUS, prompt())
TOMORROW = datetime(2027, 3, 23, tzinfo=UTC)
NEXT_MONTH = datetime(2027, 4, 1, tzinfo=UTC)


@pytest.mark.parametrize(
    ("scope", "period", "limit", "spender", "unaffected"),
    [
        ("watch", "day", 1, PAYER, Payer("U01", 8)),
        ("watch", "month", 5, PAYER, Payer("U01")),
        ("user", "day", 3, Payer("U01"), Payer("U02", 8)),
        ("user", "month", 20, Payer("U01", 8), Payer("U02")),
        ("workspace", "day", 10, Payer("U02", 8), None),
        ("workspace", "month", 100, Payer("U02"), None),
    ],
)
def test_each_budget_is_enforced_to_the_micro_dollar(any_db_llm, claude, scope, period, limit, spender, unaffected):
    llm = any_db_llm
    until = TOMORROW if period == "day" else NEXT_MONTH
    llm.record_spending(limit * 10**6 - WORST, spender, at=llm.now.replace(day=22 if period == "day" else 1, hour=0))
    llm.ask()
    error = llm.ask_expecting(BudgetExceeded)
    assert error.scope == scope
    assert error.period == period
    assert error.limit_usd == limit
    assert error.until == until
    assert len(claude.seen) == 1
    assert len(llm.calls()) == 2
    assert unaffected is None or llm.ask(payer=unaffected).model == OPUS
    llm.now = until
    assert llm.ask().model == OPUS


def test_the_month_is_named_if_both_the_daily_and_monthly_budgets_are_spent(llm):
    llm.now = datetime(2027, 12, 30, 23, 59, tzinfo=UTC)
    llm.record_spending(5_000_000)
    error = llm.ask_expecting(BudgetExceeded)
    assert str(error) == "the watch's budget of $5.00 a month is spent."
    assert error.until == datetime(2028, 1, 1, tzinfo=UTC)


def test_a_new_reservation_causes_a_short_wait_and_an_expired_one_counts_as_spent(any_db_llm):
    llm = any_db_llm
    llm.configure({"watch_per_day": WORST * 1.5 / 10**6})
    BudgetTracker(llm.db, llm.config, lambda: llm.now).reserve(OPUS, {"": prompt()}, PAYER)
    assert llm.ask_expecting(ModelUnavailable).wait == 15
    llm.wait(minutes=3)
    assert llm.ask_expecting(BudgetExceeded).scope == "watch"


@pytest.mark.parametrize("text", ["x" * 20_000, "猫🐈" * 5000], ids=["ascii", "wide"])
def test_the_longest_answer_costs_no_more_than_was_reserved(llm, claude, text):
    reserved = []

    def longest_answer(body):
        reserved.append(llm.calls()[0].cost)
        return {"reason": "y" * 15_800}

    claude.answer = longest_answer
    reply = llm.ask(prompt(text))
    assert reply.tokens.output > 3990
    assert reply.cost < reserved[0]
    assert reserved[0] > len(text.encode()) * 4 + 4000 * 20


@pytest.mark.parametrize(
    ("model", "tokens", "batch", "expected"),
    [
        (OPUS, TokenUsage(1000, 100, 2000, 400), False, 4000 + 2000 + 400 + 2000),
        (OPUS, TokenUsage(1000, 100, 2000, 400), True, 4200),
        (HAIKU, TokenUsage(30), False, 3),
        (HAIKU, TokenUsage(1), False, 1),
        (HAIKU, TokenUsage(100_000, 1000), False, 10_500),
        (HAIKU, TokenUsage(100_000, 1000, 100), False, 52_505),
    ],
)
def test_token_cost_follows_the_price_list(model, tokens, batch, expected):
    assert token_cost(ModelsConfig(), model, tokens, batch) == expected


RACER = """
import sys
from concurrent.futures import ThreadPoolExecutor
from shared.config import Config
from shared.settings import Settings
from shared.tables import open_main_database
from tests.support.llm import START, prompt
from worker.llm.client import LlmClient
from worker.llm.types import BudgetExceeded, ModelUnavailable, Payer

database, url = sys.argv[1:]
config = Config.model_validate({
    "models": {"servers": {"paid": {"url": url, "model": "m"}}, "prices": {"paid": {"input": 0, "output": 25}}},
    "budgets": {"workspace_per_day": 1.05},
})
models = LlmClient(open_main_database(database), Settings(ANTHROPIC_API_KEY=""), config, lambda: START)

def ask(watch):
    try:
        models.ask(prompt(), Payer(f"U{watch}", watch))
    except (BudgetExceeded, ModelUnavailable):
        pass

print(flush=True)
sys.stdin.read()
with ThreadPoolExecutor(8) as pool:
    list(pool.map(ask, range(1, 25)))
"""


@pytest.mark.slow
def test_threads_of_several_processes_cannot_overspend(any_db_llm, claude):
    claude.answer = lambda body: {"reason": "y" * 15_800}  # so that each call costs nearly its ten cents
    command = [sys.executable, "-c", RACER, any_db_llm.url, claude.url]
    racers = [subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) for _ in range(3)]
    for racer in racers:
        racer.stdout.readline()
    for racer in racers:
        racer.stdin.close()
    for racer in racers:
        with racer:
            racer.stdout.read()
    assert [racer.returncode for racer in racers] == [0, 0, 0]
    assert len(claude.requests) == 10
    assert [call.cost for call in any_db_llm.calls()] == [98_850] * 10


def test_a_server_that_may_charge_counts_against_the_budgets_even_without_a_price(llm, claude, monkeypatch):
    claude.chat_key = "paid-key"
    monkeypatch.setenv("PAID_KEY", claude.chat_key)
    llm.configure(decide="paid", servers={"paid": llm.local_servers["local"] | {"key_env": "PAID_KEY"}})
    assert llm.ask().cost > 0
    llm.record_spending(1_000_000)
    assert llm.ask_expecting(BudgetExceeded).scope == "watch"
