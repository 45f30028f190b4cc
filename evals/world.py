"""The real gate, executor and task engine in one process, with stand-ins around them and a simulated clock."""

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
    """Simulates a kill. It is not an Exception, so the engine cannot catch it."""


class World:
    """The system under test. Of its sites, `shop` may be called, `web` may be read, and `elsewhere` is off limits."""

    def __init__(self, home: Path, real_model: bool = False, database: str | None = None) -> None:
        self.home = home
        self.real_model = real_model
        self._database = database
        self.interventions = 0
        self.deliver_twice = False  # deliver every queue message twice
        self.kill_if: Callable[[], bool] = lambda: False  # called just before each step is committed
        self.kills = 0
        self._last_step_at: datetime | None = None

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self.stack = stack
            enter = stack.enter_context
            self.shop, self.web, self.elsewhere = (enter(Site()) for _ in range(3))
            self.github = enter(GitHubServer())
            self.claude = enter(ClaudeServer())
            self.gate: Any = GateHarness(self.home)
            self.gate.now = utcnow()
            self.claude.clock = lambda: self.now.timestamp()
            enter(patch.dict(os.environ, self.github.environment))
            stack.callback(self.gate.close)
            self.db = open_main_database(self._database or Storage().main_database(self.home))
            stack.callback(self.db.engine.dispose)
            _disable_fsync(self.db)
            shop = {"kind": "http", "url": self.shop.url("/orders"), "effect": "payment"}
            shop |= {"users": "everyone", "approvers": [APPROVER]}
            self.connections: dict[str, Any] = {"shop": shop, "github": self.github.connection()}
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

    def notices(self, about: str) -> list[TaskNotice]:
        messages = (json.loads(row.message) for row in self.all(Outbox))
        return [TaskNotice.model_validate(message) for message in messages if message.get("about") == about]

    def cards(self, state: ProposalState | None = None) -> list[Card]:
        with self.gate.store.read() as tx:
            rows = tx.session.exec(select(ProposalRow).order_by(col(ProposalRow.created_at).desc())).all()
            return [cards.build_card(tx, row) for row in rows if state in (None, row.state)]

    def step(self) -> bool:
        """Run the task's next step if it is due, then relay and execute. Return whether a step was due."""
        stepped = self.engine.lease.dispatch(self._deliver, self.now, limit=4)
        while relay_requests(self.db, self.gate_client, self.now):
            pass
        self.execute()
        return stepped

    def execute(self) -> None:
        for recheck in rechecks.take_rechecks(self.gate.store):
            self.gate_client.report_recheck(self.rechecker.recheck(recheck))
        for offer in claims.take_offers(self.gate.store):
            self.executor.execute(offer)

    def run(self, until: Callable[[], object] = lambda: False) -> Task:
        """Run until the task ends or needs a person. The clock skips over all other waits."""
        for _ in range(MAX_ROUNDS):
            if until():
                return self.task
            if self.step():
                continue
            task = self.task
            needs_approval = task.state is TaskState.AWAITING_APPROVAL and self.cards(ProposalState.PENDING)
            if task.due_at is None or ((needs_approval or task.status.question) and self._last_step_at == self.now):
                return task
            self.gate.wait(seconds=(task.due_at - self.now).total_seconds())
        raise TimeoutError("the task neither ended nor stopped to wait for a person")

    def wait(self, **duration: float) -> None:
        """Move the clock forward without running anything."""
        self.gate.wait(**duration)

    def press(self, verb: str = "approve", text: str = "", state: ProposalState = ProposalState.PENDING) -> None:
        """Press a button on the latest card in this state, if there is one."""
        for card in self.cards(state)[:1]:
            self.interventions += 1
            self.gate.press(card, verb=verb, text=text, recheck=None)
        self.execute()
        self.wait(seconds=30)

    def finish(self) -> Task:
        """Run to the end, approving every card and leaving every question to the model."""
        while (task := self.run()).due_at:
            if task.status.question:
                self.steer("Decide as the contract says.")
            else:
                self.press()
        return task

    def steer(self, *answers: str, **budgets: float) -> None:
        """Resume the task as the bot does, optionally with answers or larger budgets."""
        self.interventions += 1
        with self.db.write() as session:
            task = session.get_one(Task, self.task.id)
            allowed = (task.steering.budgets or self.mandate.spec.contract.budgets).model_copy(update=budgets)
            task.steering = task.steering.model_copy(update={"answers": list(answers), "budgets": allowed})
            task.paused = False
            task.due_at = self.now
            task.lease = None

    def _deliver(self, id_: int, lease: str) -> None:
        def commit(step: TaskStep, now: datetime) -> bool:
            if self.kill_if():
                self.kills += 1
                raise WorkerKilled
            return real_commit(step, now)

        real_commit = TaskStep.commit
        self._last_step_at = self.now
        with patch.object(TaskStep, "commit", commit):
            for _ in range(2 if self.deliver_twice else 1):
                try:
                    self.engine.run_step(id_, lease)
                except WorkerKilled:
                    self.restart()


def _disable_fsync(db: Database) -> None:
    """Skip waiting for the disk, which is safe because scenarios kill only processes, not the machine."""
    if db.is_sqlite:
        db.engine.dispose()
        sa.event.listen(db.engine, "connect", lambda connection, _: connection.execute("PRAGMA synchronous=OFF"))
