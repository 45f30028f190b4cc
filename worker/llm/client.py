"""All that lies between a prompt and the providers: routing, failover, budgets, records and batches.

Asking the models in their order, until one answers.

Message Batches. A job is nothing but its calls' rows, so any worker can finish it, after any restart.
"""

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

BATCH_RESERVATION_TIME = timedelta(hours=25)  # a batch expires after 24
BATCH_RESULTS_TTL = timedelta(days=29)  # as long as the provider keeps results
_RESULTS_LOST = "the batch's results are lost."


@dataclass(frozen=True)
class MessageBatches:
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
                call.job, call.held_until = job, call.at + BATCH_RESERVATION_TIME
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
        """They quote the sources. Those of a job that was collected late still get a week."""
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
        return (
            {_custom_id(call): ProviderResult.from_failure(PossiblyBilledFailure(_RESULTS_LOST)) for call in calls}
            if lost
            else None
        )


def _custom_id(call: ModelCall) -> str:
    """The provider admits only 64 letters, digits, hyphens and underscores, so the sender's own key stays here."""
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


LlmFailure = ModelUnavailable | BadAnswer | BudgetExceeded | TaskBudgetExceeded

RAISED_MAX_TOKENS = 16_000  # tokens for thinking and answer together, as Anthropic advises
_BATCH_COOLDOWN_KEY = (
    "Message Batches"  # they rest apart from the model: a gateway may have none, and they have their own limits
)


class LlmClient:
    """One for each process, shared by its threads."""

    def __init__(self, db: Database, settings: Settings, config: Config, clock: Callable[[], datetime] = utcnow):
        self._settings = settings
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
        """`cheap` puts the model that condenses before those that decide."""
        usual = self._cheap_first_models if cheap else self._deciding_models
        models = sorted(usual, key=lambda model: self._failure_tracker.is_backing_off(model, payer))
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
        """Sets the count, so that reading a batch's answer again does not add to it."""
        with self._budgets.db.write() as session:
            session.exec(sa.update(ModelCall).where(col(ModelCall.id) == call).values(discarded=count))

    def submit_batch(self, prompts: dict[str, Prompt], payer: Payer) -> str:
        """To the first model only. After Unavailable or Spent, `ask` may still find a way."""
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
        """None while it runs, and while the provider cannot be asked."""
        return self._batches.collect(job)

    def cancel_batch(self, job: str) -> None:
        self._batches.cancel(job)

    def settle_jobs(self) -> None:
        """Record what the jobs that nobody collects have cost, and release the rest of their reservations."""
        offline = MessageBatches(self._budgets, None)  # with no job open, the SDK need not be imported
        offline.delete_old_answers()
        for job in offline.open_jobs():
            self.collect_batch(job)

    def _with_token_limit(self, prompt: Prompt) -> Prompt:
        return replace(prompt, max_tokens=self._routing.max_tokens or prompt.max_tokens)

    def _ask_raising_limit(self, model: str, prompt: Prompt, payer: Payer) -> ModelReply:
        """Thinking counts against the limit, but a call reserves all of it. So the limit is raised only on need."""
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
            self._cooldowns.raise_if_active(model)  # the call that went first may have found it down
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
        keyed = self._settings.anthropic_api_key is not None
        return [name for name in dict.fromkeys(names) if name and (keyed or name in self._routing.servers)]

    @cached_property
    def _claude(self) -> "ClaudeProvider | None":
        if (key := self._settings.anthropic_api_key) is None:
            return None
        from worker.llm.claude import ClaudeProvider

        return ClaudeProvider(key.get_secret_value(), self._settings.anthropic_base_url, self._routing)

    @property
    def _batches(self) -> MessageBatches:
        return MessageBatches(self._budgets, self._claude)


def _combine_failures(failures: list[LlmFailure]) -> LlmFailure:
    """What the caller is to do once every model has failed, in this order."""
    if not failures:
        return ModelUnavailable("no model is set up. The operator can set ANTHROPIC_API_KEY.", OPERATOR_FIX_WAIT)
    bad = [failure for failure in failures if isinstance(failure, BadAnswer)]
    outages = [failure for failure in failures if isinstance(failure, ModelUnavailable)]
    cost = sum(failure.cost for failure in bad)
    # A bad answer counts against the input, unless it cost nothing and the first choice may soon be back.
    if bad and (cost or not isinstance(failures[0], ModelUnavailable)):
        final = len(bad) == len(failures) and all(failure.final for failure in bad)
        return BadAnswer(bad[0].cause, cost, final)
    if outages:
        soonest = min(outages, key=lambda failure: failure.wait)
        if inconclusive := [failure for failure in outages if isinstance(failure, AmbiguousFailure)]:
            return replace(max(inconclusive, key=lambda failure: failure.input_at_fault), wait=soonest.wait)
        return AmbiguousFailure(soonest.cause, soonest.wait) if bad else soonest
    spent = [failure for failure in failures if isinstance(failure, BudgetExceeded)]
    return min(spent, key=lambda failure: (failure.exceeds_limit, failure.until)) if spent else TaskBudgetExceeded()
