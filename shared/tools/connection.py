"""The base class of the connections that have tools."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Self

from pydantic import JsonValue, model_validator

from shared.errors import UserError
from shared.interfaces.connection import Access, BaseConnection, StandingLimits
from shared.templates import Values, placeholders_in
from shared.text import join_words
from shared.tools.arguments import check_value, find_name, is_required, replace_nulls, unknown_name_error
from shared.tools.definitions import Arguments, OtherTool, Schema, Tool
from shared.tools.sources import parse_tool_source
from shared.values import ArgumentName, ToolName
from shared.watches import AllowedAction, Spec


class ToolConnection(BaseConnection):
    """Where a method takes `name`, that is the connection's name, and `tool` is the name of one of its tools."""

    tools: Mapping[ToolName, Tool] = {}
    fixed: dict[ArgumentName, JsonValue] = {}

    @model_validator(mode="after")
    def _tools_can_work(self) -> Self:
        for name, tool in self.tools.items():
            try:
                self._check_definition(name, tool)
            except (ValueError, UserError) as error:
                raise ToolDefinitionError(name, str(error).removesuffix(".")) from None
        return self

    def _check_definition(self, name: str, tool: Tool) -> None:
        params = tool.params or {}
        tool.check_placeholders([*params, *self.fixed_arguments(name)])
        defaults = {param: schema["default"] for param, schema in params.items() if "default" in schema}
        for param, value in (defaults | self.fixed_arguments(name)).items():
            if any(placeholders_in(value)):
                raise ValueError(f"the fixed or default value of {param} cannot use a placeholder")
            if param in params:
                check_value(name, param, params[param], value)
        if isinstance(tool.undo, OtherTool):
            self._check_other_tool("undo", tool.undo, "write")
        if tool.follow:
            self._check_other_tool("follow", tool.follow, "read")

    def _check_other_tool(self, setting: str, other: OtherTool, access: Access) -> None:
        if other.tool not in self.tools:
            raise unknown_name_error(f"{setting} names an unknown tool,", other.tool, self.tools)
        if self.tools[other.tool].access != access:
            raise ValueError(f"{setting} needs a tool that can {access}, which {other.tool} is not")
        title = f"{setting}'s tool, {other.tool},"
        self.require_arguments(title, other.tool, self.check_arguments(title, other.tool, other.args))

    @abstractmethod
    def describe_call(self, tool: str, values: Values, *, undo: bool = False) -> tuple[str, str]:
        """Return a call's destination, and all that it sends as the card shows it. Raise UserError if it is invalid.

        The first line of the second text says where the call goes. Neither text has the value of any `${env.NAME}`.
        With `undo`, describe the request that the tool's own `undo` spells out.
        """

    @abstractmethod
    def secret_values(self, access: Access) -> list[str]:
        """Return this process's secrets for the connection, which are removed from answers."""

    def find_tool(self, name: str, typed: str, access: Access) -> str:
        """Return the name of the tool that was meant. Raise UserError unless it has one that can be used that way."""
        tool = find_name(typed, self.tools)
        if tool is None and not self.tools:
            raise UserError(f"The connection “{name}” has no tools. The operator lists them in watchgate.toml.")
        if tool is None:
            raise unknown_name_error(f"The connection “{name}” has no tool", typed, self.tools)
        if self.tools[tool].access == access:
            return tool
        if access == "read":
            raise UserError(
                f"{name}/{tool} changes something, so it cannot be watched. Propose it with `then call {name}/{tool}`."
            )
        raise UserError(f"{name}/{tool} only reads, so there is nothing to approve. Watch it as `tool:{name}/{tool}`.")

    def fixed_arguments(self, tool: str) -> Arguments:
        return self.fixed | self.tools[tool].fixed

    def open_params(self, tool: str) -> dict[str, Schema] | None:
        """Return the params that the operator has not fixed, or None if the tool does not list its params."""
        params = self.tools[tool].params
        fixed = self.fixed_arguments(tool)
        return None if params is None else {param: schema for param, schema in params.items() if param not in fixed}

    def check_arguments(
        self, title: str, tool: str, arguments: Mapping[str, JsonValue], *, filled: bool = False
    ) -> Arguments:
        """Return the arguments with the tool's own spelling and types, or raise UserError. Some may be missing.

        Unless they are `filled` in already, a value with a placeholder is not checked. `title` names the tool.
        """
        params = self.open_params(tool)
        checked: Arguments = {}
        for typed, value in arguments.items():
            if typed not in (params or ()) and find_name(typed, self.fixed_arguments(tool)):
                raise UserError(f"The operator has fixed `{typed}` of {title}. Leave it out.")
            param = typed if params is None else find_name(typed, params)
            if param is None:
                raise unknown_name_error(f"{title} has no argument", typed, params or ())
            if param in checked:
                raise UserError(f"`{param}` of {title} is given twice.")
            is_template = not filled and any(placeholders_in(value))
            checked[param] = value if params is None or is_template else check_value(title, param, params[param], value)
        return checked

    def missing_arguments(self, tool: str, arguments: Mapping[str, JsonValue]) -> list[str]:
        params = self.open_params(tool) or {}
        return [param for param, schema in params.items() if is_required(schema) and param not in arguments]

    def complete_arguments(self, title: str, tool: str, arguments: Mapping[str, JsonValue]) -> Arguments:
        """Check the final arguments of a call, and add the defaults. The fixed arguments are not among them."""
        params = self.open_params(tool) or {}
        checked = self.check_arguments(title, tool, replace_nulls(params, arguments), filled=True)
        self.require_arguments(title, tool, checked)
        defaults = {
            param: check_value(title, param, schema, schema["default"])
            for param, schema in params.items()
            if "default" in schema
        }
        return defaults | checked

    def with_fixed(self, tool: str, arguments: Arguments) -> Arguments:
        return arguments | self.fixed_arguments(tool)

    def require_arguments(self, title: str, tool: str, arguments: Arguments) -> None:
        if missing := self.missing_arguments(tool, arguments):
            raise UserError(f"{title} needs {join_words([f'`{param}`' for param in missing], 'and')}.")

    def resolve_read(self, name: str, source: str) -> tuple[str, Arguments]:
        """Return the read tool that a source names, and all its arguments. Raise UserError if it cannot be read."""
        typed = parse_tool_source(source)
        if typed.connection != name:
            raise UserError(f"{typed.title} is read through “{typed.connection}”, not “{name}”. Leave out `using`.")
        tool = self.find_tool(name, typed.tool, "read")
        return tool, self.with_fixed(tool, self.complete_arguments(f"{name}/{tool}", tool, typed.arguments))

    def check_can_read(self, name: str, spec: Spec) -> None:
        self.describe_call(*self.resolve_read(name, spec.source))

    def standing_limits(self, then: AllowedAction) -> StandingLimits | None:
        tool = self.tools.get(then.tool or "")
        return self.standing if tool and tool.effect == "record" else None


class ToolDefinitionError(ValueError):
    """A fault in one tool's settings, found while its whole connection is validated."""

    def __init__(self, tool: str, cause: str) -> None:
        super().__init__(cause)
        self.tool = tool
