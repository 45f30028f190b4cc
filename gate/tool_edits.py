"""The form for editing a tool's arguments: which fields it has, and the call that results from submitting it."""

import json
from collections.abc import Mapping

from pydantic import JsonValue

from shared.errors import UserError
from shared.fields import as_text
from shared.interfaces.connection import BaseConnection
from shared.protocol.proposals import MAX_EDIT_FIELDS, MAX_INLINE_LENGTH, EditField
from shared.tools.action import ToolCall
from shared.tools.arguments import check_value, convert_value, is_required, schema_of_value, types_of
from shared.tools.connection import ToolConnection
from shared.tools.definitions import Schema
from shared.watches import Spec


def edit_fields(connection: BaseConnection | None, spec: Spec, call: ToolCall) -> list[EditField]:
    """Return a field for each argument that is neither fixed nor pinned, nor too long for a form."""
    fields = [
        EditField(
            name=name,
            value=_as_typed(schema, call.arguments.get(name)),
            required=is_required(schema) and bool(as_text(call.arguments.get(name)).strip()),
            hint=str(schema.get("description", "")),
            choices=_choices(schema),
        )
        for name, schema in _editable_params(connection, spec, call).items()
    ]
    return [field for field in fields if len(field.value) <= MAX_INLINE_LENGTH][:MAX_EDIT_FIELDS]


def edited_call(connection: BaseConnection | None, spec: Spec, call: ToolCall, typed: Mapping[str, str]) -> ToolCall:
    """Apply a submitted form. A field that was emptied goes back to its default."""
    params = _editable_params(connection, spec, call)
    if not isinstance(connection, ToolConnection) or not params:
        raise UserError("This proposal has no argument that can be edited.")
    changed: dict[str, JsonValue] = {}
    for name, text in typed.items():
        if name not in params:
            raise UserError(f"`{name}` of {call.title} cannot be edited, since the watch or the operator has fixed it.")
        if text.strip() != _as_typed(params[name], call.arguments.get(name)).strip():
            changed[name] = check_value(call.title, name, params[name], text.strip()) if text.strip() else None
    return call.with_arguments(changed).prepare(connection)


def _editable_params(connection: BaseConnection | None, spec: Spec, call: ToolCall) -> dict[str, Schema]:
    if call.is_undo or not isinstance(connection, ToolConnection) or call.tool not in connection.tools:
        return {}
    params = connection.open_params(call.tool)
    if params is None:
        params = {name: schema_of_value(value) for name, value in call.arguments.items()}
    clauses = (then for then in spec.allowed_actions if (then.connection, then.tool) == (call.connection, call.tool))
    pinned = {name for then in clauses for name in then.pinned}
    return {name: schema for name, schema in params.items() if name not in pinned}


def _as_typed(schema: Schema, value: JsonValue) -> str:
    """Write a value so that it is read back unchanged: a list with commas where that works, and otherwise as JSON."""
    if isinstance(value, list) and convert_value(schema, as_text(value)) != value:
        return json.dumps(value, ensure_ascii=False)
    return as_text(value)


def _choices(schema: Schema) -> list[str]:
    return list(map(as_text, schema.get("enum", (True, False) if types_of(schema) == ["boolean"] else ())))
