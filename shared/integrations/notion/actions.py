"""The Notion actions for `then comment`, `then update` and `then run`, and the actions that undo them.

An action carries both the names that approvers see and the ids that are sent to Notion. The executor checks that they
match, and works out for itself which columns a task queue may set.
"""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, StringConstraints

from shared.errors import UserError
from shared.integrations.notion.config import NotionConnection
from shared.integrations.notion.ids import NotionId, extract_notion_id, notion_url
from shared.integrations.notion.properties import PropertyEdit, quote_value, to_properties
from shared.interfaces.action import BaseAction
from shared.text import reveal_invisible

NonBlankText = Annotated[str, StringConstraints(pattern=r"\S")]
Edits = Annotated[tuple[PropertyEdit, ...], Field(min_length=1, max_length=100)]


class NotionAction(BaseAction):
    board: NotionId  # the board, or single page, that the watch reads

    connection_kind = "notion"

    @classmethod
    def effect(cls, connection: NotionConnection) -> str:
        return "record"

    @classmethod
    def check_connection(cls, connection: NotionConnection) -> None:
        if connection.write_token_env is None:
            raise UserError("it has no write_token_env.")

    @property
    def target(self) -> str:
        return self.board

    def may_change(self, source: str, connection: object) -> bool:
        return True


class PageAction(NotionAction):
    page: NotionId
    title: str
    digest: str  # the hash of the page's properties when they were read

    def destination(self, connection: NotionConnection) -> str:
        board = "" if self.page == self.board else f" in the board {self.board}"
        return f"{notion_url(self.page)}{board} through {connection.api_url}"

    def display_text(self) -> str:
        return f"Page {quote_value(self.title)}"

    def _page_fields(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("connection", "board", "page", "title", "digest")}

    @property
    def exclusive_key(self) -> str:
        return f"notion {self.page}"


class PageTextAction(PageAction):
    text: NonBlankText

    def display_text(self) -> str:
        return f"{super().display_text()}\n\n{reveal_invisible(self.text)}"

    def editable_text(self) -> str:
        return self.text

    def with_edited_text(self, text: str) -> Self:
        if not self.editable:
            return super().with_edited_text(text)
        if not text.strip():
            raise UserError("The text is empty.")
        return self.model_copy(update={"text": text})


class PagePropertiesAction(PageAction):
    edits: Edits

    def display_text(self) -> str:
        return "\n".join([super().display_text(), *(edit.display_text() for edit in self.edits)])

    def check_parameters(self, connection: NotionConnection) -> None:
        to_properties(self.edits)


class NotionComment(PageTextAction):
    type: Literal["notion_comment"] = "notion_comment"

    verb = "comment"
    editable = True

    @classmethod
    def effect(cls, connection: NotionConnection) -> str:
        return "message"

    def heading(self) -> str:
        return "Comment in Notion"


class SetProperties(PagePropertiesAction):
    type: Literal["notion_set"] = "notion_set"

    verb = "update"
    reversibility = "compensable"
    undo_note = "Undo restores the old values; a text comes back without its formatting."

    def heading(self) -> str:
        return "Set properties in Notion"

    def undo_action(self, reference: str) -> "ResetProperties":
        title = next((edit.new.text for edit in self.edits if edit.column == "title"), self.title)
        edits = tuple(edit.model_copy(update={"old": edit.new, "new": edit.old}) for edit in self.edits)
        return ResetProperties(**self._page_fields() | {"title": title, "digest": reference}, edits=edits)


class ResetProperties(PagePropertiesAction):
    """The undo of `SetProperties`."""

    type: Literal["notion_reset"] = "notion_reset"

    def heading(self) -> str:
        return "Restore properties in Notion"


class AppendParagraph(PageTextAction):
    type: Literal["notion_append"] = "notion_append"

    verb = "update"
    reversibility = "compensable"
    undo_note = "Undo deletes the paragraph."
    editable = True

    def heading(self) -> str:
        return "Add a paragraph to a Notion page"

    def undo_action(self, reference: str) -> "DeleteParagraph | None":
        if not _is_notion_id(reference):
            return None
        return DeleteParagraph(**self._page_fields(), text=self.text, block=reference)


class DeleteParagraph(PageTextAction):
    """The undo of `AppendParagraph`."""

    type: Literal["notion_unappend"] = "notion_unappend"
    block: NotionId

    @classmethod
    def effect(cls, connection: NotionConnection) -> str:
        return "deletion"

    def destination(self, connection: NotionConnection) -> str:
        return f"block {self.block} of {super().destination(connection)}"

    def heading(self) -> str:
        return "Delete an added paragraph in Notion"


