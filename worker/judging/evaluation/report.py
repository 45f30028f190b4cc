"""An evaluation's result, for programs and for people."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from shared.memory import change_excerpt
from shared.spending import MICROS_PER_DOLLAR, Spending, format_dollars
from shared.text import pluralise, reveal_invisible
from worker.judging.evaluation.running import Evaluation
from worker.judging.evaluation.scoring import CaseResult, score_results
from worker.judging.prompt import JUDGE_PROMPT_VERSION


def report_as_data(evaluation: Evaluation) -> dict[str, Any]:
    scored = score_results(evaluation.results)
    return {
        "prompt_version": JUDGE_PROMPT_VERSION,
        "precision": scored.precision,
        "recall": scored.recall,
        **asdict(scored),
        "left_out": evaluation.left_out,
        "stopped": evaluation.stop_reason or None,
        "cost_usd": _total_cost(evaluation) / MICROS_PER_DOLLAR,
        "models": {model: _describe_usage(spent) for model, spent in evaluation.spent.items()},
        "misses": [_describe_miss(answer) for answer in evaluation.results if answer.is_miss],
    }


def report_as_lines(evaluation: Evaluation) -> Iterator[str]:
    for miss in (_describe_miss(answer) for answer in evaluation.results if answer.is_miss):
        label = "tell" if miss["label"] else "do not tell"
        yield f"{miss['name']} ({miss['sort']}): {miss['outcome']}, but labelled “{label}”"
        yield from (reveal_invisible(f"  {part + ':':<8}{miss[part]}") for part in ("rule", "change", "reason"))
        yield ""
    scored = score_results(evaluation.results)
    yield f"{pluralise(scored.changes, 'model-labelled change')}, prompt {JUDGE_PROMPT_VERSION}"
    yield f"Precision       {_format_percent(scored.precision)} ({scored.rightly_told} of {scored.told} told)"
    yield f"Recall          {_format_percent(scored.recall)} ({scored.rightly_told} of {scored.to_tell} labelled “tell”)"
    yield f"Not sure        {scored.not_sure} (counted as told, since a person gets an alert)"
    yield f"Not yet judged  {scored.not_yet_judged} (no valid answer at the first try; counted as not told)"
    yield f"Cost            {format_dollars(_total_cost(evaluation))}"
    for model, spent in evaluation.spent.items():
        read = spent.input_tokens + spent.cache_read_tokens + spent.cache_write_tokens
        yield (
            f"  {model}: {pluralise(spent.calls, 'call')}, {read:,} tokens in ({spent.cache_read_tokens:,} from the "
            f"cache), {spent.output_tokens:,} out, {pluralise(spent.discarded, 'invention')} discarded"
        )
    if evaluation.stop_reason:
        yield f"Stopped with {pluralise(evaluation.left_out, 'change')} left out of these figures: {evaluation.stop_reason}"


def _describe_miss(answer: CaseResult) -> dict[str, Any]:
    return {
        "name": answer.case.name,
        "sort": answer.case.category,
        "rule": answer.rule,
        "change": change_excerpt(answer.case.change, 110),
        "label": answer.case.should_alert,
        "outcome": answer.outcome,
        "reason": answer.verdict.reason if answer.verdict else answer.error,
    }


def _describe_usage(spent: Spending) -> dict[str, float]:
    counts = {name: value for name, value in asdict(spent).items() if name not in ("cost", "held")}
    return counts | {"cost_usd": spent.cost / MICROS_PER_DOLLAR}


def _total_cost(evaluation: Evaluation) -> int:
    return sum(spent.cost for spent in evaluation.spent.values())


def _format_percent(share: float | None) -> str:
    return "not measured" if share is None else f"{share:.0%}"
