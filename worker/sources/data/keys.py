"""The lists whose elements are told apart, and the field by which that is done."""

import re
from collections.abc import Hashable
from functools import lru_cache

from shared.text import did_you_mean, shorten
from shared.values import hash_of
from worker.failures import SourceError
from worker.sources.base import MAX_ITEMS
from worker.sources.data.parsing import JsonNumber, JsonValue, dump_canonical
from worker.sources.data.paths import get_field
from worker.sources.data.showing import describe_available_keys, element_path, field_path, unquoted_text

_ID_FIELDS = ("id", "_id", "@id", "uuid", "guid", "key", "sku", "slug")
_NAME_FIELDS = ("name", "code", "symbol", "url", "title")
_ID_SUFFIX = re.compile(r"(?:_id|[a-z]I[dD])$")


def find_lists(value: JsonValue, path: str, by: str | None) -> dict[str, list[JsonValue]]:
    """The outermost lists by their paths; with `by`, the outermost in which an element has that field."""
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
    lists = find_lists(value, "", by)
    if sum(map(len, lists.values())) > MAX_ITEMS:
        raise SourceError(f"the JSON has more than the limit of {MAX_ITEMS:,} list elements.", permanent=True)
    if lists or by is None or value is None:
        return
    others = find_lists(value, "", None).values()
    if not others:
        raise SourceError(f"by “{by}” needs a list, and there is none in the JSON that is read.", permanent=True)
    keys = {key: None for elements in others for one in elements if isinstance(one, dict) for key in one}
    # An empty list may be the one that is meant.
    if all(others) or did_you_mean(by, [key[:60].lower() for key in list(keys)[:500]]):
        raise SourceError(
            f"no element of the list has a value for “{by}”.{describe_available_keys(by, keys)}", permanent=True
        )


def has_field(elements: list[JsonValue], field: str) -> bool:
    return any(get_field(element, field) is not None for element in elements)


def guess_id_field(path: str, versions: list[list[JsonValue]], *, strict: bool = False) -> str | None:
    """A field that every element has, and no two alike. A `name` or a `user_id` may be so by chance."""
    first = next((elements[0] for elements in versions if elements), None)
    if not isinstance(first, dict):
        return None
    fields = _candidate_id_fields(tuple(first), path.rpartition(".")[2], strict)
    return next((field for field in fields if all(_is_unique_field(field, elements) for elements in versions)), None)


@lru_cache(maxsize=256)  # a document's many small lists mostly have the same keys
def _candidate_id_fields(keys: tuple[str, ...], list_name: str, certain: bool) -> tuple[str, ...]:
    thing = list_name.lower().removesuffix("s")
    fields = [key for name in (*_ID_FIELDS, f"{thing}_id", f"{thing}id") for key in keys if key.lower() == name]
    if not certain:
        fields += [key for name in _NAME_FIELDS for key in keys if key.lower() == name]
        fields += [key for key in keys if _ID_SUFFIX.search(key)][:5]
    return tuple(fields)


def element_key(element: JsonValue, field: str | None) -> Hashable:
    key = get_field(element, field) if field else None
    return (dump_canonical(key),) if isinstance(key, dict | list) else key


def keyed_element_path(path: str, field: str, element: JsonValue) -> str:
    return element_path(path, f"{unquoted_text(field)}={shorten(unquoted_text(get_field(element, field)), 100)}")


def hash_label(label: str) -> str:
    return hash_of(label)[:16]


def _is_unique_field(field: str, elements: list[JsonValue]) -> bool:
    keys = (element.get(field) for element in elements if isinstance(element, dict))
    return len({key for key in keys if isinstance(key, str | JsonNumber)}) == len(elements)
