"""The base classes for actions: what a watch or task can propose, the card shows and the grant signs.

An action is plain data and does no I/O. Its `ActionHandler` carries it out in the executor.
"""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

from pydantic import JsonValue

from shared.errors import UserError
from shared.interfaces.connection import BaseConnection
from shared.text.url_secrets import mask_urls_in_text
from shared.values import Name, Value
from shared.watches import AllowedAction

Reversibility = Literal["compensable", "irreversible"]

MAX_ACTION_LENGTH = 24_000  # characters; a longer action is refused, never truncated


class BaseAction(Value):
    """One write to an outside service.

    A subclass sets `type` to a unique literal and adds its parameters as fields. The fields are stored and signed, so
    they must not be renamed after a release. Methods that take a `connection` get the integration's own settings.
    """

    type: str
    connection: Name

    connection_kind: ClassVar[str]  # the `kind` of connection that it goes through
    verb: ClassVar[str | None] = None  # the VERB of `then VERB`; None if only the gate proposes it, as with an undo
    reversibility: ClassVar[Reversibility] = "irreversible"  # "compensable" if `undo_action` can undo it
    undo_note: ClassVar[str] = "It cannot be undone."  # shown on the card
    editable: ClassVar[bool] = False  # if True, also implement `editable_text` and `with_edited_text`
    target_is_channel: ClassVar[bool] = False  # its `target` is a Slack channel, whose members will read it
    destination_may_hold_secret: ClassVar[bool] = False  # its `destination` is a URL that may contain a key

    @classmethod
    def without_parameters(cls) -> Self:
        """Return an empty action, to ask for its `effect` before a mandate is issued."""
        return cls.model_construct()  # type: ignore[call-arg, return-value]

    @classmethod
    def fits(cls, connection: BaseConnection) -> bool:
        """Return whether this kind of action can go through the connection."""
        return cls.connection_kind in ("any", connection.kind)

    @abstractmethod
    def effect(self, connection: Any) -> str:
        """Return the kind of effect, one of `connection.EFFECTS`. The gate checks it against the policy."""

    def prepare(self, connection: Any) -> Self:
        """Return the action with all that follows from the connection's settings. The gate records the result."""
        return self

    @classmethod
    def check_connection(cls, connection: Any) -> None:
        """Raise UserError if the connection could never accept this action.

        The gate calls this before it issues a mandate. The message continues a sentence, so start it in lower case.
        """

    @abstractmethod
    def destination(self, connection: Any) -> str:
        """Describe exactly where the request will go, including the server.

        The gate shows this on the card and signs it. The executor computes it again from its own settings, and refuses
        to act if the two differ.
        """

    def mask_destination(self, destination: str) -> str:
        """Return the destination as people see it. Anyone who saw a key in an endpoint's URL could bypass approval."""
        return mask_urls_in_text(destination) if self.destination_may_hold_secret else destination

    def describe_undo(self) -> str:
        return self.undo_note

    @abstractmethod
    def heading(self) -> str:
        """Return a few words that the bot shows as the card's heading and in lists."""

    @abstractmethod
    def display_text(self) -> str:
        """Return everything that will be sent, for the bot to show on the card.

        Approvers rely on it, so leave nothing out, and pass untrusted text through `reveal_invisible`.
        """

    def one_line_text(self) -> str:
        """Return the content for a one-line summary. The bot may cut off its end."""
        return self.editable_text()

    def content(self) -> JsonValue:
        """Return what the action sends. Tasks treat actions with the same target and content as duplicates."""
        return self.display_text()

    def length_and_limit(self) -> tuple[int, int]:
        """Return the action's length and its maximum length, which a task checks before it proposes the action."""
        return len(self.display_text()), MAX_ACTION_LENGTH

    def may_change(self, source: str, connection: Any) -> bool:
        """Return whether the action can change `source`, a source of the same integration.

        If so, a task reads that source again after the action.
        """
        return False

    @property
    def target(self) -> str | None:
        """The repository, channel or other object that is acted on.

        The gate checks it against the mandate and `only`.
        """
        return None

    @property
    def exclusive_key(self) -> str | None:
        """A key for actions that must not run concurrently.

        The gate lets only one action with a given key run at a time, across all executors.
        """
        return None

    @property
    def reply_key(self) -> str | None:
        """A key for the message that this action replies to, if that message must get only one reply.

        The gate uses it to refuse a second reply, because the service may be slow to show the first.
        """
        return None

    def check_parameters(self, connection: Any) -> None:
        """Raise UserError if the connection does not accept this action. Both the gate and the executor call it."""

    def editable_text(self) -> str:
        """Return the text with which the bot fills the edit form."""
        return self.display_text()

    def with_edited_text(self, text: str) -> Self:
        """Return a copy with the text that an approver submitted, or raise UserError. The gate calls it on an edit."""
        raise UserError("This kind of proposal cannot be edited.")

    def reapply_edit(self, before: "BaseAction", after: "BaseAction") -> "BaseAction":
        """Carry an approver's edit, which turned `before` into `after`, over to this newer action.

        The gate calls this when a new proposal replaces an edited one. By default the edited action is used unchanged.
        """
        return after

    def undo_action(self, reference: str) -> "BaseAction | None":
        """Return the action that undoes this one, or None if there is none. The gate calls it to offer Undo.

        `reference` comes from the handler's `ActionResult`, and identifies what the action created.
        """
        return None


@dataclass(frozen=True)
class ChangeReport:
    """A change that a check found, both as data and as a ready-made message."""

    watch: int
    source: str  # with its secrets masked
    old: str
    new: str
    item_link: str | None  # only if the changed item has a link of its own
    subject: str
    message: str


class DirectAction(BaseAction):
    """An action whose destination is named in the watch's sentence, such as `then post in #channel`.

    Other actions apply to the changed item itself, and are built by `Reader.build_action`.
    """

    instructions: ClassVar[str]  # the part of the prompt that says what to write; may use {connection} and {target}
    sends_data: ClassVar[bool] = False  # a program reads it, so its values must not be shortened

    @classmethod
    @abstractmethod
    def from_report(cls, then: AllowedAction, report: ChangeReport) -> Self:
        """Build the action for a change. The worker calls this when a watch triggers."""

    @classmethod
    @abstractmethod
    def from_text(cls, then: AllowedAction, subject: str, text: str) -> Self:
        """Build the action from text that the model wrote, or raise UserError. The worker calls this for a task."""
