"""The action behind `then post`, which posts a Slack message to another channel, and the action that undoes it."""

from typing import Annotated, Literal, Self

from pydantic import StringConstraints

from shared.errors import UserError
from shared.integrations.slack.config import SlackConnection
from shared.interfaces.action import BaseAction, ChangeReport, DirectAction
from shared.text import reveal_invisible
from shared.values import ChannelId, Key
from shared.watches import AllowedAction

MAX_POST_LENGTH = 10_000  # Slack refuses blocks of about 13,000 characters


class ChannelAction(BaseAction):
    """The base class of actions on a message in a Slack channel."""

    channel: ChannelId
    text: Annotated[str, StringConstraints(min_length=1)]

    connection_kind = "slack"
    target_is_channel = True

    @property
    def target(self) -> str:
        return self.channel

    def destination(self, connection: SlackConnection) -> str:
        return f"channel {self.channel} through {connection.api_url}"

    def display_text(self) -> str:
        return reveal_invisible(self.text)


class SlackPost(ChannelAction, DirectAction):
    type: Literal["post"] = "post"
    external: bool = False  # whether the channel is shared with other organisations

    verb = "post"
    reversibility = "compensable"
    undo_note = "Undo deletes the message, though people may have read it by then."
    editable = True
    instructions = "In “text”, a short message about the change for another channel."

    @classmethod
    def from_report(cls, then: AllowedAction, report: ChangeReport) -> Self:
        return cls.from_text(then, report.subject, report.message)

    @classmethod
    def from_text(cls, then: AllowedAction, subject: str, text: str) -> Self:
        return cls(connection=then.connection, channel=then.target or "", external=then.external, text=text)

    @classmethod
    def effect(cls, connection: SlackConnection) -> str:
        return "message"

    def destination(self, connection: SlackConnection) -> str:
        readers = "shared with other organisations" if self.external else "not shared with other organisations"
        return f"{super().destination(connection)}, {readers}"

    def heading(self) -> str:
        return "Post a message"

    def length_and_limit(self) -> tuple[int, int]:
        return len(self.text), MAX_POST_LENGTH

    def check_parameters(self, connection: SlackConnection) -> None:
        if len(self.text) > MAX_POST_LENGTH:
            raise UserError(f"The message is longer than the limit of {MAX_POST_LENGTH:,} characters.")

    def editable_text(self) -> str:
        return self.text

    def with_edited_text(self, text: str) -> Self:
        if not text.strip():
            raise UserError("The message is empty.")
        return self.model_copy(update={"text": text})

    def undo_action(self, reference: str) -> "DeletePost":
        return DeletePost(connection=self.connection, channel=self.channel, text=self.text, ts=reference)


class DeletePost(ChannelAction):
    type: Literal["unpost"] = "unpost"
    ts: Key

    @classmethod
    def effect(cls, connection: SlackConnection) -> str:
        return "deletion"

    def destination(self, connection: SlackConnection) -> str:
        return f"message {self.ts} in {super().destination(connection)}"

    def heading(self) -> str:
        return "Delete a posted message"
