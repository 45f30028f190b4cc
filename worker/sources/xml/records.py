"""The repeated elements of an XML file as the records of a list. Attributes and child elements are their fields."""

from itertools import islice

from pydantic import JsonValue

from shared.reading.errors import SourceError
from shared.text import join_words
from worker.sources.records import TEXT_FIELD, VALUE_FIELD, Listing, ListPlace, NoListError, count_fields
from worker.sources.xml.elements import Element, element_text, is_container, local_name
from worker.sources.xml.selection import plain_value, select_matches

_SELECTED = ListPlace(shape="selected elements")
_MAX_DEPTH = 8
_SAMPLE_SIZE = 200  # elements with the same path, in which the named fields are looked for


def read_xml_records(root: Element, select: str | None, wanted: list[str], known: ListPlace | None) -> Listing:
    """Return the selected elements, or the list inside the one selected element or the whole document."""
    if not select:
        return _find_listing(root, wanted, known)
    matches = select_matches(root, select)
    if not matches and len(root) and known != _SELECTED:
        raise NoListError(f"“{select}” matches nothing in the XML.")
    first = matches[0] if matches else None
    if isinstance(first, Element):
        holds_list = known != _SELECTED if known else len(matches) == 1 and not _has_own_fields(first, wanted)
        if holds_list:
            return _find_listing(first, wanted, known)
    doubt = f"“{select}” matches nothing in the XML now."
    return Listing(list(map(_as_record, matches)), _SELECTED if matches else known, doubt=doubt)


def _find_listing(root: Element, wanted: list[str], known: ListPlace | None) -> Listing:
    groups = _group_by_path(root)
    path = known.path if known else _choose_path(groups, wanted)
    if path is None:
        return Listing([])
    parent = path.rpartition("/")[0]
    if parent not in groups:
        raise SourceError(f"the XML no longer has “{parent}”.")
    doubt = f"The XML has no “{path}” now, but other elements in that place." if any(map(len, groups[parent])) else None
    return Listing(list(map(_as_record, groups.get(path, []))), ListPlace(shape="elements", path=path), doubt=doubt)


def _has_own_fields(element: Element, wanted: list[str]) -> bool:
    """Return whether an element is one record, and not what holds the list."""
    if wanted:
        return count_fields([_as_record(element)], wanted) > 0
    return len({child.tag for child in element}) > 1 or bool(element_text(element) and not len(element))


def _group_by_path(root: Element) -> dict[str, list[Element]]:
    """Return the elements by their path, the outermost first."""
    groups = level = {local_name(root.tag): [root]}
    for _ in range(_MAX_DEPTH):
        below: dict[str, list[Element]] = {}
        for path, elements in level.items():
            for child in (child for element in elements for child in element if isinstance(child.tag, str)):
                below.setdefault(f"{path}/{local_name(child.tag)}", []).append(child)
        groups, level = groups | below, below
    return groups


def _choose_path(groups: dict[str, list[Element]], wanted: list[str]) -> str | None:
    """Return the outermost path whose elements have the wanted fields or are repeated, or None for an empty list."""
    inner = dict(islice(groups.items(), 1, None))
    counts = {path: count_fields(list(map(_as_record, found[:_SAMPLE_SIZE])), wanted) for path, found in inner.items()}
    if most := max(counts.values(), default=0):
        return next(path for path, count in counts.items() if count == most)
    repeated = [path for path, found in inner.items() if len(found) > len(groups[path.rpartition("/")[0]])]
    if not repeated and (not inner or any(_is_blank(found[0]) for found in inner.values())):
        return None
    # A record that is alone has values in it, or is the only child.
    single = [path for path, [first, *_] in inner.items() if _has_values(first) or len(inner) == 1]
    if not (paths := repeated or single):
        names = join_words([f"“{path}”" for path in islice(inner, 5)], "and")
        raise NoListError(f'the XML has no list, only {names}. Name its items with select "PATH".')
    return paths[0]


def _is_blank(element: Element) -> bool:
    return not (len(element) or element.attrib or element_text(element))


def _has_values(element: Element) -> bool:
    return any(not len(child) and not child.attrib for child in element) or bool(element.attrib and not len(element))


def _as_record(match: object) -> JsonValue:
    value = _as_value(match) if isinstance(match, Element) else plain_value(str(match))
    return value if isinstance(value, dict) else {VALUE_FIELD: value}


def _as_value(element: Element) -> JsonValue:
    text = "" if is_container(element) else plain_value(element_text(element))
    if not (element.attrib or is_container(element)):
        return text
    found: dict[str, list[JsonValue]] = {local_name(name): [value] for name, value in element.items()}
    for child in element if is_container(element) else ():
        found.setdefault(local_name(child.tag), []).append(_as_value(child))
    if text:
        found[TEXT_FIELD] = [text]
    return {name: values[0] if len(values) == 1 else values for name, values in found.items()}
