"""Check a typed tool and its arguments against the tool's settings. No I/O.

`connections` are only those that the person may use, so that no error names a tool of any other.
"""

import re
from collections.abc import Mapping

from pydantic import JsonValue

from shared.errors import UserError
from shared.interfaces.connection import Access
from shared.templates import SECRET_PREFIX, fill_table, fill_text, placeholders_in
from shared.text import did_you_mean, join_words, shorten
from shared.tools.arguments import find_name, is_required, types_of
from shared.tools.connection import ToolConnection
from shared.tools.definitions import Schema, is_result_placeholder
from shared.tools.sources import ToolSource, parse_tool_source
from shared.watches import (
    CHANGE_PLACEHOLDERS,
    ITEM_PREFIX,
    TOOL_SCHEME,
    WHOLE_ITEM,
    AllowedAction,
    Spec,
    item_placeholder,
)

MAX_LISTING_LENGTH = 1_500  # characters

Connections = Mapping[str, ToolConnection]

_LEADING_TITLE = re.compile(r"\s*`?(?=([\w-]+?)(?: ?/ ?|__)[\w.-]++(?![#/]))")  # acme/app#12 is an issue
_OPEN_PLACEHOLDER = re.compile(rf"\$\{{(?:{'|'.join(CHANGE_PLACEHOLDERS)}|item)\b")
_OTHER_PLACEHOLDER = re.compile(
    rf"\{{\{{ *({'|'.join(CHANGE_PLACEHOLDERS)}|item(?:\.[\w.]+)?) *\}}\}}|(?:\$|(?<!\$)\{{)(item(?:\.\w+)+)"
)
_LEADING_ARGUMENT = re.compile(r"\s*\(?\s*([\w-]+)=(?![=\s])")


def add_tool_scheme(text: str, connections: Connections) -> str:
    """Add the missing `tool:` to a sentence that starts with `tracker/tickets` or `tracker__tickets`."""
    match = _LEADING_TITLE.match(text)
    if match and match[1].lower() != "localhost" and find_name(match[1], connections):
        return f"{match[0]}{TOOL_SCHEME}{text[match.end() :]}"
    return text


def reject_bare_argument(edit: str, spec: Spec) -> None:
    """Refuse an edit such as `project=WEB` of a watch with a tool, which would be read as a condition."""
    tools = [spec.source.partition("(")[0]] if spec.reads_tool else []
    if spec.then and spec.then.tool:
        tools.append(f"then call {spec.then.connection}/{spec.then.tool}")
    if tools and (match := _LEADING_ARGUMENT.match(edit)):
        examples = join_words([f"`{tool}(…)`" for tool in tools], "or")
        raise UserError(
            f"To change the argument `{shorten(match[1], 80)}`, write the tool with all its arguments: {examples}. "
            "For a condition, write `where` or `when` first."
        )


def resolve_source(source: str, connections: Connections) -> ToolSource:
    """Return the source with the names and types that the tool's settings have."""
    typed = parse_tool_source(source) if "/" in source else ToolSource(source.removeprefix(TOOL_SCHEME), "")
    if placeholder := next(placeholders_in(dict(typed.arguments)), None):
        raise UserError(
            f"A source cannot use `${{{placeholder}}}`, since placeholders are filled in from a change. "
            "Write the value itself."
        )
    return _resolve(typed, "read", connections)


def resolve_action(typed: ToolSource, connections: Connections) -> AllowedAction:
    """Return the action for `then call CONNECTION/TOOL`. The model writes the required arguments that are missing."""
    arguments = dict(typed.arguments)
    placeholders = {name: f"${{{_resolve_placeholder(name)}}}" for name in placeholders_in(arguments)}
    call = _resolve(ToolSource(typed.connection, typed.tool, fill_table(arguments, placeholders)), "write", connections)
    return AllowedAction(
        action="call",
        connection=call.connection,
        tool=call.tool,
        arguments=dict(call.arguments),
        written=tuple(connections[call.connection].missing_arguments(call.tool, call.arguments)),
    )


def describe_written(then: AllowedAction) -> str:
    """Return the start of an error about an action whose missing arguments need the model."""
    names = join_words([f"`{name}`" for name in then.written], "and")
    return f"{then.connection}/{then.tool} needs {names}. What you leave out is written by the model"


def describe_tools(name: str, connection: ToolConnection, access: Access) -> str:
    """List a connection's read or write tools as they are typed, with `?` after each optional argument."""
    prefix = TOOL_SCHEME if access == "read" else "then call "
    tools = [tool for tool, settings in connection.tools.items() if settings.access == access]
    listed = [f"`{prefix}{name}/{tool}{_describe_params(connection, tool)}`" for tool in tools]
    if len(", ".join(listed)) > MAX_LISTING_LENGTH:
        return shorten(", ".join(f"{name}/{tool}" for tool in tools), MAX_LISTING_LENGTH)
    return ", ".join(listed)


