"""Look up a field of a JSON value by its path, such as `labels[0].name`, as `where`, `show` and `${…}` do."""

import json
import re
from collections.abc import Iterator
from functools import lru_cache

from pydantic import JsonValue

# Objects in which GraphQL, Jira, JSON:API, GeoJSON and Kubernetes keep an item's own fields. A path may leave them out.
WRAPPERS = ("node", "fields", "attributes", "properties", "metadata")

_STEP = re.compile(r"""\[\s*(?:"([^"]*)"|'([^']*)'|([^\]]*?))\s*\]|([^.\[\]]+)""")
_INDEX = re.compile(r"-?[0-9]{1,9}")
_CONNECTION_KEYS = {"edges", "pageInfo", "totalCount", "__typename"}
_WILDCARDS = ("*", "")
_SAMPLE_NUMBER = re.compile(r"[-+]?(?:[0-9.]+(?:e[-+]?[0-9]+)?|Inf)|NaN")


def find_values(value: JsonValue, path: str) -> list[JsonValue]:
    """Return every value at the path. A key that follows a list is looked up in each of its elements."""
    if isinstance(value, dict) and path in value:
        return [value[path]]
    return list(_follow(value, _steps_of(path)))


def has_field(value: JsonValue, path: str) -> bool:
    """Return whether the path exists, or may: `assignee.name` is not mistyped just because `assignee` is null."""
    if find_values(value, path):
        return True
    steps = _steps_of(path)
    return any(unwrap(found) in (None, []) for end in range(1, len(steps)) for found in _follow(value, steps[:end]))


def get_value(value: JsonValue, path: str) -> JsonValue:
    """Return the value at the path: None if there is none, and a list if there are several."""
    values = find_values(value, path)
    return values if len(values) > 1 else next(iter(values), None)


def name_of(value: JsonValue) -> str:
    """Return the name of an object such as a label, a user or a priority, or else an empty text."""
    if not isinstance(value, dict):
        return ""
    names = map(value.get, ("name", "displayName", "display_name", "login", "title"))
    return next((name for name in names if name and isinstance(name, str)), "")


def unwrap(value: JsonValue) -> JsonValue:
    """Return the number of a Prometheus sample, such as `[1798000000.5, "0.93"]`, or the nodes of a GraphQL connection.

    Other values stay the same.
    """
    match value:
        case [int() | float() as time, str() as number] if 1e9 < time < 1e10 and _SAMPLE_NUMBER.fullmatch(number):
            return number
        case {"nodes": list() as nodes, **rest} if rest.keys() <= _CONNECTION_KEYS:
            return nodes
        case {"edges": list() as edges, **rest} if rest.keys() <= _CONNECTION_KEYS:
            return [edge.get("node", edge) if isinstance(edge, dict) else edge for edge in edges]
    return value


def as_text(value: JsonValue) -> str:
    """Write a value as people read it: a text without quotation marks, and a list of plain values with commas."""
    if value is None:
        return ""
    if isinstance(value, str):
        return value
    if isinstance(value, list) and not any(isinstance(element, dict | list) for element in value):
        return ", ".join(map(as_text, value))
    return json.dumps(value, ensure_ascii=False)


@lru_cache(maxsize=1024)
def _steps_of(path: str) -> tuple[str, ...]:
    path = re.sub(r"^\$(?=[.\[]|$)", "", path.strip())
    return tuple(match[match.lastindex or 0] for match in _STEP.finditer(path))


def _follow(value: JsonValue, steps: tuple[str, ...]) -> Iterator[JsonValue]:
    if not steps:
        yield value
    elif isinstance(value, list) and _INDEX.fullmatch(steps[0]):
        if -len(value) <= int(steps[0]) < len(value):
            yield from _follow(value[int(steps[0])], steps[1:])
    elif isinstance(value, list):
        for element in value:
            yield from _follow(element, steps[1:] if steps[0] in _WILDCARDS else steps)
    elif isinstance(value, dict) and steps[0] in _WILDCARDS:
        for child in value.values():
            yield from _follow(child, steps[1:])
    elif isinstance(value, dict):
        for length in range(1, len(steps) + 1):  # a key may itself contain dots, as in app.kubernetes.io/name
            if (key := _find_key(value, ".".join(steps[:length]))) is not None:
                yield from _follow(value[key], steps[length:])
                return
        for wrapper in WRAPPERS:
            if isinstance(inner := value.get(wrapper), dict):
                yield from _follow(inner, steps)
        if (nodes := unwrap(value)) is not value:
            yield from _follow(nodes, steps)


def _find_key(record: dict[str, JsonValue], name: str) -> str | None:
    """Return the key that `name` refers to. Unless one is spelled exactly so, `due date` also finds `dueDate`."""
    if name in record:
        return name
    folded = fold_name(name)
    return next((key for key in record if fold_name(key) == folded), None)


@lru_cache(maxsize=4096)
def fold_name(name: str) -> str:
    return re.sub(r"[\s_@-]", "", name).casefold()
