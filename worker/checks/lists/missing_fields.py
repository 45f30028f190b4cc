"""Notice when a watch names a field that its items do not have: it is mistyped, or the source has renamed it."""

import json
from collections.abc import Callable
from itertools import islice

from pydantic import JsonValue

from shared.field_text import flatten
from shared.fields import find_values, has_field
from shared.reading.errors import SourceError
from shared.text import did_you_mean, shorten
from shared.watches import Spec
from shared.where import FieldTest
from worker.checks.lists.records import Record
from worker.checks.state import ListState
from worker.sources.records import Listing

_MAX_RECORDS_SEARCHED = 50
_MAX_NAMES = 500
_MAX_LISTED_NAMES = 12
_MIN_ITEMS_FOR_REMOVAL = 3  # fewer may have lost an optional field at the same time


def check_fields(
    spec: Spec,
    fields_of: Callable[[Record], JsonValue],
    state: ListState,
    listing: Listing,
    old: list[Record],
    new: list[Record],
    *,
    is_first: bool,
) -> tuple[ListState, str | None]:
    """Raise SourceError if a named field is mistyped or was renamed. If it may only be optional, say so once."""
    records = list(map(fields_of, new))
    if not records and listing.columns:
        records = [fields_of(Record(dict.fromkeys(listing.columns, "")))]
    tests = [test for group in spec.where.groups for test in group] if spec.where else []
    only_for_emptiness = {test.path for test in tests} - {test.path for test in tests if test.operator != "is empty"}
    if is_first:
        _reject_durations_for_dates(tests, records)
    optional = []
    remark = None
    for path in dict.fromkeys([*spec.field_paths, *filter(None, [listing.value_field])]):
        if lacks_field(records, path):
            earlier = {record.id: fields_of(record) for record in old}
            pairs = [(earlier[record.id], fields_of(record)) for record in new if record.id in earlier]
            _raise_if_renamed(path, pairs, records, is_optional=path in only_for_emptiness or path in state.optional)
            if path not in only_for_emptiness and path not in state.optional:
                if is_first:
                    raise SourceError(describe_missing(path, records), permanent=True)
                remark = f"At this check, {describe_missing(path, records)}"
        if path in state.optional or not all(has_field(record, path) for record in records):
            optional.append(path)
    return state.model_copy(update={"optional": tuple(optional)}), remark


def _reject_durations_for_dates(tests: list[FieldTest], records: list[JsonValue]) -> None:
    for test in tests:
        if any(map(test.compares_date_with_duration, records[:_MAX_RECORDS_SEARCHED])):
            raise SourceError(
                f"“{shorten(test.path, 80)}” is a date, so compare it with one, such as 2027-03-01.", permanent=True
            )


def describe_missing(path: str, records: list[JsonValue]) -> str:
    """Return sentences that say that no item has the field, and which one may be meant."""
    names = _field_names(records)
    typed = path.lower().rpartition(".")[2]
    nested = next((name for name in names if f".{name.lower()}".endswith(f".{path.lower()}")), None)
    by_last_step = {name.lower().rpartition(".")[2]: name for name in reversed(names)}
    spelling = {name.lower(): name for name in names}
    guess = f" Did you mean “{nested}”?" if nested else _suggest(path, spelling) or _suggest(typed, by_last_step)
    more = ", …" if len(names) > _MAX_LISTED_NAMES else "."
    fields = shorten(", ".join(names[:_MAX_LISTED_NAMES]), 200)
    return f"no item has the field “{shorten(path, 80)}”.{guess} The fields are: {fields}{more}"


def _raise_if_renamed(
    path: str, pairs: list[tuple[JsonValue, JsonValue]], records: list[JsonValue], *, is_optional: bool
) -> None:
    """Raise SourceError if items that are still listed have lost a field that none has now.

    Otherwise they would all seem to have stopped matching. One that only lost an optional field gained no other.
    """
    lost = [(old, new) for old, new in pairs if find_values(old, path)]
    was_dropped = len(lost) >= _MIN_ITEMS_FOR_REMOVAL and not is_optional
    if was_dropped or any(_has_moved(path, old, new) for old, new in lost):
        raise SourceError(f"the source has changed: {describe_missing(path, records)}")


def lacks_field(records: list[JsonValue], path: str) -> bool:
    return bool(records) and not any(has_field(record, path) for record in records)


def _has_moved(path: str, old: JsonValue, new: JsonValue) -> bool:
    """Return whether a record has a field that it did not have, with the lost field's value or a name like it."""
    known = dict(flatten(old))
    gained = {name: value for name, value in flatten(new) if name not in known}
    values = {json.dumps(value) for value in find_values(old, path)}
    return any(json.dumps(value) in values for value in gained.values()) or bool(did_you_mean(path, gained))


def _suggest(word: str, names: dict[str, str]) -> str:
    """Suggest a field by one of its spellings, which are the keys of `names`."""
    sentence = did_you_mean(word, names)
    return next((f" Did you mean “{name}”?" for spelling, name in names.items() if f"“{spelling}”" in sentence), "")


def _field_names(records: list[JsonValue]) -> list[str]:
    names: dict[str, None] = {}
    for record in records[:_MAX_RECORDS_SEARCHED]:
        for path, value in islice(flatten(record), _MAX_NAMES):
            first = value[0] if value and isinstance(value, list) else None
            inner = [name for name, _ in flatten(first, path)] if isinstance(first, dict) else [path or "[0]"]
            names |= dict.fromkeys(inner)
    return [shorten(name, 80) for name in islice(names, _MAX_NAMES)]
