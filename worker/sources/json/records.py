"""Find the list in a JSON document, or the one object that a watch is about."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from typing import NamedTuple

from pydantic import JsonValue as PlainValue

from shared.reading.changes import MAX_ITEMS
from shared.reading.errors import SourceError, SourceMissingError
from shared.text import join_words, shorten
from shared.watches import Spec
from worker.sources.json.display import field_path, unquoted_text
from worker.sources.json.envelopes import error_response_message, failure_message
from worker.sources.json.parsing import JsonNumber, JsonValue, parse_json
from worker.sources.json.paths import parse_path, select_value, selection_steps
from worker.sources.records import VALUE_FIELD, Listing, ListPlace, NoListError, count_fields, named_fields
from worker.web.client import Document

_KEY_FIELD = "key"  # in an object that is keyed by id, each item's key
# The shapes of a list.
_ARRAY = "array"
_KEYED = "objects keyed by id"
_PAIRS = "keys and values"
ONE_OBJECT = "one object"
_NOT_YET_KNOWN = ListPlace(shape="empty")  # the list has been empty at every check

_MAX_DEPTH = 6
_MAX_KEYS_SEARCHED = 200  # per object

_USUAL_NAME = re.compile(r"(?:^|\.)(?:items|data|results?|values?|nodes|edges|records|entries|rows|hits)$", re.I)
_SIDE_LIST = re.compile(r"(?:^|\.)_?(?:errors|warnings|infos|links|included|meta|metadata|pagination)(?:$|\.)", re.I)
_COUNT_KEY = re.compile(r"total|count|size", re.I)
_LAST_STEP = re.compile(r"(?:\.?\[[^\[\]]*\]|[./]?[^./\[\]]+)$")


class _Candidate(NamedTuple):
    path: str
    value: PlainValue  # a list, an object that is keyed by id, or None


def read_json_records(document: Document, spec: Spec, known: ListPlace | None) -> Listing:
    """Return the document's items. `known` is where they were at the last check."""
    root = parse_json(document)
    wanted = named_fields(spec, document)
    try:
        selected, value_field = _select(root, spec, document.layout.items if document.layout else None)
        value = _to_plain(selected)
        is_known = known not in (None, _NOT_YET_KNOWN)
        place = known if is_known else _find_place(value, spec, document, wanted, value_field)
        records = _records_at(value, place) if place else []
    except SourceError:
        _raise_if_failed(error_response_message(root))
        raise
    shape = place.shape if place else None
    found_fields = count_fields(records, wanted)
    if shape in (ONE_OBJECT, _PAIRS):
        if wanted and not found_fields:  # with its fields, a health report may well say "error"
            _raise_if_failed(failure_message(root))
            if known == _NOT_YET_KNOWN:
                raise SourceError(f"the JSON no longer has its list, but is {shorten(json.dumps(value), 100)}.")
        elif found_fields < len(wanted) or not wanted:
            _raise_if_failed(error_response_message(root))
    elif not records or shape == _KEYED:
        _raise_if_failed(error_response_message(root) or (None if records else failure_message(root)))
    elif isinstance(root, dict) and "data" in root and not spec.reads_tool:  # a tool's `ok` has decided already
        _raise_if_failed(failure_message(root))  # GraphQL leaves out the items that failed
    return Listing(
        records,
        place or _NOT_YET_KNOWN,
        id_fields=(_KEY_FIELD,) if shape in (_KEYED, _PAIRS) else (),
        likely_ids=((),) if shape == ONE_OBJECT else (),  # it stays the same item, unless it has an id
        value_field=value_field,
        empty_lists=_empty_lists_in(value) if place and place.path and not is_known else (),
    )


def read_enclosing_objects(document: Document, select: str | None) -> list[PlainValue]:
    """Return the selected value and the objects around it, from the innermost to the whole document."""
    root = parse_json(document)
    values = []
    path = select or ""
    while path:
        with suppress(SourceError):
            values.append(select_value(root, path))
        path = _parent_of(path)
    values = [value[0] if isinstance(value, list) and len(value) == 1 else value for value in (*values, root)]
    return [_to_plain(value) for value in values if isinstance(value, dict)]


