"""A board's data sources with their columns, and its pages. Everything is kept by id, so names are free to change.

Comparing a person's word with the name of a column or an option.
"""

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
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", name).casefold()))


class Column(Value):
    id: str
    name: str
    type: str
    options: dict[str, str] = {}  # their names by id
    groups: tuple[tuple[str, ...], ...] = ()  # a status column's options that are to do, in progress and complete

    @classmethod
    def from_api(cls, name: str, described: Json) -> Self:
        kind = described["type"]
        choices = (described.get(kind) or {}) if kind in CHOICE_TYPES else {}
        options = {option["id"]: to_storable_text(option["name"]) for option in choices.get("options", ())}
        groups = [[one for one in group["option_ids"] if one in options] for group in choices.get("groups", ())]
        return cls(id=described["id"], name=to_storable_text(name), type=kind, options=options, groups=groups)


class DataSource(Value):
    id: str  # empty for a page that is in no board
    name: str
    columns: dict[str, Column]

    @classmethod
    def from_api(cls, described: Json) -> Self:
        columns = (
            Column.from_api(name, one)
            for name, one in described["properties"].items()
            if one["type"] not in IGNORED_TYPES
        )
        return cls(
            id=strip_dashes(described["id"]),
            name=to_plain_text(described["title"]),
            columns={one.id: one for one in columns},
        )

    def columns_of_type(self, *types: str) -> list[Column]:
        return [column for kind in types for column in self.columns.values() if column.type == kind]


class Board(Value):
    name: str
    sources: dict[str, DataSource]


class NotionPage(Value):
    id: NotionId
    board: str  # these two are empty for a page that is in no board
    source: str
    title: str
    cells: dict[str, Cell]  # by column; none is empty
    digest: str  # of what people can type or choose, which every token that may read the page sees alike
    gone: bool
    creator: str
    editor: str  # only the last one is known
    created: AwareDatetime  # rounded down to the minute, as is the next
    edited: AwareDatetime
    cut: tuple[str, ...] | None = None  # the columns of which `cells` may hold only the start; None if not recorded
    whole: dict[str, Cell] = {}  # those of them that were then read in full

    @classmethod
    def from_api(cls, page: Json) -> Self:
        values = [value for value in page["properties"].values() if value["type"] not in IGNORED_TYPES]
        cells = {value["id"]: cell for value in values if (cell := read_cell(value)).names}
        typed = {value["id"] for value in values if value["type"] in (*WRITABLE_TYPES, "files", "place")}
        return cls(
            id=strip_dashes(page["id"]),
            board=strip_dashes(page["parent"].get("database_id", "")),
            source=strip_dashes(page["parent"].get("data_source_id", "")),
            title=cells.get("title", Cell()).text,
            cells=cells,
            digest=hash_of({column: cell.key for column, cell in cells.items() if column in typed})[:32],
            gone=page["in_trash"] or page.get("is_archived", False),
            creator=strip_dashes(page["created_by"]["id"]),
            editor=strip_dashes(page["last_edited_by"]["id"]),
            created=page["created_time"],
            edited=page["last_edited_time"],
            cut=tuple(value["id"] for value in values if may_be_truncated(value)),
        )

    def cell(self, column: str) -> Cell:
        return self.cells.get(column) or Cell()
