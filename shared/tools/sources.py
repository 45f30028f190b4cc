"""How a read tool is stored as a watch's source: `tool:tracker/tickets(project="OPS")`, with its values in JSON."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from pydantic import JsonValue

from shared.errors import UserError
from shared.text import shorten
from shared.values import canonical_json
from shared.watches import TOOL_SCHEME

_SOURCE = re.compile(rf"{TOOL_SCHEME}([\w.-]+)/([\w.-]+)(?:\((.+)\))?", re.ASCII | re.DOTALL)
_ARGUMENT_NAME = re.compile(r"([^\s=]+)=")


@dataclass(frozen=True)
class ToolSource:
    connection: str
    tool: str
    arguments: Mapping[str, JsonValue] = field(default_factory=dict)

    @property
    def title(self) -> str:
        return f"{self.connection}/{self.tool}"

    def __str__(self) -> str:
        return f"{TOOL_SCHEME}{self.title}{format_arguments(self.arguments)}"


def format_arguments(arguments: Mapping[str, JsonValue]) -> str:
    pairs = [f"{name}={json.dumps(arguments[name], ensure_ascii=False)}" for name in sorted(arguments)]
    return f"({', '.join(pairs)})" if pairs else ""


def parse_tool_source(source: str) -> ToolSource:
    """Parse the stored form. The bot's grammar reads the many ways in which people type it."""
    try:
        if not (match := _SOURCE.fullmatch(source)):
            raise ValueError
        return ToolSource(match[1], match[2], _parse_arguments(match[3] or ""))
    except (ValueError, RecursionError):
        raise UserError(f"“{shorten(source, 80)}” is not a tool. Write `tool:CONNECTION/TOOL(NAME=VALUE)`.") from None


def _parse_arguments(text: str) -> dict[str, JsonValue]:
    arguments = {}
    while text:
        if not (name := _ARGUMENT_NAME.match(text)):
            raise ValueError
        arguments[name[1]], end = json.JSONDecoder().raw_decode(text, name.end())
        text = text[end:].removeprefix(", ")
    canonical_json(arguments)  # refuses NaN and lone surrogates
    return arguments