def _describe_params(connection: ToolConnection, tool: str) -> str:
    params = connection.open_params(tool)
    if params is None:
        return "(…)"
    names = [name if is_required(schema) else f"{name}?" for name, schema in params.items()]
    return f"({', '.join(names)})" if names else ""


def _resolve(typed: ToolSource, access: Access, connections: Connections) -> ToolSource:
    name = find_name(typed.connection, connections)
    if name is None:
        raise _unknown_connection_error(typed, connections)
    connection = connections[name]
    if not typed.tool:
        raise UserError(f"Name one of the tools of “{name}”. {describe_all_tools(name, connection)}")
    tool = connection.find_tool(name, typed.tool, access)
    title = f"{name}/{tool}"
    params = connection.open_params(tool) or {}
    for param, value in typed.arguments.items():
        _check_form(f"`{param}` of {title}", params.get(find_name(param, params) or "", {}), value)
    arguments = connection.check_arguments(title, tool, typed.arguments)
    if access == "read" and (missing := connection.missing_arguments(tool, arguments)):
        example = ", ".join(f"{param}=…" for param in (*arguments, *missing))
        needed = join_words([f"`{param}`" for param in missing], "and")
        raise UserError(f"{title} needs {needed}. Write `{TOOL_SCHEME}{title}({example})`.")
    return ToolSource(name, tool, arguments)


def _check_form(argument: str, schema: Schema, value: JsonValue) -> None:
    """Refuse a value that would not arrive as it was typed, or whose placeholders could never give the right type."""
    types = set(types_of(schema))
    is_plain = types and not types & {"array", "object"}
    if isinstance(value, list | dict) and is_plain:
        raise UserError(f"{argument} takes one value, not a list or an object. Put a text in quotation marks.")
    if value is None and types and "null" not in types:
        raise UserError(f"{argument} cannot be null. Leave it out, or put a text in quotation marks.")
    if not isinstance(value, str):
        return
    rest = fill_text(value, {})
    if _OPEN_PLACEHOLDER.search(rest):
        raise UserError(f"{argument} has a placeholder that is not closed. Add the `}}`.")
    if other := _OTHER_PLACEHOLDER.search(rest):
        name = shorten(other[1] or other[2], 80)
        raise UserError(f"{argument} has a placeholder that would be sent as it is. Write `${{{name}}}`.")
    if rest != value and is_plain and "string" not in types and rest.strip("0123456789.+- "):
        raise UserError(f"{argument} is not a text, so its placeholder must stand alone, as in `${{new}}`.")


def describe_all_tools(name: str, connection: ToolConnection) -> str:
    reads, writes = (describe_tools(name, connection, access) for access in ("read", "write"))
    return " ".join(filter(None, (reads and f"To watch: {reads}.", writes and f"To propose: {writes}.")))


def _unknown_connection_error(typed: ToolSource, connections: Connections) -> UserError:
    titles = {f"{name}/{tool}": tool for name, connection in connections.items() for tool in connection.tools}
    same_tool = [title for title, tool in titles.items() if tool.lower() == typed.connection.lower()]
    if same_tool:
        hint = f" Did you mean “{same_tool[0]}”?"
    else:
        hint = did_you_mean(typed.connection, connections if typed.tool else [*connections, *titles])
    if not hint:
        hint = (
            f" You may use: {', '.join(connections)}."
            if connections
            else " The operator lists tools in watchgate.toml."
        )
    return UserError(f"No connection “{shorten(typed.connection, 80)}” with tools is available to you.{hint}")


def _resolve_placeholder(typed: str) -> str:
    """Return the placeholder's name in its own letter case, or raise UserError."""
    name = typed.lower()
    if name in (*CHANGE_PLACEHOLDERS, WHOLE_ITEM):
        return name
    if field := re.fullmatch(r"item(?:\.|(?=\[))(.+)", typed, re.IGNORECASE):
        return ITEM_PREFIX + field[1]
    if name.startswith(SECRET_PREFIX):
        advice = "Only the operator's file can name a secret."
    elif is_result_placeholder(name):
        advice = "There is no result before the call is made. Only the tool's own settings can use it."
    else:
        path = typed.partition(".")[2]
        choices = [*CHANGE_PLACEHOLDERS, item_placeholder(path.lower())]
        known = ", ".join(f"`${{{name}}}`" for name in (*CHANGE_PLACEHOLDERS, WHOLE_ITEM))
        advice = f"{did_you_mean(typed, choices)} It can use {known}, and a field of the item as `${{item.PATH}}`."
    raise UserError(f"A sentence cannot use `${{{shorten(typed, 80)}}}`. {advice.strip()}")
