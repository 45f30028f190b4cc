"""What every format is read into."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime

from shared.errors import Problem

MOST_ENTRIES, MOST_BYTES = 50_000, 64_000_000


@dataclass(frozen=True)
class Wanted:
    sentence: str
    without: tuple[str, ...] = ()  # the settings that the sentence does not carry
    paused: bool = False
    owner: str | None = None
    channel: str | None = None
    snoozed_until: datetime | None = None  # when the pause ends


@dataclass(frozen=True)
class Entry:
    place: str
    read: Callable[[], Wanted]  # a Problem that it raises costs only this entry
    exported: bool = False  # it names its owner, and one just like it stands for another watch


def unreadable(place: str, cause: str) -> Entry:
    def read() -> Wanted:
        raise Problem(cause)

    return Entry(place, read)


def check_count(entries: int) -> None:
    if entries > MOST_ENTRIES:
        raise Problem(f"That is more than {MOST_ENTRIES:,} entries. Import them in parts.")


def check_size(size: int) -> None:
    if size > MOST_BYTES:
        raise Problem(f"That is more than {MOST_BYTES // 1_000_000} MB to read. Import it in parts.")
