"""Make a server's JSON Schemas safe to use, and check arguments against them. No I/O.

A schema is untrusted: a pattern can backtrack for ever, and a few `$ref`s can stand for a billion checks. So only a
simplified copy is used. It allows all that the original allows, and the server enforces the rest.
"""

import json
import math
from collections.abc import Callable, Collection, Mapping
from typing import Any
from urllib.parse import unquote

from pydantic import JsonValue
from pydantic_core import SchemaError, SchemaValidator, core_schema

from shared.errors import UserError
from shared.integrations.mcp.config import McpConnection
from shared.json_schema import schema_errors
from shared.templates import placeholders_in
from shared.text import join_words, shorten
from shared.tools.arguments import MissingArgumentsError, check_value, find_name, unknown_name_error
from shared.tools.definitions import Arguments, Schema

MAX_PARTS = 2000  # a larger or deeper schema allows anything from there on
MAX_DEPTH = 12
MAX_CHOICES = 1000
MAX_DESCRIPTION_LENGTH = 500
_MAX_PATTERN_LENGTH = 1000
_TYPES = ("string", "integer", "number", "boolean", "array", "object", "null")


def _is_number(value: Any) -> bool:
    return type(value) is int or (type(value) is float and math.isfinite(value))


def _is_count(value: Any) -> bool:
    return type(value) is int and value >= 0


def _is_scalar(value: Any) -> bool:
    return (
        value is None or isinstance(value, bool) or _is_number(value) or (isinstance(value, str) and len(value) < 500)
    )


def _is_list_of(test: Callable[[Any], bool]) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, list) and 0 < len(value) <= MAX_CHOICES and all(map(test, value))


# The keywords that are copied, if their values are of the right kind.
_PLAIN_KEYWORDS: dict[str, Callable[[Any], bool]] = {
    "type": lambda value: value in _TYPES or (_is_list_of(_TYPES.__contains__)(value) and len({*value}) == len(value)),
    "enum": _is_list_of(_is_scalar),
    "default": lambda value: _is_scalar(value) or value == [] or _is_list_of(_is_scalar)(value),
    **dict.fromkeys(("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"), _is_number),
    **dict.fromkeys(("minLength", "maxLength", "minItems", "maxItems"), _is_count),
}


def simplify(root: Schema) -> Schema:
    """Return a valid schema of bounded size, with each `$ref` resolved and without patterns."""
    parts_left = MAX_PARTS

    def copy(schema: Any, depth: int) -> Schema:
        nonlocal parts_left
        parts_left -= 1
        if not isinstance(schema, dict) or parts_left < 0 or depth > MAX_DEPTH:
            return {}
        result = {key: schema[key] for key, is_valid in _PLAIN_KEYWORDS.items() if is_valid(schema.get(key, ...))}
        if _is_scalar(schema.get("const", ...)):
            result["enum"] = [schema["const"]]
        if schema.get("nullable") is True and isinstance(result.get("type"), str) and result["type"] != "null":
            result["type"] = [result["type"], "null"]  # OpenAPI's spelling
        parts_left -= len(result.get("enum", ())) // 20
        if isinstance(description := schema.get("description"), str):
            result["description"] = summarise(description)
        if _is_list_of(lambda name: isinstance(name, str))(schema.get("required")):
            result["required"] = list(dict.fromkeys(schema["required"]))
        if isinstance(properties := schema.get("properties"), dict) and len(properties) <= max(parts_left, 0):
            result["properties"] = {name: copy(part, depth + 1) for name, part in properties.items()}
            if schema.get("additionalProperties") is False and "patternProperties" not in schema:
                result["additionalProperties"] = False
        if isinstance(schema.get("items"), dict) and "prefixItems" not in schema:
            result["items"] = copy(schema["items"], depth + 1)
        if isinstance(choices := schema.get("anyOf") or schema.get("oneOf"), list) and 0 < len(choices) <= parts_left:
            result["anyOf"] = [copy(choice, depth + 1) for choice in choices]
        base = _look_up(root, schema.get("$ref"))
        if base is None and isinstance(all_of := schema.get("allOf"), list) and len(all_of) == 1:
            base = all_of[0]
        return result if base is None else copy(base, depth + 1) | result

    return copy(root, 0)


def summarise(description: str) -> str:
    return shorten(" ".join(description[: 10 * MAX_DESCRIPTION_LENGTH].split()), MAX_DESCRIPTION_LENGTH)


