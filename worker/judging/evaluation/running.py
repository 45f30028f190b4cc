"""Putting the labelled changes before the judge, in a database of their own."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from tempfile import TemporaryDirectory

from sqlmodel import col, select

from shared.changes import Memory
from shared.config import Config
from shared.database import Database
from shared.errors import Problem
from shared.models import Budgets, Routing
from shared.settings import Settings
from shared.spending import DOLLAR, Spending, dollars, spending
from shared.tables import open_main_database
from shared.tables.calls import ModelCall
from shared.values import utcnow
from worker.drafting import item_id
from worker.judging.evaluation.cases import Rule
from worker.judging.evaluation.scoring import Answer
from worker.judging.judge import Judge
from worker.models import Models, Payer, Spent, Unavailable


@dataclass
class Evaluation:
    answers: list[Answer] = field(default_factory=list)
    spent: dict[str, Spending] = field(default_factory=dict)  # by model
    left_out: int = 0  # changes that no model answered for, since the run stopped
    stopped: str = ""


def evaluate(
    rules: list[Rule], settings: Settings, routing: Routing, cap: float, beginning: Callable[[Rule], object]
) -> Evaluation:
    """One request for each rule, as for one check of a new watch. A group that fails is not split."""
    config = Config(models=routing, budgets=Budgets.model_validate(dict.fromkeys(Budgets.model_fields, cap)))
    evaluation, now = Evaluation(), utcnow()
    with _scratch() as db:
        models = Models(db, settings, config, lambda: now)  # a clock that ran would renew the cap with the month
        if not models.first:
            raise Problem(
                f"No model is set up. Set ANTHROPIC_API_KEY, or name a server under [models.servers.NAME] in "
                f"{settings.config_file}, and in `decide` if that is set."
            )
        for rule in rules:
            beginning(rule)
            judge = Judge(db, models, rule.spec, "", Memory(), Payer("operator"), now)
            try:
                judge.ask([case.change for case in rule.cases])
            except Spent:
                evaluation.stopped = f"the cap of {dollars(round(cap * DOLLAR))} does not cover the next call."
            except Unavailable as error:
                evaluation.stopped = str(error)
            evaluation.answers += _answers(rule, judge)
            if evaluation.stopped:
                break
        with db.read() as session:
            for model in dict.fromkeys(session.exec(select(ModelCall.model).order_by(col(ModelCall.id)))):
                evaluation.spent[model] = spending(session, col(ModelCall.model) == model, "day", now)
    evaluation.left_out = sum(len(rule.cases) for rule in rules) - len(evaluation.answers)
    return evaluation


def _answers(rule: Rule, judge: Judge) -> Iterator[Answer]:
    for case in rule.cases:
        if (id_ := item_id(case.change)) in judge.verdicts or id_ in judge.faults:
            yield Answer(rule.spec.rule or "", case, judge.verdicts.get(id_), judge.faults.get(id_, ""))


@contextmanager
def _scratch() -> Iterator[Database]:
    with TemporaryDirectory(prefix="watchgate-eval-") as folder:
        db = open_main_database(f"sqlite:///{folder}/eval.db")
        try:
            yield db
        finally:
            db.engine.dispose()
