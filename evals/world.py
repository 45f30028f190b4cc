"""The real gate, executor and task engine in this process, before stand-ins and on a clock that is passed in."""

import json
import os
from collections.abc import Callable
from contextlib import ExitStack
from datetime import datetime
from functools import partial
from ipaddress import ip_network
from pathlib import Path
from typing import Any, Self, TypeVar
from unittest.mock import patch

import sqlalchemy as sa
from sqlmodel import SQLModel, col, select

from evals.scripted_model import Script, make_responder
from gate import cards, claims, rechecks
from gate.tables import ProposalRow
from shared.config import Config
from shared.database import Database
from shared.protocol.proposals import Card, ProposalState
from shared.settings import Settings
from shared.tables import open_main_database
from shared.tables.queues import Outbox
from shared.tables.tasks import Task, TaskEvent
from shared.tasks import TaskNotice, TaskState
from shared.values import utcnow
from shared.watches import TASK_SOURCE, Contract
from tests.support.gate import APPROVER, OWNER, GateHarness
from tests.support.github import GitHubServer
from tests.support.llm_server import ClaudeServer
from tests.support.site import Site
from tests.support.storage import Storage
from worker.checks.fetch import Fetcher
from worker.checks.parser_pool import shared_parser_pool
from worker.checks.recheck import Rechecker
from worker.executor.execute import Executor
from worker.llm.client import LlmClient
from worker.relay import relay_requests
from worker.tasks.engine import TaskEngine
from worker.tasks.freshness import recheck_task_proposal
from worker.tasks.reader import TaskReader
from worker.tasks.step import TaskStep
from worker.web.guard import AddressGuard

Row = TypeVar("Row", bound=SQLModel)
MAX_ROUNDS = 2000


class WorkerKilled(BaseException):
    """No handler of the engine's catches it."""


