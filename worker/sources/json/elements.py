"""Find a document's lists and their id fields, and pair old elements with new ones in linear time and little memory."""

import re
from array import array
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence, Set
from functools import cached_property, lru_cache
from itertools import compress, count
from operator import ne

from shared.reading.changes import MAX_ITEMS
from shared.reading.errors import SourceError
from shared.text import did_you_mean, shorten
from shared.values import hash_of
from worker.sources.json.display import describe_available_keys, element_path, field_path, leaf_values, unquoted_text
from worker.sources.json.parsing import JsonNumber, JsonValue, dump_canonical
from worker.sources.json.paths import get_field
from worker.sources.json.times import has_time, is_stamp_key, is_update_stamp

_ID_FIELDS = ("id", "_id", "@id", "uuid", "guid", "key", "sku", "slug")
_NAME_FIELDS = ("name", "code", "symbol", "url", "title")
# Less certain ids, in any case and style, best first: FAULT_ID, faultId, id_fault; OBJECTID; ticket-no, IncidentNumber.
_ID_WORDS = tuple(
    re.compile(pattern)
    for pattern in (
        r"(?i:[\W_](?:uu|gu)?id|^id[\W_].*)$|[a-z0-9](?:I[dD]|U[uU][iI][dD]|G[uU][iI][dD])$|^id[A-Z]",
        r"^(?!(?i:(?:in)?valid|(?:un|pre)?paid|grid|liquid|covid|bid|mid)$)(?:[a-z]+id|[A-Z]+ID)$",
        r"(?i:(?:^|[\W_])(?:n[uú]m(?:ber|ero)?|nr|ref(?:erence)?|identifier|key)|[\W_]no|nummer)$"
        r"|[a-z](?:Number|Num|No|Nr|Ref|Reference|Key)$",
    )
)
_RECORD_WRAPPERS = ("properties", "attributes", "fields", "metadata", "data", "node")  # as in GeoJSON or GraphQL
_SAMPLE_SIZE = 100  # records from which a list's common values are learned
_DIGITS = re.compile(r"\d+")

_Field = tuple[str, Hashable]


def find_lists(value: JsonValue, path: str, by: str | None) -> dict[str, list[JsonValue]]:
    """Return the outermost lists by path. With `by`, return the outermost in which an element has that field."""
    lists: dict[str, list[JsonValue]] = {}

    def search(value: JsonValue, path: str) -> None:
        if isinstance(value, dict):
            for key, child in value.items():
                if isinstance(child, dict | list):
                    search(child, field_path(path, key))
        elif isinstance(value, list) and (by is None or has_field(value, by)):
            lists.setdefault(path, []).extend(value)
        elif isinstance(value, list):
            for child in value:
                search(child, element_path(path, "*"))

    search(value, path)
    return lists


def validate_lists(value: JsonValue, by: str | None) -> None:
    """Raise SourceError if the lists are too long to track by element, or if no list has the `by` field."""
    lists = find_lists(value, "", by)
    if sum(map(len, lists.values())) > MAX_ITEMS:
        raise SourceError(f"the JSON has more than the limit of {MAX_ITEMS:,} list elements.", permanent=True)
    if lists or by is None or value is None:
        return
    others = find_lists(value, "", None).values()
    if not others:
        raise SourceError(f"by “{by}” needs a list, and there is none in the JSON that is read.", permanent=True)
    keys = {key: None for elements in others for element in elements if isinstance(element, dict) for key in element}
    # If a list is empty, it may be the one that `by` refers to.
    if all(others) or did_you_mean(by, [key[:60].lower() for key in list(keys)[:500]]):
        raise SourceError(
            f"no element of the list has a value for “{by}”.{describe_available_keys(by, keys)}", permanent=True
        )


def has_field(elements: list[JsonValue], field: str) -> bool:
    return any(get_field(element, field) is not None for element in elements)


def guess_id_field(path: str, versions: list[list[JsonValue]], *, strict: bool = False) -> str | None:
    """Return a field that every element has and whose values are unique.

    With `strict`, fields such as `name` and `user_id` are not considered, because they may be unique only by chance.
    """
    first = next((elements[0] for elements in versions if elements), None)
    if not isinstance(first, dict):
        return None
    list_name = path.rpartition(".")[2]
    fields = candidate_id_fields(tuple(first), list_name, strict)
    for wrapper in () if strict else _RECORD_WRAPPERS:
        if isinstance(record := first.get(wrapper), dict):
            fields += tuple(field_path(wrapper, key) for key in candidate_id_fields(tuple(record), list_name, strict))
    return next((field for field in fields if all(_is_unique_field(field, elements) for elements in versions)), None)


