"""Check a tool's arguments against its `params`, and convert them to the types that those ask for."""

import json
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from decimal import Decimal

from pydantic import JsonValue

from shared.errors import UserError
from shared.fields import as_text
from shared.json_schema import schema_errors
from shared.text import did_you_mean, join_words, shorten
from shared.tools.definitions import Schema
from shared.values import canonical_json

_TYPE_NAMES = {
    "string": "a text",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
    "array": "a list",
    "object": "a JSON object",
}
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_NUMBER = re.compile(r"[+-]?([0-9]{1,40}(\.[0-9]{1,40})?|\.[0-9]{1,40})([eE][+-]?[0-9]{1,2})?")
_MAX_PRICE_LENGTH = 40


class MissingArgumentsError(UserError):
    """A call lacks arguments that only the server knows to be required."""


def is_required(schema: Schema) -> bool:
    return "default" not in schema and not schema.get("optional")


def types_of(schema: Schema) -> list[str]:
    """Return the JSON types that a schema allows. The list is empty if it does not say."""
    declared = schema.get("type", [])
    alternatives = [part for part in (*schema.get("anyOf", ()), *schema.get("oneOf", ())) if isinstance(part, dict)]
    own = [declared] if isinstance(declared, str) else declared
    of_choices = [] if own else map(_type_of, schema.get("enum", ()))
    return list(dict.fromkeys([*own, *of_choices, *(name for part in alternatives for name in types_of(part))]))


def schema_of_value(value: JsonValue) -> Schema:
    """Return a schema that allows other values of the same type, for a tool that does not list its params."""
    type_ = _type_of(value)
    return {"type": {"null": "string", "integer": "number"}.get(type_, type_)}


def find_name(typed: str, names: Iterable[str]) -> str | None:
    """Return the name that was meant, whatever the letter case in which it was typed."""
    matches = [name for name in names if name.lower() == typed.lower()]
    return typed if typed in matches else next(iter(matches), None)


def unknown_name_error(problem: str, typed: str, names: Iterable[str]) -> UserError:
    """Return an error that names the nearest of `names`, or else lists them."""
    known = list(names)
    listed = f" It has {shorten(join_words([f'`{name}`' for name in known], 'and'), 400)}." if known else ""
    return UserError(f"{problem} “{shorten(typed, 80)}”.{did_you_mean(typed, known) or listed}")


def replace_nulls(params: Mapping[str, Schema], arguments: Mapping[str, JsonValue]) -> dict[str, JsonValue]:
    """Leave out each null that its param does not allow. A required text, such as a description, becomes empty."""
    replaced = dict(arguments)
    for name, schema in params.items():
        if name in arguments and arguments[name] is None and next(schema_errors(schema, None), None):
            del replaced[name]
            if is_required(schema) and "string" in types_of(schema):
                replaced[name] = ""
    return replaced


def check_value(title: str, name: str, schema: Schema, value: JsonValue) -> JsonValue:
    """Return the value converted to its schema's type, or raise UserError. `title` names the tool."""
    value = convert_value(schema, value)
    error = next(schema_errors(schema, value), None)
    if error is None:
        return value
    if error.validator == "maxLength" and not error.path:
        limit = f"{error.validator_value:,} characters at most, and it has {len(error.instance):,}"
        raise UserError(f"`{name}` of {title} is too long: {limit}.")
    shown = shorten(as_text(value), 80)
    if error.validator == "pattern" and not error.path and schema.get("description"):
        raise UserError(f"`{name}` of {title} cannot be “{shown}”. {shorten(schema['description'], 200).rstrip('.')}.")
    expected = [_TYPE_NAMES[type_] for type_ in types_of(schema) if type_ in _TYPE_NAMES]
    if error.validator == "enum" and not error.path:
        expected = [f"“{as_text(choice)}”" for choice in error.validator_value]
    elif error.path or not expected or _type_of(value) in types_of(schema) or error.validator not in ("type", "anyOf"):
        raise UserError(f"`{name}` of {title} is not valid: {shorten(error.message, 200)}.")
    raise UserError(f"`{name}` of {title} must be {shorten(join_words(expected, 'or'), 200)}, not “{shown}”.")


def convert_value(schema: Schema, value: JsonValue) -> JsonValue:
    """Convert a value where nothing is lost, since sentences, forms and sources give most things as text."""
    types = types_of(schema)
    if isinstance(value, list) and isinstance(schema.get("items"), dict):
        return [convert_value(schema["items"], element) for element in value]
    if types and _type_of(value) not in types and not (type(value) is int and "number" in types):
        value = _convert_type(schema, types, value)
    choices = [choice for choice in schema.get("enum", ()) if isinstance(choice, str)]
    return (find_name(value.strip(), choices) or value) if isinstance(value, str) else value


def _convert_type(schema: Schema, types: list[str], value: JsonValue) -> JsonValue:
    text = as_text(value).strip()
    wants_number = {"integer", "number"} & set(types) and not isinstance(value, list)
    if wants_number and (number := _read_number(text)) is not None:
        return int(number) if number == int(number) else float(number)
    if "boolean" in types and text.lower() in _BOOLEANS:
        return _BOOLEANS[text.lower()]
    if "string" in types and value is not None:
        return as_text(value)
    if {"array", "object"} & set(types) and text.startswith(("[", "{")):
        with suppress(ValueError, RecursionError):
            parsed: JsonValue = json.loads(text.translate(str.maketrans("“”", '""')))
            canonical_json(parsed)
            if _type_of(parsed) in types:
                return convert_value(schema, parsed)
    if "array" in types and value is not None:
        parts: list[JsonValue] = [part.strip() for part in text.split(",") if part.strip()]
        return convert_value(schema, parts if isinstance(value, str) else [value])
    return value


def _read_number(text: str) -> Decimal | None:
    """Read a plain number, or a price such as `1.299,00 €`. Without a currency, `1,200` could mean several things."""
    if _NUMBER.fullmatch(plain := text.replace("−", "-")):
        return Decimal(plain)
    from shared.reading.amounts import find_amounts  # slow to load, and the gate has no other use for it

    amounts = find_amounts(text) if len(text) <= _MAX_PRICE_LENGTH else []
    return next((each.number for each in amounts if each.currency and each.written.split() == text.split()), None)


def _type_of(value: JsonValue) -> str:
    names: Mapping[type, str] = {str: "string", bool: "boolean", int: "integer", float: "number", list: "array"}
    return "null" if value is None else names.get(type(value), "object")
