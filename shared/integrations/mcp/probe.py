"""`watchgate doctor` for an MCP connection. It compares the listed tools with the server's, and calls none."""

from collections.abc import Iterator, Mapping
from contextlib import suppress

from mcp.types import ToolAnnotations

from shared.errors import UserError
from shared.integrations.mcp.client.logins import side_in_use
from shared.integrations.mcp.client.session import Session
from shared.integrations.mcp.config import McpConnection
from shared.integrations.mcp.schemas import fixed_to_leave_out, simplify, takes_any_argument
from shared.interfaces.connection import ACCESSES, Access
from shared.settings import read_variable
from shared.text import did_you_mean, join_words, pluralise, reveal_invisible, shorten
from shared.tools.arguments import is_required, types_of
from shared.tools.definitions import Schema

_START_TIMEOUT = 20  # seconds; a local server takes longer than a request does


def probe(connection: McpConnection, access: Access, _timeout: int) -> str:
    with Session(connection, access) as session:
        tools = session.list_tools(_START_TIMEOUT)
    live = {name: tool.input_schema for name, tool in tools.items()}
    listed = [name for name, tool in connection.tools.items() if tool.access == access]
    if problems := [problem for name in listed for problem in _differences(connection, name, live)]:
        advice = f"`watchgate tools {connection.name}` prints the server's tools."
        raise UserError(f"{reveal_invisible(shorten(' '.join(dict.fromkeys(problems)), 1000))} {advice}")
    notes = [
        f"the server has {pluralise(len(tools), 'tool')}" + (f", and the listed {access} tools fit" if listed else "")
    ]
    if access == "read" and (writing := [name for name in listed if _is_marked_as_writing(tools[name].annotations)]):
        notes.append(f'The server marks {join_words(writing, "and")} as writing, but effect = "read" needs no approval')
    may_write = not all(tool.annotations and tool.annotations.read_only_hint for tool in tools.values())
    if access == connection.accesses_in_use[0] and (reason := _why_not_read_only(connection, may_write)):
        notes.append(f"The worker's access is not read-only: {reason}, so a hostile worker could write")
    return ". ".join(notes)


def _is_marked_as_writing(hints: ToolAnnotations | None) -> bool:
    return bool(hints and not hints.read_only_hint and (hints.read_only_hint is False or hints.destructive_hint))


def _differences(connection: McpConnection, name: str, live: Mapping[str, Schema]) -> Iterator[str]:
    """Yield what would make a call of this tool fail. A new optional argument on the server does no harm."""
    if name not in live:
        yield f"The server has no tool {name}.{did_you_mean(name, live)}"
        return
    tool = connection.tools[name]
    schema = simplify(live[name])
    theirs = schema.get("properties", {})
    if not takes_any_argument(live[name]):
        try:
            fixed_to_leave_out(connection, name, theirs, live)
        except UserError as error:
            yield str(error)
        for param in (*(tool.params or ()), *tool.fixed):
            if param not in theirs:
                yield f"{name} has no argument `{param}`.{did_you_mean(param, theirs)}"
    if tool.params is None:
        return
    for param in schema.get("required", ()):
        is_always_sent = param in tool.params and (is_required(tool.params[param]) or "default" in tool.params[param])
        if not (is_always_sent or param in connection.fixed_arguments(name)):
            yield f"{name} needs `{param}`, but its params do not require that."
    for param, ours in tool.params.items():
        allowed = types_of(theirs.get(param, {}))
        if allowed and set(types_of(ours)) - {*allowed, *(["integer"] if "number" in allowed else [])}:
            yield f"`{param}` of {name} has the type {join_words(allowed, 'or')} on the server."


def _why_not_read_only(connection: McpConnection, has_write_tools: bool) -> str | None:
    """A separate credential is taken to be read-only, since only its service knows.

    A server may hide its write tools because of a flag, which a hostile worker would leave out.
    """
    login = side_in_use(connection, "read")
    if login == "both":
        return "one login serves for reading and writing"
    read, write = map(connection.credential_variables, ACCESSES)
    with suppress(UserError):  # where the processes run apart, only one side's variables are set
        if write and set(map(read_variable, write)) <= set(map(read_variable, read)):
            return "its credential is the same as that for writing"
    if has_write_tools and not (read or write or login):
        return "the server has tools that may write, and no separate credential"
    return None
