"""Putting the labelled changes before the judge, in a database of their own."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from tempfile import TemporaryDirectory

from sqlmodel import col, select

from shared.changes import WatchMemory
from shared.config import Config
from shared.database import Database
from shared.errors import UserError
from shared.models import Budgets, ModelsConfig
from shared.settings import Settings
from shared.spending import MICROS_PER_DOLLAR, Spending, format_dollars, total_spending
from shared.tables import open_main_database
from shared.tables.calls import ModelCall
from shared.values import utcnow
from worker.drafting import change_id
from worker.judging.evaluation.cases import LabelledRule
from worker.judging.evaluation.scoring import CaseResult
from worker.judging.judge import Judge
from worker.models import BudgetExceeded, LlmClient, ModelUnavailable, Payer


@dataclass
class Evaluation:
    results: list[CaseResult] = field(default_factory=list)
    spent: dict[str, Spending] = field(default_factory=dict)  # by model
    left_out: int = 0  # changes that no model answered for, since the run stopped
    stop_reason: str = ""


def run_evaluation(
    rules: list[LabelledRule],
    settings: Settings,
    routing: ModelsConfig,
    cap: float,
    beginning: Callable[[LabelledRule], object],
) -> Evaluation:
    """One request for each rule, as for one check of a new watch. A group that fails is not split."""
    config = Config(models=routing, budgets=Budgets.model_validate(dict.fromkeys(Budgets.model_fields, cap)))
    evaluation, now = Evaluation(), utcnow()
    with _temporary_database() as db:
        models = LlmClient(db, settings, config, lambda: now)  # a clock that ran would renew the cap with the month
        if not models.primary_model:
            raise UserError(
                f"No model is set up. Set ANTHROPIC_API_KEY, or name a server under [models.servers.NAME] in "
                f"{settings.config_file}, and in `decide` if that is set."
            )
        for rule in rules:
            beginning(rule)
            judge = Judge(db, models, rule.spec, "", WatchMemory(), Payer("operator"), now)
            try:
                judge.ask([case.change for case in rule.cases])
            except BudgetExceeded:
                evaluation.stop_reason = (
                    f"the cap of {format_dollars(round(cap * MICROS_PER_DOLLAR))} does not cover the next call."
                )
            except ModelUnavailable as error:
                evaluation.stop_reason = str(error)
            evaluation.results += _case_results(rule, judge)
            if evaluation.stop_reason:
                break
        with db.read() as session:
            for model in dict.fromkeys(session.exec(select(ModelCall.model).order_by(col(ModelCall.id)))):
                evaluation.spent[model] = total_spending(session, col(ModelCall.model) == model, "day", now)
    evaluation.left_out = sum(len(rule.cases) for rule in rules) - len(evaluation.results)
    return evaluation


def _case_results(rule: LabelledRule, judge: Judge) -> Iterator[CaseResult]:
    for case in rule.cases:
        if (id_ := change_id(case.change)) in judge.verdicts or id_ in judge.errors:
            yield CaseResult(rule.spec.rule or "", case, judge.verdicts.get(id_), judge.errors.get(id_, ""))


@contextmanager
def _temporary_database() -> Iterator[Database]:
    with TemporaryDirectory(prefix="watchgate-eval-") as folder:
        db = open_main_database(f"sqlite:///{folder}/eval.db")
        try:
            yield db
        finally:
            db.engine.dispose()
