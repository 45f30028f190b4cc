"""One step of a task: reload its contract, see what it waits for, and only then ask the model."""

from collections.abc import Callable
from datetime import datetime, timedelta

from shared.config import Config
from shared.database import Database
from shared.errors import FAULT, Problem
from shared.gate_client import GateClient, GateUnavailable
from shared.inquiries import Inquiry, Standing
from shared.logs import log
from shared.spending import dollars
from shared.tables.tasks import Task
from shared.tasks import ENDED, TaskState
from shared.values import digest_of, utcnow
from worker.models import BadAnswer, Exhausted, Inconclusive, Models, Spent, Unavailable
from worker.tasks import effects, freshness, leases, waiting
from worker.tasks.lifecycle import withdrawals
from worker.tasks.prompt import prompt
from worker.tasks.reading import Reader
from worker.tasks.states import Blocked, Outside, Setback, move
from worker.tasks.tools import Tools
from worker.tasks.turn import Turn
from worker.tasks.verifying import verify

SOON = 5  # seconds
LATEST = timedelta(hours=1)  # by when a budget that the operator has raised is noticed


class Engine:
    def __init__(
        self,
        db: Database,
        gate: GateClient,
        models: Models,
        reader: Reader,
        config: Config,
        recorded: Callable[[], None] = lambda: None,
        clock: Callable[[], datetime] = utcnow,
    ) -> None:
        self._db, self._gate, self._models, self._reader, self._config = db, gate, models, reader, config
        self._recorded, self._clock = recorded, clock
        self.held: set[str] = set()

    def step(self, id_: int, lease: str) -> None:
        task = leases.take(self._db, id_, lease, self._clock())
        if task is None or task.lease is None:
            return
        self.held.add(task.lease)
        untouched = Task(**dict(task))
        try:
            self._take(task, lambda turn: self._advance(turn, onward=lease.startswith(leases.ONWARD)))
        except Exception:  # noqa: BLE001 - counted as an error, or the same step would be paid for without end
            log.exception("a task's step failed", task=task.label)
            self._take(untouched, _fault)
        finally:
            self.held.discard(task.lease)
            self._recorded()

    def _take(self, task: Task, advance: Callable[[Turn], None]) -> None:
        turn = Turn(self._db, task, self._clock())
        if task.state in ENDED:
            turn.requests += withdrawals(task, turn.work, "The task was stopped.")
        elif not task.paused:
            waiting.take_up(turn)
            try:
                advance(turn)
            except (Setback, BadAnswer, Blocked, Exhausted, GateUnavailable, Unavailable, Spent) as hindrance:
                _meet(turn, hindrance)
        if turn.commit(self._clock()):
            log.info("task_step", task=task.label, state=task.state.value, did=[event.kind for event in turn.events])

    def _advance(self, turn: Turn, onward: bool) -> None:
        work = turn.work
        work.resumed |= not onward and work.turns > 0
        if not self._reload(turn):
            return
        if turn.now >= turn.deadline:
            raise Blocked(f"Its budget of {turn.budgets.hours:g} hours is used up.", spent="hours")
        if waiting.for_approval(turn, self._reader, self._inquire) or waiting.for_others(turn, self._reader):
            return
        move(turn.task, TaskState.VERIFYING if work.claim else TaskState.EXECUTING)
        if not freshness.confirm(turn, self._reader):
            return
        if work.claim:
            verify(turn, self._models)
        else:
            move(turn.task, TaskState.EXECUTING)
            turn.afford("steps")
            reply = self._models.ask(prompt(turn), turn.payer)
            turn.use("steps")
            turn.now = self._clock()
            Tools(turn, self._reader).use(reply.data)

    def _reload(self, turn: Turn) -> bool:
        """False if that ends the task."""
        try:
            standing = self._inquire(turn)
        except Problem:
            turn.halt(TaskState.FAILED, "The gate does not know its mandate.")
            return False
        work, mandate, contract = turn.work, standing.mandate, standing.mandate.spec.contract
        effects.follow(turn, standing.fates, self._config)
        if not mandate.active or contract is None:
            turn.halt(TaskState.FAILED, "Its mandate has ended.")
        elif work.contract not in ("", digest_of(contract)):
            turn.halt(TaskState.FAILED, "Its watch was given another contract while it ran.")
            work.retryable = True
        else:
            turn.contract, work.contract, work.version = contract, digest_of(contract), mandate.version
        return turn.task.state not in ENDED

    def _inquire(self, turn: Turn) -> Standing:
        return self._gate.inquire(Inquiry(mandate=turn.task.mandate, keys=[one.key for one in turn.work.effects]))


def _fault(turn: Turn) -> None:
    raise Setback(FAULT, passing=True, pause=SOON)


def _meet(turn: Turn, hindrance: Exception) -> None:
    soon = turn.now + timedelta(seconds=SOON)
    match hindrance:
        case Setback():
            _set_back(turn, hindrance)
        case BadAnswer():
            if not turn.work.claim:
                turn.use("steps")
            _set_back(turn, Setback(f"Nothing was done: {hindrance}", passing=True))
        case Blocked():
            turn.halt(TaskState.BLOCKED, hindrance.cause)
            turn.show(spent=hindrance.spent)
            turn.work.retryable = hindrance.passing
        case Exhausted():
            cause = f"What is left of its budget of {dollars(turn.payer.limit)} does not cover another call."
            _meet(turn, Blocked(cause, spent="dollars"))
        case GateUnavailable():
            turn.rest(TaskState.WAITING, f"Waiting, since {hindrance}.", soon)
        case Inconclusive(input_at_fault=True):  # waiting would only send the same prompt again
            _set_back(turn, Setback(f"Nothing was done, since {hindrance}", passing=True, pause=hindrance.wait))
        case Unavailable():
            due = max(soon, turn.now + timedelta(seconds=hindrance.wait))
            turn.rest(TaskState.WAITING, f"Waiting, since {hindrance}", min(due, turn.deadline))
        case Spent():
            due = min(hindrance.until, turn.now + LATEST, turn.deadline)
            turn.rest(TaskState.WAITING, f"Waiting, since {hindrance}", due)
            turn.show(until=hindrance.until)


def _set_back(turn: Turn, setback: Setback) -> None:
    outside = isinstance(setback, Outside)
    if outside:
        turn.use("refused")
    turn.note("refused" if outside else "error", setback.cause)
    turn.show(doing=setback.cause[:500])
    if turn.again("outside") if outside else turn.again("error", setback.key or setback.cause):
        lead = "It tried to leave its contract three times." if outside else "The same error came three times."
        _meet(turn, Blocked(f"{lead} {setback.cause}", passing=setback.passing))
    elif setback.pause:
        turn.rest(TaskState.WAITING, setback.cause, turn.now + timedelta(seconds=setback.pause))
