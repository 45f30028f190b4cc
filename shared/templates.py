"""Fill in `${…}` placeholders. Each is replaced once, so a value that looks like a placeholder stays text."""

import re
from collections.abc import Callable, Iterator, Mapping

from pydantic import JsonValue

from shared.fields import as_text

SECRET_PREFIX = "env."  # `${env.NAME}` stands for the secret in an environment variable

_PLACEHOLDER = re.compile(r"\$\{\s*([^{}\s](?:[^{}]{0,200}[^{}\s])?)\s*\}")

Values = Mapping[str, JsonValue]  # by the whole name of the placeholder, such as "text" or "result.id"


def placeholders_in(template: JsonValue) -> Iterator[str]:
    """Yield the name of each placeholder in a text, or in the texts of a list or table."""
    if isinstance(template, str):
        yield from _PLACEHOLDER.findall(template)
    elif isinstance(template, dict | list):
        for part in template.values() if isinstance(template, dict) else template:
            yield from placeholders_in(part)


def sole_placeholder(template: JsonValue) -> str | None:
    """Return the placeholder's name if the template is exactly one placeholder."""
    match = _PLACEHOLDER.fullmatch(template) if isinstance(template, str) else None
    return match[1] if match else None


def fill_text(template: str, values: Values, encode: Callable[[str], str] = str) -> str:
    """Replace each placeholder with its value as text. One without a value leaves nothing behind."""
    return _PLACEHOLDER.sub(lambda match: encode(as_text(values.get(match[1]))), template)


def fill(template: JsonValue, values: Values) -> JsonValue:
    """Fill in the texts of a list or table, without changing its structure.

    A text that is exactly one placeholder keeps the type of its value, and is left out if there is no value.
    """
    if name := sole_placeholder(template):
        return values.get(name)
    if isinstance(template, str):
        return fill_text(template, values)
    if isinstance(template, list):
        return [fill(part, values) for part in template if _has_value(part, values)]
    if isinstance(template, dict):
        return fill_table(template, values)
    return template


def fill_table(template: Mapping[str, JsonValue], values: Values) -> dict[str, JsonValue]:
    return {key: fill(part, values) for key, part in template.items() if _has_value(part, values)}


def _has_value(template: JsonValue, values: Values) -> bool:
    name = sole_placeholder(template)
    return name is None or name in values
