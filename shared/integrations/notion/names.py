"""Match the names that people type to a board's columns and options, and follow those when they are renamed."""

from collections.abc import Callable, Iterable, Mapping

from shared.integrations.notion.client.models import Column, DataSource, normalize_name
from shared.reading.errors import SourceError
from shared.reading.matching import fold_text
from shared.text import shorten

NamePins = dict[str, tuple[str, str]]  # for each name that was resolved: its id and its last known name


def match_name(word: str, names: Mapping[str, str]) -> str | None:
    """Return the id of the only name that `word` matches: “blocked” matches “Blocked 🚧”, “todo” matches “To-do”."""
    normalizers: tuple[Callable[[str], str], ...] = (str, fold_text, normalize_name)
    for normalize in normalizers:
        if (wanted := normalize(word)) and (ids := [id_ for id_, name in names.items() if normalize(name) == wanted]):
            return ids[0] if len(ids) == 1 else None
    return None


def column_names(columns: Iterable[Column]) -> dict[str, str]:
    return {column.id: column.name for column in columns}


def quote_names(names: Iterable[str]) -> str:
    return shorten(", ".join(f"“{name}”" for name in names), 300) or "none"


class NameResolver:
    """Resolves a column or option by name the first time, and by its pinned id after that."""

    def __init__(self, previous_pins: NamePins) -> None:
        self._previous_pins = previous_pins
        self.pins: NamePins = {}

    def resolve(self, key: str, names: Mapping[str, str], initial_id: str | None, needed: str = "") -> str | None:
        """Return the id pinned under `key`, or pin `initial_id` if there is no pin yet.

        If the pinned object was deleted, return None. If the watch cannot work without it, pass its kind ("column" or
        "option") as `needed`, and SourceError is raised instead.
        """
        id_, name = self._previous_pins.get(key) or (initial_id, "")
        if id_ is None:
            return None
        found = id_ if id_ in names else match_name(name, names)  # it may have been deleted and recreated
        self.pins[key] = (found, names[found]) if found else (id_, name)
        if found is None and needed:
            cause = (
                f"the {needed} “{name}”, which this watch needs, was deleted. There are {quote_names(names.values())}."
            )
            raise SourceError(cause, permanent=True)
        return found

    def resolve_column(
        self, source: DataSource, key: str, initial_id: str | None, needed: str = "column"
    ) -> Column | None:
        found = self.resolve(f"{source.id} {key}", column_names(source.columns.values()), initial_id, needed)
        return source.columns[found] if found else None

    def resolve_option(self, source: DataSource, column: Column, word: str, needed: str = "option") -> str | None:
        return self.resolve(
            f"{source.id} {column.id} is {word}", column.options, match_name(word, column.options), needed
        )

    def has_pin(self, key: str) -> bool:
        return any(pin.partition(" ")[2] == key for pin in self.pins)
