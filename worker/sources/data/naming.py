"""The path of each of several selected values, such as `checks[name=cache].status`."""

from collections.abc import Iterator

from shared.changes import Change
from shared.text import shorten
from worker.sources.data.keys import evident_id, labelled
from worker.sources.data.parsing import Data
from worker.sources.data.paths import Steps, field_of
from worker.sources.data.showing import LONGEST_VALUE, bare, below, within


def paths_reached(value: Data, steps: Steps, path: str = "") -> Iterator[str]:
    """In the order in which `selected` lists the values. Only plain values, and only of elements with an id."""
    if not steps:
        if not isinstance(value, dict | list):
            yield path
    elif isinstance(value, dict):
        for key in sorted(value) if steps[0] is None else value.keys() & {steps[0]}:
            yield from paths_reached(value[key], steps[1:], below(path, key))
    elif isinstance(value, list) and steps[0] is None and (field := evident_id(path, [value])):
        for element in value:
            yield from paths_reached(element, steps[1:], labelled(path, field, element))
    elif isinstance(value, list) and steps[0] and (element := field_of(value, f"[{steps[0]}]")) is not None:
        yield from paths_reached(element, steps[1:], within(path, steps[0]))


def fields_of(value: Data, path: str = "") -> Iterator[tuple[str, str]]:
    """The paths and texts of an object's plain values, without those in lists."""
    if isinstance(value, dict):
        for key, child in value.items():
            yield from fields_of(child, below(path, key))
    elif not isinstance(value, list):
        yield path, bare(value)


def changes_by_path(old: dict[str, str], new: dict[str, str]) -> list[Change]:
    return [
        Change(
            kind="appeared" if path not in old else "edited" if path in new else "gone",
            title=path,
            old=shorten(old.get(path, ""), LONGEST_VALUE),
            new=shorten(new.get(path, ""), LONGEST_VALUE),
        )
        for path in new | old
        if old.get(path) != new.get(path)
    ]
