"""What the gate and the bot need to know about any action."""

from abc import abstractmethod
from typing import Any, ClassVar, Literal, Self

from shared.errors import UserError
from shared.values import Name, Value

Reversibility = Literal["compensable", "irreversible"]


class BaseAction(Value):
    type: str
    connection: Name

    connection_kind: ClassVar[str]
    verb: ClassVar[str | None] = None  # the `then` under which a watch may propose it; none if only the gate does
    reversibility: ClassVar[Reversibility] = "irreversible"
    undo_note: ClassVar[str] = "It cannot be undone."
    editable: ClassVar[bool] = False

    @classmethod
    @abstractmethod
    def effect(cls, connection: Any) -> str: ...

    @classmethod
    def check_connection(cls, connection: Any) -> None:
        """Raise a Problem if the connection could never accept this action from a watch."""

    @abstractmethod
    def destination(self, connection: Any) -> str:
        """Where the bytes will really go."""

    @abstractmethod
    def heading(self) -> str:
        """A few words for the card's heading."""

    @abstractmethod
    def display_text(self) -> str:
        """Everything that will be sent, with no character hidden."""

    @property
    def target(self) -> str | None:
        """The thing within the connection that is acted on, as a mandate and `only` name it."""
        return None

    @property
    def exclusive_key(self) -> str | None:
        """Actions with the same key are never under way at the same time, in any executor."""
        return None

    @property
    def reply_key(self) -> str | None:
        """Names what this is the one answer to, where the destination may not show at once that it has been given."""
        return None

    def check_parameters(self, connection: Any) -> None:
        """Raise a Problem if the connection does not accept these parameters."""

    def editable_text(self) -> str:
        return self.display_text()

    def with_edited_text(self, text: str) -> Self:
        raise UserError("This kind of proposal cannot be edited.")

    def reapply_edit(self, before: "BaseAction", after: "BaseAction") -> "BaseAction":
        """This action with the edit by which somebody made `after` from `before`."""
        return after

    def undo_action(self, reference: str) -> "BaseAction | None":
        """The action that undoes this one, given the executor's reference to what it made."""
        return None
