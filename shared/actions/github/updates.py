"""`then update`: labels, closing and reopening, and the undo of each."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import AfterValidator, StringConstraints, model_validator

from shared.actions.base import BaseAction
from shared.actions.github.base import IssueAction
from shared.text import reveal_invisible

MAX_LABELS = 10


def _validate_label(label: str) -> str:
    if not label.strip(". "):
        raise ValueError("is not the name of a label")
    return label


Label = Annotated[str, StringConstraints(pattern=r"^[^\x00-\x1f]+$", max_length=100), AfterValidator(_validate_label)]
CloseReason = Literal["completed", "not_planned", "duplicate"]


class LabelAction(IssueAction):
    add: tuple[Label, ...] = ()
    remove: tuple[Label, ...] = ()

    @model_validator(mode="after")
    def _each_once(self) -> Self:
        named = [label.casefold() for label in (*self.add, *self.remove)]
        if not 0 < len(named) == len(set(named)) <= MAX_LABELS:
            raise ValueError(f"must name 1 to {MAX_LABELS} labels, each once")
        return self

    def heading(self) -> str:
        return f"Change the labels of #{self.number}"

    def display_text(self) -> str:
        lines = [f"Add label: {one}" for one in self.add] + [f"Remove label: {one}" for one in self.remove]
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
    reason: CloseReason | None = None  # why it is, or was, closed; a pull request has none

    state: ClassVar[Literal["open", "closed"]]

    def heading(self) -> str:
        return f"{'Close' if self.state == 'closed' else 'Reopen'} #{self.number}"

    def display_text(self) -> str:
        why = f" as {self.reason.replace('_', ' ')}" if self.reason and self.state == "closed" else ""
        return f"State: {self.state}{why}"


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
