"""The real gate, executor and task engine in this process, before stand-ins and on a clock that is passed in."""

import json
import os
from collections.abc import Callable
from contextlib import ExitStack
from datetime import datetime
from functools import cache
from ipaddress import ip_network
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self, TypeVar
from unittest.mock import patch

import sqlalchemy as sa
from sqlmodel import SQLModel, col, select

from evals.scripts import Script, answering
from gate import cards, claims, rechecks
from gate.tables import ProposalRow
from shared.config import Config
from shared.contracts import Contract
from shared.database import Database
from shared.proposals import Card, State
from shared.settings import Settings
from shared.tables import Outbox, open_main_database
from shared.tables.tasks import Task, TaskEvent
from shared.tasks import TaskNews, TaskState
from shared.values import utcnow
from shared.watches import TASK
from tests.support.desk import APPROVER, OWNER, Desk
from tests.support.github import Hub
from tests.support.models import Claude
from tests.support.site import Site
from worker.executor.executing import Executor
from worker.fetching import Fetcher
from worker.models import Models
from worker.readers import shared_readers
from worker.rechecks import Rechecker
from worker.relay import relay
from worker.tasks import leases
from worker.tasks.engine import Engine
from worker.tasks.reading import Reader
from worker.tasks.turn import Turn
from worker.web.guard import Guard

Row = TypeVar("Row", bound=SQLModel)
MOST_ROUNDS = 2000


class Killed(BaseException):
    """No handler of the engine's catches it."""


