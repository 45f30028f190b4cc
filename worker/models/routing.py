"""Asking the models in their order, until one answers."""

import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING

import sqlalchemy as sa
from sqlmodel import col

from shared.config import Config
from shared.database import Database
from shared.settings import Settings
from shared.tables.calls import ModelCall
from shared.values import utcnow
from worker.models.accounts import Accounts, reply
from worker.models.batches import Batches, Collected
from worker.models.compatible import Compatible
from worker.models.pacing import Rests, Suspicions, Warmth
from worker.models.terms import BadAnswer, Exhausted, Inconclusive, Payer, Prompt, Reply, Spent, Unavailable
from worker.models.wire import OPERATOR_WAIT, CutOff, Provider, Refused, Rejected, Result

if TYPE_CHECKING:
    from worker.models.claude import Claude

Failure = Unavailable | BadAnswer | Spent | Exhausted

ROOMY = 16_000  # tokens for thinking and answer together, as Anthropic advises
_BATCHES = "Message Batches"  # they rest apart from the model: a gateway may have none, and they have their own limits


class Models:
    """One for each process, shared by its threads."""

    def __init__(self, db: Database, settings: Settings, config: Config, clock: Callable[[], datetime] = utcnow):
        self._settings, self._routing = settings, config.models
        self._accounts = Accounts(db, config, clock)
        self._rests, self._warmth = Rests(clock), Warmth(clock)
        self._suspicions = Suspicions(clock, self._rests)
        self._servers = {name: Compatible(server, self._routing) for name, server in self._routing.servers.items()}
        self._deciders = self._usable(*self._routing.deciders)
        self._cheap = self._usable(self._routing.condense, *self._deciders)

        self.first = next(iter(self._deciders), None)
        self.condenses = bool(self._usable(self._routing.condense))
        self.can_batch = self.first is not None and self.first not in self._routing.servers

    def ask(self, prompt: Prompt, payer: Payer, cheap: bool = False) -> Reply:
        """`cheap` puts the model that condenses before those that decide."""
        usual = self._cheap if cheap else self._deciders
        models = sorted(usual, key=lambda model: self._suspicions.failed_lately(model, payer))
        failures: list[Failure] = []
        while models:
            model = models.pop(0)
            try:
                return self._ask_with_room(model, self._limited(prompt), payer)
            except (Unavailable, BadAnswer, Spent, Exhausted) as failure:
                failures.append(failure)
                if isinstance(failure, Refused):
                    models[:0] = self._routing.after_refusal(model)
        raise _combined(failures)

    def note_discarded(self, call: int, count: int) -> None:
        """Sets the count, so that reading a batch's answer again does not add to it."""
        with self._accounts.db.write() as session:
            session.exec(sa.update(ModelCall).where(col(ModelCall.id) == call).values(discarded=count))

    def submit(self, prompts: dict[str, Prompt], payer: Payer) -> str:
        """To the first model only. After Unavailable or Spent, `ask` may still find a way."""
        if not (self.first and self.can_batch and prompts):
            raise ValueError("A batch needs a prompt, and a first model that takes batches.")
        self._rests.check(_BATCHES)
        prompts = {key: self._limited(prompt) for key, prompt in prompts.items()}
        batches, calls = self._batches, self._accounts.reserve(self.first, prompts, payer, batch=True)
        try:
            job = batches.submit(self.first, calls, prompts)
        except (BadAnswer, Rejected) as failure:
            raise Unavailable(failure.cause, OPERATOR_WAIT) from None
        except Unavailable as failure:
            raise self._rests.failed(_BATCHES, failure) from None
        self._rests.answered(_BATCHES)
        return job

    def collect(self, job: str) -> Collected | None:
        """None while it runs, and while the provider cannot be asked."""
        return self._batches.collect(job)

    def cancel(self, job: str) -> None:
        self._batches.cancel(job)

    def settle_jobs(self) -> None:
        """Record what the jobs that nobody collects have cost, and release the rest of their reservations."""
        offline = Batches(self._accounts, None)  # with no job open, the SDK need not be imported
        offline.forget_answers()
        for job in offline.open_jobs():
            self.collect(job)

    def _limited(self, prompt: Prompt) -> Prompt:
        return replace(prompt, max_tokens=self._routing.max_tokens or prompt.max_tokens)

    def _ask_with_room(self, model: str, prompt: Prompt, payer: Payer) -> Reply:
        """Thinking counts against the limit, but a call reserves all of it. So the limit is raised only on need."""
        try:
            return self._ask(model, prompt, payer)
        except CutOff as cut_off:
            if self._routing.max_tokens:
                raise
            try:
                return self._ask(model, replace(prompt, max_tokens=max(ROOMY, 2 * prompt.max_tokens)), payer)
            except (Unavailable, Spent, Exhausted):
                raise replace(cut_off, final=False) from None

    def _ask(self, model: str, prompt: Prompt, payer: Payer) -> Reply:
        self._rests.check(model)
        server, prefix = self._servers.get(model), (model, prompt.system, prompt.answer)
        provider: Provider | None = server or self._claude
        assert provider
        with nullcontext() if server else self._warmth.turn(prefix):
            self._rests.check(model)  # the call that went first may have found it down
            [call], started = self._accounts.reserve(model, {"": prompt}, payer), time.monotonic()
            try:
                result = provider.ask(model, prompt)
                self._warmth.used(prefix, call.at)
            except (Unavailable, BadAnswer) as failure:
                result = Result.of(failure)
            seconds = time.monotonic() - started
            with self._accounts.db.write() as session:
                self._accounts.settle(session, call, result, seconds)
            if isinstance(result.value, Inconclusive):
                raise self._suspicions.failed(model, payer, result.value)
            if isinstance(result.value, Unavailable):
                raise self._rests.failed(model, result.value)
            self._rests.answered(model)
            self._suspicions.answered(model, payer)
            if isinstance(result.value, BadAnswer):
                raise replace(result.value, cost=call.cost)
            return reply(call, result.value)

    def _usable(self, *names: str | None) -> list[str]:
        keyed = self._settings.anthropic_api_key is not None
        return [name for name in dict.fromkeys(names) if name and (keyed or name in self._routing.servers)]

    @cached_property
    def _claude(self) -> "Claude | None":
        if (key := self._settings.anthropic_api_key) is None:
            return None
        from worker.models.claude import Claude

        return Claude(key.get_secret_value(), self._settings.anthropic_base_url, self._routing)

    @property
    def _batches(self) -> Batches:
        return Batches(self._accounts, self._claude)


def _combined(failures: list[Failure]) -> Failure:
    """What the caller is to do once every model has failed, in this order."""
    if not failures:
        return Unavailable("no model is set up. The operator can set ANTHROPIC_API_KEY.", OPERATOR_WAIT)
    bad = [failure for failure in failures if isinstance(failure, BadAnswer)]
    outages = [failure for failure in failures if isinstance(failure, Unavailable)]
    cost = sum(failure.cost for failure in bad)
    # A bad answer counts against the input, unless it cost nothing and the first choice may soon be back.
    if bad and (cost or not isinstance(failures[0], Unavailable)):
        final = len(bad) == len(failures) and all(failure.final for failure in bad)
        return BadAnswer(bad[0].cause, cost, final)
    if outages:
        soonest = min(outages, key=lambda failure: failure.wait)
        if inconclusive := [failure for failure in outages if isinstance(failure, Inconclusive)]:
            return replace(max(inconclusive, key=lambda failure: failure.input_at_fault), wait=soonest.wait)
        return Inconclusive(soonest.cause, soonest.wait) if bad else soonest
    spent = [failure for failure in failures if isinstance(failure, Spent)]
    return min(spent, key=lambda failure: (failure.exceeds_limit, failure.until)) if spent else Exhausted()
