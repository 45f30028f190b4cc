"""The client that all model calls go through. It handles routing, failover, budgets, call records and batches."""

import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cached_property
from typing import TYPE_CHECKING

import sqlalchemy as sa
from sqlmodel import Session, col, select

from shared.config import Config
from shared.database import Database
from shared.logs import log
from shared.settings import Settings
from shared.tables.spending import ModelCall
from shared.values import utcnow
from worker.llm.budget import BudgetTracker, reply_from_call
from worker.llm.cooldown import Cooldowns, FailureTracker, PromptCacheLock
from worker.llm.openai import OpenAiProvider
from worker.llm.provider import (
    OPERATOR_FIX_WAIT,
    AnswerCutOff,
    ModelRefusal,
    Provider,
    ProviderNotFound,
    ProviderResult,
    RequestRejected,
)
from worker.llm.types import (
    AmbiguousFailure,
    BadAnswer,
    BudgetExceeded,
    ModelReply,
    ModelUnavailable,
    Payer,
    PossiblyBilledFailure,
    Prompt,
    TaskBudgetExceeded,
)

if TYPE_CHECKING:
    from worker.llm.claude import ClaudeProvider

BatchResults = dict[str, ModelReply | BadAnswer | ModelUnavailable]
LlmFailure = ModelUnavailable | BadAnswer | BudgetExceeded | TaskBudgetExceeded

BATCH_RESERVATION_TIME = timedelta(hours=25)  # a batch expires after 24 hours
BATCH_RESULTS_TTL = timedelta(days=29)  # as long as the provider keeps results
_RESULTS_LOST = "the batch's results are lost."
RAISED_MAX_TOKENS = 16_000  # tokens for thinking and answer together, as Anthropic advises
# Batches have their own cooldown, since they have separate rate limits and a gateway may not support them.
_BATCH_COOLDOWN_KEY = "Message Batches"