def _look_up(root: Schema, reference: Any) -> Any:
    """Return the part of the schema that a `$ref` points to. Nothing is ever fetched."""
    if not isinstance(reference, str) or reference.partition("/")[0] != "#":
        return None
    part: Any = root
    for step in reference[:1000].split("/")[1:]:
        key = unquote(step).replace("~1", "/").replace("~0", "~")
        if isinstance(part, list) and key.isascii() and key.isdigit() and int(key) < len(part):
            part = part[int(key)]
        else:
            part = part.get(key) if isinstance(part, dict) else None
    return part


def takes_any_argument(schema: Schema) -> bool:
    """Return whether a tool may use arguments that its schema does not list. Most servers would silently drop them."""
    has_more = any(schema.get(key) for key in ("patternProperties", "allOf", "anyOf", "oneOf"))
    additional = schema.get("additionalProperties")
    return has_more or (additional is not False and (additional is not None or "properties" not in simplify(schema)))


def arguments_to_send(
    connection: McpConnection, tool: str, arguments: Arguments, live: Mapping[str, Schema], *, filled: bool = True
) -> Arguments:
    """Check a call against the server's schemas, which `live` holds by tool. Raise UserError for a mismatch.

    The arguments of a read may be converted. Those of a write are shown on its card, so they must fit as they are.
    Unless they are `filled` in already, a value with a placeholder is not checked.
    """
    if tool not in live:
        raise unknown_name_error("The server has no tool", tool, live)
    title = f"{connection.name}/{tool}"
    schema = simplify(live[tool])
    params = schema.get("properties", {})
    is_read = connection.tools[tool].access == "read"
    is_open = takes_any_argument(live[tool])
    left_out = () if is_open else fixed_to_leave_out(connection, tool, params, live)
    checked: Arguments = {}
    for typed, value in arguments.items():
        if typed in left_out:
            continue
        name = (find_name(typed, params) if is_read else None) or typed
        if name not in params and not is_open:
            raise unknown_name_error(f"On the server, {title} has no argument", typed, params)
        checked[name] = value
        if not filled and any(placeholders_in(value)):
            continue
        if next(schema_errors(params.get(name, {}), value), None):
            checked[name] = check_value(title, name, params[name], value)
            if not is_read:
                raise _wrong_type_error(title, name, checked[name], value, filled)
        _check_pattern(title, name, _look_up(live[tool], f"#/properties/{name}/pattern"), checked[name])
    if missing := [f"`{shorten(name, 80)}`" for name in schema.get("required", ()) if name not in checked]:
        raise MissingArgumentsError(f"On the server, {title} needs {join_words(missing[:10], 'and')}.")
    return checked


def fixed_to_leave_out(
    connection: McpConnection, tool: str, params: Collection[str], live: Mapping[str, Schema]
) -> list[str]:
    """Return the connection's fixed arguments that the tool does not take. Raise UserError if no tool takes one.

    Such an argument is misspelled or was renamed, and leaving it out would lift the limit that the operator has set.
    """
    names = [name for name in connection.fixed_where_taken(tool) if name not in params]
    for name in names:
        if find_name(name, params) or not any(
            _look_up(other, f"#/properties/{name}") is not None for other in live.values()
        ):
            raise unknown_name_error("None of the server's tools has the fixed argument", name, params)
    return names


def _wrong_type_error(title: str, name: str, converted: JsonValue, value: JsonValue, filled: bool) -> UserError:
    wanted, given = (shorten(json.dumps(each, ensure_ascii=False), 80) for each in (converted, value))
    advice = "With the tool's params in watchgate.toml, it would be converted before the card is shown."
    return UserError(
        f"The server wants `{name}` of {title} as {wanted}, not {given}. "
        + (advice if filled else f"Write `{name}={wanted}`.")
    )


def _check_pattern(title: str, name: str, pattern: Any, value: JsonValue) -> None:
    """Use pydantic's regular expressions, which take linear time. A pattern that needs backtracking is skipped."""
    if isinstance(pattern, str) and isinstance(value, str) and len(pattern) <= _MAX_PATTERN_LENGTH:
        try:
            validator = SchemaValidator(core_schema.str_schema(pattern=pattern, regex_engine="rust-regex"))
        except SchemaError:
            return
        if not validator.isinstance_python(value):
            raise UserError(f"`{name}` of {title} must match the pattern {shorten(pattern, 100)}.")
