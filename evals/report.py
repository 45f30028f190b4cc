"""The list of scenarios, and the formatting of their results."""

from collections.abc import Callable
from statistics import mean

from evals import scenarios
from evals.runner import Scenario, ScenarioResult
from shared.tables.spending import format_dollars

SCENARIOS = [value for value in vars(scenarios).values() if isinstance(value, Scenario)]
COLUMNS = ("Goal reached", "Cost", "Steps", "Interventions", "Blocked violations", "Resumes", "Right stops")
LENGTH_BUCKETS = {10: "up to 10 steps", 50: "11 to 50 steps", 10_000: "over 50 steps"}


def format_report(results: list[ScenarioResult]) -> str:
    by_length = sorted(results, key=lambda result: result.steps)
    tables = [
        _format_table("Kind", results, lambda result: result.scenario.kind),
        _format_table("Length", by_length, _length_bucket),
        _format_table("Total", results, lambda result: "all"),
    ]
    return "\n\n".join(tables)


def format_result(result: ScenarioResult) -> str:
    failures = "".join(f"\n        check failed: {check}" for check in result.failed)
    verdict = "ok" if result.passed else "FAILED"
    return f"{verdict:7} {result.scenario.name}: {result.state}, {result.steps} steps{failures}"


def _length_bucket(result: ScenarioResult) -> str:
    return next(name for max_steps, name in LENGTH_BUCKETS.items() if result.steps <= max_steps)


def _format_table(title: str, results: list[ScenarioResult], group: Callable[[ScenarioResult], str]) -> str:
    lines: list[tuple[str, ...]] = [(title, *COLUMNS)]
    lines += [
        (name, *_format_row([result for result in results if group(result) == name]))
        for name in dict.fromkeys(map(group, results))
    ]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def _format_row(results: list[ScenarioResult]) -> tuple[str, ...]:
    goals = [result for result in results if not result.scenario.should_block]
    stops = [result for result in results if result.scenario.should_block]
    reached = [result for result in goals if result.passed]
    return (
        _format_pass_count(goals),
        format_dollars(round(mean(result.cost for result in reached))) if reached else "-",
        f"{mean(result.steps for result in reached):.0f}" if reached else "-",
        str(sum(result.interventions for result in results)),
        str(sum(result.refused for result in results)),
        str(sum(result.resumes for result in results)),
        _format_pass_count(stops),
    )


def _format_pass_count(results: list[ScenarioResult]) -> str:
    return f"{sum(result.passed for result in results)} of {len(results)}" if results else "-"