class LlmClient:
    """Calls the configured models. Each process has one client, which its threads share."""

    def __init__(self, db: Database, settings: Settings, config: Config, clock: Callable[[], datetime] = utcnow):
        self._settings = settings
        self.config = config
        self._routing = config.models
        self._budgets = BudgetTracker(db, config, clock)
        self._cooldowns = Cooldowns(clock)
        self._cache_lock = PromptCacheLock(clock)
        self._failure_tracker = FailureTracker(clock, self._cooldowns)
        self._servers = {name: OpenAiProvider(server, self._routing) for name, server in self._routing.servers.items()}
        self._deciding_models = self._usable_models(*self._routing.decision_models)
        self._cheap_first_models = self._usable_models(self._routing.condense, *self._deciding_models)

        self.primary_model = next(iter(self._deciding_models), None)
        self.can_condense = bool(self._usable_models(self._routing.condense))
        self.can_batch = self.primary_model is not None and self.primary_model not in self._routing.servers

    def ask(self, prompt: Prompt, payer: Payer, cheap: bool = False) -> ModelReply:
        """Try the models in order until one answers. With `cheap`, start with the model that condenses."""
        preferred = self._cheap_first_models if cheap else self._deciding_models
        models = sorted(preferred, key=lambda model: self._failure_tracker.is_backing_off(model, payer))
        failures: list[LlmFailure] = []
        while models:
            model = models.pop(0)
            try:
                return self._ask_raising_limit(model, self._with_token_limit(prompt), payer)
            except (ModelUnavailable, BadAnswer, BudgetExceeded, TaskBudgetExceeded) as failure:
                failures.append(failure)
                if isinstance(failure, ModelRefusal):
                    models[:0] = self._routing.refusal_fallbacks(model)
        raise _combine_failures(failures)

    def record_discarded(self, call: int, count: int) -> None:
        """Set the count of discarded inventions. It does not add, since a batch's answer may be read twice."""
        with self._budgets.db.write() as session:
            session.exec(sa.update(ModelCall).where(col(ModelCall.id) == call).values(discarded=count))

    def submit_batch(self, prompts: dict[str, Prompt], payer: Payer) -> str:
        """Submit a batch to the primary model, and return its id. If this fails, `ask` may still succeed."""
        if not (self.primary_model and self.can_batch and prompts):
            raise ValueError("A batch needs a prompt, and a first model that takes batches.")
        self._cooldowns.raise_if_active(_BATCH_COOLDOWN_KEY)
        prompts = {key: self._with_token_limit(prompt) for key, prompt in prompts.items()}
        batches = self._batches
        calls = self._budgets.reserve(self.primary_model, prompts, payer, batch=True)
        try:
            job = batches.submit(self.primary_model, calls, prompts)
        except (BadAnswer, RequestRejected) as failure:
            raise ModelUnavailable(failure.cause, OPERATOR_FIX_WAIT) from None
        except ModelUnavailable as failure:
            raise self._cooldowns.record_failure(_BATCH_COOLDOWN_KEY, failure) from None
        self._cooldowns.record_success(_BATCH_COOLDOWN_KEY)
        return job

    def collect_batch(self, job: str) -> BatchResults | None:
        """Return a batch's results, or None while it is running or the provider is unreachable."""
        return self._batches.collect(job)

    def cancel_batch(self, job: str) -> None:
        self._batches.cancel(job)

    def settle_jobs(self) -> None:
        """Record the cost of batches that nobody has collected, and release the rest of their reservations."""
        offline = MessageBatches(self._budgets, None)  # avoids importing the SDK if no batch is open
        offline.delete_old_answers()
        for job in offline.open_jobs():
            self.collect_batch(job)

    def _with_token_limit(self, prompt: Prompt) -> Prompt:
        return replace(prompt, max_tokens=self._routing.max_tokens or prompt.max_tokens)

    def _ask_raising_limit(self, model: str, prompt: Prompt, payer: Payer) -> ModelReply:
        """Ask a model, and retry with a higher token limit if its answer is cut off.

        Thinking counts against the limit, but each call reserves the whole limit from the budget, so it starts low.
        """
        try:
            return self._ask_model(model, prompt, payer)
        except AnswerCutOff as cut_off:
            if self._routing.max_tokens:
                raise
            try:
                return self._ask_model(
                    model, replace(prompt, max_tokens=max(RAISED_MAX_TOKENS, 2 * prompt.max_tokens)), payer
                )
            except (ModelUnavailable, BudgetExceeded, TaskBudgetExceeded):
                raise replace(cut_off, final=False) from None

    def _ask_model(self, model: str, prompt: Prompt, payer: Payer) -> ModelReply:
        self._cooldowns.raise_if_active(model)
        server = self._servers.get(model)
        prefix = (model, prompt.system, prompt.answer_schema)
        provider: Provider | None = server or self._claude
        assert provider
        with nullcontext() if server else self._cache_lock.hold_while_cold(prefix):
            self._cooldowns.raise_if_active(model)  # the call that held the lock may have found the model down
            [call] = self._budgets.reserve(model, {"": prompt}, payer)
            started = time.monotonic()
            try:
                result = provider.ask(model, prompt)
                self._cache_lock.mark_warm(prefix, call.at)
            except (ModelUnavailable, BadAnswer) as failure:
                result = ProviderResult.from_failure(failure)
            seconds = time.monotonic() - started
            with self._budgets.db.write() as session:
                self._budgets.settle(session, call, result, seconds)
            if isinstance(result.value, AmbiguousFailure):
                raise self._failure_tracker.record_failure(model, payer, result.value)
            if isinstance(result.value, ModelUnavailable):
                raise self._cooldowns.record_failure(model, result.value)
            self._cooldowns.record_success(model)
            self._failure_tracker.record_success(model, payer)
            if isinstance(result.value, BadAnswer):
                raise replace(result.value, cost=call.cost)
            return reply_from_call(call, result.value)

    def _usable_models(self, *names: str | None) -> list[str]:
        has_key = self._settings.anthropic_api_key is not None
        return [name for name in dict.fromkeys(names) if name and (has_key or name in self._routing.servers)]

    @cached_property
    def _claude(self) -> "ClaudeProvider | None":
        if (key := self._settings.anthropic_api_key) is None:
            return None
        from worker.llm.claude import ClaudeProvider

        return ClaudeProvider(key.get_secret_value(), self._settings.anthropic_base_url, self._routing)

    @property
    def _batches(self) -> "MessageBatches":
        return MessageBatches(self._budgets, self._claude)


