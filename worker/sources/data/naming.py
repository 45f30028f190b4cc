"""The path of each of several selected values, such as `checks[name=cache].status`."""

from collections.abc import Iterator

from shared.changes import Change
from shared.text import shorten
from worker.sources.data.keys import guess_id_field, keyed_element_path
from worker.sources.data.parsing import JsonValue
from worker.sources.data.paths import PathSteps, get_field
from worker.sources.data.showing import MAX_VALUE_LENGTH, element_path, field_path, unquoted_text


def selected_paths(value: JsonValue, steps: PathSteps, path: str = "") -> Iterator[str]:
    """In the order in which `selected` lists the values. Only plain values, and only of elements with an id."""
    if not steps:
        if not isinstance(value, dict | list):
            yield path
    elif isinstance(value, dict):
        for key in sorted(value) if steps[0] is None else value.keys() & {steps[0]}:
            yield from selected_paths(value[key], steps[1:], field_path(path, key))
    elif isinstance(value, list) and steps[0] is None and (field := guess_id_field(path, [value])):
        for element in value:
            yield from selected_paths(element, steps[1:], keyed_element_path(path, field, element))
    elif isinstance(value, list) and steps[0] and (element := get_field(value, f"[{steps[0]}]")) is not None:
        yield from selected_paths(element, steps[1:], element_path(path, steps[0]))


def flatten_fields(value: JsonValue, path: str = "") -> Iterator[tuple[str, str]]:
    """The paths and texts of an object's plain values, without those in lists."""
    if isinstance(value, dict):
        for key, child in value.items():
            yield from flatten_fields(child, field_path(path, key))
    elif not isinstance(value, list):
        yield path, unquoted_text(value)


def diff_by_path(old: dict[str, str], new: dict[str, str]) -> list[Change]:
    return [
        Change(
            kind="appeared" if path not in old else "edited" if path in new else "gone",
            title=path,
            old=shorten(old.get(path, ""), MAX_VALUE_LENGTH),
            new=shorten(new.get(path, ""), MAX_VALUE_LENGTH),
        )
        for path in new | old
        if old.get(path) != new.get(path)
    ]
