"""From a person's words to the board's own columns and options, and staying with those when they are renamed."""

from collections.abc import Callable, Iterable, Mapping

from shared.integrations.notion.client.models import Column, DataSource, normalize_name
from shared.reading.errors import SourceError
from shared.reading.matching import fold_text
from shared.text import shorten

NamePins = dict[str, tuple[str, str]]  # what a word was taken to mean: an id, and its last known name


def match_name(word: str, names: Mapping[str, str]) -> str | None:
    """The id of the one name that is meant: “blocked” is “Blocked 🚧”, and “todo” is “To-do”."""
    readings: tuple[Callable[[str], str], ...] = (str, fold_text, normalize_name)
    for reading in readings:
        if (wanted := reading(word)) and (ids := [id_ for id_, name in names.items() if reading(name) == wanted]):
            return ids[0] if len(ids) == 1 else None
    return None


def column_names(columns: Iterable[Column]) -> dict[str, str]:
    return {column.id: column.name for column in columns}


def quote_names(names: Iterable[str]) -> str:
    return shorten(", ".join(f"“{name}”" for name in names), 300) or "none"


class NameResolver:
    """Finds each thing once by its name, and from then on by its id."""

    def __init__(self, before: NamePins) -> None:
        self._previous_pins = before
        self.pins: NamePins = {}

    def resolve(self, key: str, names: Mapping[str, str], first: str | None, needed: str = "") -> str | None:
        """`first` is the choice if none was made before. `needed` says what it is, if the watch is blind without it."""
        id_, name = self._previous_pins.get(key) or (first, "")
        if id_ is None:
            return None
        found = id_ if id_ in names else match_name(name, names)  # it may have been deleted and made anew
        self.pins[key] = (found, names[found]) if found else (id_, name)
        if found is None and needed:
            cause = (
                f"the {needed} “{name}”, which this watch needs, was deleted. There are {quote_names(names.values())}."
            )
            raise SourceError(cause, permanent=True)
        return found

    def resolve_column(self, source: DataSource, key: str, first: str | None, needed: str = "column") -> Column | None:
        found = self.resolve(f"{source.id} {key}", column_names(source.columns.values()), first, needed)
        return source.columns[found] if found else None

    def resolve_option(self, source: DataSource, column: Column, word: str, needed: str = "option") -> str | None:
        return self.resolve(
            f"{source.id} {column.id} is {word}", column.options, match_name(word, column.options), needed
        )

    def has_pin(self, key: str) -> bool:
        return any(pin.partition(" ")[2] == key for pin in self.pins)
