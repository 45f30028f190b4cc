"""All action types: those of the integrations, the call of a tool, and the gate's own standing permission."""

from typing import TYPE_CHECKING, Annotated, Any, Literal, Union

from pydantic import AwareDatetime, Field

from shared.interfaces.action import BaseAction
from shared.interfaces.connection import BaseConnection
from shared.registry import INTEGRATIONS
from shared.tools.action import ToolCall
from shared.values import ToolName, is_unset


class StandingPermission(BaseAction):
    """Permission to act without a button press. The gate proposes it, and applies it once it is approved."""

    type: Literal["allow"] = "allow"
    board: str | None = None  # the Notion board whose rows are run as tasks; None for calls to an endpoint
    tool: ToolName | None = Field(None, exclude_if=is_unset)
    per_day: int
    until: AwareDatetime

    connection_kind = "any"
    reversibility = "compensable"
    destination_may_hold_secret = True
    undo_note = "Editing or deleting the watch takes the permission back."

    def effect(self, connection: Any) -> str:
        tool = connection.tools.get(self.tool) if self.tool and ToolCall.fits(connection) else None
        return str(getattr(tool or connection, "effect", "record"))

    def destination(self, connection: BaseConnection) -> str:
        return connection.standing_destination(self.board or self.tool)

    def heading(self) -> str:
        called = "/".join(filter(None, (self.connection, self.tool)))
        return f"Let this watch {'claim rows' if self.board else f'call {called}'} without asking"

    def display_text(self) -> str:
        limits = f"At most {self.per_day} a day, until {self.until:%Y-%m-%d %H:%M} UTC. Any more still need a press."
        if self.board:
            return f"It may write a task's status, claim and result to that task's row, and nothing else. {limits}"
        return limits


ACTION_TYPES: tuple[type[BaseAction], ...] = (
    StandingPermission,
    ToolCall,
    *(action_type for integration in INTEGRATIONS.values() for action_type in integration.action_types),
)


if TYPE_CHECKING:
    Action = BaseAction
else:
    Action = Annotated[Union[ACTION_TYPES], Field(discriminator="type")]  # noqa: UP007 - `|` cannot take a tuple
