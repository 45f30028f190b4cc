"""Reserving the worst case before a call, and settling it after."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlmodel import Session, func, select

from shared import counters
from shared.config import Config
from shared.database import Database
from shared.logs import log
from shared.spending import DOLLAR, PERIODS, scopes, span, spending
from shared.tables.calls import ModelCall
from worker.models import pricing
from worker.models.terms import BadAnswer, Exhausted, Payer, Prompt, Reply, Spent, Tokens, Unavailable
from worker.models.wire import LIMITED, Result

HELD_WAIT = 15
_GRACE = timedelta(minutes=1)


@dataclass(frozen=True)
class Accounts:
    db: Database
    config: Config
    clock: Callable[[], datetime]

    def reserve(self, model: str, prompts: dict[str, Prompt], payer: Payer, batch: bool = False) -> list[ModelCall]:
        """For all of the prompts, or for none."""
        routing = self.config.models
        worst = {key: pricing.worst_case(routing, model, prompt, batch) for key, prompt in prompts.items()}
        with self.db.write(alone="budgets") as session:
            now = self.clock()
            if needed := sum(worst.values()):
                self._check(session, payer, needed, now)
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
                    held_until=now + timedelta(seconds=routing.timeout(model, prompt.max_tokens)) + _GRACE,
                    key=key if batch else None,
                )
                for key, prompt in prompts.items()
            ]
            session.add_all(calls)
            counters.add(session, now, llm_calls=len(calls))
        return calls

    def settle(self, session: Session, call: ModelCall, result: Result, seconds: float) -> None:
        value, tokens, routing = result.value, result.tokens, self.config.models
        if tokens:
            call.input_tokens, call.output_tokens = tokens.input, tokens.output
            call.cache_read_tokens, call.cache_write_tokens = tokens.cache_read, tokens.cache_write
            if routing.knows(call.model):  # a batch can outlive its model's place in the settings
                call.cost = pricing.cost(routing, call.model, tokens, batch=call.job is not None)
            elif tokens == Tokens():
                call.cost = 0
        call.held_until, call.latency_ms = None, round(min(seconds * 1000, 2**31 - 1))
        if isinstance(value, dict):
            call.outcome, call.answer = "answered", value if call.job else None
        else:
            call.cause = value.cause
            call.outcome = "unusable" if isinstance(value, BadAnswer) else "failed" if tokens else "unknown"
        session.add(call)
        counters.add(session, self.clock(), llm_cost=call.cost, rate_limit_model=int(call.cause == LIMITED))
        log.info(
            "model_call", call=call.id, model=call.model, watch=call.watch_id, outcome=call.outcome, cost=call.cost
        )

    def _check(self, session: Session, payer: Payer, needed: int, now: datetime) -> None:
        if payer.task is not None and charged(session, payer.task) + needed > payer.limit:
            raise Exhausted
        held = False
        for period in reversed(PERIODS):  # where both are spent, tomorrow would be no better
            for scope, which in scopes(payer.owner, payer.watch).items():
                limit, used = self.config.budgets.limit(scope, period), spending(session, which, period, now)
                left = round(limit * DOLLAR) - used.cost
                if needed > left + used.held:
                    raise Spent(scope, period, limit, span(period, now)[1], exceeds_limit=needed > limit * DOLLAR)
                held |= needed > left
        if held:
            raise Unavailable("what is left of the budget is reserved for calls that are under way.", HELD_WAIT)


def charged(session: Session, task: int) -> int:
    """With its reservations."""
    return int(session.exec(select(func.sum(ModelCall.cost)).where(ModelCall.task_id == task)).one() or 0)


def reply(call: ModelCall, data: dict[str, object]) -> Reply:
    assert call.id
    tokens = Tokens(call.input_tokens, call.output_tokens, call.cache_read_tokens, call.cache_write_tokens)
    return Reply(data, call.id, call.model, call.cost, tokens)
