"""The approvers' consent to a standing mandate. The gate proposes it and carries it out itself."""

from typing import Any, Literal

from pydantic import AwareDatetime

from shared.actions.base import BaseAction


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
