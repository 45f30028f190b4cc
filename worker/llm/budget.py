"""Model budgets: reserve a call's worst-case cost before it, and settle the actual cost after. In micro-dollars."""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cache

from pydantic import BaseModel
from sqlmodel import Session, func, select

from shared.config import Config, ModelsConfig
from shared.database import Database
from shared.logs import log
from shared.tables import counters
from shared.tables.spending import (
    BUDGET_PERIODS,
    MICROS_PER_DOLLAR,
    ModelCall,
    budget_filters,
    period_bounds,
    total_spending,
)
from worker.llm.provider import RATE_LIMITED, ProviderResult
from worker.llm.types import (
    BadAnswer,
    BudgetExceeded,
    ModelReply,
    ModelUnavailable,
    Payer,
    Prompt,
    TaskBudgetExceeded,
    TokenUsage,
)

CACHE_WRITE_FACTOR = 1.25  # times the price of input, for the five-minute cache
BATCH_FACTOR = 0.5
US_ONLY_FACTOR = 1.1  # an Anthropic workspace can make this the default for all its requests
_OVERHEAD_TOKENS = 1000  # tokens that a provider adds: roles, and its own instructions for structured output
# For each model: the prompt length in tokens above which all prices rise, and the factor by which they do.
_LONG_PROMPT_PRICING = {"claude-haiku-5-5": (100_000, 5)}
RESERVED_RETRY_WAIT = 15  # seconds to wait when running calls have reserved the rest of a budget
_RESERVATION_GRACE = timedelta(minutes=1)


def token_cost(routing: ModelsConfig, model: str, tokens: TokenUsage, batch: bool = False) -> int:
    price = routing.price(model)
    total = (
        (tokens.input + tokens.cache_write * CACHE_WRITE_FACTOR) * price.input
        + tokens.cache_read * (price.input if price.cache_read is None else price.cache_read)
        + tokens.output * price.output
    )
    threshold, factor = _LONG_PROMPT_PRICING.get(model, (0, 1))
    if tokens.input + tokens.cache_read + tokens.cache_write > threshold:
        total *= factor
    if tokens.us_only:
        total *= US_ONLY_FACTOR
    return math.ceil(round(total * (BATCH_FACTOR if batch else 1), 6))  # rounded first, since 30 * 0.1 > 3


def worst_case_cost(routing: ModelsConfig, model: str, prompt: Prompt, batch: bool = False) -> int:
    """Return the most that a call can cost. It counts a token per byte, since no token is shorter in any language."""
    prefix = len(prompt.system.encode()) + _schema_size(prompt.answer_schema) + _OVERHEAD_TOKENS
    message_bytes = sum(len(text.encode()) for text in prompt.texts)
    usage = TokenUsage(message_bytes, prompt.max_tokens, us_only=model not in routing.servers)
    cold = replace(usage, cache_write=prefix)
    warm = replace(usage, cache_read=prefix)
    return max(token_cost(routing, model, tokens, batch) for tokens in (cold, warm))


@cache
def _schema_size(schema: type[BaseModel]) -> int:
    return len(json.dumps(schema.model_json_schema()))


@dataclass(frozen=True)
class BudgetTracker:
    db: Database
    config: Config
    clock: Callable[[], datetime]

    def reserve(self, model: str, prompts: dict[str, Prompt], payer: Payer, batch: bool = False) -> list[ModelCall]:
        """Reserve the worst-case cost of all the prompts, or raise and reserve nothing."""
        routing = self.config.models
        worst = {key: worst_case_cost(routing, model, prompt, batch) for key, prompt in prompts.items()}
        with self.db.write(lock="budgets") as session:
            now = self.clock()
            if needed := sum(worst.values()):
                self._check_budgets(session, payer, needed, now)
            calls = [
                ModelCall(
                    at=now,
                    watch_id=payer.watch,
                    task_id=payer.task,
                    owner=payer.owner,
                    purpose=prompt.purpose,
                    model=model,
                    prompt_version=prompt.version,
                    cost=worst[key],
                    held_until=now + timedelta(seconds=routing.timeout(model, prompt.max_tokens)) + _RESERVATION_GRACE,
                    key=key if batch else None,
                )
                for key, prompt in prompts.items()
            ]
            session.add_all(calls)
            counters.add_counts(session, now, llm_calls=len(calls))
        return calls

    def settle(self, session: Session, call: ModelCall, result: ProviderResult, seconds: float) -> None:
        """Replace a call's reservation with its actual usage and outcome."""
        value = result.value
        tokens = result.tokens
        routing = self.config.models
        if tokens:
            call.input_tokens = tokens.input
            call.output_tokens = tokens.output
            call.cache_read_tokens = tokens.cache_read
            call.cache_write_tokens = tokens.cache_write
            if routing.has_price(call.model):  # the model may have been removed from the settings while its batch ran
                call.cost = token_cost(routing, call.model, tokens, batch=call.job is not None)
            elif tokens == TokenUsage():
                call.cost = 0
        call.held_until = None
        call.latency_ms = round(min(seconds * 1000, 2**31 - 1))
        if isinstance(value, dict):
            call.outcome = "answered"
            call.answer = value if call.job else None
        else:
            call.cause = value.cause
            if isinstance(value, BadAnswer):
                call.outcome = "unusable"
            else:
                call.outcome = "failed" if tokens else "unknown"
        session.add(call)
        counters.add_counts(session, self.clock(), llm_cost=call.cost, rate_limit_model=int(call.cause == RATE_LIMITED))
        log.info(
            "model_call", call=call.id, model=call.model, watch=call.watch_id, outcome=call.outcome, cost=call.cost
        )

    def _check_budgets(self, session: Session, payer: Payer, needed: int, now: datetime) -> None:
        if payer.task is not None and task_spending(session, payer.task) + needed > payer.task_limit:
            raise TaskBudgetExceeded
        blocked_by_reservations = False
        for period in reversed(BUDGET_PERIODS):  # month first: if both are spent, waiting until tomorrow would not help
            for scope, call_filter in budget_filters(payer.owner, payer.watch).items():
                limit = self.config.budgets.limit(scope, period)
                used = total_spending(session, call_filter, period, now)
                left = round(limit * MICROS_PER_DOLLAR) - used.cost
                if needed > left + used.held:
                    raise BudgetExceeded(
                        scope,
                        period,
                        limit,
                        period_bounds(period, now)[1],
                        exceeds_limit=needed > limit * MICROS_PER_DOLLAR,
                    )
                blocked_by_reservations |= needed > left
        if blocked_by_reservations:
            raise ModelUnavailable(
                "what is left of the budget is reserved for calls that are under way.", RESERVED_RETRY_WAIT
            )


def task_spending(session: Session, task: int) -> int:
    """Return what a task has spent, including its reservations."""
    return int(session.exec(select(func.sum(ModelCall.cost)).where(ModelCall.task_id == task)).one() or 0)


def reply_from_call(call: ModelCall, data: dict[str, object]) -> ModelReply:
    assert call.id
    tokens = TokenUsage(call.input_tokens, call.output_tokens, call.cache_read_tokens, call.cache_write_tokens)
    return ModelReply(data, call.id, call.model, call.cost, tokens)
