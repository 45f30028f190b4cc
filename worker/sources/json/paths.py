"""Parse and follow paths into JSON, in the syntaxes of JavaScript, jq, JSONPath and JSON Pointer."""

import json
import re
from functools import lru_cache
from typing import TypeAlias

from shared.reading.errors import SourceError, SourceMissingError
from shared.text import pluralise
from worker.sources.json.display import describe_available_keys, element_path, field_path
from worker.sources.json.parsing import JsonValue

PathStep: TypeAlias = str | None  # a key or an index; None is a wildcard
PathSteps: TypeAlias = tuple[PathStep, ...]

_STEP = re.compile(
    r"""\.?\[\s*(?:(?P<position>-?[0-9]+)|\*|"(?P<json>(?:[^"\\]|\\.)*)"|['‘“„](?P<quoted>.*?)['’”“]|)\s*\]"""
    r"""|\."(?P<jq>[^"]*)"|\.(?P<key>[^.\[\]]+)"""
)
_INDEX = re.compile(r"-?[0-9]{1,9}")


@lru_cache(maxsize=4096)
def parse_path(path: str) -> PathSteps | None:
    """Return the steps of a path, or None if the text is not a path."""
    path = re.sub(r"^\$(?=[.\[]|$)", "", path.strip())
    if path in ("", "."):
        return ()
    if path.startswith("/"):
        return tuple(part.replace("~1", "/").replace("~0", "~") for part in path[1:].split("/"))
    path = path if path.startswith((".", "[")) else f".{path}"
    steps: list[PathStep] = []
    position = 0
    while match := _STEP.match(path, position):
        step = match[match.lastgroup] if match.lastgroup and match["key"] != "*" else None
        try:
            steps.append(json.loads(f'"{step}"') if match.lastgroup == "json" else step)
        except ValueError:
            return None
        position = match.end()
    return tuple(steps) if position == len(path) else None


def select_value(value: JsonValue, path: str) -> JsonValue:
    """Return the value at a path. A path with a wildcard returns a list of all its matches."""
    if isinstance(value, dict) and path in value:
        return value[path]
    steps = parse_path(path)
    if steps is None:
        raise SourceError(f"“{path}” is not a JSON path. Write one like data.items[0].price.", permanent=True)
    dead_ends: list[tuple[int, JsonValue]] = []
    if (matches := _follow_path(value, steps, 0, dead_ends)) is None:
        raise SourceMissingError(
            f"“{path}” is not in the JSON: {_explain_missing_path(steps, *max(dead_ends, key=lambda end: end[0]))}"
        )
    return matches if None in steps else matches[0]


def get_field(element: JsonValue, path: str) -> JsonValue:
    """Return the value at a path within an element, or None if there is none."""
    if not isinstance(element, dict | list):
        return None
    if isinstance(element, dict) and path in element:
        return element[path]
    matches = _follow_path(element, steps, 0, []) if (steps := parse_path(path)) else None
    return matches[0] if matches else None


def base_path(select: str) -> str:
    """Return the prefix for the paths of changes: `select` without its wildcards, whose matches form a single list."""
    steps = parse_path(select)
    return _format_path((select,) if steps is None else tuple(step for step in steps if step is not None))


def _format_path(steps: PathSteps) -> str:
    path = ""
    for step in steps:
        path = element_path(path, step or "*") if step is None or _INDEX.fullmatch(step) else field_path(path, step)
    return path


def _follow_path(
    value: JsonValue, steps: PathSteps, depth: int, dead_ends: list[tuple[int, JsonValue]]
) -> list[JsonValue] | None:
    """Return the values that the remaining steps reach, or None if the path does not exist.

    A wildcard over an empty list returns an empty list. Each place where the path fails is appended to `dead_ends`.
    """
    if depth == len(steps):
        return [value]
    step = steps[depth]
    if step is None and isinstance(value, dict | list):
        children = [value[key] for key in sorted(value)] if isinstance(value, dict) else value
        parts = [part for child in children if (part := _follow_path(child, steps, depth + 1, dead_ends)) is not None]
        return [match for part in parts for match in part] if parts or not children else None
    if isinstance(value, list) and step and _INDEX.fullmatch(step) and -len(value) <= int(step) < len(value):
        return _follow_path(value[int(step)], steps, depth + 1, dead_ends)
    if isinstance(value, dict):
        for end in range(depth + 1, len(steps) + 1):
            key = ".".join("*" if part is None else part for part in steps[depth:end])  # a key may have dots itself
            if key in value and (matches := _follow_path(value[key], steps, end, dead_ends)) is not None:
                return matches
    dead_ends.append((depth, value))
    return None


def _explain_missing_path(steps: PathSteps, depth: int, value: JsonValue) -> str:
    path = _format_path(steps[:depth])
    location = f"“{path}”" if path else "the top level"
    wanted = steps[depth] or "*"
    if isinstance(value, dict):
        return f"{location} has no “{wanted}”.{describe_available_keys(wanted, value)}"
    if isinstance(value, list):
        hint = "" if _INDEX.fullmatch(wanted) else f" Did you mean “{field_path(element_path(path, '*'), wanted)}”?"
        return f"{location} is a list of {pluralise(len(value), 'element')}.{hint}"
    return f"{location} is {'null' if value is None else 'a single value'}."
