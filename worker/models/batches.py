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
from worker.models.accounts import Accounts, reply
from worker.models.terms import BadAnswer, Prompt, Reply, Unavailable, Uncertain
from worker.models.wire import NotFound, Result

if TYPE_CHECKING:
    from worker.models.claude import Claude

Collected = dict[str, Reply | BadAnswer | Unavailable]

HELD = timedelta(hours=25)  # a batch expires after 24
KEPT = timedelta(days=29)  # as long as the provider keeps results
_LOST = "the batch's results are lost."


@dataclass(frozen=True)
class Batches:
    accounts: Accounts
    claude: "Claude | None"

    def submit(self, model: str, calls: list[ModelCall], prompts: dict[str, Prompt]) -> str:
        assert self.claude
        try:
            job = self.claude.submit(model, {_custom_id(call): prompts[call.key or ""] for call in calls})
        except (Unavailable, BadAnswer) as failure:
            with self.accounts.db.write() as session:
                for call in calls:
                    self.accounts.settle(session, call, Result.of(failure), 0)
            raise
        with self.accounts.db.write() as session:
            for call in calls:
                call.job, call.held_until = job, call.at + HELD
                session.add(call)
        return job

    def collect(self, job: str) -> Collected | None:
        with self.accounts.db.read() as session:
            calls = _calls(session, job)
        if any(call.outcome == "reserved" for call in calls):
            if (results := self._results(job, calls)) is None:
                return None
            missing = Result.of(Unavailable("the batch came back without this answer."))
            with self.accounts.db.write(alone=f"job {job}") as session:
                calls, now = _calls(session, job), self.accounts.clock()
                for call in calls:
                    if call.outcome == "reserved":
                        result = results.get(_custom_id(call), missing)
                        self.accounts.settle(session, call, result, (now - call.at).total_seconds())
        return {call.key or "": _stored(call) for call in calls}

    def cancel(self, job: str) -> None:
        with suppress(Unavailable, BadAnswer):
            if self.claude:
                self.claude.cancel(job)

    def open_jobs(self) -> list[str]:
        held = col(ModelCall.held_until).is_not(None)
        with self.accounts.db.read() as session:
            return [job for job in session.exec(select(ModelCall.job).where(held).distinct()) if job]

    def forget_answers(self) -> None:
        """They quote the sources. Those of a job that was collected late still get a week."""
        old = col(ModelCall.at) < self.accounts.clock() - KEPT - timedelta(days=7)
        with self.accounts.db.write() as session:
            session.exec(sa.update(ModelCall).where(old, col(ModelCall.answer).is_not(None)).values(answer=None))

    def _results(self, job: str, calls: Sequence[ModelCall]) -> dict[str, Result] | None:
        lost = self.accounts.clock() > calls[0].at + KEPT
        try:
            if self.claude and not lost:
                return self.claude.results(job)
        except (Unavailable, BadAnswer) as failure:
            log.warning("batch_not_collected", job=job, cause=failure.cause)
            lost = isinstance(failure, NotFound)
        return {_custom_id(call): Result.of(Uncertain(_LOST)) for call in calls} if lost else None


def _custom_id(call: ModelCall) -> str:
    """The provider admits only 64 letters, digits, hyphens and underscores, so the sender's own key stays here."""
    return f"call-{call.id}"


def _calls(session: Session, job: str) -> Sequence[ModelCall]:
    return session.exec(select(ModelCall).where(ModelCall.job == job).order_by(col(ModelCall.id))).all()


def _stored(call: ModelCall) -> Reply | BadAnswer | Unavailable:
    if call.answer is not None:
        return reply(call, call.answer)
    return BadAnswer(call.cause, call.cost) if call.outcome == "unusable" else Unavailable(call.cause or _LOST)
