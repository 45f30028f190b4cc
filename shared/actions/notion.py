"""`then comment` and `then update` in Notion, and their undoing. The executor checks every name against its id."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, StringConstraints

from shared.actions.base import BaseAction
from shared.connections.notion import NotionConnection
from shared.errors import Problem
from shared.notion.edits import Edit, quoted, to_properties
from shared.notion.ids import NotionId, id_in, link_to
from shared.text import visible

Text = Annotated[str, StringConstraints(pattern=r"\S")]
Edits = Annotated[tuple[Edit, ...], Field(min_length=1, max_length=100)]


class InNotion(BaseAction):
    board: NotionId  # what the watch reads: a board, or one page

    connection_kind = "notion"

    @classmethod
    def effect(cls, connection: NotionConnection) -> str:
        return "record"

    @classmethod
    def check_possible(cls, connection: NotionConnection) -> None:
        if connection.write_token_env is None:
            raise Problem("it has no write_token_env.")

    @property
    def target(self) -> str:
        return self.board


class OnPage(InNotion):
    page: NotionId
    title: str
    digest: str  # of the page's properties as they were read

    def destination(self, connection: NotionConnection) -> str:
        board = "" if self.page == self.board else f" in the board {self.board}"
        return f"{link_to(self.page)}{board} through {connection.api_url}"

    def shown(self) -> str:
        return f"Page {quoted(self.title)}"

    def _same_page(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("connection", "board", "page", "title", "digest")}

    @property
    def exclusive_key(self) -> str:
        return f"notion {self.page}"


class WithText(OnPage):
    text: Text

    def shown(self) -> str:
        return f"{super().shown()}\n\n{visible(self.text)}"

    def to_edit(self) -> str:
        return self.text

    def edited(self, text: str) -> Self:
        if not self.editable:
            return super().edited(text)
        if not text.strip():
            raise Problem("The text is empty.")
        return self.model_copy(update={"text": text})


class WithEdits(OnPage):
    edits: Edits

    def shown(self) -> str:
        return "\n".join([super().shown(), *(edit.shown() for edit in self.edits)])

    def check(self, connection: NotionConnection) -> None:
        to_properties(self.edits)


class Comment(WithText):
    type: Literal["notion_comment"] = "notion_comment"

    verb = "comment"
    editable = True

    @classmethod
    def effect(cls, connection: NotionConnection) -> str:
        return "message"

    def intent(self) -> str:
        return "Comment in Notion"


class SetProperties(WithEdits):
    type: Literal["notion_set"] = "notion_set"

    verb = "update"
    reversibility = "compensable"
    undo_note = "Undo restores the old values; a text comes back without its formatting."

    def intent(self) -> str:
        return "Set properties in Notion"

    def compensation(self, reference: str) -> "ResetProperties":
        title = next((edit.new.text for edit in self.edits if edit.column == "title"), self.title)
        edits = tuple(edit.model_copy(update={"old": edit.new, "new": edit.old}) for edit in self.edits)
        return ResetProperties(**self._same_page() | {"title": title, "digest": reference}, edits=edits)


class ResetProperties(WithEdits):
    type: Literal["notion_reset"] = "notion_reset"

    def intent(self) -> str:
        return "Restore properties in Notion"


class Append(WithText):
    type: Literal["notion_append"] = "notion_append"

    verb = "update"
    reversibility = "compensable"
    undo_note = "Undo deletes the paragraph."
    editable = True

    def intent(self) -> str:
        return "Add a paragraph to a Notion page"

    def compensation(self, reference: str) -> "Unappend | None":
        return Unappend(**self._same_page(), text=self.text, block=reference) if _is_id(reference) else None


class Unappend(WithText):
    type: Literal["notion_unappend"] = "notion_unappend"
    block: NotionId

    @classmethod
    def effect(cls, connection: NotionConnection) -> str:
        return "deletion"

    def destination(self, connection: NotionConnection) -> str:
        return f"block {self.block} of {super().destination(connection)}"

    def intent(self) -> str:
        return "Delete an added paragraph in Notion"


class InSource(InNotion):
    source: NotionId
    source_name: str

    def destination(self, connection: NotionConnection) -> str:
        return f"data source {self.source} of {link_to(self.board)} through {connection.api_url}"


class Create(InSource):
    type: Literal["notion_create"] = "notion_create"
    edits: Edits
    text: str = ""

    verb = "update"
    reversibility = "compensable"
    undo_note = "Undo moves the page to the trash."

    @property
    def title(self) -> str:
        return next((edit.new.text for edit in self.edits if edit.column == "title"), "")

    def intent(self) -> str:
        return "Create a page in Notion"

    def shown(self) -> str:
        lines = [f"New page in {quoted(self.source_name)}", *(edit.shown(with_old=False) for edit in self.edits)]
        return "\n".join([*lines, "", visible(self.text)] if self.text else lines)

    def check(self, connection: NotionConnection) -> None:
        to_properties(self.edits)

    def compensation(self, reference: str) -> "Uncreate | None":
        page, _, digest = reference.partition(":")
        made = {"page": page, "title": self.title, "digest": digest, "text": self.text}
        return Uncreate(connection=self.connection, board=self.board, **made) if _is_id(page) else None


class Trashing(OnPage):
    @classmethod
    def effect(cls, connection: NotionConnection) -> str:
        return "deletion"

    def intent(self) -> str:
        return "Move a Notion page to the trash"


class Uncreate(Trashing):
    type: Literal["notion_uncreate"] = "notion_uncreate"
    text: str  # all that its body may hold


class Trash(Trashing):
    type: Literal["notion_trash"] = "notion_trash"

    verb = "update"
    reversibility = "compensable"
    undo_note = "Undo restores it, for as long as Notion keeps it in the trash."

    def compensation(self, reference: str) -> "Restore":
        return Restore(**self._same_page())


class Restore(OnPage):
    type: Literal["notion_restore"] = "notion_restore"

    def intent(self) -> str:
        return "Restore a Notion page from the trash"


def _is_id(reference: str) -> bool:
    return id_in(reference) == reference


ACTIONS: tuple[type[BaseAction], ...] = (
    *(Comment, SetProperties, Append, Create, Trash),
    *(ResetProperties, Unappend, Uncreate, Restore),
)
