"""`make evals`. Exit 1 if a scenario does not end as it should."""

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
    parser.add_argument("words", nargs="*", help="play only the scenarios with one of these in their name or kind")
    asked = parser.parse_args()
    if asked.real and not load_settings().anthropic_api_key:
        parser.error("--real needs ANTHROPIC_API_KEY")
    chosen = [one for one in SCENARIOS if any(word in f"{one.kind} {one.name}" for word in asked.words or [""])]
    if not (chosen := [one for one in chosen if not (asked.real and one.scripted_only)]):
        parser.error("no scenario matches")
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.ERROR))
    results = []
    for one in chosen:
        results.append(run_scenario(one, asked.real))
        print(format_result(results[-1]), flush=True)
    print(f"\n{format_report(results)}\n\nCost and steps are means over the goals that were reached.")
    if not asked.real:
        print("The model was scripted: this measures the harness, and says nothing about any model.")
    return int(not all(one.passed for one in results))


if __name__ == "__main__":
    sys.exit(main())
