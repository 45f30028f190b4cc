"""What every format is read into."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime

from shared.errors import UserError

MAX_ENTRIES, MAX_BYTES = 50_000, 64_000_000


@dataclass(frozen=True)
class ImportedWatch:
    sentence: str
    omitted: tuple[str, ...] = ()  # the settings that the sentence does not carry
    paused: bool = False
    owner: str | None = None
    channel: str | None = None
    snoozed_until: datetime | None = None  # when the pause ends


@dataclass(frozen=True)
class ImportEntry:
    location: str
    read: Callable[[], ImportedWatch]  # a Problem that it raises costs only this entry
    from_export: bool = False  # it names its owner, and one just like it stands for another watch


def invalid_entry(place: str, cause: str) -> ImportEntry:
    def read() -> ImportedWatch:
        raise UserError(cause)

    return ImportEntry(place, read)


def check_entry_count(entries: int) -> None:
    if entries > MAX_ENTRIES:
        raise UserError(f"That is more than {MAX_ENTRIES:,} entries. Import them in parts.")


def check_input_size(size: int) -> None:
    if size > MAX_BYTES:
        raise UserError(f"That is more than {MAX_BYTES // 1_000_000} MB to read. Import it in parts.")
