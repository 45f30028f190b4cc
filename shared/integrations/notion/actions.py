"""`then run`: what a board's queue writes. The executor works out for itself which columns that may touch.

`then comment` and `then update` in Notion, and their undoing. The executor checks every name against its id.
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
    board: NotionId  # what the watch reads: a board, or one page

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
    digest: str  # of the page's properties as they were read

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
        return (
            DeleteParagraph(**self._page_fields(), text=self.text, block=reference)
            if _is_notion_id(reference)
            else None
        )


class DeleteParagraph(PageTextAction):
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
        made = {"page": page, "title": self.title, "digest": digest, "text": self.text}
        return UndoCreatePage(connection=self.connection, board=self.board, **made) if _is_notion_id(page) else None


class TrashAction(PageAction):
    @classmethod
    def effect(cls, connection: NotionConnection) -> str:
        return "deletion"

    def heading(self) -> str:
        return "Move a Notion page to the trash"


class UndoCreatePage(TrashAction):
    type: Literal["notion_uncreate"] = "notion_uncreate"
    text: str  # all that its body may hold


class TrashPage(TrashAction):
    type: Literal["notion_trash"] = "notion_trash"

    verb = "update"
    reversibility = "compensable"
    undo_note = "Undo restores it, for as long as Notion keeps it in the trash."

    def undo_action(self, reference: str) -> "RestorePage":
        return RestorePage(**self._page_fields())


class RestorePage(PageAction):
    type: Literal["notion_restore"] = "notion_restore"

    def heading(self) -> str:
        return "Restore a Notion page from the trash"


def _is_notion_id(reference: str) -> bool:
    return extract_notion_id(reference) == reference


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


ACTION_TYPES: tuple[type[BaseAction], ...] = (
    *(NotionComment, SetProperties, AppendParagraph, CreatePage, TrashPage),
    *(ResetProperties, DeleteParagraph, UndoCreatePage, RestorePage),
    *(WriteTaskStatus, WriteTaskResult, AddColumns),
)