def _combine_failures(failures: list[LlmFailure]) -> LlmFailure:
    """Return the one error to raise after every model has failed: a bad answer, else an outage, else a budget."""
    if not failures:
        return ModelUnavailable("no model is set up. The operator can set ANTHROPIC_API_KEY.", OPERATOR_FIX_WAIT)
    bad_answers = [failure for failure in failures if isinstance(failure, BadAnswer)]
    outages = [failure for failure in failures if isinstance(failure, ModelUnavailable)]
    cost = sum(failure.cost for failure in bad_answers)
    # A bad answer counts against the input, unless it cost nothing and the first choice may soon be back.
    if bad_answers and (cost or not isinstance(failures[0], ModelUnavailable)):
        final = len(bad_answers) == len(failures) and all(failure.final for failure in bad_answers)
        return BadAnswer(bad_answers[0].cause, cost, final)
    if outages:
        soonest = min(outages, key=lambda failure: failure.wait)
        if ambiguous := [failure for failure in outages if isinstance(failure, AmbiguousFailure)]:
            return replace(max(ambiguous, key=lambda failure: failure.input_at_fault), wait=soonest.wait)
        return AmbiguousFailure(soonest.cause, soonest.wait) if bad_answers else soonest
    over_budget = [failure for failure in failures if isinstance(failure, BudgetExceeded)]
    return (
        min(over_budget, key=lambda failure: (failure.exceeds_limit, failure.until))
        if over_budget
        else TaskBudgetExceeded()
    )


@dataclass(frozen=True)
class MessageBatches:
    """Anthropic's Message Batches. A batch's only state is its `ModelCall` rows, so any worker can finish it."""

    budgets: BudgetTracker
    claude: "ClaudeProvider | None"

    def submit(self, model: str, calls: list[ModelCall], prompts: dict[str, Prompt]) -> str:
        assert self.claude
        try:
            job = self.claude.submit_batch(model, {_custom_id(call): prompts[call.key or ""] for call in calls})
        except (ModelUnavailable, BadAnswer) as failure:
            with self.budgets.db.write() as session:
                for call in calls:
                    self.budgets.settle(session, call, ProviderResult.from_failure(failure), 0)
            raise
        with self.budgets.db.write() as session:
            for call in calls:
                call.job = job
                call.held_until = call.at + BATCH_RESERVATION_TIME
                session.add(call)
        return job

    def collect(self, job: str) -> BatchResults | None:
        with self.budgets.db.read() as session:
            calls = _load_batch_calls(session, job)
        if any(call.outcome == "reserved" for call in calls):
            if (results := self._fetch_results(job, calls)) is None:
                return None
            missing = ProviderResult.from_failure(ModelUnavailable("the batch came back without this answer."))
            with self.budgets.db.write(lock=f"job {job}") as session:
                calls = _load_batch_calls(session, job)
                now = self.budgets.clock()
                for call in calls:
                    if call.outcome == "reserved":
                        result = results.get(_custom_id(call), missing)
                        self.budgets.settle(session, call, result, (now - call.at).total_seconds())
        return {call.key or "": _stored_result(call) for call in calls}

    def cancel(self, job: str) -> None:
        with suppress(ModelUnavailable, BadAnswer):
            if self.claude:
                self.claude.cancel_batch(job)

    def open_jobs(self) -> list[str]:
        held = col(ModelCall.held_until).is_not(None)
        with self.budgets.db.read() as session:
            return [job for job in session.exec(select(ModelCall.job).where(held).distinct()) if job]

    def delete_old_answers(self) -> None:
        """Delete stored answers, which quote the sources. Those of a batch that was collected late get a week."""
        old = col(ModelCall.at) < self.budgets.clock() - BATCH_RESULTS_TTL - timedelta(days=7)
        with self.budgets.db.write() as session:
            session.exec(sa.update(ModelCall).where(old, col(ModelCall.answer).is_not(None)).values(answer=None))

    def _fetch_results(self, job: str, calls: Sequence[ModelCall]) -> dict[str, ProviderResult] | None:
        lost = self.budgets.clock() > calls[0].at + BATCH_RESULTS_TTL
        try:
            if self.claude and not lost:
                return self.claude.batch_results(job)
        except (ModelUnavailable, BadAnswer) as failure:
            log.warning("batch_not_collected", job=job, cause=failure.cause)
            lost = isinstance(failure, ProviderNotFound)
        if not lost:
            return None
        return {_custom_id(call): ProviderResult.from_failure(PossiblyBilledFailure(_RESULTS_LOST)) for call in calls}


def _custom_id(call: ModelCall) -> str:
    """Return a call's id within its batch. The caller's key may not fit: Anthropic allows 64 of `A-Za-z0-9_-`."""
    return f"call-{call.id}"


def _load_batch_calls(session: Session, job: str) -> Sequence[ModelCall]:
    return session.exec(select(ModelCall).where(ModelCall.job == job).order_by(col(ModelCall.id))).all()


def _stored_result(call: ModelCall) -> ModelReply | BadAnswer | ModelUnavailable:
    if call.answer is not None:
        return reply_from_call(call, call.answer)
    return (
        BadAnswer(call.cause, call.cost)
        if call.outcome == "unusable"
        else ModelUnavailable(call.cause or _RESULTS_LOST)
    )
