"""What a Notion watch remembers between checks."""

from dataclasses import dataclass, field
from typing import Self

from pydantic import AwareDatetime

from shared.integrations.notion.client.models import Board, DataSource, NotionPage
from shared.integrations.notion.names import NamePins
from shared.reading.changes import Item
from shared.values import Value

# The ids of the stored items that are not pages.
_SCHEMA_ITEM_ID = "schema"
_TEXT_ITEM_ID = "text"


class NotionPosition(Value):
    """The cursor of a Notion watch."""

    is_page: bool
    small: bool  # all of the board's pages fit in one response
    read: AwareDatetime  # when the last check started, by Notion's clock
    listed: AwareDatetime  # when all pages were last listed
    shape: str  # a hash of the board's columns and options, and of the condition
    latest: str  # a hash of everything that the last check read
    pins: NamePins
    test: str | None  # the kind of condition that the watch had at the last check


@dataclass
class BoardState:
    """The watch's stored copy of a board or page."""

    board: Board
    pages: dict[str, NotionPage]
    # For each page, the due dates that have been reported as overdue, separated by spaces.
    reported_due_dates: dict[str, str] = field(default_factory=dict)
    lines: list[str] = field(default_factory=list)  # a watched page's text, without `own_lines`
    own_lines: list[str] = field(default_factory=list)  # the lines that Watchgate wrote

    @classmethod
    def from_items(cls, items: list[Item]) -> Self | None:
        by_id = {item.id: item for item in items}
        if _SCHEMA_ITEM_ID not in by_id:
            return None
        board = Board.model_validate_json(by_id.pop(_SCHEMA_ITEM_ID).text)
        text = by_id.pop(_TEXT_ITEM_ID, Item(id=_TEXT_ITEM_ID, text=""))
        pages = {id_: NotionPage.model_validate_json(item.marks["page"]) for id_, item in by_id.items()}
        reported = {id_: item.marks["told"] for id_, item in by_id.items() if "told" in item.marks}
        return cls(board, pages, reported, text.text.splitlines(), text.marks.get("own", "").splitlines())

    def to_items(self) -> list[Item]:
        items = [Item(id=_SCHEMA_ITEM_ID, text=self.board.model_dump_json())]
        if self.lines or self.own_lines:
            items.append(Item(id=_TEXT_ITEM_ID, text="\n".join(self.lines), marks={"own": "\n".join(self.own_lines)}))
        for id_, page in self.pages.items():
            marks = {"page": page.model_dump_json(), "title": page.title}
            if id_ in self.reported_due_dates:
                marks["told"] = self.reported_due_dates[id_]
            items.append(Item(id=id_, text=describe_page(page, self.board.sources[page.source]), marks=marks))
        return items


def describe_page(page: NotionPage, source: DataSource) -> str:
    """Return a page's non-empty cells on one line, without its title and unticked checkboxes."""
    cells = [(column, page.cell(id_).text) for id_, column in source.columns.items() if id_ != "title"]
    return "; ".join(
        f"{column.name}: {text}" for column, text in cells if text and (column.type, text) != ("checkbox", "No")
    )
