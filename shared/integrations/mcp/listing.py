"""`watchgate tools`: write a server's tools as settings. Everything that the server says is untrusted."""

from collections.abc import Iterable

from mcp import types
from pydantic import TypeAdapter, ValidationError

from shared.errors import UserError
from shared.integrations.mcp.client.errors import ServerError
from shared.integrations.mcp.client.session import Session
from shared.integrations.mcp.config import McpConnection
from shared.integrations.mcp.schemas import simplify, summarise, takes_any_argument
from shared.interfaces.connection import Access
from shared.templates import placeholders_in
from shared.text import shorten
from shared.text.toml import to_toml, toml_key
from shared.tools.answers import remove_secrets
from shared.tools.arguments import check_value
from shared.tools.definitions import Schema
from shared.values import ArgumentName, ToolName

_HEADER = """\
# Paste the tools that you want into watchgate.toml, in place of any that {name} lists now.
# Check each effect first. It is a guess from the server's hints, and a "read" is called without approval.
"""
_TOOL_NAME = TypeAdapter[str](ToolName)
_ARGUMENT_NAME = TypeAdapter[str](ArgumentName)


def list_tools(connection: McpConnection) -> str:
    """Ask with each credential, since a server may hide its other tools from one that can only read."""
    accesses: list[Access] = ["read", "write"] if connection.url or connection.write_env else ["read"]
    tools: dict[str, types.Tool] = {}
    secrets = []
    errors = []
    for access in accesses:
        try:
            with Session(connection, access) as session:
                tools |= session.list_tools()
                secrets += session.transport.secrets
        except ServerError as error:
            errors.append(error)
    if not tools:
        raise errors[0] if errors else UserError("The server has no tools.")
    return render_tools(connection, tools.values(), secrets)


def render_tools(connection: McpConnection, tools: Iterable[types.Tool], secrets: list[str]) -> str:
    return "\n".join(
        [_HEADER.format(name=connection.name), *(_render_tool(connection, tool, secrets) for tool in tools)]
    )


def _render_tool(connection: McpConnection, tool: types.Tool, secrets: list[str]) -> str:
    schema = simplify(tool.input_schema)
    required = schema.get("required", ())
    params = {name: {} for name in required} | schema.get("properties", {})
    if not (_fits(_TOOL_NAME, tool.name) and all(_fits(_ARGUMENT_NAME, name) for name in required)):
        return f"# {to_toml(shorten(tool.name, 80))} is left out: a sentence cannot name it or one of its arguments.\n"
    table = f"connections.{toml_key(connection.name)}.tools.{toml_key(tool.name)}"
    listed = connection.tools.get(tool.name)
    lines = [f"[{table}]", f"effect = {to_toml(listed.effect if listed else _suggest_effect(tool.annotations))}"]
    if tool.description:
        lines.append(f"description = {to_toml(summarise(remove_secrets(tool.description, secrets)))}")
    settings = [
        f"params.{toml_key(name)} = {to_toml(_as_param(param, name in required, secrets))}"
        for name, param in params.items()
        if _fits(_ARGUMENT_NAME, name)
    ]
    if not settings and not takes_any_argument(tool.input_schema):
        settings = ["params = {}"]
    return "\n".join([*lines, *settings, ""])


def _fits(name_type: TypeAdapter[str], name: str) -> bool:
    try:
        name_type.validate_python(name)
    except ValidationError:
        return False
    return True


def _suggest_effect(hints: types.ToolAnnotations | None) -> str:
    """Suggest "record", which allows a standing permission, only for a tool that is marked as harmless."""
    hints = hints or types.ToolAnnotations()
    if hints.read_only_hint:
        return "read"
    if hints.destructive_hint:
        return "deletion"
    return "record" if hints.destructive_hint is False and not hints.open_world_hint else "message"


def _as_param(schema: Schema, is_required: bool, secrets: list[str]) -> Schema:
    """Keep a default only if it can be sent as it is. Otherwise the argument is left out, and the server's applies."""
    param = _for_toml(_without_null(schema), secrets)
    if is_required:
        return param
    default = schema.get("default")
    try:
        is_usable = default is not None and check_value("", "", param, default) == default
    except UserError:
        is_usable = False
    is_plain = not any(placeholders_in(default)) and remove_secrets(str(default), secrets) == str(default)
    has_null = isinstance(default, list) and None in default
    return param | ({"default": default} if is_usable and is_plain and not has_null else {"optional": True})


def _without_null(schema: Schema) -> Schema:
    """Drop the choice of null from an argument, for which people leave it out."""
    choices = [choice for choice in schema.get("anyOf", ()) if choice.get("type") != "null"]
    if len(choices) == 1:
        schema = choices[0] | {key: value for key, value in schema.items() if key != "anyOf"}
    if isinstance(schema.get("type"), list) and len(others := {*schema["type"]} - {"null"}) == 1:
        return schema | {"type": others.pop()}
    return schema


def _for_toml(schema: Schema, secrets: list[str]) -> Schema:
    """Leave out defaults, and the nulls that TOML cannot hold."""
    result = {key: value for key, value in schema.items() if key not in ("default", "enum")}
    if values := [value for value in schema.get("enum", ()) if value is not None]:
        result["enum"] = values
    if "description" in result:
        result["description"] = remove_secrets(result["description"], secrets)
    if "items" in result:
        result["items"] = _for_toml(result["items"], secrets)
    if "properties" in result:
        result["properties"] = {name: _for_toml(part, secrets) for name, part in result["properties"].items()}
    if "anyOf" in result:
        result["anyOf"] = [_for_toml(choice, secrets) for choice in result["anyOf"]]
    return result
