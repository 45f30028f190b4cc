"""What the gate and the bot need to know about any action."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

from pydantic import JsonValue

from shared.errors import UserError
from shared.values import Name, Value
from shared.watches import AllowedAction

Reversibility = Literal["compensable", "irreversible"]

MAX_ACTION_LENGTH = 24_000  # a longer action is refused, never cut


class BaseAction(Value):
    type: str
    connection: Name

    connection_kind: ClassVar[str]
    verb: ClassVar[str | None] = None  # the `then` under which a watch may propose it; none if only the gate does
    reversibility: ClassVar[Reversibility] = "irreversible"
    undo_note: ClassVar[str] = "It cannot be undone."
    editable: ClassVar[bool] = False
    target_is_channel: ClassVar[bool] = False  # its `target` is a Slack channel, whose members will read it
    destination_may_hold_secret: ClassVar[bool] = False  # its `destination` is a URL that may have a key in it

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

    def one_line_text(self) -> str:
        """Its content for lists, which may cut off the end."""
        return self.editable_text()

    def content(self) -> JsonValue:
        """What it sends. Two actions with the same target and content are the same action."""
        return self.display_text()

    def length_and_limit(self) -> tuple[int, int]:
        """How many characters it has, and how many it may have."""
        return len(self.display_text()), MAX_ACTION_LENGTH

    def may_change(self, source: str, connection: Any) -> bool:
        """Whether it can change this source of its own integration, so that a task has to read the source again."""
        return False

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


@dataclass(frozen=True)
class ChangeReport:
    """What a check found, both as data and as a message."""

    watch: int
    source: str  # with its secrets masked
    old: str
    new: str
    item_link: str | None  # only if the changed item has a link of its own
    subject: str
    message: str


class DirectAction(BaseAction):
    """An action whose destination the sentence names. The others act on the changed item, and its reader builds them."""

    instructions: ClassVar[str]  # tells the model what to write; may use {connection} and {target}
    sends_data: ClassVar[bool] = False  # a program reads it, so its values must be complete

    @classmethod
    @abstractmethod
    def from_report(cls, then: AllowedAction, report: ChangeReport) -> Self:
        """The action that a watch proposes."""

    @classmethod
    @abstractmethod
    def from_text(cls, then: AllowedAction, subject: str, text: str) -> Self:
        """The action that a task proposes, from what the model wrote."""
