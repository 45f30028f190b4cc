"""One step of a task: reload its contract, see what it waits for, and only then ask the model."""

from collections.abc import Callable
from datetime import datetime, timedelta

from shared.config import Config
from shared.database import Database
from shared.errors import INTERNAL_ERROR_MESSAGE, UserError
from shared.logs import log
from shared.protocol.client import GateClient, GateUnavailable
from shared.protocol.queries import MandateQuery, MandateStatus
from shared.tables.spending import format_dollars
from shared.tables.tasks import CONTINUATION_LEASE, Task
from shared.tasks import ENDED_STATES, TaskState
from shared.values import hash_of, utcnow
from worker.llm.client import LlmClient
from worker.llm.types import AmbiguousFailure, BadAnswer, BudgetExceeded, ModelUnavailable, TaskBudgetExceeded
from worker.tasks import effects, freshness, waits
from worker.tasks.leases import TaskLease
from worker.tasks.lifecycle import withdraw_open_proposals
from worker.tasks.prompt import build_step_prompt
from worker.tasks.reader import TaskReader
from worker.tasks.state import OutOfScope, StepError, TaskBlocked, transition
from worker.tasks.step import TaskStep
from worker.tasks.tools import Tools
from worker.tasks.verify import verify_claim

_RETRY_DELAY = 5  # seconds
_BUDGET_POLL_INTERVAL = timedelta(hours=1)  # by when a budget that the operator has raised is noticed


class TaskEngine:
    def __init__(
        self,
        db: Database,
        gate: GateClient,
        models: LlmClient,
        reader: TaskReader,
        config: Config,
        recorded: Callable[[], None] = lambda: None,
        clock: Callable[[], datetime] = utcnow,
    ) -> None:
        self._db = db
        self._gate = gate
        self._models = models
        self._reader = reader
        self._config = config
        self._on_recorded = recorded
        self._clock = clock
        self.lease = TaskLease(db)

    def run_step(self, id_: int, lease: str) -> None:
        onward = lease.startswith(CONTINUATION_LEASE)
        with self.lease.hold(id_, lease, self._clock()) as task:
            if task is None:
                return
            untouched = Task(**dict(task))
            try:
                self._run_and_commit(task, lambda turn: self._advance(turn, onward))
            except Exception:  # noqa: BLE001 - counted as an error, or the same step would be paid for without end
                log.exception("a task's step failed", task=task.label)
                self._run_and_commit(untouched, _raise_internal_error)
        self._on_recorded()

    def _run_and_commit(self, task: Task, advance: Callable[[TaskStep], None]) -> None:
        turn = TaskStep(self._db, task, self._clock())
        if task.state in ENDED_STATES:
            turn.requests += withdraw_open_proposals(task, turn.work, "The task was stopped.")
        elif not task.paused:
            waits.apply_user_input(turn)
            try:
                advance(turn)
            except (
                StepError,
                BadAnswer,
                TaskBlocked,
                TaskBudgetExceeded,
                GateUnavailable,
                ModelUnavailable,
                BudgetExceeded,
            ) as hindrance:
                _handle_interruption(turn, hindrance)
        if turn.commit(self._clock()):
            log.info("task_step", task=task.label, state=task.state.value, did=[event.kind for event in turn.events])

    def _advance(self, turn: TaskStep, onward: bool) -> None:
        work = turn.work
        work.resumed |= not onward and work.turns > 0
        if not self._reload_mandate(turn):
            return
        if turn.now >= turn.deadline:
            raise TaskBlocked(f"Its budget of {turn.budgets.hours:g} hours is used up.", spent_budget="hours")
        if waits.wait_for_approval(turn, self._reader, self._query_gate) or waits.continue_wait(turn, self._reader):
            return
        transition(turn.task, TaskState.VERIFYING if work.claim else TaskState.EXECUTING)
        if not freshness.refresh_sources(turn, self._reader):
            return
        if work.claim:
            verify_claim(turn, self._models)
        else:
            transition(turn.task, TaskState.EXECUTING)
            turn.require_budget("steps")
            reply = self._models.ask(build_step_prompt(turn), turn.payer)
            turn.count_usage("steps")
            turn.now = self._clock()
            Tools(turn, self._reader).run(reply.data)

    def _reload_mandate(self, turn: TaskStep) -> bool:
        """False if that ends the task."""
        try:
            standing = self._query_gate(turn)
        except UserError:
            turn.halt(TaskState.FAILED, "The gate does not know its mandate.")
            return False
        work = turn.work
        mandate = standing.mandate
        contract = standing.mandate.spec.contract
        effects.update_effects(turn, standing.fates, self._config)
        if not mandate.active or contract is None:
            turn.halt(TaskState.FAILED, "Its mandate has ended.")
        elif work.contract not in ("", hash_of(contract)):
            turn.halt(TaskState.FAILED, "Its watch was given another contract while it ran.")
            work.retryable = True
        else:
            turn.contract = contract
            work.contract = hash_of(contract)
            work.version = mandate.version
        return turn.task.state not in ENDED_STATES

    def _query_gate(self, turn: TaskStep) -> MandateStatus:
        return self._gate.mandate_status(
            MandateQuery(mandate=turn.task.mandate, keys=[one.key for one in turn.work.effects])
        )


