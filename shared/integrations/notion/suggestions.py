"""Describe to the model which actions it may suggest on a changed page, and turn its suggestion into an action."""

import json
from contextlib import suppress
from typing import Any

from shared.integrations.notion.actions import AppendParagraph, CreatePage, NotionComment, SetProperties, TrashPage
from shared.integrations.notion.client.models import Column, DataSource, NotionPage, normalize_name
from shared.integrations.notion.ids import extract_notion_id
from shared.integrations.notion.names import column_names, match_name
from shared.integrations.notion.properties import (
    CHOICE_TYPES,
    WRITABLE_TYPES,
    Cell,
    PropertyEdit,
    read_cell,
    to_property_value,
)
from shared.integrations.notion.state import BoardState
from shared.interfaces.action import BaseAction
from shared.reading.changes import Change, Setting, Verdict
from shared.watches import Spec

_OPERATION_SETTING = "@do"  # unlikely to be the name of a column
_MAX_PROMPT_ENTRIES = 50
_VALUE_FORMATS = {
    "number": "a number, such as 12.5",
    "checkbox": "Yes or No",
    "date": "a date such as 2027-02-28, or two joined by “ to ”",
    "url": "a URL",
}


def action_prompt(spec: Spec, state: BoardState | None) -> str:
    if spec.then and spec.then.action == "comment":
        return "`text` is a comment on the changed page: plain text, at most 2,000 characters. Leave `settings` empty."
    is_board = state is not None and extract_notion_id(spec.source) not in state.pages
    lines = [
        "Suggest one of these. Texts are plain, and have at most 2,000 characters.",
        "- To set properties of the changed page: `settings` has each column's name with its new value; an empty value "
        "clears it. Leave `text` empty.",
        "- To add a paragraph to its body: `text` is the paragraph. Leave `settings` empty.",
    ]
    if is_board:
        lines += [
            f"- To create a page beside it: the setting {_OPERATION_SETTING} = create, and its title and other columns "
            "as settings; `text` is its body.",
            f"- To move it to the trash: only the setting {_OPERATION_SETTING} = trash.",
        ]
    for source in _sources_with_people(state).values() if state else ():
        lines.append(f"The columns of {_quoted(source.name or 'the page')}; no others, and no other options, exist:")
        lines += [
            f"- {_quoted(column.name)}: {_describe_format(column)}"
            for column in source.columns_of_type(*WRITABLE_TYPES)[:_MAX_PROMPT_ENTRIES]
        ]
    return "\n".join(lines)


def add_page_facts(changes: list[Change], state: BoardState) -> list[Change]:
    """Attach each changed page and its schema to the change, so that `build_action` needs no I/O."""
    sources = {id_: source.model_dump_json() for id_, source in _sources_with_people(state).items()} if changes else {}
    return [
        change.model_copy(update={"facts": {"page": page.model_dump_json(), "source": sources[page.source]}})
        if (page := state.pages.get(change.item))
        else change
        for change in changes
    ]


def build_action(spec: Spec, change: Change, verdict: Verdict) -> BaseAction | None:
    """Return the action that the model suggested, or None if it is empty or invalid."""
    if spec.then is None or "page" not in change.facts:
        return None
    page = NotionPage.model_validate_json(change.facts["page"])
    source = DataSource.model_validate_json(change.facts["source"])
    text = verdict.text.strip()
    target = spec.then.target  # not `spec.source`, because a task may have read only one page of the board
    board_fields: dict[str, Any] = {"connection": spec.then.connection, "board": target}
    page_fields = board_fields | {"page": page.id, "title": page.title, "digest": page.digest}
    if spec.then.action != "update":
        return NotionComment(**page_fields, text=text) if text and spec.then.action == "comment" else None
    operation = next(
        (
            normalize_name(setting.value)
            for setting in verdict.settings
            if setting.name.strip().lower() == _OPERATION_SETTING
        ),
        "",
    )
    settings = [setting for setting in verdict.settings if setting.name.strip().lower() != _OPERATION_SETTING]
    match operation or ("set" if settings else "append"):
        case "set" if edits := _build_edits(settings, source, page):
            return SetProperties(**page_fields, edits=edits)
        case "append" if text:
            return AppendParagraph(**page_fields, text=text)
        case "trash" if page.id != target:
            return TrashPage(**page_fields)
        case "create" if page.id != target:
            edits = _build_edits(settings, source, None)
            if any(edit.column == "title" for edit in edits):
                return CreatePage(**board_fields, source=source.id, source_name=source.name, edits=edits, text=text)
    return None


def _build_edits(settings: list[Setting], source: DataSource, page: NotionPage | None) -> tuple[PropertyEdit, ...]:
    """Return an edit for each setting that is valid and changes its cell."""
    edits = {}
    names = column_names(source.columns_of_type(*WRITABLE_TYPES))
    for setting in settings[:100]:
        if id_ := match_name(setting.name, names):
            column = source.columns[id_]
            old = page.cell(id_) if page else Cell()
            with suppress(ValueError):
                new = _parse_cell(column, setting.value.strip())
                edits[id_] = PropertyEdit(column=id_, name=column.name, type=column.type, old=old, new=new)
    return tuple(edit for edit in edits.values() if sorted(edit.new.names) != sorted(edit.old.names))


def _parse_cell(column: Column, text: str) -> Cell:
    """Parse text into a cell, normalised as Notion will return it. Raise ValueError if the column cannot hold it."""
    kind = column.type
    if kind in (*CHOICE_TYPES, "people"):
        words = [text] if match_name(text, column.options) else [word for word in text.split(",") if word.strip()]
        ids = tuple(dict.fromkeys(match_name(word.strip(), column.options) or "" for word in words))
        if "" in ids or (kind == "status" and not ids):
            raise ValueError
        cell = Cell(names=tuple(column.options[id_] for id_ in ids), ids=ids)
    elif kind == "checkbox":
        cell = Cell(names=({"true": "Yes", "false": "No", "": "No"}.get(text.lower(), text.capitalize()),))
    else:
        cell = Cell(names=(text,) if text else ())
    value = to_property_value(kind, cell)
    return read_cell({"type": kind, kind: value}) if kind in ("number", "date") else cell


def _sources_with_people(state: BoardState) -> dict[str, DataSource]:
    """Return the data sources, with everyone named on the board as the options of each people column."""
    people: dict[str, str] = {}
    columns = {id_: source.columns_of_type("people") for id_, source in state.board.sources.items()}
    for _, page in sorted(state.pages.items()):
        for cell in (page.cell(column.id) for column in columns[page.source]):
            people.update(zip(cell.ids, cell.names, strict=True))
    sources = {}
    for id_, source in state.board.sources.items():
        with_options = {column.id: column.model_copy(update={"options": people}) for column in columns[id_]}
        sources[id_] = source.model_copy(update={"columns": source.columns | with_options})
    return sources


def _describe_format(column: Column) -> str:
    if column.type not in (*CHOICE_TYPES, "people"):
        return "the title" if column.type == "title" else _VALUE_FORMATS.get(column.type, "text")
    options = ", ".join(map(_quoted, list(column.options.values())[:_MAX_PROMPT_ENTRIES])) or "(none)"
    if column.type in ("status", "select"):
        return f"one of {options}"
    return f"all that it is to hold, joined by commas, out of {options}"


def _quoted(name: str) -> str:
    return json.dumps(name[:100], ensure_ascii=False)
