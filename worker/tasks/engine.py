"""Run one step of a task: reload its contract, check what it is waiting for, and only then ask the model."""

import secrets
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sa
from sqlmodel import Session, col, func, select

from shared.config import Config
from shared.database import Database
from shared.errors import INTERNAL_ERROR_MESSAGE, UserError
from shared.jobs.lease import Lease
from shared.logs import log
from shared.protocol.client import GateClient, GateUnavailable
from shared.protocol.queries import MandateQuery, MandateStatus
from shared.tables import counters
from shared.tables.spending import format_dollars
from shared.tables.tasks import CONTINUATION_LEASE, TASK_FIRST_DUE_AT, Task
from shared.tasks import ENDED_STATES, TaskState
from shared.values import hash_of, utcnow
from worker.llm.client import LlmClient
from worker.llm.types import AmbiguousFailure, BadAnswer, BudgetExceeded, ModelUnavailable, TaskBudgetExceeded
from worker.tasks import effects, freshness, waits
from worker.tasks.lifecycle import withdraw_open_proposals
from worker.tasks.prompt import build_step_prompt
from worker.tasks.reader import TaskReader
from worker.tasks.state import OutOfScope, StepError, TaskBlocked, transition
from worker.tasks.step import TaskStep
from worker.tasks.tools import Tools
from worker.tasks.verify import verify_claim

_RETRY_DELAY = 5  # seconds
_BUDGET_POLL_INTERVAL = timedelta(hours=1)  # how soon a budget that the operator has raised is noticed


class TaskLease(Lease[Task]):
    """The lease on a task whose next step is due."""

    def __init__(self, db: Database) -> None:
        super().__init__(db, Task, due_at=Task.due_at, token=Task.lease)

    def _on_dispatch(self, session: Session, selected: sa.ColumnElement[bool], now: datetime) -> dict[str, Any]:
        """Count the leases that expired, and mark the steps that directly follow another."""
        continues = col(Task.lease) == CONTINUATION_LEASE
        token = secrets.token_hex(8)
        expired = session.exec(select(func.count()).select_from(Task).where(selected, ~continues)).one()
        counters.add_counts(session, now, claim_expired=expired)
        return {"lease": sa.case((continues, CONTINUATION_LEASE + token), else_=token), "leased_for": TASK_FIRST_DUE_AT}


class TaskEngine:
    def __init__(
        self,
        db: Database,
        gate: GateClient,
        models: LlmClient,
        reader: TaskReader,
        config: Config,
        on_recorded: Callable[[], None] = lambda: None,
        clock: Callable[[], datetime] = utcnow,
    ) -> None:
        self._db = db
        self._gate = gate
        self._models = models
        self._reader = reader
        self._config = config
        self._on_recorded = on_recorded
        self._clock = clock
        self.lease = TaskLease(db)

    def run_step(self, id_: int, lease: str) -> None:
        is_continuation = lease.startswith(CONTINUATION_LEASE)
        with self.lease.hold(id_, lease, self._clock()) as task:
            if task is None:
                return
            original = Task(**dict(task))
            try:
                self._run_and_commit(task, lambda step: self._advance(step, is_continuation))
            except Exception:  # noqa: BLE001 - counted as an error, or the step would be retried and paid for forever
                log.exception("a task's step failed", task=task.label)
                self._run_and_commit(original, _raise_internal_error)
        self._on_recorded()

    def _run_and_commit(self, task: Task, advance: Callable[[TaskStep], None]) -> None:
        step = TaskStep(self._db, task, self._clock())
        if task.state in ENDED_STATES:
            step.requests += withdraw_open_proposals(task, step.work, "The task was stopped.")
        elif not task.paused:
            waits.apply_user_input(step)
            try:
                advance(step)
            except (
                StepError,
                BadAnswer,
                TaskBlocked,
                TaskBudgetExceeded,
                GateUnavailable,
                ModelUnavailable,
                BudgetExceeded,
            ) as error:
                _handle_interruption(step, error)
        if step.commit(self._clock()):
            log.info("task_step", task=task.label, state=task.state.value, did=[event.kind for event in step.events])

    def _advance(self, step: TaskStep, is_continuation: bool) -> None:
        work = step.work
        work.resumed |= not is_continuation and work.turns > 0
        if not self._reload_mandate(step):
            return
        if step.now >= step.deadline:
            raise TaskBlocked(f"Its budget of {step.budgets.hours:g} hours is used up.", spent_budget="hours")
        if waits.wait_for_approval(step, self._reader, self._query_gate) or waits.continue_wait(step, self._reader):
            return
        transition(step.task, TaskState.VERIFYING if work.claim else TaskState.EXECUTING)
        if not freshness.refresh_sources(step, self._reader):
            return
        if work.claim:
            verify_claim(step, self._models)
        else:
            transition(step.task, TaskState.EXECUTING)
            step.require_budget("steps")
            reply = self._models.ask(build_step_prompt(step), step.payer)
            step.count_usage("steps")
            step.now = self._clock()
            Tools(step, self._reader).run(reply.data)

    def _reload_mandate(self, step: TaskStep) -> bool:
        """Load the contract and the proposals' outcomes from the gate. Return False if the task has ended."""
        try:
            status = self._query_gate(step)
        except UserError:
            step.halt(TaskState.FAILED, "The gate does not know its mandate.")
            return False
        work = step.work
        mandate = status.mandate
        contract = status.mandate.spec.contract
        effects.update_effects(step, status.fates, self._config)
        if not mandate.active or contract is None:
            step.halt(TaskState.FAILED, "Its mandate has ended.")
        elif work.contract not in ("", hash_of(contract)):
            step.halt(TaskState.FAILED, "Its watch was given another contract while it ran.")
            work.retryable = True
        else:
            step.contract = contract
            work.contract = hash_of(contract)
            work.version = mandate.version
        return step.task.state not in ENDED_STATES

    def _query_gate(self, step: TaskStep) -> MandateStatus:
        return self._gate.mandate_status(
            MandateQuery(mandate=step.task.mandate, keys=[effect.key for effect in step.work.effects])
        )


