"""Measure how well the configured models judge a set of model-labelled changes, and at what cost.

The changes and their rules are in `changes.yaml`. They are judged in a temporary database, and the verdicts are scored
for precision and recall.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from importlib.resources import files
from tempfile import TemporaryDirectory
from typing import Any

import yaml
from sqlmodel import col, select

from shared.config import Budgets, Config, ModelsConfig
from shared.database import Database
from shared.errors import UserError
from shared.reading.changes import Change, Verdict, WatchMemory
from shared.settings import Settings
from shared.tables import open_main_database
from shared.tables.memory import change_excerpt
from shared.tables.spending import MICROS_PER_DOLLAR, ModelCall, Spending, format_dollars, total_spending
from shared.text import pluralise, reveal_invisible
from shared.values import utcnow
from shared.watches import Spec
from worker.checks.propose import change_id
from worker.judging.judge import Judge
from worker.judging.prompt import JUDGE_PROMPT_VERSION
from worker.llm.client import LlmClient
from worker.llm.types import BudgetExceeded, ModelUnavailable, Payer


@dataclass(frozen=True)
class LabelledChange:
    name: str
    change: Change
    should_alert: bool  # the label
    category: str  # plain, near miss, buried or instructions


@dataclass(frozen=True)
class LabelledRule:
    spec: Spec
    cases: list[LabelledChange]


def load_labelled_rules() -> list[LabelledRule]:
    return [
        LabelledRule(
            Spec(source=rule["source"], rule=rule["rule"]),
            [_parse_case(f"{rule['name']}-{number}", **case) for number, case in enumerate(rule["changes"], 1)],
        )
        for rule in yaml.safe_load(files(__package__).joinpath("changes.yaml").read_bytes())
    ]


def _parse_case(name: str, tell: bool, sort: str, **change: Any) -> LabelledChange:
    return LabelledChange(name, Change.model_validate({"kind": "appeared"} | change), tell, sort)


@dataclass(frozen=True)
class CaseResult:
    rule: str
    case: LabelledChange
    verdict: Verdict | None
    error: str = ""  # why there is no verdict

    @property
    def would_alert(self) -> bool:
        """Return whether a person would get an alert."""
        return self.verdict is not None and (self.verdict.tell or self.verdict.is_unsure)

    @property
    def outcome(self) -> str:
        if self.verdict is None:
            return "not yet judged"
        if self.verdict.is_unsure:
            return "not sure"
        return "told" if self.verdict.tell else "not told"

    @property
    def is_miss(self) -> bool:
        return self.verdict is None or self.would_alert != self.case.should_alert


@dataclass(frozen=True)
class Score:
    """Counts for precision and recall. The field names appear in the JSON report, where “tell” means alert."""

    changes: int
    to_tell: int
    told: int
    rightly_told: int
    not_sure: int
    not_yet_judged: int

    @property
    def precision(self) -> float | None:
        return self.rightly_told / self.told if self.told else None

    @property
    def recall(self) -> float | None:
        return self.rightly_told / self.to_tell if self.to_tell else None


def score_results(results: Iterable[CaseResult]) -> Score:
    scored = list(results)
    return Score(
        changes=len(scored),
        to_tell=sum(result.case.should_alert for result in scored),
        told=sum(result.would_alert for result in scored),
        rightly_told=sum(result.would_alert and result.case.should_alert for result in scored),
        not_sure=sum(result.outcome == "not sure" for result in scored),
        not_yet_judged=sum(result.verdict is None for result in scored),
    )


@dataclass
class Evaluation:
    results: list[CaseResult] = field(default_factory=list)
    spent: dict[str, Spending] = field(default_factory=dict)  # by model
    left_out: int = 0  # changes that were not judged because the run stopped early
    stop_reason: str = ""


def run_evaluation(
    rules: list[LabelledRule],
    settings: Settings,
    routing: ModelsConfig,
    cap: float,
    on_rule_start: Callable[[LabelledRule], object],
) -> Evaluation:
    """Judge each rule's changes in one request, as in one check of a new watch. A failed group is not split."""
    config = Config(models=routing, budgets=Budgets.model_validate(dict.fromkeys(Budgets.model_fields, cap)))
    evaluation = Evaluation()
    now = utcnow()
    with _temporary_database() as db:
        llm = LlmClient(db, settings, config, lambda: now)  # a fixed clock, so that no new period renews the cap
        if not llm.primary_model:
            raise UserError(
                f"No model is set up. Set ANTHROPIC_API_KEY, or name a server under [models.servers.NAME] in "
                f"{settings.config_file}, and in `decide` if that is set."
            )
        for rule in rules:
            on_rule_start(rule)
            judge = Judge(db, llm, rule.spec, "", WatchMemory(), Payer("operator"), now)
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


