"""Read and join the pages of a JSON list. No I/O."""

import json
import re
from collections.abc import Hashable, Iterator
from typing import Any

from pydantic import JsonValue

from shared.fields import find_values, get_value
from shared.reading.errors import SourceError
from worker.checks.paging.page import ListSettings
from worker.sources.json.parsing import JsonNumber, dump_canonical, parse_json
from worker.web.client import Document

# Flags beside a cursor, which many services also send on the last page.
_HAS_MORE = ("hasNextPage", "hasMore", "hasNext", "more")
_IS_LAST = ("isLast", "isLastPage")
_NO_CURSOR: tuple[JsonValue, ...] = (None, "", 0, "0", -1, [], {})  # 0 also stands for false
_TOTALS = ("total", "totalCount", "meta.total")
# Where Django, JSON:API, HAL, OData, JSON Feed, Laravel and Facebook put the address of the next page.
_NEXT_LINKS = (
    "next",
    "links.next",
    "links.next.href",
    "_links.next",
    "_links.next.href",
    "@odata.nextLink",
    "next_url",
    "next_page",
    "next_page_url",
    "paging.next",
)
_ADDRESS = re.compile(r"https?://|/|\?")
_LAST_STEP = re.compile(r"(?:\.|^)[^.]*$")

_Path = tuple[str, ...]


def load_json(document: Document, *, exact: bool = False) -> Any:
    """Parse a page, or raise SourceError. With `exact`, each number is kept as the bytes that spell it."""
    number = str.encode if exact else None
    try:
        return json.loads(document.body, parse_int=number, parse_float=number, parse_constant=number)
    except (ValueError, RecursionError):  # JSON Lines, another encoding, or a fault that `parse_json` can name
        text = dump_canonical(parse_json(document))
    return json.loads(text, parse_int=number or _whole_number, parse_float=number, parse_constant=number)


def dump_exact(value: Any) -> bytes:
    """Write what `load_json` read with `exact`, in the same order, and with no escape that is not needed."""
    if isinstance(value, JsonNumber):
        return value
    if isinstance(value, dict):
        return b"{%b}" % b",".join([b"%b:%b" % (dump_exact(key), dump_exact(value[key])) for key in value])
    if isinstance(value, list):
        return b"[%b]" % b",".join([dump_exact(element) for element in value])
    text = json.encoder.encode_basestring(value) if isinstance(value, str) else json.dumps(value)
    return text.encode(errors="backslashreplace")  # JSON may hold half a surrogate pair


def find_cursor(answer: JsonValue, path: str) -> JsonValue:
    """Return the value at `next_page`, or None on the last page."""
    if _has_flag(answer, path, _HAS_MORE, False) or _has_flag(answer, path, _IS_LAST, True):
        return None
    cursor = get_value(answer, path)
    return None if cursor in _NO_CURSOR else cursor


def promises_more(answer: JsonValue, path: str) -> bool:
    """Return whether a flag beside the cursor says that there is a next page."""
    return _has_flag(answer, path, _HAS_MORE, True)


def find_next_link(answer: JsonValue) -> str | None:
    values = (_own_field(answer, path) for path in _NEXT_LINKS)
    return next((value for value in values if isinstance(value, str) and _ADDRESS.match(value)), None)


def find_total(answer: JsonValue) -> int | None:
    """Return the length of the whole list, if the page has it. `count` is that only beside `results`, as in Django."""
    names = (*_TOTALS, "count") if _own_field(answer, "results") else _TOTALS
    return next((total for name in names if type(total := _own_field(answer, name)) is int), None)


def find_lists(answers: list[Any], items: str | None) -> list[list[Any] | None]:
    """Return the list of each page, or None where it has none. Unless `items` names it, it is the longest one."""
    if items and any(_is_one_list(find_values(answer, items)) for answer in answers):
        found = [find_values(answer, items) for answer in answers]
    else:
        lists = [dict(_lists_in(answer)) for answer in answers]
        sizes: dict[_Path, tuple[int, int]] = {}
        for path, elements in (pair for page in lists for pair in page.items()):
            records, length = sizes.get(path, (0, 0))
            sizes[path] = records + sum(isinstance(element, dict) for element in elements), length + len(elements)
        longest = max(sizes, key=sizes.__getitem__, default=None)
        found = [[] if longest is None else _values_at(answer, longest) for answer in answers]
    return [_as_list(values) for values in found]


def join_json(documents: list[Document], settings: ListSettings) -> tuple[bytes, set[Hashable]]:
    """Return the first page with the lists of all, and the items that were on several pages."""
    answers = [load_json(document, exact=True) for document in documents]
    joined: list[Any] = []
    positions: dict[str, int] = {}
    repeated: set[Hashable] = set()
    lists = find_lists(answers, settings.items)
    # A page whose list is null has no place for the items.
    whole, whole_list = next((pair for pair in zip(answers, lists, strict=True) if pair[1]), (answers[0], None))
    for number, elements in enumerate(lists, 1):
        if elements is None:
            raise SourceError(f"it comes in pages, but page {number} has no list to join with the others.")
        keys = [_identity(element, settings.id) for element in elements]
        if len(set(keys)) < len(keys):  # `id` does not tell these items apart
            keys = list(map(dump_canonical, elements))
        added = {}
        for key, element in zip(keys, elements, strict=True):
            if key in positions:
                joined[positions[key]] = element
                repeated.add(key)
            else:
                added[key] = len(joined)
                joined.append(element)
        positions |= added
        elements.clear()
    for answer in answers:
        if answer is not whole:
            _join_other_lists(whole, answer)
    if whole_list is not None:
        whole_list += joined
    return dump_exact(whole), repeated


def _has_flag(answer: JsonValue, cursor_path: str, names: tuple[str, ...], value: bool) -> bool:
    holders = get_value(answer, _LAST_STEP.sub("", cursor_path)), answer
    return any(_own_field(holder, name) is value for holder in holders for name in names)


def _whole_number(digits: str) -> int | str:
    return int(digits) if len(digits) < 1000 else digits  # Python refuses to convert very long numbers


def _own_field(holder: JsonValue, name: str) -> JsonValue:
    return get_value(holder, name) if isinstance(holder, dict) else None


def _is_one_list(values: list[Any]) -> bool:
    return len(values) == 1 and isinstance(values[0], list)


def _as_list(values: list[Any]) -> list[Any] | None:
    if _is_one_list(values):
        elements: list[Any] = values[0]
        return elements
    return [] if values == [None] else None  # Go writes an empty list as null


def _lists_in(value: Any, path: _Path = ()) -> Iterator[tuple[_Path, list[Any]]]:
    if isinstance(value, list):
        yield path, value
    elif isinstance(value, dict):
        for key, child in value.items():
            yield from _lists_in(child, (*path, key))


def _values_at(value: Any, path: _Path) -> list[Any]:
    for key in path:
        if not isinstance(value, dict) or key not in value:
            return []
        value = value[key]
    return [value]


def _identity(element: Any, id_fields: tuple[str, ...]) -> str:
    values: list[Any] = [get_value(element, path) for path in id_fields]
    return dump_canonical(values if values and None not in values else element)


def _join_other_lists(first: Any, later: Any) -> None:
    """Add what a later page has in its other lists, such as the users that its items refer to."""
    for path, elements in _lists_in(later):
        if elements and _is_one_list(own := _values_at(first, path)):
            known = set(map(dump_canonical, own[0]))
            own[0] += [element for element in elements if dump_canonical(element) not in known]