class World:
    """`shop` may be called, `web` may be read, and `elsewhere` is in no contract."""

    def __init__(self, home: Path, real_model: bool = False, database: str | None = None) -> None:
        self.home = home
        self.real_model = real_model
        self._database = database
        self.interventions = 0
        self.deliver_twice = False  # every message comes twice
        self.kill_if: Callable[[], bool] = lambda: False  # asked whenever a step is about to be stored
        self.kills = 0
        self._last_step_at: datetime | None = None  # when it last took a step

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self.stack = stack
            enter = stack.enter_context
            self.shop, self.web, self.elsewhere = (enter(Site()) for _ in range(3))
            self.hub = enter(GitHubServer())
            self.claude = enter(ClaudeServer())
            self.gate: Any = GateHarness(self.home)
            self.gate.now = utcnow()
            self.claude.clock = lambda: self.now.timestamp()
            enter(patch.dict(os.environ, self.hub.environment))
            stack.callback(self.gate.close)
            self.db = open_main_database(self._database or Storage().main_database(self.home))
            stack.callback(self.db.engine.dispose)
            _disable_fsync(self.db)
            shop = {"kind": "http", "url": self.shop.url("/orders"), "effect": "payment"}
            shop |= {"users": "everyone", "approvers": [APPROVER]}
            self.connections: dict[str, Any] = {"shop": shop, "github": self.hub.connection()}
            self.stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self.stack.close()

    def start(self, contract: Contract, script: Script, budgets: dict[str, float] | None = None) -> None:
        self.boot(script, budgets)
        self.mandate = self.gate.watch(source=TASK_SOURCE, then=None, contract=contract)
        with self.db.write() as session:
            now = self.now
            session.add(Task(mandate=self.mandate.id, owner=OWNER, created_at=now, changed_at=now, due_at=now))

    def boot(self, script: Script, budgets: dict[str, float] | None = None) -> None:
        gate = self.gate
        claude = self.claude
        budgets = {"user_per_day": 100, "user_per_month": 100, "workspace_per_day": 100} | (budgets or {})
        gate.config = Config.model_validate({"connections": self.connections, "budgets": budgets})
        gate.restart()
        _disable_fsync(gate.store.db)
        self.stack.enter_context(gate.serving())
        claude.answer = make_responder(script)
        stand_in: dict[str, Any] = {"ANTHROPIC_API_KEY": claude.key, "ANTHROPIC_BASE_URL": claude.url}
        self.settings = Settings() if self.real_model else Settings(**stand_in)
        self.gate_client = gate.client("worker")
        self.reader = TaskReader(
            Fetcher(self.db, AddressGuard((ip_network("127.0.0.1/32"),)), gate.config, self.gate_client)
        )
        self.stack.callback(self.reader.fetcher.close)
        recheck_task = partial(recheck_task_proposal, self.db, self.reader)
        self.rechecker = Rechecker(
            self.db, self.gate_client, self.reader.fetcher, shared_parser_pool(), recheck_task, lambda: self.now
        )
        self.executor = Executor(gate.client("executor"), gate.config, gate.settings.public_keys_path, lambda: self.now)
        self.restart()

    def restart(self) -> None:
        models = LlmClient(self.db, self.settings, self.gate.config, lambda: self.now)
        self.engine = TaskEngine(
            self.db, self.gate_client, models, self.reader, self.gate.config, clock=lambda: self.now
        )

    @property
    def now(self) -> datetime:
        now: datetime = self.gate.now
        return now

    @property
    def task(self) -> Task:
        return self.all(Task)[-1]

    def all(self, table: type[Row]) -> list[Row]:
        with self.db.read() as session:
            return list(session.exec(select(table).order_by(*table.__table__.primary_key)))  # type: ignore[attr-defined]

    def events(self, kind: str) -> list[str]:
        return [event.text for event in self.all(TaskEvent) if event.kind == kind]

    def news(self, about: str) -> list[TaskNotice]:
        told = (json.loads(row.message) for row in self.all(Outbox))
        return [TaskNotice.model_validate(one) for one in told if one.get("about") == about]

    def cards(self, state: ProposalState | None = None) -> list[Card]:
        with self.gate.store.read() as tx:
            rows = tx.session.exec(select(ProposalRow).order_by(col(ProposalRow.created_at).desc())).all()
            return [cards.build_card(tx, row) for row in rows if state in (None, row.state)]

    def step(self) -> bool:
        """The task's next step if it is due, and all that follows from it at the gate."""
        stepped = self.engine.lease.dispatch(self._deliver, self.now, limit=4)
        while relay_requests(self.db, self.gate_client, self.now):
            pass
        self.execute()
        return stepped

    def execute(self) -> None:
        for asked in rechecks.take_rechecks(self.gate.store):
            self.gate_client.report_recheck(self.rechecker.recheck(asked))
        for offer in claims.take_offers(self.gate.store):
            self.executor.execute(offer)

    def run(self, until: Callable[[], object] = lambda: False) -> Task:
        """Until it has ended, or needs a person. Other waits pass at once."""
        for _ in range(MAX_ROUNDS):
            if until():
                return self.task
            if self.step():
                continue
            task = self.task
            waits = task.state is TaskState.AWAITING_APPROVAL and self.cards(ProposalState.PENDING)
            if task.due_at is None or ((waits or task.status.question) and self._last_step_at == self.now):
                return task
            self.gate.wait(seconds=(task.due_at - self.now).total_seconds())
        raise TimeoutError("the task does not come to rest")

    def wait(self, **span: float) -> None:
        """Nothing runs meanwhile."""
        self.gate.wait(**span)

    def press(self, verb: str = "approve", text: str = "", state: ProposalState = ProposalState.PENDING) -> None:
        """On the latest such card, if there is one."""
        for card in self.cards(state)[:1]:
            self.interventions += 1
            self.gate.press(card, verb=verb, text=text, recheck=None)
        self.execute()
        self.wait(seconds=30)

    def finish(self) -> Task:
        """People approve every card, and leave every question to the model."""
        while (task := self.run()).due_at:
            if task.status.question:
                self.steer("Decide as the contract says.")
            else:
                self.press()
        return task

    def steer(self, *answers: str, **budgets: float) -> None:
        """As the bot does for an answer, for advice, for a greater budget, and for a plain resume."""
        self.interventions += 1
        with self.db.write() as session:
            task = session.get_one(Task, self.task.id)
            allowed = (task.steering.budgets or self.mandate.spec.contract.budgets).model_copy(update=budgets)
            task.steering = task.steering.model_copy(update={"answers": list(answers), "budgets": allowed})
            task.paused = False
            task.due_at = self.now
            task.lease = None

    def _deliver(self, id_: int, lease: str) -> None:
        def commit(turn: TaskStep, now: datetime) -> bool:
            if self.kill_if():
                self.kills += 1
                raise WorkerKilled
            return stored(turn, now)

        stored = TaskStep.commit
        self._last_step_at = self.now
        with patch.object(TaskStep, "commit", commit):
            for _ in range(1 + self.deliver_twice):
                try:
                    self.engine.run_step(id_, lease)
                except WorkerKilled:
                    self.restart()


def _disable_fsync(db: Database) -> None:
    """Processes are killed here, but the machine is not, so nothing has to wait for the disk."""
    if db.is_sqlite:
        db.engine.dispose()
        sa.event.listen(db.engine, "connect", lambda connection, _: connection.execute("PRAGMA synchronous=OFF"))
