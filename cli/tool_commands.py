"""`watchgate tools` and `watchgate login`, with which an operator sets up a connection's tools."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Annotated

import typer

from shared.errors import UserError
from shared.settings import load_settings
from shared.text import did_you_mean, join_words, reveal_invisible, shorten

if TYPE_CHECKING:
    from shared.interfaces.connection import BaseConnection
    from shared.tools.connection import ToolConnection

app = typer.Typer()


@app.command()
def tools(
    name: Annotated[str | None, typer.Argument(metavar="[CONNECTION]", help="Its name in watchgate.toml.")] = None,
    preset: Annotated[str | None, typer.Option(metavar="NAME", help="Print a ready connection instead.")] = None,
) -> None:
    """Print an MCP server's tools or a preset, to paste into watchgate.toml. List an HTTP connection's tools."""
    from shared.registry import INTEGRATIONS
    from shared.tools.connection import ToolConnection
    from shared.tools.presets import preset_names, read_preset

    if preset is not None and name is None:
        print(read_preset(preset), end="")
        return
    if name is None or preset is not None:
        raise UserError(f"Name either a connection, or with --preset one of {join_words(preset_names(), 'or')}.")
    connection = _find_connection(name)
    if not isinstance(connection, ToolConnection):
        raise UserError(f"A connection of kind {connection.kind} has no tools.")
    lister = INTEGRATIONS[connection.kind].tool_lister
    print(resolve_name(lister)(connection) if lister else _describe_tools(name.strip().lower(), connection), end="")


@app.command()
def login(
    name: Annotated[str, typer.Argument(metavar="CONNECTION", help="Its name in watchgate.toml.")],
    read: Annotated[bool, typer.Option("--read", help="Sign in for the worker alone.")] = False,
    write: Annotated[bool, typer.Option("--write", help="Sign in for the executor alone.")] = False,
    scope: Annotated[
        list[str] | None, typer.Option(help="Ask for this scope, not those that the server names.")
    ] = None,
) -> None:
    """Sign in to a remote MCP server with OAuth."""
    from shared.registry import INTEGRATIONS

    connection = _find_connection(name)
    if not (sign_in := INTEGRATIONS[connection.kind].login):
        raise UserError(
            f"This is for remote MCP servers. A connection of kind {connection.kind} has its credentials in variables."
        )
    accesses = [access for access, is_chosen in (("read", read), ("write", write)) if is_chosen]
    resolve_name(sign_in)(connection, accesses, " ".join(scope).replace(",", " ").split() if scope else None)


def _find_connection(name: str) -> "BaseConnection":
    from shared.config import load_config

    file = load_settings().config_file
    connections = load_config(file).connections
    if (connection := connections.get(name.strip().lower())) is None:
        listed = f" It has {join_words(list(connections), 'and')}." if connections else ""
        raise UserError(f"{file} has no connection “{shorten(name, 80)}”.{did_you_mean(name, connections) or listed}")
    return connection


def _describe_tools(name: str, connection: "ToolConnection") -> str:
    """List each tool as it is written in a sentence, with the optional arguments in brackets."""
    if not connection.tools:
        raise UserError(
            f"“{name}” has no tools. Add them to watchgate.toml, or start from `watchgate tools --preset NAME`."
        )
    lines = []
    for tool, definition in connection.tools.items():
        required = connection.missing_arguments(tool, {})
        params = ", ".join(param if param in required else f"[{param}]" for param in connection.open_params(tool) or ())
        lines.append(f"{name}/{tool}({params})  {definition.effect}  {' '.join(definition.description.split())}")
    return "".join(f"{reveal_invisible(line).rstrip()}\n" for line in lines)
