"""`new only`: the elements that were never seen before."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from shared.changes import Change
from worker.sources.base import MOST_ITEMS
from worker.sources.data.keys import evident_id, key_of, labelled, lists_in, thread_of
from worker.sources.data.parsing import Data, stored
from worker.sources.data.showing import below, shown, whole_text
from worker.sources.merging import Collector


class _Member(NamedTuple):
    title: str
    value: Data
    item: str = ""


def novelties(old: Data, new: Data, gone: list[str], path: str, by: str | None) -> tuple[list[Change], list[str]]:
    """The changes, and the marks of what is no longer there, the latest to leave last."""
    before: dict[str, _Member] = {}
    now: dict[str, _Member] = {}
    old_lists, new_lists = lists_in(old, path, by), lists_in(new, path, by)
    for place in {**old_lists, **new_lists}:
        were, are = old_lists.get(place, []), new_lists.get(place, [])
        field = by or evident_id(place, [are, were], certain=True)
        before.update(_elements(were, place, field, []))
        now.update(_elements(are, place, field, were))
    if by is None:
        before.update(_entries(old, path, listless=True))
        now.update(_entries(new, path, listless=not old_lists and not new_lists))
    known = {*before, *gone}
    fresh = [member for mark, member in now.items() if mark not in known]
    entries = {member.title for member in fresh} - new_lists.keys()
    found = Collector()
    for member in fresh:
        if not any(member.title[:end] in entries for end, char in enumerate(member.title) if char in ".["):
            text = shown(member.value)
            found.add("appeared", member.title, "", text, item=member.item, whole=whole_text(member.value, text))
    return found.changes(), [mark for mark in dict.fromkeys([*gone, *before]) if mark not in now][-MOST_ITEMS:]


def _appeared(member: _Member) -> Change:
    text = shown(member.value)
    return Change(kind="appeared", new=text, whole=whole_text(member.value, text), title=member.title, item=member.item)


def members(value: Data, path: str, by: str | None) -> list[Change]:
    """Everything that could have been told as new."""
    lists = lists_in(value, path, by)
    found = [
        member
        for place, elements in lists.items()
        for _, member in _elements(elements, place, by or evident_id(place, [elements], certain=True), [])
    ]
    if by is None:
        found += [member for _, member in _entries(value, path, listless=not lists)]
    return [_appeared(member) for member in found]


def _elements(elements: list[Data], path: str, field: str | None, earlier: list[Data]) -> Iterator[tuple[str, _Member]]:
    """Of several elements with one key, the new one is the one that was not there before."""
    keys = Counter(key_of(element, field) for element in elements)
    if any(times > 1 for key, times in keys.items() if key is not None):
        unchanged = set(map(stored, earlier))
        elements = sorted(elements, key=lambda element: stored(element) not in unchanged)
    keys.clear()
    for element in elements:
        if field and (key := key_of(element, field)) is not None:
            keys[key] += 1
            title = labelled(path, field, element)
            yield thread_of(f"{path} {key!r} {keys[key]}"), _Member(title, element, thread_of(title))
        else:
            yield thread_of(f"{path} {stored(element)}"), _Member(path, element)


def _entries(value: Data, path: str, *, listless: bool) -> Iterator[tuple[str, _Member]]:
    """An object can be a collection too, as of versions by their numbers. A single value is its own element."""
    if isinstance(value, dict):
        for key, child in value.items():
            if listless or (child and isinstance(child, dict)):
                yield thread_of(f"key {key!r}"), _Member(below(path, key), child)
    elif value is not None and not isinstance(value, list):
        yield thread_of(f"value {stored(value)}"), _Member(path, value)