class World:
    """`shop` may be called, `web` may be read, and `elsewhere` is in no contract."""

    def __init__(self, home: Path, real_model: bool = False, database: str | None = None) -> None:
        self.home, self.real_model, self._database = home, real_model, database
        self.interventions = 0
        self.repeating = False  # every message comes twice
        self.kill_if: Callable[[], bool] = lambda: False  # asked whenever a step is about to be stored
        self.kills = 0
        self._looked: datetime | None = None  # when it last took a step

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self.stack, enter = stack, stack.enter_context
            self.shop, self.web, self.elsewhere = (enter(Site()) for _ in range(3))
            (self.home / "keys").mkdir(mode=0o700)
            for name, content in _migrated().items():
                (self.home / name).write_bytes(content)
            self.hub, self.claude = enter(Hub()), enter(Claude())
            self.desk: Any = Desk(self.home)
            self.desk.now = utcnow()
            self.claude.clock = lambda: self.now.timestamp()
            enter(patch.dict(os.environ, self.hub.environment))
            stack.callback(self.desk.close)
            self.db = open_main_database(self._database or self.desk.settings.main_database)
            stack.callback(self.db.engine.dispose)
            _hasten(self.db)
            shop = {"kind": "http", "url": self.shop.url("/orders"), "effect": "payment"}
            shop |= {"users": "everyone", "approvers": [APPROVER]}
            self.connections: dict[str, Any] = {"shop": shop, "github": self.hub.connection()}
            self.stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self.stack.close()

    def start(self, contract: Contract, script: Script, budgets: dict[str, float] | None = None) -> None:
        self.boot(script, budgets)
        self.mandate = self.desk.watch(source=TASK, then=None, contract=contract)
        with self.db.write() as session:
            now = self.now
            session.add(Task(mandate=self.mandate.id, owner=OWNER, created_at=now, changed_at=now, due_at=now))

    def boot(self, script: Script, budgets: dict[str, float] | None = None) -> None:
        desk, claude = self.desk, self.claude
        budgets = {"user_per_day": 100, "user_per_month": 100, "workspace_per_day": 100} | (budgets or {})
        desk.config = Config.model_validate({"connections": self.connections, "budgets": budgets})
        desk.restart()
        _hasten(desk.gate.db)
        self.stack.enter_context(desk.served())
        claude.answer = answering(script)
        stand_in: dict[str, Any] = {"ANTHROPIC_API_KEY": claude.key, "ANTHROPIC_BASE_URL": claude.url}
        self.settings = Settings() if self.real_model else Settings(**stand_in)
        self.gate = desk.client("worker")
        self.reader = Reader(Fetcher(self.db, Guard((ip_network("127.0.0.1/32"),)), desk.config, self.gate))
        self.stack.callback(self.reader.fetcher.close)
        self.rechecker = Rechecker(self.db, self.gate, self.reader.fetcher, shared_readers(), lambda: self.now)
        self.executor = Executor(desk.client("executor"), desk.config, desk.settings.public_keys, lambda: self.now)
        self.restart()

    def restart(self) -> None:
        models = Models(self.db, self.settings, self.desk.config, lambda: self.now)
        self.engine = Engine(self.db, self.gate, models, self.reader, self.desk.config, clock=lambda: self.now)

    @property
    def now(self) -> datetime:
        now: datetime = self.desk.now
        return now

    @property
    def task(self) -> Task:
        return self.all(Task)[-1]

    def all(self, table: type[Row]) -> list[Row]:
        with self.db.read() as session:
            return list(session.exec(select(table).order_by(*table.__table__.primary_key)))  # type: ignore[attr-defined]

    def events(self, kind: str) -> list[str]:
        return [event.text for event in self.all(TaskEvent) if event.kind == kind]

    def news(self, about: str) -> list[TaskNews]:
        told = (json.loads(row.message) for row in self.all(Outbox))
        return [TaskNews.model_validate(one) for one in told if one.get("about") == about]

    def cards(self, state: State | None = None) -> list[Card]:
        with self.desk.gate.read() as tx:
            rows = tx.session.exec(select(ProposalRow).order_by(col(ProposalRow.created_at).desc())).all()
            return [cards.card(tx, row) for row in rows if state in (None, row.state)]

    def step(self) -> bool:
        """The task's next step if it is due, and all that follows from it at the gate."""
        stepped = leases.dispatch(self.db, self._deliver, self.now, room=4)
        while relay(self.db, self.gate, self.now):
            pass
        self.execute()
        return stepped

    def execute(self) -> None:
        for asked in rechecks.take(self.desk.gate):
            self.gate.rechecked(self.rechecker.recheck(asked))
        for offer in claims.offers(self.desk.gate):
            self.executor.execute(offer)

    def run(self, until: Callable[[], object] = lambda: False) -> Task:
        """Until it has ended, or needs a person. Other waits pass at once."""
        for _ in range(MOST_ROUNDS):
            if until():
                return self.task
            if self.step():
                continue
            task = self.task
            waits = task.state is TaskState.AWAITING_APPROVAL and self.cards(State.PENDING)
            if task.due_at is None or ((waits or task.status.question) and self._looked == self.now):
                return task
            self.desk.wait(seconds=(task.due_at - self.now).total_seconds())
        raise TimeoutError("the task does not come to rest")

    def wait(self, **span: float) -> None:
        """Nothing runs meanwhile."""
        self.desk.wait(**span)

    def press(self, verb: str = "approve", text: str = "", state: State = State.PENDING) -> None:
        """On the latest such card, if there is one."""
        for card in self.cards(state)[:1]:
            self.interventions += 1
            self.desk.press(card, verb=verb, text=text, recheck=None)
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
            task.paused, task.due_at, task.lease = False, self.now, None

    def _deliver(self, id_: int, lease: str) -> None:
        def commit(turn: Turn, now: datetime) -> bool:
            if self.kill_if():
                self.kills += 1
                raise Killed
            return stored(turn, now)

        stored, self._looked = Turn.commit, self.now
        with patch.object(Turn, "commit", commit):
            for _ in range(1 + self.repeating):
                try:
                    self.engine.step(id_, lease)
                except Killed:
                    self.restart()


def _hasten(db: Database) -> None:
    """Processes are killed here, but the machine is not, so nothing has to wait for the disk."""
    if db.embedded:
        db.engine.dispose()
        sa.event.listen(db.engine, "connect", lambda connection, _: connection.execute("PRAGMA synchronous=OFF"))


@cache
def _migrated() -> dict[str, bytes]:
    """A home with both databases, since migrating takes longer than most scenarios."""
    with TemporaryDirectory() as folder:
        desk = Desk(Path(folder))
        open_main_database(desk.settings.main_database).engine.dispose()
        desk.close()
        files = [file for file in Path(folder).rglob("*") if file.is_file()]
        return {str(file.relative_to(folder)): file.read_bytes() for file in files}
