"""Work out which stored record each new one is a version of, in linear time."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from hashlib import blake2b

from pydantic import JsonValue

from shared.fields import WRAPPERS, as_text, find_values, unwrap
from shared.reading.relative_times import mask_relative_times
from worker.checks.lists.display import LABEL_SETS
from worker.checks.lists.records import Record
from worker.sources.json.elements import candidate_id_fields
from worker.sources.json.times import has_time, is_update_stamp
from worker.sources.pairing import Pairing
from worker.sources.records import Listing

_Key = Callable[[Record], str | None]

_WRAPPERS = (*WRAPPERS, "data")
_CERTAIN_IDS = ("id", "_id", "@id", "uuid", "guid", "uid", "fingerprint")
_LIKELY_IDS = ("key", "identifier", "number", "sku", "slug", "sha", "name")
_LIKELY_NAMES = ("hostname", "host", "instance", "service", "username", "login", "email", "path", "filename")
_QUANTITY = re.compile(r"count|total|value|size|amount|price|score|age$|load|quantity|stock", re.I)
_NUMBER = re.compile(r"[-+]?[\d.,]+(?:e[-+]?\d+)?%?", re.I)


def identify(old: list[Record], listing: Listing, id_fields: tuple[str, ...]) -> list[Record]:
    """Return the listing's records, each with the id of its stored version or else an unused one.

    A new id is derived from what identifies the record, so an item that comes again has the same id as before.
    """
    new = [Record(fields) for fields in listing.records]
    if listing.tracked:
        return [Record(record.fields, id_) for record, id_ in zip(new, listing.tracked.ids, strict=True)]
    new = list({record.text: record for record in new}.values())  # pages of a list may overlap
    keys = [*_find_keys(old, new, listing, id_fields), _lasting_content]
    pairing = Pairing(old, new)
    pairing.pair_by(lambda record: record.text)
    pairing.pair_by(keys[0], unique=True)
    pairing.pair_by(lambda record: (keys[0](record), _lasting_content(record)))  # these have no id, or the same one
    for key in keys[:-1]:
        pairing.pair_by(key)
    for before, after in pairing.pairs:
        after.id = before.id
    taken = {record.id for record in old}
    repeats = Counter[str]()
    for record in pairing.new:
        name = next(value for key in keys if (value := key(record)) is not None)
        while not record.id or record.id in taken:
            repeats[name] += 1
            record.id = blake2b(f"{repeats[name]} {name}".encode(), digest_size=8).hexdigest()
        taken.add(record.id)
    return new


def _find_keys(old: list[Record], new: list[Record], listing: Listing, id_fields: tuple[str, ...]) -> list[_Key]:
    """Return the ways to identify a record, best first."""
    records = [*new, *old]
    for fields in (id_fields, listing.id_fields):
        if fields and any(_values_of(fields, record) for record in records):
            return [partial(_values_of, fields)]
    for fields, must_be_unique in _guess_fields(records[0].fields if records else None, listing, len(old), len(new)):
        key = partial(_values_of, fields)
        if all(key(record) for record in records) and all(
            _tells_apart(key, side, must_be_unique) for side in (old, new)
        ):
            return [key]
    return [
        partial(_value_if_unique, partial(_values_of, fields), _repeated(fields, old, new))
        for fields in listing.likely_ids
    ]


def _guess_fields(first: JsonValue, listing: Listing, *sizes: int) -> Iterator[tuple[tuple[str, ...], bool]]:
    """Yield the fields that may identify a record, best first, and whether that holds only if they are unique."""
    if not isinstance(first, dict):
        if isinstance(first, list) and min(sizes) > 1:
            yield ("0",), True
        return
    holders = {"": first} | {f"{name}.": inner for name in _WRAPPERS if isinstance(inner := first.get(name), dict)}

    def named(names: tuple[str, ...]) -> list[str]:
        return [prefix + key for name in names for prefix in holders for key in holders[prefix] if key.lower() == name]

    yield from (((path,), False) for path in named(_CERTAIN_IDS))
    if listing.likely_ids:
        yield from ((fields, True) for fields in listing.likely_ids)
        return
    yield from (((path,), True) for path in named(_LIKELY_IDS))
    yield from (((name,), False) for name in LABEL_SETS if isinstance(first.get(name), dict))
    for prefix, holder in holders.items():
        yield from (
            ((prefix + key,), True)
            for key in candidate_id_fields(tuple(holder), listing.place.path if listing.place else "", False)
        )
    yield from (((path,), True) for path in named(_LIKELY_NAMES))
    if min(sizes) > 1 and len(first) > 1:  # in a shorter list, any field is unique
        texts = [key for key, value in first.items() if isinstance(value, str) and not _is_measurement(key, value)]
        yield from (((key,), True) for key in texts[:1])


def _values_of(fields: tuple[str, ...], record: Record) -> str | None:
    """Return a record's values for these fields as one text, or None if it has none of them."""
    values = [[value for value in find_values(record.fields, path) if value not in (None, "")] for path in fields]
    if fields and not any(values):
        return None
    return repr(
        [[json.dumps(v, sort_keys=True) if isinstance(v, dict) else as_text(v) for v in found] for found in values]
    )


def _tells_apart(key: _Key, records: list[Record], must_be_unique: bool) -> bool:
    """Return whether the records have different keys. A certain id may be repeated, but not in most of them."""
    return len(set(map(key, records))) * (1 if must_be_unique else 2) >= len(records)


def _repeated(fields: tuple[str, ...], *sides: list[Record]) -> set[str | None]:
    counts = (Counter(_values_of(fields, record) for record in side) for side in sides)
    return {value for side in counts for value, count in side.items() if count > 1}


def _value_if_unique(key: _Key, repeated: set[str | None], record: Record) -> str | None:
    return None if (value := key(record)) in repeated else value


def _lasting_content(record: Record) -> str:
    """Return what stays the same while an item without an id is listed: its texts, dates and leading number."""
    fields = record.fields
    if isinstance(fields, dict) and len(fields) > 1:
        first = next(iter(fields))
        is_serial_number = as_text(fields[first]).isdigit() and not _QUANTITY.search(first)
        lasting = _without_measurements(fields)
        if is_serial_number:
            lasting[first] = fields[first]
        fields = lasting or fields
    return mask_relative_times(json.dumps(fields, ensure_ascii=False, sort_keys=True))


def _without_measurements(fields: dict[str, JsonValue]) -> dict[str, JsonValue]:
    return {
        key: _without_measurements(value) if isinstance(value, dict) else value
        for key, value in fields.items()
        if not _is_measurement(key, unwrap(value))
    }


def _is_measurement(key: str, value: JsonValue) -> bool:
    """Return whether a field is a number or an update stamp. Another time says when something happened."""
    if not isinstance(value, str | int | float):
        return False
    text = str(value)
    if isinstance(value, bool) or is_update_stamp(key, text):
        return True
    return bool(_NUMBER.fullmatch(text)) and not has_time(text)
