"""`new only`: the elements that were never seen before."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from shared.changes import Change
from worker.sources.base import MAX_ITEMS
from worker.sources.data.keys import element_key, find_lists, guess_id_field, hash_label, keyed_element_path
from worker.sources.data.parsing import JsonValue, dump_canonical
from worker.sources.data.showing import field_path, format_value, full_text_if_cut
from worker.sources.merging import ChangeCollector


class _Member(NamedTuple):
    title: str
    value: JsonValue
    item: str = ""


def diff_new_only(
    old: JsonValue, new: JsonValue, gone: list[str], path: str, by: str | None
) -> tuple[list[Change], list[str]]:
    """The changes, and the marks of what is no longer there, the latest to leave last."""
    before: dict[str, _Member] = {}
    now: dict[str, _Member] = {}
    old_lists, new_lists = find_lists(old, path, by), find_lists(new, path, by)
    for place in {**old_lists, **new_lists}:
        were, are = old_lists.get(place, []), new_lists.get(place, [])
        field = by or guess_id_field(place, [are, were], strict=True)
        before.update(_list_members(were, place, field, []))
        now.update(_list_members(are, place, field, were))
    if by is None:
        before.update(_object_members(old, path, listless=True))
        now.update(_object_members(new, path, listless=not old_lists and not new_lists))
    known = {*before, *gone}
    fresh = [member for mark, member in now.items() if mark not in known]
    entries = {member.title for member in fresh} - new_lists.keys()
    found = ChangeCollector()
    for member in fresh:
        if not any(member.title[:end] in entries for end, char in enumerate(member.title) if char in ".["):
            text = format_value(member.value)
            found.add("appeared", member.title, "", text, item=member.item, whole=full_text_if_cut(member.value, text))
    return found.finish(), [mark for mark in dict.fromkeys([*gone, *before]) if mark not in now][-MAX_ITEMS:]


def _appeared_change(member: _Member) -> Change:
    text = format_value(member.value)
    return Change(
        kind="appeared", new=text, whole=full_text_if_cut(member.value, text), title=member.title, item=member.item
    )


def all_members_as_changes(value: JsonValue, path: str, by: str | None) -> list[Change]:
    """Everything that could have been told as new."""
    lists = find_lists(value, path, by)
    found = [
        member
        for place, elements in lists.items()
        for _, member in _list_members(elements, place, by or guess_id_field(place, [elements], strict=True), [])
    ]
    if by is None:
        found += [member for _, member in _object_members(value, path, listless=not lists)]
    return [_appeared_change(member) for member in found]


def _list_members(
    elements: list[JsonValue], path: str, field: str | None, earlier: list[JsonValue]
) -> Iterator[tuple[str, _Member]]:
    """Of several elements with one key, the new one is the one that was not there before."""
    keys = Counter(element_key(element, field) for element in elements)
    if any(times > 1 for key, times in keys.items() if key is not None):
        unchanged = set(map(dump_canonical, earlier))
        elements = sorted(elements, key=lambda element: dump_canonical(element) not in unchanged)
    keys.clear()
    for element in elements:
        if field and (key := element_key(element, field)) is not None:
            keys[key] += 1
            title = keyed_element_path(path, field, element)
            yield hash_label(f"{path} {key!r} {keys[key]}"), _Member(title, element, hash_label(title))
        else:
            yield hash_label(f"{path} {dump_canonical(element)}"), _Member(path, element)


def _object_members(value: JsonValue, path: str, *, listless: bool) -> Iterator[tuple[str, _Member]]:
    """An object can be a collection too, as of versions by their numbers. A single value is its own element."""
    if isinstance(value, dict):
        for key, child in value.items():
            if listless or (child and isinstance(child, dict)):
                yield hash_label(f"key {key!r}"), _Member(field_path(path, key), child)
    elif value is not None and not isinstance(value, list):
        yield hash_label(f"value {dump_canonical(value)}"), _Member(path, value)
