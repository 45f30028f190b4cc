"""The entry point of the `watchgate` command, and its top-level commands."""

import gc
import json
import sys
from functools import partial
from importlib import import_module
from typing import Annotated

import typer

from cli import backups, eval_command, gate_commands, import_export, tool_commands
from cli.arguments import parse_watch_id
from cli.home import operator_settings, prepare_home
from shared.errors import UserError
from shared.settings import load_settings

app = typer.Typer(
    help="Watches things for a team, reports in Slack, and acts only with a signed approval.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # pretty tracebacks print local variables, including secrets
    rich_markup_mode=None,
)

# Each process's module and help text. One with no help text is hidden.
PROCESSES = {
    "bot": ("bot.main", "Run the bot, which talks to Slack."),
    "gate": ("gate.main", "Run the gate, which signs approved proposals."),
    "worker": ("worker.main", "Run a worker, which checks the sources."),
    "executor": ("worker.executor.main", "Run the executor, which acts on grants."),
    "playground": ("cli.playground", ""),
}


@app.command()
def up(
    connections: Annotated[
        bool, typer.Option("--connections", help="Load your real connections into the playground.")
    ] = False,
) -> None:
    """Migrate, then run and supervise all four processes. With no Slack token, start the playground."""
    from cli.up import start_processes

    start_processes(load_settings(), connections)


def _add_process_command(name: str, module: str, summary: str) -> None:
    @app.command(name, help=summary, hidden=not summary)
    def process(supervised: Annotated[bool, typer.Option(hidden=True)] = False) -> None:
        from cli.process import run_process
        from cli.redaction import collect_secrets

        settings = load_settings()
        if name == "gate":
            prepare_home(settings)
        if name == "executor" and not supervised:  # under `watchgate up` it reads the gate's own key file
            from cli.executor_keys import check_public_keys

            check_public_keys(settings)
        run_process(name, partial(import_module(module).run, settings), supervised, collect_secrets(settings))


for _name, (_module, _summary) in PROCESSES.items():
    _add_process_command(_name, _module, _summary)


@app.command()
def check(
    ids: Annotated[list[str] | None, typer.Argument(metavar="[ID]...", help="The watches' numbers.")] = None,
    select_all: Annotated[bool, typer.Option("--all", help="Every active watch.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print one line of JSON per watch.")] = False,
) -> None:
    """Check active watches now and wait. Exit 0; 1 if a check failed; 2 if it could not run."""
    from cli.check import run_checks

    if bool(ids) == select_all:
        raise UserError("Name the watches by their numbers, or pass --all.")
    raise typer.Exit(run_checks(operator_settings(), [parse_watch_id(id_) for id_ in ids] if ids else None, as_json))


@app.command()
def doctor() -> None:
    """Test everything that is configured, without changing any data. Exit 0; 1 if something needs fixing."""
    from cli.doctor import run_doctor

    raise typer.Exit(run_doctor())


@app.command()
def retry(
    ids: Annotated[list[str] | None, typer.Argument(metavar="[ID]...", help="As listed, such as draft-12.")] = None,
    select_all: Annotated[bool, typer.Option("--all", help="Every dead letter.")] = False,
) -> None:
    """List the dead letters, or replay some. Exit 0; 1 if one was not replayed; 2 if it could not run."""
    from cli.retry import retry_dead_letters
    from shared.tables import open_main_database
    from shared.values import utcnow

    raise typer.Exit(
        retry_dead_letters(open_main_database(operator_settings().main_database), ids or [], select_all, utcnow())
    )


@app.command()
def manifest(
    url: Annotated[str | None, typer.Option(help="For HTTP: the https:// URL at which Slack reaches the bot.")] = None,
) -> None:
    """Print the manifest from which Slack creates the app: for Socket Mode, or with --url for HTTP."""
    from bot.slack.manifest import build_manifest

    if url is not None and not url.startswith("https://"):
        raise UserError("--url must start with https://, since Slack requires HTTPS.")
    print(json.dumps(build_manifest(url), indent=2))


app.add_typer(tool_commands.app)
app.add_typer(eval_command.app)
app.add_typer(import_export.app)
app.add_typer(gate_commands.app)
app.add_typer(backups.app)


def main() -> None:
    # Block optional imports of our libraries, which would add 9 MB to each process.
    for unused in ("rich", "httpx._main", "structlog._greenlets"):
        sys.modules.setdefault(unused, None)  # type: ignore[arg-type]
    gc.set_threshold(10_000)
    try:
        app(prog_name="watchgate")
    except UserError as error:
        print(f"watchgate: {error}", file=sys.stderr)
        sys.exit(error.exit_status)
    except Exception as error:
        from shared.database import explain_fault  # imported late, since the executor does not need SQLAlchemy

        if not (explanation := explain_fault(error)):
            raise
        print(f"watchgate: {explanation}", file=sys.stderr)
        sys.exit(UserError.exit_status)
