"""Models of a Notion board, its data sources, columns and pages. They are keyed by id, so they survive renames."""

import unicodedata
from typing import Self

from pydantic import AwareDatetime

from shared.integrations.notion.ids import NotionId, strip_dashes
from shared.integrations.notion.properties import (
    CHOICE_TYPES,
    IGNORED_TYPES,
    WRITABLE_TYPES,
    Cell,
    Json,
    may_be_truncated,
    read_cell,
    to_plain_text,
    to_storable_text,
)
from shared.values import Value, hash_of


def normalize_name(name: str) -> str:
    """Reduce a name to lower-case letters and digits, for comparing what people type with Notion's names."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", name).casefold()))


class Column(Value):
    id: str
    name: str
    type: str
    options: dict[str, str] = {}  # option names by id
    groups: tuple[tuple[str, ...], ...] = ()  # for a status column: the option ids of to do, in progress and complete

    @classmethod
    def from_api(cls, name: str, schema: Json) -> Self:
        kind = schema["type"]
        choices = (schema.get(kind) or {}) if kind in CHOICE_TYPES else {}
        options = {option["id"]: to_storable_text(option["name"]) for option in choices.get("options", ())}
        groups = [[id_ for id_ in group["option_ids"] if id_ in options] for group in choices.get("groups", ())]
        return cls(id=schema["id"], name=to_storable_text(name), type=kind, options=options, groups=groups)


class DataSource(Value):
    """One table of a board. A board can have several, each with its own columns."""

    id: str  # empty if the page is not in a board
    name: str
    columns: dict[str, Column]

    @classmethod
    def from_api(cls, schema: Json) -> Self:
        columns = (
            Column.from_api(name, column_schema)
            for name, column_schema in schema["properties"].items()
            if column_schema["type"] not in IGNORED_TYPES
        )
        return cls(
            id=strip_dashes(schema["id"]),
            name=to_plain_text(schema["title"]),
            columns={column.id: column for column in columns},
        )

    def columns_of_type(self, *types: str) -> list[Column]:
        return [column for kind in types for column in self.columns.values() if column.type == kind]


class Board(Value):
    name: str
    sources: dict[str, DataSource]


class NotionPage(Value):
    id: NotionId
    board: str  # `board` and `source` are empty if the page is not in a board
    source: str
    title: str
    cells: dict[str, Cell]  # by column id; empty cells are left out
    digest: str  # a hash of the cells that people edit, which is the same for every token
    gone: bool  # in the trash or archived
    creator: str
    editor: str  # Notion reports only the last editor
    created: AwareDatetime  # Notion rounds both times down to the minute
    edited: AwareDatetime
    cut: tuple[str, ...] | None = None  # the columns that may be truncated in `cells`; None if not recorded
    whole: dict[str, Cell] = {}  # the full cells of the truncated columns that have been read separately

    @classmethod
    def from_api(cls, page: Json) -> Self:
        values = [value for value in page["properties"].values() if value["type"] not in IGNORED_TYPES]
        cells = {value["id"]: cell for value in values if (cell := read_cell(value)).names}
        editable = {value["id"] for value in values if value["type"] in (*WRITABLE_TYPES, "files", "place")}
        return cls(
            id=strip_dashes(page["id"]),
            board=strip_dashes(page["parent"].get("database_id", "")),
            source=strip_dashes(page["parent"].get("data_source_id", "")),
            title=cells.get("title", Cell()).text,
            cells=cells,
            digest=hash_of({column: cell.key for column, cell in cells.items() if column in editable})[:32],
            gone=page["in_trash"] or page.get("is_archived", False),
            creator=strip_dashes(page["created_by"]["id"]),
            editor=strip_dashes(page["last_edited_by"]["id"]),
            created=page["created_time"],
            edited=page["last_edited_time"],
            cut=tuple(value["id"] for value in values if may_be_truncated(value)),
        )

    def cell(self, column: str) -> Cell:
        return self.cells.get(column) or Cell()