def _raise_internal_error(step: TaskStep) -> None:
    raise StepError(INTERNAL_ERROR_MESSAGE, retryable=True, delay=_RETRY_DELAY)


def _handle_interruption(step: TaskStep, error: Exception) -> None:
    """Make the task wait, retry or block, depending on the error that ended its step."""
    soon = step.now + timedelta(seconds=_RETRY_DELAY)
    match error:
        case StepError():
            _handle_step_error(step, error)
        case BadAnswer():
            if not step.work.claim:
                step.count_usage("steps")
            _handle_step_error(step, StepError(f"Nothing was done: {error}", retryable=True))
        case TaskBlocked():
            step.halt(TaskState.BLOCKED, error.cause)
            step.update_status(spent=error.spent_budget)
            step.work.retryable = error.retryable
        case TaskBudgetExceeded():
            cause = (
                f"What is left of its budget of {format_dollars(step.payer.task_limit)} does not cover another call."
            )
            _handle_interruption(step, TaskBlocked(cause, spent_budget="dollars"))
        case GateUnavailable():
            step.wait_until(TaskState.WAITING, f"Waiting, since {error}.", soon)
        # Waiting would not help, because the same prompt would be sent again.
        case AmbiguousFailure(input_at_fault=True):
            _handle_step_error(step, StepError(f"Nothing was done, since {error}", retryable=True, delay=error.wait))
        case ModelUnavailable():
            due = max(soon, step.now + timedelta(seconds=error.wait))
            step.wait_until(TaskState.WAITING, f"Waiting, since {error}", min(due, step.deadline))
        case BudgetExceeded():
            due = min(error.until, step.now + _BUDGET_POLL_INTERVAL, step.deadline)
            step.wait_until(TaskState.WAITING, f"Waiting, since {error}", due)
            step.update_status(until=error.until)


def _handle_step_error(step: TaskStep, error: StepError) -> None:
    out_of_scope = isinstance(error, OutOfScope)
    if out_of_scope:
        step.count_usage("refused")
    step.add_event("refused" if out_of_scope else "error", error.cause)
    step.update_status(doing=error.cause[:500])
    if out_of_scope:
        too_often = step.count_repeat("outside")
        lead = "It tried three times to do something outside its contract."
    else:
        too_often = step.count_repeat("error", error.key or error.cause)
        lead = "The same error occurred three times."
    if too_often:
        _handle_interruption(step, TaskBlocked(f"{lead} {error.cause}", retryable=error.retryable))
    elif error.delay:
        step.wait_until(TaskState.WAITING, error.cause, step.now + timedelta(seconds=error.delay))
