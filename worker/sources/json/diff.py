"""Find the differences between two JSON values.

`diff_values` compares field by field, `diff_new_only` finds the elements that were never seen before, and
`diff_by_path` compares values that a wildcard selected.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

from shared.reading.changes import MAX_ITEMS, Change, NoiseKind, as_noise
from shared.reading.clock import Clock
from shared.reading.matching import normalize_unicode
from shared.text import shorten
from worker.sources.base import MAX_IGNORED_CHANGES
from worker.sources.collector import ChangeCollector, ChangeKind
from worker.sources.json.display import (
    MAX_PATH_LENGTH,
    MAX_VALUE_LENGTH,
    element_path,
    field_path,
    format_value,
    full_text_if_cut,
    is_number_list,
    leaf_values,
    unquoted_text,
)
from worker.sources.json.elements import (
    ElementMatcher,
    element_key,
    find_lists,
    guess_id_field,
    guess_likely_id_field,
    has_field,
    hash_label,
    is_replaced,
    keyed_element_path,
    lasting_content,
)
from worker.sources.json.envelopes import is_request_detail
from worker.sources.json.parsing import JsonNumber, JsonValue, dump_canonical
from worker.sources.json.paths import PathSteps, get_field
from worker.sources.json.times import is_time_noise_field

_MERGE_BATCH_SIZE = 200  # list elements that are merged in one step

_INDEX = re.compile(r"\[\d+\]")
_SHAPE_KEY = re.compile(r"(?:coord\w*|polygons?|polyline|rings|paths|bbox)$", re.I)


@dataclass(frozen=True, slots=True)
class _Location:
    """Where a value is in the document. The comments show the fields for one example."""

    title: str  # orders[id=7].state
    path: str  # orders[*].state
    noise: str = ""  # the suggested ignore rule: the path, if it ends in a field below the selection
    item: str = ""  # the id of the outermost keyed element around the value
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


def diff_values(
    old: JsonValue, new: JsonValue, path: str, by: str | None, clock: Clock | None
) -> tuple[list[Change], list[Change]]:
    """Return the changes, and some of the edits that were held back as noise."""
    diff = _ValueDiff(by, clock)
    if old != new:
        diff.compare(old, new, _Location(path, path))
    changes = diff.collector.finish()
    if diff.noise and len(list(islice(leaf_values(new), len(diff.noise) + 1))) <= len(diff.noise):
        # There is nothing else, so this is what is watched.
        return changes + [edit.model_copy(update={"ignored_by": None, "noise_kind": None}) for edit in diff.noise], []
    return changes, diff.noise


class _ValueDiff:
    def __init__(self, by: str | None, clock: Clock | None) -> None:
        self.collector = ChangeCollector()
        self.noise: list[Change] = []
        self._by = by
        self._clock = clock

    def compare(self, old: JsonValue, new: JsonValue, location: _Location) -> None:
        """Collect the changes between two values that are known to differ."""
        if isinstance(old, dict) and isinstance(new, dict):
            for key in sorted(old.keys() | new.keys()):
                if key not in old:
                    self._add_appeared(location.field(key), new[key])
                elif key not in new:
                    self._add_change("gone", location.field(key), old=format_value(old[key]))
                elif old[key] != new[key] and not self._hold_back(old[key], new[key], location, key):
                    self.compare(old[key], new[key], location.field(key))
        elif isinstance(old, list) and isinstance(new, list):
            self._compare_lists(old, new, location)
        elif isinstance(old, str) and isinstance(new, str) and _differ_only_in_composition(old, new):
            return
        elif (before := _format_quickly(old)) != (after := _format_quickly(new)):
            self._add_change("edited", location, before, after, full_text_if_cut(new, after))
        else:
            self._add_edit_as_json(location, old, new, full_text_if_cut(new, after))

    def _hold_back(self, old: JsonValue, new: JsonValue, parent: _Location, key: str) -> bool:
        """Record the edit of a field as noise, if that is what it is."""
        kind: NoiseKind
        if not parent.item and is_request_detail(parent.path, key, new):
            kind = "request"
        elif is_time_noise_field(key, old, new, self._clock):
            kind = "time"
        else:
            return False
        if len(self.noise) < MAX_IGNORED_CHANGES:
            self._add_noise(kind, parent.field(key).title, format_value(old), format_value(new))
        return True

    def _can_skip(self, old: JsonValue, new: JsonValue) -> bool:
        """Return whether two records differ only in times, once enough of those are recorded. It saves naming them."""
        if len(self.noise) < MAX_IGNORED_CHANGES or not isinstance(old, dict) or not isinstance(new, dict):
            return False
        return old.keys() == new.keys() and all(
            is_time_noise_field(key, old[key], new[key], self._clock) for key in old if old[key] != new[key]
        )

    def _add_noise(self, kind: NoiseKind, title: str, old: str, new: str) -> None:
        if len(self.noise) < MAX_IGNORED_CHANGES:
            self.noise.append(as_noise(Change(kind="edited", title=title, old=old, new=new), kind))

    def _compare_lists(self, old: list[JsonValue], new: list[JsonValue], location: _Location) -> None:
        if is_number_list(old) and is_number_list(new) and _SHAPE_KEY.search(location.path):  # one change, not hundreds
            self._add_edit_as_json(location, old, new)
            return
        keyed = self._by and (has_field(new, self._by) or has_field(old, self._by))
        field = self._by if keyed else guess_id_field(location.path, [new, old])
        if field is None and len(old) == len(new) == 1 and not is_replaced(old[0], new[0]):
            self.compare(old[0], new[0], location.element(new[0], 0, None))
            return
        matcher = ElementMatcher(old, new, field)
        for done, index in enumerate(matcher.appeared):
            if self._should_merge(field, done):
                self._merge("appeared", location, old, (), new, matcher.appeared[done:])
                break
            self._add_appeared(location.element(new[index], index, field), new[index])
        before, after = matcher.paired
        for done, (old_index, index) in enumerate(zip(before, after, strict=True)):
            if self._should_merge(field, done):
                self._merge("edited", location, old, before[done:], new, after[done:])
                break
            if old[old_index] != new[index] and not self._can_skip(old[old_index], new[index]):
                self.compare(old[old_index], new[index], location.element(new[index], index, field))
        for done, index in enumerate(matcher.gone):
            if self._should_merge(field, done):
                self._merge("gone", location, old, matcher.gone[done:], new, ())
                break
            self._add_change("gone", location.element(old[index], index, field), old=format_value(old[index]))
        if not (field or matcher.appeared or before or matcher.gone):
            title = f"{location.title} (order)".strip()
            if isinstance(new[0], dict):  # records with a key may come in any order too
                self._add_noise("formatting", title, *_trim_to_first_difference(*map(dump_canonical, (old, new))))
            else:
                self._add_edit_as_json(replace(location, title=title), old, new)

    def _should_merge(self, field: str | None, done: int) -> bool:
        """Return whether to merge the rest of a long list without ids in bulk, instead of element by element."""
        return field is None and done >= _MERGE_BATCH_SIZE and self.collector.is_merging

    def _merge(
        self,
        kind: ChangeKind,
        location: _Location,
        old: list[JsonValue],
        old_indexes: Sequence[int],
        new: list[JsonValue],
        new_indexes: Sequence[int],
    ) -> None:
        for start in range(0, max(len(old_indexes), len(new_indexes)), _MERGE_BATCH_SIZE):
            before = [old[index] for index in old_indexes[start : start + _MERGE_BATCH_SIZE]]
            after = [new[index] for index in new_indexes[start : start + _MERGE_BATCH_SIZE]]
            count = max(len(before), len(after))
            self.collector.add_many(
                kind, location.title, dump_canonical(before)[1:-1], dump_canonical(after)[1:-1], count
            )

    def _add_appeared(self, location: _Location, value: JsonValue) -> None:
        text = format_value(value)
        self._add_change("appeared", location, new=text, whole=full_text_if_cut(value, text))

    def _add_edit_as_json(self, location: _Location, old: JsonValue, new: JsonValue, whole: str = "") -> None:
        """Add an edit with both values written as JSON, which distinguishes "1" from 1."""
        texts = dump_canonical(old), dump_canonical(new)
        parts = _trim_to_first_difference(*texts)
        self._add_change("edited", location, *parts, whole=whole, uncut=None if parts == texts else texts)

    def _add_change(
        self, kind: ChangeKind, location: _Location, old: str = "", new: str = "", whole: str = "", **fields: object
    ) -> None:
        item = location.item
        title = location.item_title
        self.collector.add(
            kind, location.title, old, new, item=item, item_title=title, noise=location.noise, whole=whole, **fields
        )


def _format_quickly(value: JsonValue) -> str:
    return value.decode() if type(value) is JsonNumber and len(value) < MAX_VALUE_LENGTH else format_value(value)


def _trim_to_first_difference(old: str, new: str) -> tuple[str, str]:
    common_length = next((index for index, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), 0)
    if common_length > 200:
        old = f"…{old[common_length - 60 :]}"
        new = f"…{new[common_length - 60 :]}"
    return shorten(old, MAX_VALUE_LENGTH), shorten(new, MAX_VALUE_LENGTH)


class _Member(NamedTuple):
    """A list element or object field that `new only` can report as new."""

    title: str
    value: JsonValue
    item: str = ""


def diff_new_only(
    old: JsonValue, new: JsonValue, gone: list[str], path: str, by: str | None
) -> tuple[list[Change], list[str]]:
    """Return the members that were never seen, and the hashes of those that are gone, oldest departure first."""
    before: dict[str, _Member] = {}
    after: dict[str, _Member] = {}
    updated: set[str] = set()
    old_lists = find_lists(old, path, by)
    new_lists = find_lists(new, path, by)
    for list_path in {**old_lists, **new_lists}:
        old_elements = old_lists.get(list_path, [])
        new_elements = new_lists.get(list_path, [])
        field = by or guess_id_field(list_path, [new_elements, old_elements], strict=True)
        old_members = dict(_list_members(old_elements, list_path, field, []))
        before.update(old_members)
        members = dict(_list_members(new_elements, list_path, field, old_elements))
        after.update(members)
        if field is None:
            updated |= _find_updated_members(old_members, members, list_path)
    if by is None:
        before.update(_object_members(old, path, include_all=True))
        after.update(_object_members(new, path, include_all=not old_lists and not new_lists))
    known = {*before, *gone, *updated}
    unseen = [member for member_hash, member in after.items() if member_hash not in known]
    unseen_titles = {member.title for member in unseen} - new_lists.keys()
    collector = ChangeCollector()
    for member in unseen:
        if not any(member.title[:end] in unseen_titles for end, char in enumerate(member.title) if char in ".["):
            text = format_value(member.value)
            collector.add(
                "appeared", member.title, "", text, item=member.item, whole=full_text_if_cut(member.value, text)
            )
    return collector.finish(), [
        member_hash for member_hash in dict.fromkeys([*gone, *before]) if member_hash not in after
    ][-MAX_ITEMS:]


def _find_updated_members(old: dict[str, _Member], new: dict[str, _Member], path: str) -> set[str]:
    """Return the hashes of the records without a certain id that are only a later version of one that went."""
    went = [member.value for member_hash, member in old.items() if member_hash not in new]
    came = {member_hash: member.value for member_hash, member in new.items() if member_hash not in old}
    if not went or not came:
        return set()
    field = guess_likely_id_field(path, [[member.value for member in side.values()] for side in (new, old)])
    earlier = {lasting_content(record, field): record for record in went}
    return {
        member_hash
        for member_hash, record in came.items()
        if (version := earlier.pop(lasting_content(record, field), None))
        and not (field and is_replaced(version, record))
    }


def _appeared_change(member: _Member) -> Change:
    text = format_value(member.value)
    return Change(
        kind="appeared", new=text, whole=full_text_if_cut(member.value, text), title=member.title, item=member.item
    )


def all_members_as_changes(value: JsonValue, path: str, by: str | None) -> list[Change]:
    """Return a change for every member that `new only` could have reported."""
    lists = find_lists(value, path, by)
    members = [
        member
        for list_path, elements in lists.items()
        for _, member in _list_members(
            elements, list_path, by or guess_id_field(list_path, [elements], strict=True), []
        )
    ]
    if by is None:
        members += [member for _, member in _object_members(value, path, include_all=not lists)]
    return [_appeared_change(member) for member in members]


def _list_members(
    elements: list[JsonValue], path: str, field: str | None, earlier: list[JsonValue]
) -> Iterator[tuple[str, _Member]]:
    """Yield the hash and member for each element. Of several with the same key, unchanged ones are numbered first."""
    keys = Counter(element_key(element, field) for element in elements)
    if any(count > 1 for key, count in keys.items() if key is not None):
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


def _object_members(value: JsonValue, path: str, *, include_all: bool) -> Iterator[tuple[str, _Member]]:
    """Yield the hash and member for each field of an object that is used as a collection, such as versions by number.

    Without `include_all`, only fields that hold an object count. A scalar is its own single member.
    """
    if isinstance(value, dict):
        for key, child in value.items():
            if include_all or (child and isinstance(child, dict)):
                yield hash_label(f"key {key!r}"), _Member(field_path(path, key), child)
    elif value is not None and not isinstance(value, list):
        yield hash_label(f"value {dump_canonical(value)}"), _Member(path, value)


def selected_paths(value: JsonValue, steps: PathSteps, path: str = "") -> Iterator[str]:
    """Yield the path of each selected value, such as `checks[name=cache].status`, in the order of `select_value`.

    Only scalars are included, and under a wildcard only list elements that have an id.
    """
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
    """Yield the path and text of each scalar in an object, except those inside lists."""
    if isinstance(value, dict):
        for key, child in value.items():
            yield from flatten_fields(child, field_path(path, key))
    elif not isinstance(value, list):
        yield path, unquoted_text(value)


def diff_by_path(old: dict[str, str], new: dict[str, str]) -> list[Change]:
    return [
        Change(
            kind=_change_kind(path in old, path in new),
            title=path,
            old=shorten(old.get(path, ""), MAX_VALUE_LENGTH),
            new=shorten(new.get(path, ""), MAX_VALUE_LENGTH),
        )
        for path in new | old
        if old.get(path) != new.get(path)
    ]


def _change_kind(in_old: bool, in_new: bool) -> ChangeKind:
    if not in_old:
        return "appeared"
    return "edited" if in_new else "gone"


def is_value_still_present(change: Change, value: JsonValue, path: str) -> bool:
    """Return whether a change's new value is still at its path. Indexes are ignored, because elements shift."""
    if change.title.endswith("(order)") or change.new.startswith("…"):  # these changes do not contain a whole value
        return True
    wanted = _INDEX.sub("", change.title)

    def contains(value: JsonValue, path: str) -> bool:
        if path == wanted and change.new in (format_value(value), dump_canonical(value)):
            return True
        if not wanted.startswith(path):
            return False
        if isinstance(value, dict):
            return any(contains(child, _INDEX.sub("", field_path(path, key))) for key, child in value.items())
        return isinstance(value, list) and any(contains(element, path) for element in value)

    return contains(value, _INDEX.sub("", path))


def _differ_only_in_composition(old: str, new: str) -> bool:
    """Return whether two texts are the same but for how Unicode encodes their accents."""
    return len(old) != len(new) and normalize_unicode("NFC", old) == normalize_unicode("NFC", new)
