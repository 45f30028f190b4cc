"""Notice when a watch names a field that its items do not have: it is mistyped, or the source has renamed it."""

import json
from itertools import islice

from pydantic import JsonValue

from shared.fields import as_text, find_values, has_field
from shared.interfaces.action import MAX_ACTION_LENGTH
from shared.reading.errors import SourceError
from shared.text import did_you_mean, shorten
from worker.checks.lists.display import flatten

_MAX_RECORDS_SEARCHED = 50
_MAX_NAMES = 500
_MAX_LISTED_NAMES = 12
_MIN_ITEMS_FOR_REMOVAL = 3  # fewer may have lost an optional field at the same time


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


def raise_if_renamed(path: str, pairs: list[tuple[JsonValue, JsonValue]], records: list[JsonValue]) -> None:
    """Raise SourceError if items that are still listed have lost a field that none has now.

    Otherwise they would all seem to have stopped matching. One that only lost an optional field gained no other.
    """
    lost = [(old, new) for old, new in pairs if find_values(old, path)]
    if len(lost) >= _MIN_ITEMS_FOR_REMOVAL or any(_has_moved(path, old, new) for old, new in lost):
        raise SourceError(f"the source has changed: {describe_missing(path, records)}")


def item_values(record: JsonValue, paths: list[str]) -> dict[str, JsonValue]:
    """Return the value for each `${item.PATH}` that the record has."""
    found = {path: find_values(record, path) for path in paths}
    return {path: _bounded(values if len(values) > 1 else values[0]) for path, values in found.items() if values}


def lacks_field(records: list[JsonValue], path: str) -> bool:
    return bool(records) and not any(has_field(record, path) for record in records)


def _bounded(value: JsonValue) -> JsonValue:
    """Cut a value only to a length at which the action is still refused as too long."""
    text = as_text(value)
    return text[: MAX_ACTION_LENGTH + 1] if len(text) > MAX_ACTION_LENGTH else value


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