def _select(root: JsonValue, spec: Spec, items: str | None) -> tuple[JsonValue, str | None]:
    """Return the part that has the list, and the field that `select` names within each item, if it does."""
    if not spec.select:
        return _select_or_empty(root, items), None
    try:
        value = _select_or_empty(root, spec.select)
    except SourceMissingError:
        if not (spec.where and spec.compares_value):
            raise
        return _select_or_empty(root, items), spec.select  # as in `where sku is "A" when price < 10`
    if None not in selection_steps(spec.select) or not isinstance(value, list):
        return value, None
    list_path, wildcard, field = spec.select.replace("[]", "[*]").rpartition("[*]")
    field = field.removeprefix(".")
    if value and all(isinstance(element, list) for element in value) and field and not spec.compares_value:
        return [inner for element in value if isinstance(element, list) for inner in element], None
    has_records = any(isinstance(element, dict) for element in value)
    if wildcard and field and not has_records and set(spec.field_paths) - {VALUE_FIELD}:
        return select_value(root, list_path + wildcard), field
    return value, None


def _select_or_empty(root: JsonValue, path: str | None) -> JsonValue:
    """Return the value at the path. Some services send null for an empty list, or only a count of 0."""
    if not path:
        return root
    try:
        return select_value(root, path)
    except SourceMissingError:
        list_path = re.split(r"\[\*?\]", path)[0]
        with suppress(SourceError):
            if list_path != path and select_value(root, list_path) is None:
                return []
        with suppress(SourceError):
            if _counts_nothing(_to_plain(select_value(root, _parent_of(list_path)))):
                return []
        raise


def _find_place(
    value: PlainValue, spec: Spec, document: Document, wanted: list[str], value_field: str | None
) -> ListPlace | None:
    """Guess where the list is. Return None if it seems to be empty: which one is meant shows once it has items."""
    if value is None:
        return None
    if isinstance(value, list):
        return ListPlace(shape=_ARRAY)
    if not isinstance(value, dict):
        subject = f"“{spec.select}”" if spec.select else "the JSON"
        raise NoListError(f"{subject} is a single value, not a list.")
    wanted = [*wanted, value_field] if value_field else wanted
    candidates = [found for found in _find_candidates(value, "", 0) if not _SIDE_LIST.search(found.path)]
    if place := _choose(candidates, wanted):
        return place
    asks_for_list = bool(spec.where or spec.new_only or spec.by or spec.tests_items)
    has_lists = any(_may_hold_records(found.value) for found in candidates)
    if count_fields([value], wanted) and not (asks_for_list and has_lists):
        return _as_one_object(spec, document)
    if _counts_nothing(value) or any(not found.value for found in candidates):
        return None
    if has_lists:
        return _choose(candidates, [])  # it lacks the fields, and the caller says so
    is_named = (spec.select and not value_field) or (document.layout and document.layout.items)
    if (wanted or (is_named and asks_for_list)) and set(wanted) <= {_KEY_FIELD, VALUE_FIELD}:
        return ListPlace(shape=_PAIRS)
    if wanted or "id" in value:
        return _as_one_object(spec, document)
    raise NoListError('the JSON has no list. Name one with select "PATH".')


def _as_one_object(spec: Spec, document: Document) -> ListPlace:
    if not (spec.has_list_clause or (document.layout and not spec.select)):
        raise NoListError("the JSON is one object.")
    return ListPlace(shape=ONE_OBJECT)


def _records_at(value: PlainValue, place: ListPlace) -> list[PlainValue]:
    """Return the records, or raise SourceError if something else has taken the place of the list."""
    subject = f"“{place.path}”" if place.path else "it"
    for key in parse_path(place.path) or ():
        if not (key is not None and isinstance(value, dict) and key in value):
            if _counts_nothing(value):
                return []
            raise SourceError(f"the JSON no longer has the list {subject}.")
        value = value[key]
    if place.shape == ONE_OBJECT and isinstance(value, dict):
        return [value]
    if value is None or (value == [] and place.shape == _KEYED):  # PHP writes an empty object as []
        return []
    if _shape_of(value) != place.shape and not (place.shape == _PAIRS and isinstance(value, dict)):
        raise SourceError(f"{subject} is no longer the list that it was, but {shorten(json.dumps(value), 100)}.")
    return _as_records(value)


def _shape_of(value: PlainValue) -> str | None:
    if isinstance(value, dict):
        return _KEYED if all(isinstance(child, dict) for child in value.values()) else _PAIRS
    return _ARRAY if isinstance(value, list) else None


def _find_candidates(value: dict[str, PlainValue], path: str, depth: int) -> Iterator[_Candidate]:
    """Yield each list that is not inside another one, and what may be an empty list."""
    if _shape_of(value) == _KEYED and not _is_wrapper(value, path):
        yield _Candidate(path, value)
    elif depth < _MAX_DEPTH and len(value) <= _MAX_KEYS_SEARCHED:
        for key, child in value.items():
            if isinstance(child, dict):
                yield from _find_candidates(child, field_path(path, key), depth + 1)
            elif isinstance(child, list) or (child is None and _is_name_of_list(key)):
                yield _Candidate(field_path(path, key), child)


