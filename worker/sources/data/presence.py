"""Whether a JSON document still has a value that a change brought, where no id says which element it is."""

import re

from shared.changes import Change
from worker.sources.data.parsing import Data, stored
from worker.sources.data.showing import below, shown

_INDEX = re.compile(r"\[\d+\]")


def is_still_there(change: Change, value: Data, path: str) -> bool:
    """At any index, since elements move when others come and go."""
    if change.title.endswith("(order)") or change.new.startswith("…"):  # these do not spell out a value
        return True
    wanted = _INDEX.sub("", change.title)

    def has(value: Data, path: str) -> bool:
        if path == wanted and change.new in (shown(value), stored(value)):
            return True
        if not wanted.startswith(path):
            return False
        if isinstance(value, dict):
            return any(has(child, _INDEX.sub("", below(path, key))) for key, child in value.items())
        return isinstance(value, list) and any(has(element, path) for element in value)

    return has(value, _INDEX.sub("", path))