def guess_likely_id_field(path: str, versions: list[list[JsonValue]]) -> str | None:
    """Return an id such as `FAULT_ID` or `data.id`. In a short list, `user_id` would be unique by chance."""
    field = guess_id_field(path, versions)
    name = (field or "").rpartition(".")[2].lower()
    is_likely = name in (*_ID_FIELDS, "objectid") or (name not in _NAME_FIELDS and min(map(len, versions)) > 2)
    return field if is_likely else None


def lasting_content(record: JsonValue, field: str | None) -> Hashable:
    """Return what stays when a record is updated: its id and the dates in it, or else all but its update stamps."""
    if field is None:
        return repr(_without_stamps(record))
    return element_key(record, field), repr(list(filter(has_time, leaf_values(_without_stamps(record)))))


def _without_stamps(value: JsonValue) -> JsonValue:
    if not isinstance(value, dict):
        return value
    return {key: _without_stamps(child) for key, child in value.items() if not is_update_stamp(key, child)}


@lru_cache(maxsize=256)  # the many small lists in a document mostly have the same keys
def candidate_id_fields(keys: tuple[str, ...], list_name: str, strict: bool) -> tuple[str, ...]:
    singular = list_name.lower().removesuffix("s")
    fields = [key for name in (*_ID_FIELDS, f"{singular}_id", f"{singular}id") for key in keys if key.lower() == name]
    if not strict:
        fields += [key for name in _NAME_FIELDS for key in keys if key.lower() == name]
        fields += [key for pattern in _ID_WORDS for key in keys if pattern.search(key)][:5]
    return tuple(fields)


def element_key(element: JsonValue, field: str | None) -> Hashable:
    key = get_field(element, field) if field else None
    return (dump_canonical(key),) if isinstance(key, dict | list) else key


def keyed_element_path(path: str, field: str, element: JsonValue) -> str:
    return element_path(path, f"{unquoted_text(field)}={shorten(unquoted_text(get_field(element, field)), 100)}")


def hash_label(label: str) -> str:
    return hash_of(label)[:16]


def is_replaced(old: JsonValue, new: JsonValue, common: Set[_Field] = frozenset()) -> bool:
    """Return whether two records without a key have too little in common to be versions of one.

    Other numbers and times say little, because they change in a record that stays. So do equal values that are `common`
    among the list's records.
    """
    before = dict(_scalar_fields(old))
    equal = []
    reworded = 0
    for key, value in _scalar_fields(new):
        if (earlier := before.get(key)) == value:
            equal.append((key, value))
        elif isinstance(earlier, str) and isinstance(value, str):
            reworded += _DIGITS.sub("", earlier) != _DIGITS.sub("", value)
    if reworded < 2:
        return bool(reworded) and not equal and len(before) > 1
    return reworded >= sum(bool(field[1]) and field not in common for field in equal)


def _is_unique_field(field: str, elements: list[JsonValue]) -> bool:
    keys = (element.get(field) or get_field(element, field) for element in elements if isinstance(element, dict))
    return len({key for key in keys if isinstance(key, str | JsonNumber)}) == len(elements)


