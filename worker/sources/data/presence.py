"""Whether a JSON document still has a value that a change brought, where no id says which element it is."""

import re

from shared.changes import Change
from worker.sources.data.parsing import JsonValue, dump_canonical
from worker.sources.data.showing import field_path, format_value

_INDEX = re.compile(r"\[\d+\]")


def is_value_still_present(change: Change, value: JsonValue, path: str) -> bool:
    """At any index, since elements move when others come and go."""
    if change.title.endswith("(order)") or change.new.startswith("…"):  # these do not spell out a value
        return True
    wanted = _INDEX.sub("", change.title)

    def has(value: JsonValue, path: str) -> bool:
        if path == wanted and change.new in (format_value(value), dump_canonical(value)):
            return True
        if not wanted.startswith(path):
            return False
        if isinstance(value, dict):
            return any(has(child, _INDEX.sub("", field_path(path, key))) for key, child in value.items())
        return isinstance(value, list) and any(has(element, path) for element in value)

    return has(value, _INDEX.sub("", path))
