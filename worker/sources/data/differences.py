"""What differs between two JSON values, field by field."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from shared.changes import Change
from shared.text import shorten
from worker.sources.data.keys import element_key, guess_id_field, has_field, hash_label, keyed_element_path
from worker.sources.data.pairing import ElementMatcher
from worker.sources.data.parsing import JsonNumber, JsonValue, dump_canonical
from worker.sources.data.showing import (
    MAX_PATH_LENGTH,
    MAX_VALUE_LENGTH,
    element_path,
    field_path,
    format_value,
    full_text_if_cut,
)
from worker.sources.merging import ChangeCollector, ChangeKind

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
        self.collector, self._by = ChangeCollector(), by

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
        item, title = place.item, place.item_title
        self.collector.add(
            kind, place.title, old, new, item=item, item_title=title, noise=place.noise, whole=whole, **more
        )


def _format_quickly(value: JsonValue) -> str:
    return value.decode() if type(value) is JsonNumber and len(value) < MAX_VALUE_LENGTH else format_value(value)


def _trim_to_first_difference(one: str, other: str) -> tuple[str, str]:
    alike = next((index for index, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), 0)
    if alike > 200:
        one, other = f"…{one[alike - 60 :]}", f"…{other[alike - 60 :]}"
    return shorten(one, MAX_VALUE_LENGTH), shorten(other, MAX_VALUE_LENGTH)
