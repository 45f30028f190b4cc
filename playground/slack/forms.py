"""Filling in a modal as Slack's client does."""

from typing import Any

from playground.slack.errors import InvalidUserAction
from playground.slack.shapes import Json


def fill_modal(view: Json, values: Json) -> Json:
    """The view's state. An input that `values` leaves out keeps its initial value."""
    inputs = {block["block_id"]: block for block in view["blocks"] if block["type"] == "input"}
    if unknown := set(values) - set(inputs):
        raise InvalidUserAction(f"The form has no input {', '.join(sorted(unknown))}; it has {', '.join(inputs)}.")
    state = {}
    for block_id, block in inputs.items():
        element = block["element"]
        name, value = _input_state(element, values.get(block_id, _initial_value(element)))
        if not (value or block.get("optional")):
            raise InvalidUserAction(f"“{block['label']['text']}” is required.")
        state[block_id] = {element["action_id"]: {"type": element["type"], name: value}}
    return {"values": state}


def _initial_value(element: Json) -> Any:
    if element["type"] == "checkboxes":
        return [option["value"] for option in element.get("initial_options", [])]
    option = element.get("initial_option", {})
    return element.get("initial_value") or element.get("initial_conversation") or option.get("value")


def _input_state(element: Json, value: Any) -> tuple[str, Any]:
    match element["type"]:
        case "static_select":
            return "selected_option", _find_option(element, value) if value else None
        case "checkboxes":
            chosen = [value] if isinstance(value, str) else value or []
            return "selected_options", [_find_option(element, one) for one in chosen]
        case "conversations_select":
            return "selected_conversation", value or None
    shortest, longest = element.get("min_length", 0), element.get("max_length", 3000)
    if value and not shortest <= len(value) <= longest:
        raise InvalidUserAction(f"The text must have from {shortest} to {longest:,} characters.")
    return "value", value or None


def _find_option(element: Json, value: Any) -> Json:
    for option in element["options"]:
        if option["value"] == value:
            return dict(option)
    raise InvalidUserAction(f"“{value}” is not offered.")