def _raise_internal_error(turn: TaskStep) -> None:
    raise StepError(INTERNAL_ERROR_MESSAGE, retryable=True, delay=_RETRY_DELAY)


def _handle_interruption(turn: TaskStep, hindrance: Exception) -> None:
    soon = turn.now + timedelta(seconds=_RETRY_DELAY)
    match hindrance:
        case StepError():
            _handle_step_error(turn, hindrance)
        case BadAnswer():
            if not turn.work.claim:
                turn.count_usage("steps")
            _handle_step_error(turn, StepError(f"Nothing was done: {hindrance}", retryable=True))
        case TaskBlocked():
            turn.halt(TaskState.BLOCKED, hindrance.cause)
            turn.update_status(spent=hindrance.spent_budget)
            turn.work.retryable = hindrance.retryable
        case TaskBudgetExceeded():
            cause = (
                f"What is left of its budget of {format_dollars(turn.payer.task_limit)} does not cover another call."
            )
            _handle_interruption(turn, TaskBlocked(cause, spent_budget="dollars"))
        case GateUnavailable():
            turn.wait_until(TaskState.WAITING, f"Waiting, since {hindrance}.", soon)
        case AmbiguousFailure(input_at_fault=True):  # waiting would only send the same prompt again
            _handle_step_error(
                turn, StepError(f"Nothing was done, since {hindrance}", retryable=True, delay=hindrance.wait)
            )
        case ModelUnavailable():
            due = max(soon, turn.now + timedelta(seconds=hindrance.wait))
            turn.wait_until(TaskState.WAITING, f"Waiting, since {hindrance}", min(due, turn.deadline))
        case BudgetExceeded():
            due = min(hindrance.until, turn.now + _BUDGET_POLL_INTERVAL, turn.deadline)
            turn.wait_until(TaskState.WAITING, f"Waiting, since {hindrance}", due)
            turn.update_status(until=hindrance.until)


def _handle_step_error(turn: TaskStep, setback: StepError) -> None:
    outside = isinstance(setback, OutOfScope)
    if outside:
        turn.count_usage("refused")
    turn.add_event("refused" if outside else "error", setback.cause)
    turn.update_status(doing=setback.cause[:500])
    if turn.count_repeat("outside") if outside else turn.count_repeat("error", setback.key or setback.cause):
        lead = "It tried to leave its contract three times." if outside else "The same error came three times."
        _handle_interruption(turn, TaskBlocked(f"{lead} {setback.cause}", retryable=setback.retryable))
    elif setback.delay:
        turn.wait_until(TaskState.WAITING, setback.cause, turn.now + timedelta(seconds=setback.delay))
