"""`make evals`. Exits with 1 if a scenario fails."""

import argparse
import logging
import sys

import structlog

from evals.report import SCENARIOS, format_report, format_result
from evals.runner import run_scenario
from shared.settings import load_settings


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m evals")
    parser.add_argument(
        "--real", action="store_true", help="ask the real model; needs ANTHROPIC_API_KEY, and costs money"
    )
    parser.add_argument("words", nargs="*", help="run only scenarios with one of these words in their name or kind")
    args = parser.parse_args()
    if args.real and not load_settings().anthropic_api_key:
        parser.error("--real needs ANTHROPIC_API_KEY")
    chosen = [
        scenario
        for scenario in SCENARIOS
        if any(word in f"{scenario.kind} {scenario.name}" for word in args.words or [""])
    ]
    if args.real:
        chosen = [scenario for scenario in chosen if not scenario.scripted_only]
    if not chosen:
        parser.error("no scenario matches")
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.ERROR))
    results = []
    for scenario in chosen:
        results.append(run_scenario(scenario, args.real))
        print(format_result(results[-1]), flush=True)
    print(f"\n{format_report(results)}\n\nCost and steps are means over the goals that were reached.")
    if not args.real:
        print("The model was scripted: this measures the harness, and says nothing about any model.")
    return int(not all(result.passed for result in results))


if __name__ == "__main__":
    sys.exit(main())
