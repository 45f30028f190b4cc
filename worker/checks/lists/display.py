"""Choose what to show of a record without `show`: its name, its link, and a short summary."""

import re
from collections.abc import Iterator
from itertools import islice

from pydantic import JsonValue

from shared.field_text import Lines, flatten, format_value, shown_fields
from shared.fields import WRAPPERS, as_text, fold_name, name_of, unwrap
from worker.sources.feed.entries import resolve_link
from worker.sources.json.times import is_update_stamp

LABEL_SETS = ("labels", "metric")  # Prometheus identifies alerts and series by them

# These names are spelled as `fold_name` returns them.
_REFERENCES = ("identifier", "key", "number", "iid", "sku")  # short, and said aloud
_NAMES = ("title", "summary", "subject", "name", "displayname", "productname", "headline", "alertname")
_OTHER_NAMES = ("login", "username", "hostname", "host", "email", "label", "message", "id")
_LINKS = ("htmlurl", "weburl", "permalink", "link", "shorturl", "shortlink", "url", "href", "loc", "generatorurl")
_TECHNICAL_KEY = re.compile(
    r"(?:^|[._])(?:_?id|uu?id|self|expand|cursor|fingerprint|resourceVersion|managedFields|_\w+)$|(?:url|[a-z]Id)$"
)


def name_fields(record: JsonValue) -> Lines:
    """Return the fields that name a record, such as its key and title, or else its labels or its first field."""
    known = _by_folded_name(record)
    reference = _first_text(known, _REFERENCES)
    name = _first_text(known, _NAMES) or ({} if reference else _first_text(known, _OTHER_NAMES))
    if reference or name:
        return reference | name
    if labels := tuple(key for key in LABEL_SETS if isinstance(known.get(key), dict)):
        return shown_fields(record, labels)  # a series without labels has no name
    texts = ((path, text) for path, value in flatten(record) if (text := format_value(value)))
    return dict(islice(texts, 1))


def own_title(record: JsonValue, show: tuple[str, ...]) -> str:
    """Return a record's `title`, or else a field such as `summary` or `name` that `show` does not leave out."""
    shown = {fold_name(path.rpartition(".")[2]) for path in show}
    names = tuple(name for name in _NAMES if name == "title" or name in shown or not show)
    return "".join(_first_text(_by_folded_name(record), names).values())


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
        child = unwrap(child)
        if key in LABEL_SETS and isinstance(child, dict):
            child = format_value({label: text for label, text in child.items() if as_text(text) not in names})
        if isinstance(child, dict) and not path and key in (*WRAPPERS, "annotations"):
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
    for holder in (*map(record.get, WRAPPERS), record):
        if isinstance(holder, dict):
            known |= {fold_name(key): value for key, value in holder.items()}
    return known


def _first_text(known: dict[str, JsonValue], names: tuple[str, ...]) -> Lines:
    texts = ((name, as_text(value).strip()) for name in names if isinstance(value := known.get(name), str | int))
    return next(({name: text.partition("\n")[0]} for name, text in texts if text), {})
