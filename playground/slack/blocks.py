"""Validate Block Kit against its shapes and limits, and fill in modals as Slack's client does.

Anything that is not listed here is refused.
"""

import json
import secrets
from copy import deepcopy
from typing import Any

from playground.slack.errors import ApiRefusal, InvalidUserAction
from playground.slack.schema import (
    Json,
    SchemaError,
    Validator,
    array,
    boolean,
    by_type,
    integer,
    object_of,
    one_of,
    require,
    string,
)


def _plain_text(max_length: int) -> Validator:
    return by_type(plain_text=object_of({"text": string(max_length)}, emoji=boolean))


def _any_text(max_length: int) -> Validator:
    return by_type(
        plain_text=object_of({"text": string(max_length)}, emoji=boolean),
        mrkdwn=object_of({"text": string(max_length)}, verbatim=boolean),
    )


_ID = string(255)
_URL = string(3000, pattern=r"[A-Za-z][A-Za-z0-9+.-]*:\S+")
_STYLE = object_of({}, bold=boolean, italic=boolean, strike=boolean, code=boolean, underline=boolean)
_MENTION_STYLE = object_of(
    {}, bold=boolean, italic=boolean, strike=boolean, highlight=boolean, client_highlight=boolean, unlink=boolean
)
_TEXT_ELEMENT = object_of({"text": string()}, style=_STYLE)
_LINK = object_of({"url": _URL}, text=string(), unsafe=boolean, style=_STYLE)
_INLINE = by_type(
    text=_TEXT_ELEMENT,
    link=_LINK,
    user=object_of({"user_id": string(pattern=r"[UW][A-Z0-9_]+")}, style=_MENTION_STYLE),
    usergroup=object_of({"usergroup_id": string(pattern=r"S[A-Z0-9_]+")}, style=_MENTION_STYLE),
    channel=object_of({"channel_id": string(pattern=r"[CGD][A-Z0-9_]+")}, style=_MENTION_STYLE),
    broadcast=object_of({"range": one_of("here", "channel", "everyone")}, style=_MENTION_STYLE),
    emoji=object_of({"name": string()}, unicode=string()),
    date=object_of({"timestamp": integer(), "format": string()}, url=_URL, fallback=string(), style=_STYLE),
)
_RICH_SECTION = object_of({"elements": array(_INLINE)})
_RICH_ELEMENT = by_type(
    rich_text_section=_RICH_SECTION,
    rich_text_quote=object_of({"elements": array(_INLINE)}, border=integer(0, 1)),
    rich_text_preformatted=object_of(
        {"elements": array(by_type(text=_TEXT_ELEMENT, link=_LINK))}, border=integer(0, 1)
    ),
    rich_text_list=object_of(
        {"style": one_of("bullet", "ordered"), "elements": array(by_type(rich_text_section=_RICH_SECTION))},
        indent=integer(0, 8),
        offset=integer(),
        border=integer(0, 1),
    ),
)

_CONFIRM = object_of(
    {"title": _plain_text(100), "text": _any_text(300), "confirm": _plain_text(30), "deny": _plain_text(30)},
    style=one_of("primary", "danger"),
)
_OPTION = object_of({"text": _plain_text(75), "value": string(150)}, description=_plain_text(75))
_CHECKBOX = object_of({"text": _any_text(75), "value": string(150)}, description=_any_text(75))
_CONTROL_FIELDS: dict[str, Validator] = {"action_id": _ID, "focus_on_load": boolean}
_SELECTS = {
    "static_select": object_of(
        {"options": array(_OPTION, 100)},
        initial_option=_OPTION,
        placeholder=_plain_text(150),
        confirm=_CONFIRM,
        **_CONTROL_FIELDS,
    ),
    "checkboxes": object_of(
        {"options": array(_CHECKBOX, 10)}, initial_options=array(_CHECKBOX, 10), confirm=_CONFIRM, **_CONTROL_FIELDS
    ),
    "conversations_select": object_of(
        {},
        initial_conversation=string(),
        default_to_current_conversation=boolean,
        response_url_enabled=boolean,
        filter=object_of(
            {},
            include=array(one_of("im", "mpim", "private", "public")),
            exclude_external_shared_channels=boolean,
            exclude_bot_users=boolean,
        ),
        placeholder=_plain_text(150),
        confirm=_CONFIRM,
        **_CONTROL_FIELDS,
    ),
}
_BUTTON = object_of(
    {"text": _plain_text(75)},
    action_id=_ID,
    value=string(2000),
    url=_URL,
    style=one_of("primary", "danger"),
    confirm=_CONFIRM,
    accessibility_label=string(75),
)
_TEXT_INPUT = object_of(
    {},
    initial_value=string(3000, min_length=0),
    multiline=boolean,
    min_length=integer(0, 3000),
    max_length=integer(1, 3000),
    placeholder=_plain_text(150),
    **_CONTROL_FIELDS,
)
_INTERACTIVE = by_type(button=_BUTTON, **_SELECTS)
_BLOCK = by_type(
    header=object_of({"text": _plain_text(150)}, block_id=_ID),
    section=object_of(
        {},
        text=_any_text(3000),
        fields=array(_any_text(2000), 10),
        accessory=_INTERACTIVE,
        expand=boolean,
        block_id=_ID,
    ),
    context=object_of({"elements": array(_any_text(3000), 10)}, block_id=_ID),
    divider=object_of({}, block_id=_ID),
    markdown=object_of({"text": string(12_000)}, block_id=_ID),
    rich_text=object_of({"elements": array(_RICH_ELEMENT)}, block_id=_ID),
    actions=object_of({"elements": array(_INTERACTIVE, 25)}, block_id=_ID),
    input=object_of(
        {"label": _plain_text(2000), "element": by_type(plain_text_input=_TEXT_INPUT, **_SELECTS)},
        hint=_plain_text(2000),
        optional=boolean,
        dispatch_action=boolean,
        block_id=_ID,
    ),
)


