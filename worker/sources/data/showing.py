"""Values and their paths as people read them."""

import re
from collections.abc import Collection, Iterator
from itertools import islice

from shared.text import SHORTENED, did_you_mean, shorten
from worker.sources.data.parsing import Data, stored

LONGEST_PATH = 300
LONGEST_VALUE = 25_000  # more than a call may carry, so that a value is refused there and never cut

_UNFIT = re.compile("[\x00-\x08\x0b-\x1f\ud800-\udfff]")
_ODD = re.compile(r'[.\[\]"*\x00-\x1f\ud800-\udfff]|^[\s/$]|\s$|^$')


def below(path: str, key: str) -> str:
    """The path of a field, as `select` reads it."""
    if _ODD.search(key):
        return within(path, stored(key))
    return shorten(f"{path}.{key}" if path else key, LONGEST_PATH)


def within(path: str, label: object) -> str:
    return shorten(f"{path}[{label}]", LONGEST_PATH)


def bare(value: Data) -> str:
    return _UNFIT.sub("\ufffd", value.replace("\r\n", "\n")) if isinstance(value, str) else stored(value)


def as_text(value: Data, most: int | None = None) -> str:
    """A line for each field, and for each plain element of a list. It stops after `most` lines."""
    lines: list[str] = []

    def add(value: Data, path: str) -> None:
        if most and len(lines) >= most:
            return
        if value and isinstance(value, dict):
            for key, child in value.items():
                add(child, below(path, key))
        elif value and isinstance(value, list):
            for index, child in enumerate(value):
                add(child, within(path, index) if isinstance(child, dict | list) else path)
        else:
            lines.append(f"{path}: {bare(value)}" if path else bare(value))

    add(value, "")
    return "\n".join(lines)


def shown(value: Data) -> str:
    text = as_text(value, LONGEST_VALUE)
    return shorten(text if text.strip() else stored(value), LONGEST_VALUE)


def whole_text(value: Data, shown_text: str) -> str:
    """All the plain values in a value that `shown` had to cut, for searching. Empty if nothing was cut."""
    return "\n".join(map(bare, leaves(value))) if shown_text.endswith(SHORTENED) else ""


def leaves(value: Data) -> Iterator[Data]:
    if not isinstance(value, dict | list):
        yield value
        return
    for child in value.values() if isinstance(value, dict) else value:
        yield from leaves(child)


def choices(wanted: str, keys: Collection[str]) -> str:
    """Sentences that name the keys that are there, to follow the news that `wanted` is not."""
    names = [shorten(bare(key), 60) for key in islice(keys, 500)]
    if not names:
        return ""
    more = f" and {len(keys) - 12:,} more" if len(keys) > 12 else ""
    same = next((name for name in names if name.lower() == wanted.lower()), None)
    guess = f" Did you mean “{same}”?" if same else did_you_mean(wanted, names)
    return f" The keys there are: {', '.join(names[:12])}{more}.{guess}"
