"""Reserving the worst case before a call, and settling it after."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlmodel import Session, func, select

from shared import counters
from shared.config import Config
from shared.database import Database
from shared.logs import log
from shared.spending import BUDGET_PERIODS, MICROS_PER_DOLLAR, budget_filters, period_bounds, total_spending
from shared.tables.calls import ModelCall
from worker.models import pricing
from worker.models.terms import (
    BadAnswer,
    BudgetExceeded,
    ModelReply,
    ModelUnavailable,
    Payer,
    Prompt,
    TaskBudgetExceeded,
    TokenUsage,
)
from worker.models.wire import RATE_LIMITED, ProviderResult

RESERVED_RETRY_WAIT = 15
_RESERVATION_GRACE = timedelta(minutes=1)


@dataclass(frozen=True)
class BudgetTracker:
    db: Database
    config: Config
    clock: Callable[[], datetime]

    def reserve(self, model: str, prompts: dict[str, Prompt], payer: Payer, batch: bool = False) -> list[ModelCall]:
        """For all of the prompts, or for none."""
        routing = self.config.models
        worst = {key: pricing.worst_case_cost(routing, model, prompt, batch) for key, prompt in prompts.items()}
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
        value, tokens, routing = result.value, result.tokens, self.config.models
        if tokens:
            call.input_tokens, call.output_tokens = tokens.input, tokens.output
            call.cache_read_tokens, call.cache_write_tokens = tokens.cache_read, tokens.cache_write
            if routing.has_price(call.model):  # a batch can outlive its model's place in the settings
                call.cost = pricing.token_cost(routing, call.model, tokens, batch=call.job is not None)
            elif tokens == TokenUsage():
                call.cost = 0
        call.held_until, call.latency_ms = None, round(min(seconds * 1000, 2**31 - 1))
        if isinstance(value, dict):
            call.outcome, call.answer = "answered", value if call.job else None
        else:
            call.cause = value.cause
            call.outcome = "unusable" if isinstance(value, BadAnswer) else "failed" if tokens else "unknown"
        session.add(call)
        counters.add_counts(session, self.clock(), llm_cost=call.cost, rate_limit_model=int(call.cause == RATE_LIMITED))
        log.info(
            "model_call", call=call.id, model=call.model, watch=call.watch_id, outcome=call.outcome, cost=call.cost
        )

    def _check_budgets(self, session: Session, payer: Payer, needed: int, now: datetime) -> None:
        if payer.task is not None and task_spending(session, payer.task) + needed > payer.task_limit:
            raise TaskBudgetExceeded
        held = False
        for period in reversed(BUDGET_PERIODS):  # where both are spent, tomorrow would be no better
            for scope, which in budget_filters(payer.owner, payer.watch).items():
                limit, used = self.config.budgets.limit(scope, period), total_spending(session, which, period, now)
                left = round(limit * MICROS_PER_DOLLAR) - used.cost
                if needed > left + used.held:
                    raise BudgetExceeded(
                        scope,
                        period,
                        limit,
                        period_bounds(period, now)[1],
                        exceeds_limit=needed > limit * MICROS_PER_DOLLAR,
                    )
                held |= needed > left
        if held:
            raise ModelUnavailable(
                "what is left of the budget is reserved for calls that are under way.", RESERVED_RETRY_WAIT
            )


def task_spending(session: Session, task: int) -> int:
    """With its reservations."""
    return int(session.exec(select(func.sum(ModelCall.cost)).where(ModelCall.task_id == task)).one() or 0)


def reply_from_call(call: ModelCall, data: dict[str, object]) -> ModelReply:
    assert call.id
    tokens = TokenUsage(call.input_tokens, call.output_tokens, call.cache_read_tokens, call.cache_write_tokens)
    return ModelReply(data, call.id, call.model, call.cost, tokens)
