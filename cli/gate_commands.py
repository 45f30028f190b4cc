"""Define `watchgate ledger`, `receipt`, `freeze`, `thaw` and `keys`.

The work is done in `gate_operations.py`, which each command imports only when it runs. Every `watchgate` process loads
this module, and the others should not have to load the gate's code.
"""

from pathlib import Path
from typing import Annotated

import typer

from cli.arguments import parse_past_time, parse_watch_id
from shared.errors import UserError

app = typer.Typer()
ledger = typer.Typer(no_args_is_help=True)
keys = typer.Typer(invoke_without_command=True)
app.add_typer(ledger, name="ledger", help="Check and read the gate's ledger.")
app.add_typer(keys, name="keys", help="Print the gate's public keys as JWKS, or rotate the signing key.")

_TIME_HELP = "2h or 3d ago, or an ISO date or time (UTC by default)."


@ledger.command()
def verify(
    head: Annotated[str | None, typer.Option(help="An earlier signed head, or the file that holds one.")] = None,
) -> None:
    """Find a changed, removed or reordered entry. Exit 0 if there is none, 1 if there is, 2 if it could not run."""
    from cli.gate_operations import verify_ledger

    verify_ledger(head)


@ledger.command()
def head() -> None:
    """Print the signed head, to be kept elsewhere."""
    from cli.gate_operations import print_ledger_head

    print_ledger_head()


@ledger.command()
def timeline(
    watch: Annotated[str | None, typer.Argument(metavar="[ID]", help="One watch's number.")] = None,
    since: Annotated[str | None, typer.Option(help=_TIME_HELP)] = None,
    until: Annotated[str | None, typer.Option(help=_TIME_HELP)] = None,
) -> None:
    """List what was done in a period, and which of it can be undone."""
    from cli.gate_operations import print_timeline

    print_timeline(
        parse_watch_id(watch) if watch else None,
        parse_past_time(since) if since else None,
        parse_past_time(until, end_of_day=True) if until else None,
    )


@app.command()
def receipt(
    words: Annotated[list[str], typer.Argument(metavar="ID | verify FILE")],
    keys: Annotated[Path | None, typer.Option(help="For verify: a file with the gate's public keys.")] = None,
) -> None:
    """Print a proposal's receipt, or check one offline. Exit 1 if it is not valid."""
    from cli.gate_operations import print_receipt, verify_receipt

    match words:
        case ["verify", file]:
            verify_receipt(Path(file), keys)
        case [proposal] if proposal != "verify":
            print_receipt(proposal)
        case _:
            raise UserError("Write `watchgate receipt ID`, or `watchgate receipt verify FILE`.")


@app.command()
def freeze() -> None:
    """Stop all actions from starting, and list those that are approved or running."""
    from cli.gate_operations import set_frozen

    set_frozen(True)


@app.command()
def thaw() -> None:
    """Let approved actions start again."""
    from cli.gate_operations import set_frozen

    set_frozen(False)


@keys.callback()
def public_keys(context: typer.Context) -> None:
    from cli.gate_operations import print_keys

    if context.invoked_subcommand is None:
        print_keys()


@keys.command()
def rotate() -> None:
    """Sign with a new key from now on. Old receipts stay verifiable."""
    from cli.gate_operations import rotate_keys

    rotate_keys()
