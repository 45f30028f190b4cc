"""`watchgate eval`: measure how well the configured models judge a labelled set of changes."""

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
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Have your models judge a set of model-labelled changes, and print precision, recall, each miss and the cost.

    Exit 0 if it ran to the end, whatever the score; 1 if it stopped early; 2 if it could not run.
    """
    import structlog

    from shared.config import load_config
    from shared.tables.spending import MICROS_PER_DOLLAR, format_dollars
    from worker.judging import evaluation

    if not 0 <= cap <= MAX_CAP_DOLLARS:
        raise UserError(f"--cap must be a number of US dollars from 0 to {MAX_CAP_DOLLARS}.")
    settings = load_settings()
    rules = evaluation.load_labelled_rules()[:limit]

    def print_progress(rule: evaluation.LabelledRule) -> None:
        if rule is rules[0]:
            print(
                f"Spending at most {format_dollars(round(cap * MICROS_PER_DOLLAR))}, apart from your budgets.",
                file=sys.stderr,
            )
        print(f"{rules.index(rule) + 1}/{len(rules)} {rule.spec.rule}", file=sys.stderr)

    # Send the log to stderr, so that a provider's errors do not end up in the report.
    structlog.configure(
        wrapper_class=structlog.make_filtering_bound_logger(logging.WARNING),
        logger_factory=lambda *_: structlog.WriteLogger(sys.stderr),
    )
    result = evaluation.run_evaluation(rules, settings, load_config(settings.config_file).models, cap, print_progress)
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # an ASCII locale must not lose a result that was paid for
    print(json.dumps(evaluation.report_as_data(result)) if as_json else "\n".join(evaluation.report_as_lines(result)))
    raise typer.Exit(1 if result.stop_reason else 0)