def _empty_lists_in(value: PlainValue) -> tuple[str, ...]:
    candidates = _find_candidates(value, "", 0) if isinstance(value, dict) else ()
    return tuple(found.path for found in candidates if found.value == [] and not _SIDE_LIST.search(found.path))


def _is_wrapper(value: dict[str, PlainValue], path: str) -> bool:
    """Return whether an object of objects only leads to the data, as {"data": {…}} does, and is not keyed by id."""
    children = [child for child in value.values() if isinstance(child, dict)]
    if not children:
        return False
    if any(_USUAL_NAME.search(key) or _SIDE_LIST.search(key) for key in value):
        return True
    if any(_USUAL_NAME.search(key) and isinstance(inner, list) for key, inner in children[0].items()):
        return True
    if len(children) > 1:
        return set(children[0]).isdisjoint(children[-1])
    is_id = not next(iter(value)).replace("_", "").isalpha() or (path.endswith("s") and not _USUAL_NAME.search(path))
    return not is_id and any(isinstance(inner, dict | list | None) for inner in children[0].values())


def _is_name_of_list(key: str) -> bool:
    return bool(_USUAL_NAME.search(key)) or (key.endswith("s") and not key.endswith(("ss", "us")))


def _may_hold_records(value: PlainValue) -> bool:
    return isinstance(value, dict) or (isinstance(value, list) and (not value or isinstance(value[0], dict)))


def _choose(candidates: list[_Candidate], wanted: list[str]) -> ListPlace | None:
    """Return the list whose items have the most of the wanted fields. Refuse to guess between two that are alike."""
    has_empty_list = any(found.value == [] for found in candidates)
    ranks: dict[str, tuple[int, bool, bool, bool]] = {}
    for found in candidates:
        records = _as_records(found.value)[:MAX_ITEMS]
        is_list = isinstance(found.value, list)
        has_objects = not isinstance(found.value, list) or any(isinstance(item, dict) for item in found.value)
        count = count_fields(records, wanted)
        if records and (count if wanted else (is_list and has_objects) or not has_empty_list):
            ranks[found.path] = count, has_objects, is_list, bool(_USUAL_NAME.search(found.path))
    highest = max(ranks.values(), default=None)
    best = [found for found in candidates if highest and ranks.get(found.path) == highest]
    is_listed_twice = len(best) == 2 and {found.path.rpartition(".")[2] for found in best} == {"edges", "nodes"}
    if len(best) > 1 and not is_listed_twice:
        names = join_words([f"“{found.path}”" for found in best[:5]], "and")
        raise SourceError(f'the JSON has several lists: {names}. Name one with select "PATH".', permanent=True)
    return ListPlace(shape=_shape_of(best[0].value) or _ARRAY, path=best[0].path) if best else None


def _as_records(value: PlainValue) -> list[PlainValue]:
    if isinstance(value, dict):
        return [
            {_KEY_FIELD: key, **(child if isinstance(child, dict) else {VALUE_FIELD: child})}
            for key, child in value.items()
        ]
    elements = value if isinstance(value, list) else []
    return [item if isinstance(item, dict | list) else {VALUE_FIELD: item} for item in elements if item is not None]


def _counts_nothing(value: PlainValue) -> bool:
    """Return whether an object has no list, and says that there are no results."""
    if not isinstance(value, dict) or any(isinstance(child, list) for child in value.values()):
        return False
    return any(_COUNT_KEY.search(key) and type(child) is int and child == 0 for key, child in value.items())


def _parent_of(path: str) -> str:
    parent = _LAST_STEP.sub("", path)
    return "" if parent == path else parent


def _raise_if_failed(message: str | None) -> None:
    if message:
        raise SourceError(f"the server answered with an error ({message}).") from None


def _to_plain(value: JsonValue) -> PlainValue:
    """Convert a parsed value to ordinary types. A number that would lose digits becomes a text."""
    if isinstance(value, str):
        return value if value.isprintable() else unquoted_text(value)
    if isinstance(value, dict):
        return {key if key.isprintable() else unquoted_text(key): _to_plain(child) for key, child in value.items()}
    if isinstance(value, list):
        return list(map(_to_plain, value))
    if not isinstance(value, JsonNumber):
        return value
    written = value.decode()
    if written.lstrip("-").isdigit():
        return int(written)
    number = Decimal(written)
    return float(number) if number.is_finite() and Decimal(repr(float(number))) == number else written
