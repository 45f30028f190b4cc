"""The action behind `then call CONNECTION/TOOL`.

The worker supplies only the arguments. The gate checks them and adds the request that they lead to, which the card
shows and the grant signs. The executor builds that request again from its own settings, and refuses if it differs.
"""

import json
from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import JsonValue, field_validator

from shared.errors import UserError
from shared.interfaces.action import BaseAction
from shared.interfaces.connection import BaseConnection
from shared.templates import fill_table
from shared.tools.connection import ToolConnection
from shared.tools.definitions import Arguments, OtherTool
from shared.values import ArgumentName, ToolName, canonical_json


class ToolCall(BaseAction):
    type: Literal["tool"] = "tool"
    tool: ToolName
    arguments: dict[ArgumentName, JsonValue] = {}  # without those that the operator has fixed
    # Set if this undoes the call with these arguments: the parts of its answer that `undo` needs, such as "result.id".
    undone_result: dict[str, JsonValue] | None = None
    # Set by `prepare`.
    request: str = ""
    undo_needs: tuple[str, ...] | None = None  # the parts of the answer that `undo` will need; None if it has no undo

    connection_kind = "any"
    verb = "call"

    @field_validator("arguments", "undone_result")
    @classmethod
    def _can_be_signed(cls, values: Arguments | None) -> Arguments | None:
        canonical_json(values)
        return values

    @property
    def title(self) -> str:
        return f"{self.connection}/{self.tool}"

    @classmethod
    def fits(cls, connection: BaseConnection) -> bool:
        return isinstance(connection, ToolConnection)

    def prepare(self, connection: ToolConnection) -> Self:
        tool = connection.find_tool(self.connection, self.tool, "write")
        arguments = connection.complete_arguments(self.title, tool, self.arguments)
        call = self.model_copy(update={"tool": tool, "arguments": arguments})
        undo_needs = None if self.is_undo else connection.tools[tool].undo_needs
        return call.model_copy(update={"request": call._describe(connection)[1], "undo_needs": undo_needs})

    def check_parameters(self, connection: ToolConnection) -> None:
        if self.prepare(connection).request != self.request:
            raise UserError(f"The tool {self.title} was changed since this was proposed.")

    def resolve(self, connection: ToolConnection) -> tuple[str, Arguments, bool]:
        """Return the tool to call, the values of its placeholders, and whether to send its `undo` request instead."""
        tool = connection.find_tool(self.connection, self.tool, "write")
        # Signing sorts the keys of objects, so the gate must show them in that order for the executor to agree.
        given, undone_result = json.loads(canonical_json([self.arguments, self.undone_result]))
        values = connection.with_fixed(tool, given)
        if undone_result is None:
            return tool, values, False
        values |= undone_result
        undo = connection.tools[tool].undo
        if undo is None or not set(connection.tools[tool].undo_needs or ()) <= values.keys():
            raise UserError(f"The undo of {self.title} was changed or removed since the call was made.")
        if not isinstance(undo, OtherTool):
            return tool, values, True
        title = f"{self.connection}/{undo.tool}"
        arguments = connection.complete_arguments(title, undo.tool, fill_table(undo.args, values))
        return undo.tool, connection.with_fixed(undo.tool, arguments), False

    def _describe(self, connection: ToolConnection) -> tuple[str, str]:
        tool, values, undo = self.resolve(connection)
        return connection.describe_call(tool, values, undo=undo)

    def effect(self, connection: ToolConnection) -> str:
        return connection.tools[self.resolve(connection)[0]].effect

    def destination(self, connection: ToolConnection) -> str:
        return self._describe(connection)[0]

    def mask_destination(self, destination: str) -> str:
        return self.request.partition("\n")[0]

    def heading(self) -> str:
        return f"{'Undo' if self.is_undo else 'Call'} {self.title}"

    def display_text(self) -> str:
        return self.request or self.one_line_text()

    def one_line_text(self) -> str:
        return json.dumps(self.arguments, ensure_ascii=False)

    def content(self) -> JsonValue:
        return [self.tool, self.arguments, self.undone_result]

    @property
    def is_undo(self) -> bool:
        return self.undone_result is not None

    def describe_undo(self) -> str:
        return self.undo_note if self.undo_needs is None else "It can be undone, with another approval."

    def undo_action(self, reference: str) -> Self | None:
        result = json.loads(reference)
        if self.undo_needs is None or not set(self.undo_needs) <= result.keys():
            return None
        return type(self)(connection=self.connection, tool=self.tool, arguments=self.arguments, undone_result=result)

    def with_arguments(self, changed: Mapping[str, Any]) -> Self:
        """Return a copy with other values for some arguments. A value of None removes that argument."""
        arguments = {
            name: value
            for name, value in {**self.arguments, **changed}.items()
            if name not in changed or value is not None
        }
        return type(self)(connection=self.connection, tool=self.tool, arguments=arguments)

    def reapply_edit(self, before: BaseAction, after: BaseAction) -> BaseAction:
        """Apply the edit argument by argument, so that those that the person did not touch get their new values."""
        if not (isinstance(before, ToolCall) and isinstance(after, ToolCall)):
            return after
        old, new = before.arguments, after.arguments
        return self.with_arguments({name: new.get(name) for name in old | new if old.get(name) != new.get(name)})
