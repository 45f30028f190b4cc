"""`then run`: what a board's queue writes. The executor works out for itself which columns that may touch."""

from typing import Annotated, Literal

from pydantic import Field, StringConstraints

from shared.actions.base import BaseAction
from shared.actions.notion import DataSourceAction, PagePropertiesAction, PageTextAction
from shared.notion.edits import quote_value


class WriteTaskStatus(PagePropertiesAction):
    type: Literal["notion_mirror"] = "notion_mirror"
    digest: Literal[""] = ""  # only the columns that it sets have to be as they were read

    verb = "run"
    undo_note = "It has no undo; the card can be moved by hand."

    def heading(self) -> str:
        return "Show a task's state on its card in Notion"


class WriteTaskResult(PageTextAction):
    type: Literal["notion_result"] = "notion_result"
    digest: Literal[""] = ""
    text: Annotated[str, StringConstraints(pattern=r"^Watchgate, run \d+\.\d+")]  # it cannot pass for a person's

    verb = "run"
    undo_note = "It has no undo; the paragraph can be deleted by hand."

    def heading(self) -> str:
        return "Write a task's result to its card in Notion"


class AddColumns(DataSourceAction):
    type: Literal["notion_columns"] = "notion_columns"
    columns: dict[str, Literal["rich_text", "date", "number"]] = Field(min_length=1, max_length=7)

    verb = "update"  # and not `run`, so that it always needs a press
    undo_note = "It has no undo; the columns can be deleted by hand."

    @property
    def exclusive_key(self) -> str:
        return f"notion {self.source}"

    def heading(self) -> str:
        return "Add columns to a Notion board"

    def display_text(self) -> str:
        lines = (f"{quote_value(name)}: {kind.removeprefix('rich_')}" for name, kind in self.columns.items())
        return "\n".join([f"New columns in {quote_value(self.source_name)}", *lines])


NOTION_QUEUE_ACTIONS: tuple[type[BaseAction], ...] = (WriteTaskStatus, WriteTaskResult, AddColumns)