class DataSourceAction(NotionAction):
    source: NotionId
    source_name: str

    def destination(self, connection: NotionConnection) -> str:
        return f"data source {self.source} of {notion_url(self.board)} through {connection.api_url}"


class CreatePage(DataSourceAction):
    type: Literal["notion_create"] = "notion_create"
    edits: Edits
    text: str = ""

    verb = "update"
    reversibility = "compensable"
    undo_note = "Undo moves the page to the trash."

    @property
    def title(self) -> str:
        return next((edit.new.text for edit in self.edits if edit.column == "title"), "")

    def heading(self) -> str:
        return "Create a page in Notion"

    def display_text(self) -> str:
        lines = [
            f"New page in {quote_value(self.source_name)}",
            *(edit.display_text(with_old=False) for edit in self.edits),
        ]
        return "\n".join([*lines, "", reveal_invisible(self.text)] if self.text else lines)

    def check_parameters(self, connection: NotionConnection) -> None:
        to_properties(self.edits)

    def undo_action(self, reference: str) -> "UndoCreatePage | None":
        page, _, digest = reference.partition(":")
        fields = {"page": page, "title": self.title, "digest": digest, "text": self.text}
        return UndoCreatePage(connection=self.connection, board=self.board, **fields) if _is_notion_id(page) else None


class TrashAction(PageAction):
    @classmethod
    def effect(cls, connection: NotionConnection) -> str:
        return "deletion"

    def heading(self) -> str:
        return "Move a Notion page to the trash"


class UndoCreatePage(TrashAction):
    type: Literal["notion_uncreate"] = "notion_uncreate"
    text: str  # the text it was created with; the undo is refused if the body has changed


class TrashPage(TrashAction):
    type: Literal["notion_trash"] = "notion_trash"

    verb = "update"
    reversibility = "compensable"
    undo_note = "Undo restores it, for as long as Notion keeps it in the trash."

    def undo_action(self, reference: str) -> "RestorePage":
        return RestorePage(**self._page_fields())


class RestorePage(PageAction):
    """The undo of `TrashPage`."""

    type: Literal["notion_restore"] = "notion_restore"

    def heading(self) -> str:
        return "Restore a Notion page from the trash"


class WriteTaskStatus(PagePropertiesAction):
    """Set the status and tracking columns of a row in a task queue."""

    type: Literal["notion_mirror"] = "notion_mirror"
    digest: Literal[""] = ""  # unused: only the columns being set must be unchanged

    verb = "run"
    undo_note = "It has no undo; the row can be moved by hand."

    def heading(self) -> str:
        return "Show a task's state on its row in Notion"


class WriteTaskResult(PageTextAction):
    """Append one paragraph of a task's result to its row."""

    type: Literal["notion_result"] = "notion_result"
    digest: Literal[""] = ""
    # The required prefix keeps the text from being mistaken for a person's.
    text: Annotated[str, StringConstraints(pattern=r"^Watchgate, run \d+\.\d+")]

    verb = "run"
    undo_note = "It has no undo; the paragraph can be deleted by hand."

    def heading(self) -> str:
        return "Write a task's result to its row in Notion"


class AddColumns(DataSourceAction):
    """Add the tracking columns that a task queue's board lacks."""

    type: Literal["notion_columns"] = "notion_columns"
    columns: dict[str, Literal["rich_text", "date", "number"]] = Field(min_length=1, max_length=7)

    verb = "update"  # not `run`, so that the queue's standing permission never covers it
    undo_note = "It has no undo; the columns can be deleted by hand."

    @property
    def exclusive_key(self) -> str:
        return f"notion {self.source}"

    def heading(self) -> str:
        return "Add columns to a Notion board"

    def display_text(self) -> str:
        lines = (f"{quote_value(name)}: {kind.removeprefix('rich_')}" for name, kind in self.columns.items())
        return "\n".join([f"New columns in {quote_value(self.source_name)}", *lines])


def _is_notion_id(reference: str) -> bool:
    return extract_notion_id(reference) == reference


ACTION_TYPES: tuple[type[BaseAction], ...] = (
    NotionComment,
    SetProperties,
    AppendParagraph,
    CreatePage,
    TrashPage,
    ResetProperties,
    DeleteParagraph,
    UndoCreatePage,
    RestorePage,
    WriteTaskStatus,
    WriteTaskResult,
    AddColumns,
)
