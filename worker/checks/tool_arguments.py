"""Fill in the arguments of `then call CONNECTION/TOOL` from a change, and from what the model wrote. No I/O."""

import json
from collections.abc import Sequence

from pydantic import JsonValue

from shared.actions import Action
from shared.errors import UserError
from shared.reading.changes import Change, Setting
from shared.tables.watches import Watch
from shared.templates import fill_table, sole_placeholder
from shared.tools.action import ToolCall
from shared.tools.arguments import convert_value, find_name
from shared.tools.connection import ToolConnection
from shared.watches import AllowedAction, Spec, item_placeholder


def build_tool_call(
    spec: Spec, watch: int, changes: list[Change], link: str | None, written: Sequence[Setting] = ()
) -> ToolCall:
    """Build the call. The gate converts its arguments to the tool's types, and refuses it if one is missing."""
    then = spec.then
    assert then
    assert then.tool
    values: dict[str, JsonValue] = {
        "old": _join_sides(changes, "old"),
        "new": _join_sides(changes, "new"),
        "title": ", ".join(dict.fromkeys(filter(None, map(_title_of, changes)))) or spec.title,
        "source": spec.masked_source,
        "watch": watch,
    }
    if link:
        values["link"] = link
    fields = {item_placeholder(path): value for change in changes for path, value in change.fields.items()}
    values |= {name: value for name, value in fields.items() if value is not None}
    # Only the gate knows what null means for an argument. Within a list or an object, it is left out.
    nulls = dict.fromkeys(name for name, template in then.arguments.items() if sole_placeholder(template) in fields)
    from_model = {name: setting.value for setting in written if (name := find_name(setting.name, then.written))}
    arguments = nulls | fill_table(then.arguments, values) | from_model
    return ToolCall(connection=then.connection, tool=then.tool, arguments=arguments)


def with_server_types(action: Action | None, watch: Watch) -> Action | None:
    """Convert the arguments of a tool that is listed without params. The gate cannot, as it never asks a server."""
    if not (isinstance(action, ToolCall) and watch.server_params and watch.spec.then):
        return action
    filled = (action.arguments.keys() - watch.spec.then.pinned.keys()) & watch.server_params.keys()
    return action.with_arguments(
        {name: convert_value(watch.server_params[name], action.arguments[name]) for name in filled}
    )


def check_written_arguments(then: AllowedAction, written: Sequence[Setting]) -> None:
    """Raise UserError unless the model has written every argument that is left to it."""
    names = [setting.name for setting in written if setting.value.strip()]
    if missing := [name for name in then.written if find_name(name, names) is None]:
        raise UserError(f"The model did not write `{missing[0]}`.")


def tool_instructions(then: AllowedAction, connection: object) -> str:
    """Return the part of the prompt that describes the tool, and the arguments that the model must write."""
    tool = connection.tools.get(then.tool or "") if isinstance(connection, ToolConnection) else None
    description = f" ({tool.description})" if tool and tool.description else ""
    purpose = f"It calls the tool “{then.connection}/{then.tool}”{description}."
    if not then.written:
        return f"Nothing. {purpose}"
    schemas = {name: (tool.params or {}).get(name, {}) if tool else {} for name in then.written}
    return (
        f'{purpose} Leave "text" empty, and put one entry in "settings" for each of these arguments, which are given '
        f"with their JSON Schemas: {json.dumps(schemas, ensure_ascii=False)}. Write a list or an object as JSON. "
        f"These other arguments are set already: {json.dumps(then.arguments, ensure_ascii=False)}."
    )


def _title_of(change: Change) -> str:
    """An item that is gone and has nothing but its title carries that as its old text, which alerts strike through."""
    return change.own_title or change.title or (change.old if change.kind == "gone" and change.item else "")


def _join_sides(changes: list[Change], side: str) -> str:
    """Return the old or the new text. Several changes get a line each, with their titles."""
    texts = [(change.title, text) for change in changes if (text := getattr(change, side))]
    return "\n".join(
        f"{title}: {text}" if title and len(changes) > 1 and text.partition("\n")[0] != title else text
        for title, text in texts
    )