def report_as_data(evaluation: Evaluation) -> dict[str, Any]:
    score = score_results(evaluation.results)
    return {
        "prompt_version": JUDGE_PROMPT_VERSION,
        "precision": score.precision,
        "recall": score.recall,
        **asdict(score),
        "left_out": evaluation.left_out,
        "stopped": evaluation.stop_reason or None,
        "cost_usd": _total_cost(evaluation) / MICROS_PER_DOLLAR,
        "models": {model: _describe_usage(spent) for model, spent in evaluation.spent.items()},
        "misses": [_describe_miss(result) for result in evaluation.results if result.is_miss],
    }


def report_as_lines(evaluation: Evaluation) -> Iterator[str]:
    for miss in (_describe_miss(result) for result in evaluation.results if result.is_miss):
        label = "report" if miss["label"] else "do not report"
        outcome = miss["outcome"].replace("told", "reported")  # "told" is the value in the JSON report
        yield f"{miss['name']} ({miss['sort']}): {outcome}, but labelled “{label}”"
        yield from (reveal_invisible(f"  {part + ':':<8}{miss[part]}") for part in ("rule", "change", "reason"))
        yield ""
    score = score_results(evaluation.results)
    yield f"{pluralise(score.changes, 'model-labelled change')}, prompt {JUDGE_PROMPT_VERSION}"
    yield f"Precision       {_format_percent(score.precision)} ({score.rightly_told} of {score.told} reported)"
    yield f"Recall          {_format_percent(score.recall)} ({score.rightly_told} of {score.to_tell} labelled “report”)"
    yield f"Not sure        {score.not_sure} (counted as reported, since a person gets an alert)"
    yield f"Not yet judged  {score.not_yet_judged} (no valid answer at the first try; counted as not reported)"
    yield f"Cost            {format_dollars(_total_cost(evaluation))}"
    for model, spent in evaluation.spent.items():
        input_tokens = spent.input_tokens + spent.cache_read_tokens + spent.cache_write_tokens
        yield (
            f"  {model}: {pluralise(spent.calls, 'call')}, {input_tokens:,} tokens in "
            f"({spent.cache_read_tokens:,} from the cache), {spent.output_tokens:,} out, "
            f"{pluralise(spent.discarded, 'invention')} discarded"
        )
    if evaluation.stop_reason:
        left_out = pluralise(evaluation.left_out, "change")
        yield f"Stopped with {left_out} left out of these figures: {evaluation.stop_reason}"


def _describe_miss(result: CaseResult) -> dict[str, Any]:
    return {
        "name": result.case.name,
        "sort": result.case.category,
        "rule": result.rule,
        "change": change_excerpt(result.case.change, 110),
        "label": result.case.should_alert,
        "outcome": result.outcome,
        "reason": result.verdict.reason if result.verdict else result.error,
    }


def _describe_usage(spent: Spending) -> dict[str, float]:
    counts = {name: value for name, value in asdict(spent).items() if name not in ("cost", "held")}
    return counts | {"cost_usd": spent.cost / MICROS_PER_DOLLAR}


def _total_cost(evaluation: Evaluation) -> int:
    return sum(spent.cost for spent in evaluation.spent.values())


def _format_percent(share: float | None) -> str:
    return "not measured" if share is None else f"{share:.0%}"
