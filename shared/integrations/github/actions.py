"""The actions on a GitHub issue or pull request.

`then comment` posts a comment. `then update` changes labels, closes or reopens. Each has an action that undoes it.
"""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import AfterValidator, AwareDatetime, Field, StringConstraints, model_validator

from shared.errors import UserError
from shared.integrations.github.config import REPOSITORY_PATTERN, GitHubConnection
from shared.interfaces.action import BaseAction
from shared.text import reveal_invisible
from shared.values import Value

MAX_LABELS = 10


def _validate_label(label: str) -> str:
    if not label.strip(". "):
        raise ValueError("is not the name of a label")
    return label


GitHubNumber = Annotated[int, Field(strict=True, ge=1, lt=2**53)]
Label = Annotated[str, StringConstraints(pattern=r"^[^\x00-\x1f]+$", max_length=100), AfterValidator(_validate_label)]
CloseReason = Literal["completed", "not_planned", "duplicate"]


class IssueSnapshot(Value):
    """The state of an issue when an action was drafted. The executor refuses to act if it has changed since."""

    updated_at: AwareDatetime
    wording: Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{16}$")]  # a hash of the title and description
    comments: int = Field(ge=0)


class IssueAction(BaseAction):
    """The base class of all actions on an issue or pull request."""

    repository: Annotated[str, StringConstraints(pattern=f"^{REPOSITORY_PATTERN}$")]
    number: GitHubNumber
    as_read: IssueSnapshot

    connection_kind = "github"

    @classmethod
    def effect(cls, connection: GitHubConnection) -> str:
        return "record"

    @classmethod
    def check_connection(cls, connection: GitHubConnection) -> None:
        if not connection.write_token_env:
            raise UserError("it names no write_token_env.")

    def check_parameters(self, connection: GitHubConnection) -> None:
        if not connection.write_token_env:
            raise UserError(f"The connection “{self.connection}” names no write_token_env.")

    @property
    def target(self) -> str:
        return self.repository

    @property
    def exclusive_key(self) -> str:
        return f"github {self.issue.lower()}"

    @property
    def issue(self) -> str:
        return f"{self.repository}#{self.number}"

    def destination(self, connection: GitHubConnection) -> str:
        return f"{self.issue} through {connection.api_url}"

    def may_change(self, source: str, connection: object) -> bool:
        return True

    def _undo_fields(self, **changed: object) -> dict[str, object]:
        """Return this action's fields with some changed, for building the action that undoes it."""
        return self.model_dump(exclude={"type"}) | changed


class CommentAction(IssueAction):
    text: Annotated[str, StringConstraints(min_length=1)]

    def display_text(self) -> str:
        return reveal_invisible(self.text)


class GitHubComment(CommentAction):
    type: Literal["github_comment"] = "github_comment"

    verb = "comment"
    reversibility = "compensable"
    undo_note = "Undo deletes the comment, though people may have been sent it by then."
    editable = True

    @classmethod
    def effect(cls, connection: GitHubConnection) -> str:
        return "message"

    def destination(self, connection: GitHubConnection) -> str:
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
        if not reference.isdecimal():
            return None
        return DeleteGitHubComment.model_validate(self._undo_fields(comment=int(reference)))


class DeleteGitHubComment(CommentAction):
    type: Literal["github_undo_comment"] = "github_undo_comment"
    comment: GitHubNumber

    @classmethod
    def effect(cls, connection: GitHubConnection) -> str:
        return "deletion"

    def destination(self, connection: GitHubConnection) -> str:
        return f"comment {self.comment} on {super().destination(connection)}"

    def heading(self) -> str:
        return f"Delete a comment on #{self.number}"


class LabelAction(IssueAction):
    add: tuple[Label, ...] = ()
    remove: tuple[Label, ...] = ()

    @model_validator(mode="after")
    def _validate_labels(self) -> Self:
        labels = [label.casefold() for label in (*self.add, *self.remove)]
        if not 0 < len(labels) == len(set(labels)) <= MAX_LABELS:
            raise ValueError(f"must name 1 to {MAX_LABELS} labels, each once")
        return self

    def heading(self) -> str:
        return f"Change the labels of #{self.number}"

    def display_text(self) -> str:
        lines = [f"Add label: {label}" for label in self.add] + [f"Remove label: {label}" for label in self.remove]
        return reveal_invisible("\n".join(lines))


class Relabel(LabelAction):
    type: Literal["github_label"] = "github_label"

    verb = "update"
    reversibility = "compensable"
    undo_note = "Undo puts these labels back as they were."

    def undo_action(self, reference: str) -> BaseAction:
        return UndoRelabel.model_validate(self._undo_fields(add=self.remove, remove=self.add))


class UndoRelabel(LabelAction):
    type: Literal["github_undo_label"] = "github_undo_label"


class IssueStateAction(IssueAction):
    reason: CloseReason | None = None  # why it is or was closed; None for a pull request

    state: ClassVar[Literal["open", "closed"]]

    def heading(self) -> str:
        return f"{'Close' if self.state == 'closed' else 'Reopen'} #{self.number}"

    def display_text(self) -> str:
        suffix = f" as {self.reason.replace('_', ' ')}" if self.reason and self.state == "closed" else ""
        return f"State: {self.state}{suffix}"


class CloseIssue(IssueStateAction):
    type: Literal["github_close"] = "github_close"

    state = "closed"
    verb = "update"
    reversibility = "compensable"
    undo_note = "Undo reopens it."

    def undo_action(self, reference: str) -> BaseAction:
        return UndoClose.model_validate(self._undo_fields())


class UndoClose(IssueStateAction):
    type: Literal["github_undo_close"] = "github_undo_close"

    state = "open"


class ReopenIssue(IssueStateAction):
    type: Literal["github_reopen"] = "github_reopen"

    state = "open"
    verb = "update"
    reversibility = "compensable"
    undo_note = "Undo closes it again."

    def undo_action(self, reference: str) -> BaseAction:
        return UndoReopen.model_validate(self._undo_fields())


class UndoReopen(IssueStateAction):
    type: Literal["github_undo_reopen"] = "github_undo_reopen"

    state = "closed"


ACTION_TYPES: tuple[type[BaseAction], ...] = (
    GitHubComment,
    Relabel,
    CloseIssue,
    ReopenIssue,
    DeleteGitHubComment,
    UndoRelabel,
    UndoClose,
    UndoReopen,
)
