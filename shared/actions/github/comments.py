"""`then comment`, and its undo."""

from typing import Annotated, Literal, Self

from pydantic import StringConstraints

from shared.actions.base import BaseAction
from shared.actions.github.base import GithubNumber, IssueAction
from shared.connections.github import GithubConnection
from shared.errors import UserError
from shared.text import reveal_invisible


class CommentAction(IssueAction):
    text: Annotated[str, StringConstraints(min_length=1)]

    def display_text(self) -> str:
        return reveal_invisible(self.text)


class GithubComment(CommentAction):
    type: Literal["github_comment"] = "github_comment"

    verb = "comment"
    reversibility = "compensable"
    undo_note = "Undo deletes the comment, though people may have been sent it by then."
    editable = True

    @classmethod
    def effect(cls, connection: GithubConnection) -> str:
        return "message"

    def destination(self, connection: GithubConnection) -> str:
        return f"{super().destination(connection)}, with this proposal's id in a hidden last line"

    def heading(self) -> str:
        return f"Comment on #{self.number}"

    def editable_text(self) -> str:
        return self.text

    def with_edited_text(self, text: str) -> Self:
        if not text.strip():
            raise UserError("The comment is empty.")
        return self.model_copy(update={"text": text.replace("\r\n", "\n").strip()})

    def undo_action(self, reference: str) -> BaseAction | None:
        return (
            DeleteGithubComment.model_validate(self._undo_fields(comment=int(reference)))
            if reference.isdecimal()
            else None
        )


class DeleteGithubComment(CommentAction):
    type: Literal["github_undo_comment"] = "github_undo_comment"
    comment: GithubNumber

    @classmethod
    def effect(cls, connection: GithubConnection) -> str:
        return "deletion"

    def destination(self, connection: GithubConnection) -> str:
        return f"comment {self.comment} on {super().destination(connection)}"

    def heading(self) -> str:
        return f"Delete a comment on #{self.number}"
