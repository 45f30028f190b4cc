"""Message Batches. A job is nothing but its calls' rows, so any worker can finish it, after any restart."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING

import sqlalchemy as sa
from sqlmodel import Session, col, select

from shared.logs import log
from shared.tables.calls import ModelCall
from worker.models.accounts import BudgetTracker, reply_from_call
from worker.models.terms import BadAnswer, ModelReply, ModelUnavailable, PossiblyBilledFailure, Prompt
from worker.models.wire import ProviderNotFound, ProviderResult

if TYPE_CHECKING:
    from worker.models.claude import ClaudeProvider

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
                calls, now = _load_batch_calls(session, job), self.budgets.clock()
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
            log.exposure_warning("batch_not_collected", job=job, cause=failure.cause)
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
