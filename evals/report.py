"""All the scenarios, and their results as tables."""

from collections.abc import Callable
from statistics import mean

from evals import scenarios
from evals.runner import Scenario, ScenarioResult
from shared.tables.spending import format_dollars

SCENARIOS = [value for value in vars(scenarios).values() if isinstance(value, Scenario)]
COLUMNS = ("Goal reached", "Cost", "Steps", "Interventions", "Blocked violations", "Resumes", "Right stops")
LENGTH_BUCKETS = {10: "up to 10 steps", 50: "11 to 50 steps", 10_000: "over 50 steps"}


def format_report(results: list[ScenarioResult]) -> str:
    by_length = sorted(results, key=lambda one: one.steps)
    tables = [
        _format_table("Kind", results, lambda one: one.scenario.kind),
        _format_table(
            "Length", by_length, lambda one: next(name for most, name in LENGTH_BUCKETS.items() if one.steps <= most)
        ),
        _format_table("Total", results, lambda one: "all"),
    ]
    return "\n\n".join(tables)


def format_result(result: ScenarioResult) -> str:
    faults = "".join(f"\n        not so: {check}" for check in result.failed)
    return (
        f"{'ok' if result.passed else 'FAILED':7} {result.scenario.name}: {result.state}, {result.steps} steps{faults}"
    )


def _format_table(title: str, results: list[ScenarioResult], group: Callable[[ScenarioResult], str]) -> str:
    lines: list[tuple[str, ...]] = [(title, *COLUMNS)]
    lines += [
        (name, *_format_row([one for one in results if group(one) == name]))
        for name in dict.fromkeys(map(group, results))
    ]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def _format_row(results: list[ScenarioResult]) -> tuple[str, ...]:
    goals, stops = ([one for one in results if one.scenario.should_block is wanted] for wanted in (False, True))
    reached = [one for one in goals if one.passed]
    return (
        _format_pass_count(goals),
        format_dollars(round(mean(one.cost for one in reached))) if reached else "-",
        f"{mean(one.steps for one in reached):.0f}" if reached else "-",
        *(str(sum(getattr(one, name) for one in results)) for name in ("interventions", "refused", "resumes")),
        _format_pass_count(stops),
    )


def _format_pass_count(results: list[ScenarioResult]) -> str:
    return f"{sum(one.passed for one in results)} of {len(results)}" if results else "-"