def interactive_elements(block: Json) -> list[Json]:
    if block["type"] == "actions":
        return list(block["elements"])
    return [block[name] for name in ("accessory", "element") if name in block]


def _block_list(max_blocks: int) -> Validator:
    def validate(blocks: Any, path: str) -> None:
        array(_BLOCK, max_blocks, min_items=0)(blocks, path)
        _require_unique(blocks, "block_id", path)
        markdown = sum(len(block["text"]) for block in blocks if block["type"] == "markdown")
        require(markdown <= 12_000, "markdown blocks must be at most 12000 characters together", path)
        for index, block in enumerate(blocks):
            block_path = f"{path}/{index}"
            require(block["type"] != "section" or {"text", "fields"} & set(block), "needs text or fields", block_path)
            _require_unique(interactive_elements(block), "action_id", block_path)
            for control in interactive_elements(block):
                chosen = [control["initial_option"]] if "initial_option" in control else control.get("initial_options")
                require(
                    all(option in control["options"] for option in chosen or []),
                    "initial option is not offered",
                    block_path,
                )

    return validate


def _require_unique(items: list[Json], name: str, path: str) -> None:
    ids = [item[name] for item in items if name in item]
    require(len(ids) == len(set(ids)), f"{name} is used twice", path)


_MODAL = by_type(
    modal=object_of(
        {"title": _plain_text(24), "blocks": _block_list(100)},
        submit=_plain_text(24),
        close=_plain_text(24),
        private_metadata=string(3000, min_length=0),
        callback_id=_ID,
        external_id=_ID,
        clear_on_close=boolean,
        notify_on_close=boolean,
    )
)
HOME_VIEW = by_type(
    home=object_of({"blocks": _block_list(100)}, private_metadata=string(3000, min_length=0), callback_id=_ID)
)


def validate_blocks(blocks: Any) -> list[Json]:
    try:
        _block_list(50)(blocks, "/blocks")
    except SchemaError as error:
        raise ApiRefusal("invalid_blocks", str(error)) from None
    return _with_ids(blocks)


def validate_view(view: Any, shape: Validator = _MODAL) -> Json:
    try:
        shape(view, "/view")
        has_input = view["type"] == "modal" and any(block["type"] == "input" for block in view["blocks"])
        require("submit" in view or not has_input, "a view with an input block needs submit", "/view")
    except SchemaError as error:
        raise ApiRefusal("invalid_arguments", str(error)) from None
    if len(json.dumps(view, ensure_ascii=False).encode(errors="replace")) > 250_000:
        raise ApiRefusal("view_too_large")
    return {"private_metadata": "", "callback_id": "", **deepcopy(view), "blocks": _with_ids(view["blocks"])}


def _with_ids(blocks: list[Json]) -> list[Json]:
    """Return a copy with the ids that the app left out, which Slack generates."""
    blocks = deepcopy(blocks)
    for block in blocks:
        block.setdefault("block_id", secrets.token_urlsafe(4))
        for control in interactive_elements(block):
            control.setdefault("action_id", secrets.token_urlsafe(4))
    return blocks


def fill_modal(view: Json, values: Json) -> Json:
    """Return the view's state for these values. An input that `values` leaves out keeps its initial value."""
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
            return "selected_options", [_find_option(element, choice) for choice in chosen]
        case "conversations_select":
            return "selected_conversation", value or None
    min_length = element.get("min_length", 0)
    max_length = element.get("max_length", 3000)
    if value and not min_length <= len(value) <= max_length:
        raise InvalidUserAction(f"The text must have from {min_length} to {max_length:,} characters.")
    return "value", value or None


def _find_option(element: Json, value: Any) -> Json:
    for option in element["options"]:
        if option["value"] == value:
            return dict(option)
    raise InvalidUserAction(f"“{value}” is not offered.")
