import pytest

from evals.purchase import ORDER_ACTION, serve_offer
from evals.scripted_model import ParsedPrompt, sequence_script
from evals.world import World
from shared.watches import AllowedSource, Contract, Criterion, TaskBudgets
from tests.support.gate import OWNER
from worker.tasks import lifecycle


class TaskWorld(World):
    """A world with one price page, and a model that makes the given moves."""

    def __enter__(self):
        super().__enter__()
        self.url = serve_offer(self, "alder", 120)
        return self

    def contract(self, reads=(), actions=(ORDER_ACTION,), criteria=None, **budgets):
        return Contract(
            goal="Look after the lamp.",
            reads=(AllowedSource(source=self.web.url("/")), *reads),
            actions=actions,
            criteria=criteria or [Criterion(kind="review", subject="It is well done.")],
            budgets=TaskBudgets(**budgets),
        )

    def play(self, *moves, limits=None, **contract_options):
        self.start(self.contract(**contract_options), sequence_script(*moves), limits)
        return self.run()

    def start_queued(self, *moves, brief="", link=None, **contract_options):
        self.boot(sequence_script(*moves))
        self.mandate = self.gate.watch(source="task:", then=None, contract=self.contract(**contract_options))
        self.add_queue_task(1, brief, link)

    def add_queue_task(self, run, brief="", link=None):
        with self.db.write() as session:
            lifecycle.create_task(session, self.mandate.id, run, OWNER, "Lamp", link, brief, self.now)

    def update_task(self, **values):
        with self.db.write() as session:
            session.get_one(type(self.task), self.task.id).sqlmodel_update(values)

    def outcome(self):
        with self.db.read() as session:
            return lifecycle.load_task_outcome(session, self.task)

    @property
    def last_prompt(self):
        return next(prompt for prompt in map(ParsedPrompt, reversed(self.claude.requests)) if prompt.state)


@pytest.fixture
def world(tmp_path):
    with TaskWorld(tmp_path) as world:
        yield world
        assert not world.claude.rejected


@pytest.fixture
def any_db_world(tmp_path, storage):
    with TaskWorld(tmp_path, database=storage.main_database(tmp_path) if storage.postgres else None) as world:
        yield world
