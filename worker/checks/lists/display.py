"""Write a record's fields for people: its name, its link, and a short summary."""

import re
from collections.abc import Iterator
from itertools import islice

from pydantic import JsonValue

from shared.fields import as_text, find_values, get_value, without_sample_time
from worker.sources.feed.entries import resolve_link

MAX_SUMMARY_FIELDS = 8

_WRAPPERS = ("", "fields.", "attributes.", "properties.", "metadata.")
_REFERENCES = ("identifier", "key", "number", "iid", "sku")  # short, and said aloud
_NAMES = ("title", "summary", "subject", "name", "displayName", "headline", "labels.alertname", "metric.__name__")
_OTHER_NAMES = ("login", "username", "hostname", "host", "email", "label", "message", "id")
_LINKS = ("html_url", "web_url", "permalink", "link", "short_url", "url", "href", "generatorURL")
_LABEL_SETS = ("labels", "metric")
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
        return ", ".join(filter(None, (_plain_name(element) or format_value(element) for element in value)))
    return as_text(value).strip()


def format_lines(lines: Lines) -> str:
    return "\n".join(f"{name}: {text}" if name else text for name, text in lines.items())


def shown_fields(record: JsonValue, show: tuple[str, ...]) -> Lines:
    return {path: text for path in show if (text := format_value(get_value(record, path)))}


def name_fields(record: JsonValue) -> Lines:
    """Return the fields that name a record, such as its key and title, or else its first field."""
    reference = _first_text(record, _REFERENCES)
    name = _first_text(record, _NAMES) or ({} if reference else _first_text(record, _OTHER_NAMES))
    texts = ((path, text) for path, value in flatten(record) if (text := format_value(value)))
    return (reference | name) or dict(islice(texts, 1))


def summary_fields(record: JsonValue, name: Lines, first: list[str]) -> Lines:
    """Return a few fields that say the most about a record besides its name. Those in `first` always do."""
    lines = dict(islice(_summarize(record, "", set(name.values())), 200))
    if not any(path.startswith(_LABEL_SETS) for path in lines):
        lines = shown_fields(record, tuple(first)) | lines
    kept = ((path, text) for path, text in lines.items() if text not in name.values())
    return dict(islice(kept, MAX_SUMMARY_FIELDS))


def find_links(record: JsonValue) -> Iterator[str]:
    """Yield the addresses that may lead a person to the item, best first."""
    for path in (prefix + name for name in _LINKS for prefix in _WRAPPERS):
        for found in find_values(record, path):
            for value in found if isinstance(found, list) else [found]:
                if isinstance(value, str) and (link := resolve_link("", value)):
                    yield link


def _summarize(value: JsonValue, path: str, names: set[str]) -> Iterator[tuple[str, str]]:
    if not isinstance(value, dict):
        yield path, format_value(value)
        return
    for key, child in value.items():
        name = f"{path}.{key}" if path else key
        if key in _LABEL_SETS and isinstance(child, dict):
            child = format_value({label: text for label, text in child.items() if as_text(text) not in names})
        if isinstance(child, dict) and not path and (key == "node" or f"{key}." in _WRAPPERS or key == "annotations"):
            yield from _summarize(child, "", names)
        elif isinstance(child, dict) and not _plain_name(child):
            yield from _summarize(child, name, names)
        elif not _TECHNICAL_KEY.search(name) and child is not False:
            text = _plain_name(child) or format_value(child)
            if text and not text.startswith(("http://", "https://")):
                yield name, text


def _plain_name(value: JsonValue) -> str:
    if not isinstance(value, dict):
        return ""
    names = (value.get(key) for key in ("name", "displayName", "display_name", "login", "title"))
    return next((name for name in names if name and isinstance(name, str)), "")


def _first_text(record: JsonValue, names: tuple[str, ...]) -> Lines:
    for path in (prefix + name for name in names for prefix in _WRAPPERS):
        if (
            isinstance(record, dict)
            and isinstance(value := get_value(record, path), str | int)
            and as_text(value).strip()
        ):
            return {path: as_text(value).strip().partition("\n")[0]}
    return {}