class ElementMatcher:
    """Pairs the elements of two versions of a list.

    `paired` holds the old and the new indexes of elements that may differ. `gone` and `appeared` hold the indexes
    without a partner. Object keys must be sorted, as they are after `load_canonical`.
    """

    def __init__(self, old: list[JsonValue], new: list[JsonValue], field: str | None) -> None:
        self._old = old
        self._new = new
        unequal = bytearray(map(ne, old, new))
        # A flag for each element that has no partner yet.
        self._old_unmatched = unequal.ljust(len(old), b"\1")
        self._new_unmatched = unequal.ljust(len(new), b"\1")
        self.paired = array("i"), array("i")
        old_free = _flagged_indexes(self._old_unmatched)
        new_free = _flagged_indexes(self._new_unmatched)
        if field:
            self._pair_by_key(field)
            old_free = array("i", (index for index in old_free if element_key(old[index], field) is None))
            new_free = array("i", (index for index in new_free if element_key(new[index], field) is None))
        self._drop_equal(old_free, new_free)
        self._pair_similar(old_free, new_free)
        for index in new_free:
            in_place = index < len(old) and self._old_unmatched[index] and self._new_unmatched[index]
            has_key = in_place and field and element_key(old[index], field) is not None
            if in_place and not has_key and not self._is_replaced(index, index):
                self._pair(index, index)
        self.gone = _flagged_indexes(self._old_unmatched)
        self.appeared = _flagged_indexes(self._new_unmatched)

    def _is_replaced(self, old: int, new: int) -> bool:
        return type(self._old[old]) is dict and is_replaced(self._old[old], self._new[new], self._common_fields)

    @cached_property
    def _common_fields(self) -> set[_Field]:
        counts = Counter(field for element in self._old[:_SAMPLE_SIZE] for field in _scalar_fields(element))
        return {field for field, occurrences in counts.items() if occurrences > 1}

    def _drop_equal(self, old_indexes: Sequence[int], new_indexes: Sequence[int]) -> None:
        if len(old_indexes) == 1 and old_indexes == new_indexes:  # known to differ, and hashing a deep value is slow
            return
        spare = Counter(_hashable_values(self._new, new_indexes))
        matched: dict[Hashable, int] = {}
        for index, value in zip(old_indexes, _hashable_values(self._old, old_indexes), strict=True):
            if value in spare and (occurrences := matched.get(value, 0)) < spare[value]:
                matched[value] = occurrences + 1
                self._old_unmatched[index] = 0
        if matched:
            for index, value in zip(new_indexes, _hashable_values(self._new, new_indexes), strict=True):
                if matched.get(value):
                    matched[value] -= 1
                    self._new_unmatched[index] = 0

    def _pair_by_key(self, field: str) -> None:
        old_keys, new_keys = ([element_key(element, field) for element in side] for side in (self._old, self._new))
        # Among elements that share a key, match the equal ones first.
        shared = {
            key for keys in (old_keys, new_keys) for key, occurrences in Counter(keys).items() if occurrences > 1
        } - {None}
        if shared:
            self._drop_equal(
                [index for index in _flagged_indexes(self._old_unmatched) if old_keys[index] in shared],
                [index for index in _flagged_indexes(self._new_unmatched) if new_keys[index] in shared],
            )
        unmatched: dict[Hashable, list[int]] = {}
        for index in reversed(_flagged_indexes(self._old_unmatched)):
            unmatched.setdefault(old_keys[index], []).append(index)
        unmatched.pop(None, None)
        for index in _flagged_indexes(self._new_unmatched):
            if candidates := unmatched.get(new_keys[index]):
                self._pair(candidates.pop(), index)

    def _pair_similar(self, old_free: Sequence[int], new_free: Sequence[int]) -> None:
        """Pair objects that agree on more than half of their scalar fields."""
        old_index_by_field = {
            field: index
            for index in _unmatched_objects(self._old, old_free, self._old_unmatched)
            for field in _scalar_fields(self._old[index])
        }
        if not old_index_by_field:
            return
        for index in _unmatched_objects(self._new, new_free, self._new_unmatched):
            fields = _scalar_fields(self._new[index])
            votes = Counter(
                old_index_by_field[field]
                for field in fields
                if field in old_index_by_field and self._old_unmatched[old_index_by_field[field]]
            )
            for old_index, _ in votes.most_common(3):
                differing = len(set(fields).difference(_scalar_fields(self._old[old_index])))
                if 2 * differing < len(fields) and (differing < 2 or not self._is_replaced(old_index, index)):
                    self._pair(old_index, index)
                    break

    def _pair(self, old: int, new: int) -> None:
        self._old_unmatched[old] = self._new_unmatched[new] = 0
        self.paired[0].append(old)
        self.paired[1].append(new)


def _flagged_indexes(flags: bytearray) -> Sequence[int]:
    return array("i", compress(count(), flags))


def _hashable_values(elements: list[JsonValue], indexes: Sequence[int]) -> Iterator[Hashable]:
    """Yield a hashable key for each value. Two keys are equal exactly when their values are."""
    return ((repr(value),) if type(value) in (dict, list) else value for value in map(elements.__getitem__, indexes))  # type: ignore[misc]


def _unmatched_objects(elements: list[JsonValue], indexes: Sequence[int], flags: bytearray) -> Iterator[int]:
    return (index for index in indexes if type(elements[index]) is dict and flags[index])


def _scalar_fields(element: JsonValue) -> list[_Field]:
    """Return a record's scalar fields, without its update stamps."""
    fields: list[_Field] = []
    for key, value in element.items() if isinstance(element, dict) else ():
        if not isinstance(value, (dict, list)):
            if not is_stamp_key(key):
                fields.append((key, value))
        elif key in _RECORD_WRAPPERS:
            fields += [(f"{key}.{name}", child) for name, child in _scalar_fields(value)]
    return fields
