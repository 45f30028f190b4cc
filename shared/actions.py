"""The closed list of actions. How each is carried out is known to the executor alone.

The approvers' consent to a standing mandate. The gate proposes it and carries it out itself.
"""

from typing import TYPE_CHECKING, Annotated, Any, Literal, Union

from pydantic import AwareDatetime, Field

from shared.integrations.github import actions
from shared.integrations.http.actions import HttpCall
from shared.integrations.mail import actions as mail
from shared.integrations.notion import actions as notion
from shared.integrations.notion import actions as notion_queue
from shared.integrations.slack.actions import DeletePost, SlackPost
from shared.interfaces.action import BaseAction


class StandingPermission(BaseAction):
    type: Literal["allow"] = "allow"
    board: str | None = None  # whose cards are run as tasks; none for calls to an endpoint
    per_day: int
    until: AwareDatetime

    connection_kind = "any"
    reversibility = "compensable"
    undo_note = "Editing or deleting the watch takes the permission back."

    @classmethod
    def effect(cls, connection: Any) -> str:
        return str(getattr(connection, "effect", "record"))

    def destination(self, connection: Any) -> str:
        return f"board {self.board} through {connection.api_url}" if self.board else f"POST {connection.url}"

    def heading(self) -> str:
        return f"Let this watch {'claim cards' if self.board else f'call {self.connection}'} without asking"

    def display_text(self) -> str:
        what = (
            "It may write a task's status, claim and result to that task's card, and nothing else. "
            if self.board
            else ""
        )
        return (
            f"{what}At most {self.per_day} a day, until {self.until:%Y-%m-%d %H:%M} UTC. Any more still need a press."
        )


ACTION_TYPES: tuple[type[BaseAction], ...] = (
    HttpCall,
    SlackPost,
    DeletePost,
    StandingPermission,
    *actions.GITHUB_ACTIONS,
    *mail.MAIL_ACTIONS,
    *notion.NOTION_ACTIONS,
)
ACTION_TYPES += notion_queue.NOTION_QUEUE_ACTIONS

if TYPE_CHECKING:
    Action = BaseAction
else:
    Action = Annotated[Union[ACTION_TYPES], Field(discriminator="type")]  # noqa: UP007 - `|` cannot take a tuple
