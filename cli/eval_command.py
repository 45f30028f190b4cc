"""`watchgate eval`."""

import json
import logging
import sys
from io import TextIOWrapper
from typing import Annotated

import typer

from shared.errors import UserError
from shared.settings import load_settings

app = typer.Typer()

MAX_CAP_DOLLARS = 100


@app.command("eval")
def eval_(
    cap: Annotated[float, typer.Option(metavar="DOLLARS", help="The most that it may spend.")] = 2,
    limit: Annotated[int | None, typer.Option("--rules", metavar="N", min=1, help="Only the first N rules.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="One object of JSON.")] = False,
) -> None:
    """Have your models judge a set of model-labelled changes, and print precision, recall, each miss and the cost.

    Exit 0 if it ran to the end, whatever the score; 1 if it stopped early; 2 if it could not run.
    """
    import structlog

    from shared.config import load_config
    from shared.tables.spending import MICROS_PER_DOLLAR, format_dollars
    from worker.judging import evaluation as report
    from worker.judging.evaluation import LabelledRule, load_labelled_rules, run_evaluation

    if not 0 <= cap <= MAX_CAP_DOLLARS:
        raise UserError(f"--cap must be a number of US dollars from 0 to {MAX_CAP_DOLLARS}.")
    settings = load_settings()
    rules = load_labelled_rules()[:limit]

    def beginning(rule: LabelledRule) -> None:
        if rule is rules[0]:
            print(
                f"Spending at most {format_dollars(round(cap * MICROS_PER_DOLLAR))}, apart from your budgets.",
                file=sys.stderr,
            )
        print(f"{rules.index(rule) + 1}/{len(rules)} {rule.spec.rule}", file=sys.stderr)

    # A provider's errors are logged, and must not get into the result.
    structlog.configure(
        wrapper_class=structlog.make_filtering_bound_logger(logging.WARNING),
        logger_factory=lambda *_: structlog.WriteLogger(sys.stderr),
    )
    evaluation = run_evaluation(rules, settings, load_config(settings.config_file).models, cap, beginning)
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a paid result must not be lost to the locale
    print(json.dumps(report.report_as_data(evaluation)) if as_json else "\n".join(report.report_as_lines(evaluation)))
    raise typer.Exit(1 if evaluation.stop_reason else 0)
