"""The lists whose elements are told apart, and the field by which that is done."""

import re
from collections.abc import Hashable
from functools import lru_cache

from shared.text import did_you_mean, shorten
from shared.values import digest_of
from worker.failures import Unreadable
from worker.sources.base import MOST_ITEMS
from worker.sources.data.parsing import Data, Number, stored
from worker.sources.data.paths import field_of
from worker.sources.data.showing import bare, below, choices, within

_IDS = ("id", "_id", "@id", "uuid", "guid", "key", "sku", "slug")
_NAMES = ("name", "code", "symbol", "url", "title")
_SOME_ID = re.compile(r"(?:_id|[a-z]I[dD])$")


def lists_in(value: Data, path: str, by: str | None) -> dict[str, list[Data]]:
    """The outermost lists by their paths; with `by`, the outermost in which an element has that field."""
    lists: dict[str, list[Data]] = {}

    def search(value: Data, path: str) -> None:
        if isinstance(value, dict):
            for key, child in value.items():
                if isinstance(child, dict | list):
                    search(child, below(path, key))
        elif isinstance(value, list) and (by is None or has_field(value, by)):
            lists.setdefault(path, []).extend(value)
        elif isinstance(value, list):
            for child in value:
                search(child, within(path, "*"))

    search(value, path)
    return lists


def check_lists(value: Data, by: str | None) -> None:
    lists = lists_in(value, "", by)
    if sum(map(len, lists.values())) > MOST_ITEMS:
        raise Unreadable(f"the JSON has more than the limit of {MOST_ITEMS:,} list elements.", hopeless=True)
    if lists or by is None or value is None:
        return
    others = lists_in(value, "", None).values()
    if not others:
        raise Unreadable(f"by “{by}” needs a list, and there is none in the JSON that is read.", hopeless=True)
    keys = {key: None for elements in others for one in elements if isinstance(one, dict) for key in one}
    # An empty list may be the one that is meant.
    if all(others) or did_you_mean(by, [key[:60].lower() for key in list(keys)[:500]]):
        raise Unreadable(f"no element of the list has a value for “{by}”.{choices(by, keys)}", hopeless=True)


def has_field(elements: list[Data], field: str) -> bool:
    return any(field_of(element, field) is not None for element in elements)


def evident_id(path: str, versions: list[list[Data]], *, certain: bool = False) -> str | None:
    """A field that every element has, and no two alike. A `name` or a `user_id` may be so by chance."""
    first = next((elements[0] for elements in versions if elements), None)
    if not isinstance(first, dict):
        return None
    fields = _named_like_ids(tuple(first), path.rpartition(".")[2], certain)
    return next((field for field in fields if all(_tells_apart(field, elements) for elements in versions)), None)


@lru_cache(maxsize=256)  # a document's many small lists mostly have the same keys
def _named_like_ids(keys: tuple[str, ...], list_name: str, certain: bool) -> tuple[str, ...]:
    thing = list_name.lower().removesuffix("s")
    fields = [key for name in (*_IDS, f"{thing}_id", f"{thing}id") for key in keys if key.lower() == name]
    if not certain:
        fields += [key for name in _NAMES for key in keys if key.lower() == name]
        fields += [key for key in keys if _SOME_ID.search(key)][:5]
    return tuple(fields)


def key_of(element: Data, field: str | None) -> Hashable:
    key = field_of(element, field) if field else None
    return (stored(key),) if isinstance(key, dict | list) else key


def labelled(path: str, field: str, element: Data) -> str:
    return within(path, f"{bare(field)}={shorten(bare(field_of(element, field)), 100)}")


def thread_of(label: str) -> str:
    return digest_of(label)[:16]


def _tells_apart(field: str, elements: list[Data]) -> bool:
    keys = (element.get(field) for element in elements if isinstance(element, dict))
    return len({key for key in keys if isinstance(key, str | Number)}) == len(elements)
