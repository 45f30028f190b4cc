"""Write an item's fields as text. `show` is laid out here, for documents and for integrations alike."""

from collections.abc import Iterable, Iterator

from pydantic import JsonValue

from shared.fields import as_text, get_value, name_of, unwrap

MAX_TITLE_LENGTH = 300
EMPTY_VALUE = "(empty)"  # in an edit, for a field without a value
NO_LONGER_MATCHES = "No longer matches: "  # starts the description of an item that is still listed
_MAX_ONE_LINE_LENGTH = 100

Lines = dict[str, str]  # the text of each field, by its name


def flatten(value: JsonValue, path: str = "") -> Iterator[tuple[str, JsonValue]]:
    """Yield the path and value of each field that is not itself an object. A list is one value."""
    value = unwrap(value) if path else value
    if isinstance(value, dict) and value:
        node = value.get("node") if not path and value.keys() <= {"node", "cursor"} else None
        for key, child in (node if isinstance(node, dict) else value).items():
            yield from flatten(child, f"{path}.{key}" if path else key)
    else:
        yield path, value


def format_value(value: JsonValue) -> str:
    """Write a value on one line if it is not a text. In a list, an object that has a name is shown as that name."""
    value = unwrap(value)
    if isinstance(value, dict):
        return ", ".join(f"{path}={text}" for path, inner in flatten(value) if path and (text := format_value(inner)))
    if isinstance(value, list):
        return ", ".join(filter(None, (name_of(element) or format_value(element) for element in value)))
    return as_text(value).strip()


def format_lines(lines: Lines) -> str:
    return "\n".join(f"{name}: {text}" if name else text for name, text in lines.items())


def shown_fields(record: JsonValue, show: Iterable[str]) -> Lines:
    return {path: text for path in show if (text := format_value(get_value(record, path)))}


def join_fields(title: str, text: str) -> str:
    """Put a title before the lines of its fields: all on one line if that is short, and otherwise above them."""
    lines = list(filter(None, (title, *text.split("\n"))))
    one_line = " · ".join(lines)
    return one_line if len(one_line) <= _MAX_ONE_LINE_LENGTH else "\n".join(lines)


def below_title(title: str, text: str) -> str:
    """Return the text for `${new}` or `${old}`, which has to say which item it is about."""
    return "\n".join(filter(None, (title, text)))


def changed_fields(before: JsonValue, after: JsonValue, paths: Iterable[str]) -> Lines:
    """Return the new value of each of these fields that differs."""
    changed = (path for path in paths if get_value(before, path) != get_value(after, path))
    return {path: format_value(get_value(after, path)) or EMPTY_VALUE for path in changed}


def describe_shown(record: JsonValue, show: tuple[str, ...]) -> tuple[str, Lines]:
    """Return the first field of `show` as a title, if it fits one, and the others. Empty fields are left out."""
    lines = shown_fields(record, show)
    title = lines.get(show[0], "") if show else ""
    if not title or "\n" in title or len(title) > MAX_TITLE_LENGTH:
        return "", lines
    return lines.pop(show[0]), lines


def shown_for_tool(record: JsonValue, show: tuple[str, ...]) -> str:
    """Return the text for `${new}`: every field that `show` names, and a single one without its name."""
    lines = shown_fields(record, show)
    return next(iter(lines.values())) if len(lines) == 1 else format_lines(lines)
