"""Whether a JSON document still has a value that a change brought, where no id says which element it is.

The path of each of several selected values, such as `checks[name=cache].status`.

`new only`: the elements that were never seen before.

What differs between two JSON values, field by field.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from shared.reading.changes import MAX_ITEMS, Change
from shared.text import shorten
from worker.sources.collector import ChangeCollector, ChangeKind
from worker.sources.json.display import (
    MAX_PATH_LENGTH,
    MAX_VALUE_LENGTH,
    element_path,
    field_path,
    format_value,
    full_text_if_cut,
    unquoted_text,
)
from worker.sources.json.elements import (
    ElementMatcher,
    element_key,
    find_lists,
    guess_id_field,
    has_field,
    hash_label,
    keyed_element_path,
)
from worker.sources.json.parsing import JsonNumber, JsonValue, dump_canonical
from worker.sources.json.paths import PathSteps, get_field

_MERGE_BATCH_SIZE = 200  # elements of a list that are merged in one step


@dataclass(frozen=True, slots=True)
class _Location:
    title: str  # orders[id=7].state
    path: str  # orders[*].state
    noise: str = ""  # the path, where it ends in a field below the selection
    item: str = ""
    item_title: str = ""  # orders[id=7]

    def field(self, key: str) -> "_Location":
        path = field_path(self.path, key)
        return _Location(
            field_path(self.title, key), path, path if len(path) < MAX_PATH_LENGTH else "", self.item, self.item_title
        )

    def element(self, element: JsonValue, index: int, field: str | None) -> "_Location":
        path = element_path(self.path, "*")
        if field and element_key(element, field) is not None:
            title = keyed_element_path(self.title, field, element)
            return _Location(title, path, item=self.item or hash_label(title), item_title=self.item_title or title)
        if isinstance(element, dict | list):
            return _Location(element_path(self.title, index), path, item=self.item, item_title=self.item_title)
        return self


def diff_values(old: JsonValue, new: JsonValue, path: str, by: str | None) -> list[Change]:
    walk = _ValueDiff(by)
    if old != new:
        walk.compare(old, new, _Location(path, path))
    return walk.collector.finish()


class _ValueDiff:
    def __init__(self, by: str | None) -> None:
        self.collector = ChangeCollector()
        self._by = by

    def compare(self, old: JsonValue, new: JsonValue, place: _Location) -> None:
        """The two must differ."""
        if isinstance(old, dict) and isinstance(new, dict):
            for key in sorted(old.keys() | new.keys()):
                if key not in old:
                    self._add_appeared(place.field(key), new[key])
                elif key not in new:
                    self._add_change("gone", place.field(key), old=format_value(old[key]))
                elif old[key] != new[key]:
                    self.compare(old[key], new[key], place.field(key))
        elif isinstance(old, list) and isinstance(new, list):
            self._compare_lists(old, new, place)
        elif (before := _format_quickly(old)) != (after := _format_quickly(new)):
            self._add_change("edited", place, before, after, full_text_if_cut(new, after))
        else:
            self._add_edit_as_json(place, old, new, full_text_if_cut(new, after))

    def _compare_lists(self, old: list[JsonValue], new: list[JsonValue], place: _Location) -> None:
        keyed = self._by and (has_field(new, self._by) or has_field(old, self._by))
        field = self._by if keyed else guess_id_field(place.path, [new, old])
        if field is None and len(old) == len(new) == 1:
            self.compare(old[0], new[0], place.element(new[0], 0, None))
            return
        pairing = ElementMatcher(old, new, field)
        for done, index in enumerate(pairing.appeared):
            if self._should_merge(field, done):
                self._merge("appeared", place, old, (), new, pairing.appeared[done:])
                break
            self._add_appeared(place.element(new[index], index, field), new[index])
        before, after = pairing.paired
        for done, (was, index) in enumerate(zip(before, after, strict=True)):
            if self._should_merge(field, done):
                self._merge("edited", place, old, before[done:], new, after[done:])
                break
            if old[was] != new[index]:
                self.compare(old[was], new[index], place.element(new[index], index, field))
        for done, index in enumerate(pairing.gone):
            if self._should_merge(field, done):
                self._merge("gone", place, old, pairing.gone[done:], new, ())
                break
            self._add_change("gone", place.element(old[index], index, field), old=format_value(old[index]))
        if not (field or pairing.appeared or before or pairing.gone):
            self._add_edit_as_json(replace(place, title=f"{place.title} (order)".strip()), old, new)

    def _should_merge(self, field: str | None, done: int) -> bool:
        """Whether to take the rest of a long list without ids in bulk, and not element by element."""
        return field is None and done >= _MERGE_BATCH_SIZE and self.collector.is_merging

    def _merge(
        self,
        kind: ChangeKind,
        place: _Location,
        old: list[JsonValue],
        went: Sequence[int],
        new: list[JsonValue],
        came: Sequence[int],
    ) -> None:
        for start in range(0, max(len(went), len(came)), _MERGE_BATCH_SIZE):
            before = [old[index] for index in went[start : start + _MERGE_BATCH_SIZE]]
            after = [new[index] for index in came[start : start + _MERGE_BATCH_SIZE]]
            number = max(len(before), len(after))
            self.collector.add_many(
                kind, place.title, dump_canonical(before)[1:-1], dump_canonical(after)[1:-1], number
            )

    def _add_appeared(self, place: _Location, value: JsonValue) -> None:
        text = format_value(value)
        self._add_change("appeared", place, new=text, whole=full_text_if_cut(value, text))

    def _add_edit_as_json(self, place: _Location, old: JsonValue, new: JsonValue, whole: str = "") -> None:
        """As JSON, in which "1" is not 1."""
        texts = dump_canonical(old), dump_canonical(new)
        parts = _trim_to_first_difference(*texts)
        self._add_change("edited", place, *parts, whole=whole, uncut=None if parts == texts else texts)

    def _add_change(
        self, kind: ChangeKind, place: _Location, old: str = "", new: str = "", whole: str = "", **more: object
    ) -> None:
        item = place.item
        title = place.item_title
        self.collector.add(
            kind, place.title, old, new, item=item, item_title=title, noise=place.noise, whole=whole, **more
        )


def _format_quickly(value: JsonValue) -> str:
    return value.decode() if type(value) is JsonNumber and len(value) < MAX_VALUE_LENGTH else format_value(value)


def _trim_to_first_difference(one: str, other: str) -> tuple[str, str]:
    alike = next((index for index, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), 0)
    if alike > 200:
        one = f"…{one[alike - 60 :]}"
        other = f"…{other[alike - 60 :]}"
    return shorten(one, MAX_VALUE_LENGTH), shorten(other, MAX_VALUE_LENGTH)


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
    old_lists = find_lists(old, path, by)
    new_lists = find_lists(new, path, by)
    for place in {**old_lists, **new_lists}:
        were = old_lists.get(place, [])
        are = new_lists.get(place, [])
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


_INDEX = re.compile(r"\[\d+\]")


def is_value_still_present(change: Change, value: JsonValue, path: str) -> bool:
    """At any index, since elements move when others come and go."""
    if change.title.endswith("(order)") or change.new.startswith("…"):  # these do not spell out a value
        return True
    wanted = _INDEX.sub("", change.title)

    def has(value: JsonValue, path: str) -> bool:
        if path == wanted and change.new in (format_value(value), dump_canonical(value)):
            return True
        if not wanted.startswith(path):
            return False
        if isinstance(value, dict):
            return any(has(child, _INDEX.sub("", field_path(path, key))) for key, child in value.items())
        return isinstance(value, list) and any(has(element, path) for element in value)

    return has(value, _INDEX.sub("", path))
