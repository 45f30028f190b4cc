"""What the model may suggest on a changed page, and the action that a suggestion comes to."""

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

_OPERATION_SETTING = "@do"  # not a name that a team gives a column
_MAX_PROMPT_ENTRIES = 50
_VALUE_FORMATS = {
    "number": "a number, such as 12.5",
    "checkbox": "Yes or No",
    "date": "a date such as 2027-02-28, or two joined by “ to ”",
    "url": "a URL",
}


def action_prompt(spec: Spec, copy: BoardState | None) -> str:
    if spec.then and spec.then.action == "comment":
        return "`text` is a comment on the changed page: plain text, at most 2,000 characters. Leave `settings` empty."
    is_board = copy is not None and extract_notion_id(spec.source) not in copy.pages
    lines = [
        "Suggest one of these. Texts are plain, and have at most 2,000 characters.",
        "- To set properties of the changed page: `settings` has each column's name with its new value; an empty value "
        "clears it. Leave `text` empty.",
        "- To add a paragraph to its body: `text` is the paragraph. Leave `settings` empty.",
    ]
    if is_board:
        lines += [
            f"- To create a page beside it: the setting {_OPERATION_SETTING} = create, and its title and other columns as settings; "
            "`text` is its body.",
            f"- To move it to the trash: only the setting {_OPERATION_SETTING} = trash.",
        ]
    for source in _sources_with_people(copy).values() if copy else ():
        lines.append(f"The columns of {_quoted(source.name or 'the page')}; no others, and no other options, exist:")
        lines += [
            f"- {_quoted(one.name)}: {_describe_format(one)}"
            for one in source.columns_of_type(*WRITABLE_TYPES)[:_MAX_PROMPT_ENTRIES]
        ]
    return "\n".join(lines)


def add_page_facts(changes: list[Change], copy: BoardState) -> list[Change]:
    sources = {id_: source.model_dump_json() for id_, source in _sources_with_people(copy).items()} if changes else {}
    return [
        change.model_copy(update={"facts": {"page": page.model_dump_json(), "source": sources[page.source]}})
        if (page := copy.pages.get(change.item))
        else change
        for change in changes
    ]


def build_action(spec: Spec, change: Change, verdict: Verdict) -> BaseAction | None:
    if spec.then is None or "page" not in change.facts:
        return None
    page = NotionPage.model_validate_json(change.facts["page"])
    source = DataSource.model_validate_json(change.facts["source"])
    # a task may have read just one card of that board
    text = verdict.text.strip()
    target = spec.then.target
    where: dict[str, Any] = {"connection": spec.then.connection, "board": target}
    there = where | {"page": page.id, "title": page.title, "digest": page.digest}
    if spec.then.action != "update":
        return NotionComment(**there, text=text) if text and spec.then.action == "comment" else None
    asked = next(
        (normalize_name(one.value) for one in verdict.settings if one.name.strip().lower() == _OPERATION_SETTING), ""
    )
    settings = [one for one in verdict.settings if one.name.strip().lower() != _OPERATION_SETTING]
    match asked or ("set" if settings else "append"):
        case "set" if edits := _build_edits(settings, source, page):
            return SetProperties(**there, edits=edits)
        case "append" if text:
            return AppendParagraph(**there, text=text)
        case "trash" if page.id != target:
            return TrashPage(**there)
        case "create" if page.id != target:
            edits = _build_edits(settings, source, None)
            if any(edit.column == "title" for edit in edits):
                return CreatePage(**where, source=source.id, source_name=source.name, edits=edits, text=text)
    return None


def _build_edits(settings: list[Setting], source: DataSource, page: NotionPage | None) -> tuple[PropertyEdit, ...]:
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
    """As Notion will give it back. Raises ValueError for what the column cannot hold."""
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
    sent = to_property_value(kind, cell)
    return read_cell({"type": kind, kind: sent}) if kind in ("number", "date") else cell


def _sources_with_people(copy: BoardState) -> dict[str, DataSource]:
    """The options of a column of people are those who are named anywhere on the board."""
    people: dict[str, str] = {}
    columns = {id_: source.columns_of_type("people") for id_, source in copy.board.sources.items()}
    for _, page in sorted(copy.pages.items()):
        for cell in (page.cell(column.id) for column in columns[page.source]):
            people.update(zip(cell.ids, cell.names, strict=True))
    sources = {}
    for id_, source in copy.board.sources.items():
        filled = {column.id: column.model_copy(update={"options": people}) for column in columns[id_]}
        sources[id_] = source.model_copy(update={"columns": source.columns | filled})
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
