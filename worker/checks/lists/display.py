"""Write a record's fields for people: its name, its link, and a short summary."""

import re
from collections.abc import Iterator
from itertools import islice

from pydantic import JsonValue

from shared.fields import WRAPPERS, as_text, fold_name, get_value, name_of, without_sample_time
from worker.sources.feed.entries import resolve_link
from worker.sources.json.times import is_update_stamp

LABEL_SETS = ("labels", "metric")  # Prometheus identifies alerts and series by them

_WRAPPERS = (*WRAPPERS, "metadata")
# These names are spelled as `fold_name` returns them.
_REFERENCES = ("identifier", "key", "number", "iid", "sku")  # short, and said aloud
_NAMES = ("title", "summary", "subject", "name", "displayname", "productname", "headline", "alertname")
_OTHER_NAMES = ("login", "username", "hostname", "host", "email", "label", "message", "id")
_LINKS = ("htmlurl", "weburl", "permalink", "link", "shorturl", "shortlink", "url", "href", "loc", "generatorurl")
_TECHNICAL_KEY = re.compile(r"(?:^|[._])(?:_?id|uu?id|self|expand|cursor|fingerprint|_\w+)$|(?:url|[a-z]Id)$")

Lines = dict[str, str]  # the text of each field, by its name


def flatten(value: JsonValue, path: str = "") -> Iterator[tuple[str, JsonValue]]:
    """Yield the path and value of each field that is not itself an object. A list is one value."""
    if isinstance(value, dict) and value:
        node = value.get("node") if not path and value.keys() <= {"node", "cursor"} else None
        for key, child in (node if isinstance(node, dict) else value).items():
            yield from flatten(child, f"{path}.{key}" if path else key)
    else:
        yield path, without_sample_time(value)


def format_value(value: JsonValue) -> str:
    """Write a value on one line if it is not a text. In a list, an object that has a name is shown as that name."""
    value = without_sample_time(value)
    if isinstance(value, dict):
        return ", ".join(f"{path}={text}" for path, inner in flatten(value) if path and (text := format_value(inner)))
    if isinstance(value, list):
        return ", ".join(filter(None, (name_of(element) or format_value(element) for element in value)))
    return as_text(value).strip()


def format_lines(lines: Lines) -> str:
    return "\n".join(f"{name}: {text}" if name else text for name, text in lines.items())


def shown_fields(record: JsonValue, show: tuple[str, ...]) -> Lines:
    return {path: text for path in show if (text := format_value(get_value(record, path)))}


def name_fields(record: JsonValue) -> Lines:
    """Return the fields that name a record, such as its key and title, or else its first field."""
    known = _by_folded_name(record)
    reference = _first_text(known, _REFERENCES)
    name = _first_text(known, _NAMES) or ({} if reference else _first_text(known, _OTHER_NAMES))
    texts = ((path, text) for path, value in flatten(record) if (text := format_value(value)))
    return (reference | name) or dict(islice(texts, 1))


def summary_fields(record: JsonValue, name: Lines, required: list[str], limit: int) -> Lines:
    """Return the first fields that say something about a record besides its name, and the `required` ones."""
    names = set(name.values())
    found = ((path, text) for path, text in _summarize(record, "", names) if text not in names)
    lines = dict(islice(found, limit))
    tested = shown_fields(record, tuple(path for path in required if not path.startswith(LABEL_SETS)))
    return {path: text for path, text in tested.items() if text not in (*names, *lines.values())} | lines


def find_links(record: JsonValue) -> Iterator[str]:
    """Yield the addresses that may lead a person to the item, best first."""
    known = _by_folded_name(record)
    for found in map(known.get, _LINKS):
        for value in found if isinstance(found, list) else [found]:
            if isinstance(value, str) and (link := resolve_link("", value)):
                yield link


def _summarize(value: JsonValue, path: str, names: set[str]) -> Iterator[tuple[str, str]]:
    if not isinstance(value, dict):
        yield path, format_value(value)
        return
    for key, child in value.items():
        name = f"{path}.{key}" if path else key
        if key in LABEL_SETS and isinstance(child, dict):
            child = format_value({label: text for label, text in child.items() if as_text(text) not in names})
        if isinstance(child, dict) and not path and key in (*_WRAPPERS, "annotations"):
            yield from _summarize(child, "", names)
        elif isinstance(child, dict) and not name_of(child):
            yield from _summarize(child, name, names)
        elif not _TECHNICAL_KEY.search(name) and child is not False and not is_update_stamp(key, as_text(child)):
            text = name_of(child) or format_value(child)
            if text and not text.startswith(("http://", "https://")):
                yield name, text


def _by_folded_name(record: JsonValue) -> dict[str, JsonValue]:
    """Return a record's own fields and those of its wrappers, with the names that Prometheus keeps among labels."""
    if not isinstance(record, dict):
        return {}
    known: dict[str, JsonValue] = {}
    for labels in map(record.get, LABEL_SETS):
        if isinstance(labels, dict):
            known["alertname"] = labels.get("alertname") or labels.get("__name__")
    for holder in (*map(record.get, _WRAPPERS), record):
        if isinstance(holder, dict):
            known |= {fold_name(key): value for key, value in holder.items()}
    return known


def _first_text(known: dict[str, JsonValue], names: tuple[str, ...]) -> Lines:
    texts = ((name, as_text(value).strip()) for name in names if isinstance(value := known.get(name), str | int))
    return next(({name: text.partition("\n")[0]} for name, text in texts if text), {})
