"""What changed between two lists of rows."""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterator
from functools import lru_cache

from shared.changes import Change
from shared.text import SHORTENED, shorten
from worker.sources.base import Item
from worker.sources.edits import excerpts
from worker.sources.lines import mark_of, remembered, stored_lines, without_relative_times

Row = dict[str, str]  # the cells that are not empty, by column

_DECIMAL = re.compile(r"-?\d+,(?:\d\d?|\d{4,})")
_NAMING = re.compile(r"(?:^|[\W_])(?:id|sku|key|code|nr|no|isbn|ean)\.?$|nummer$", re.IGNORECASE)


def key_of(columns: list[str], old: list[Row], new: list[Row]) -> list[str]:
    """The columns that tell the rows apart: one that is named like an id, or else the first few."""
    candidates = [[name] for name in columns if _NAMING.search(name)][:3] + [columns[:n] for n in (1, 2, 3)]
    for key in candidates:
        if len(key) < len(columns) and all(len(set(map(_by(key), rows))) == len(rows) for rows in (old, new)):
            return key
    return []


def changed_rows(old: list[Row], new: list[Row], key: list[str], chosen: list[str]) -> Iterator[Change]:
    old, new = _unlike(old, new, lambda row: hash(frozenset(row.items())))
    old, new = _unlike(old, new, _steady)
    waiting: dict[Hashable, deque[Row]] = defaultdict(deque)
    for row in old:
        waiting[_by(key)(row)].append(row)
    came = []
    for row in new:
        if (key or len(old) == len(new) == len(row) == 1) and (earlier := waiting[_by(key)(row)]):
            yield _edit(earlier.popleft(), row, key)
        else:
            came.append(row)
    went = [row for rows in waiting.values() for row in rows]
    if chosen:  # a row that is only called otherwise now has not changed in the chosen column
        went, came = _unlike(went, came, _by(chosen))
    yield from (Change(kind="appeared", new=shown(row)) for row in came)
    yield from (Change(kind="gone", old=shown(row)) for row in went)


def _edit(old: Row, new: Row, key: list[str]) -> Change:
    names = [name for name in new | old if _steady_cell(old.get(name, "")) != _steady_cell(new.get(name, ""))]
    parts = [(name, part) for name in names for part in excerpts(old.get(name, "(empty)"), new.get(name, "(empty)"))]
    before, after = (", ".join([f"{name}: {part[side]}" for name, part in parts]) for side in (0, 1))
    noise = f"{names[0]}: *" if key and len(names) == 1 else ""
    was, now = (", ".join(f"{name}: {row.get(name, '(empty)')}" for name in names) for row in (old, new))
    title, uncut = shorten(shown(only(new, key)), 200), None if (was, now) == (before, after) else (was, now)
    return Change(kind="edited", title=title, old=before, new=after, noise=noise, uncut=uncut)


def still_has_edit(row: Row, edit: Change) -> bool:
    """Whether this is the row that `_edit` named, and its cells read as the edit left them."""
    line = without_relative_times(f", {shown(row)}, ")

    def has(cell: str) -> bool:
        if cell.endswith(": (empty)"):
            return cell.removesuffix(": (empty)") not in row
        return all(part in line for part in without_relative_times(f", {cell}, ").split("…"))

    cells = f"{edit.title.replace(SHORTENED, '…')}, {edit.new}".split(", ")
    return all(map(has, filter(None, cells)))


def first_seen(old: list[Row], new: list[Row], key: list[str], seen: list[Item]) -> tuple[list[Change], Item]:
    before, after = ({mark_of(str(sorted(only(row, key).items()))): row for row in rows} for rows in (old, new))
    gone = set(stored_lines(seen, "gone"))
    fresh = [row for mark, row in after.items() if mark not in before and mark not in gone]
    memory = remembered(seen, (mark for mark in before if mark not in after))
    return [Change(kind="appeared", new=shown(row)) for row in fresh], memory


def _unlike(old: list[Row], new: list[Row], by: Callable[[Row], Hashable]) -> tuple[list[Row], list[Row]]:
    """Each side without the rows that have their like on the other."""

    def rest(rows: list[Row], likenesses: list[Hashable], others: list[Hashable]) -> Iterator[Row]:
        spare = Counter(others)
        for row, likeness in zip(rows, likenesses, strict=True):
            spare[likeness] -= 1
            if spare[likeness] < 0:
                yield row

    before, after = list(map(by, old)), list(map(by, new))
    return list(rest(old, before, after)), list(rest(new, after, before))


def _by(key: list[str]) -> Callable[[Row], Hashable]:
    return lambda row: tuple(map(row.get, key))


def _steady(row: Row) -> Hashable:
    return hash(frozenset(zip(row, map(_steady_cell, row.values()), strict=True)))  # the set would take 50 kB a row


@lru_cache(maxsize=65_536)
def _steady_cell(cell: str) -> str:
    """Without ticking times, and without the decimal comma that comes with saving in another country."""
    return without_relative_times(cell.replace(",", ".") if _DECIMAL.fullmatch(cell) else cell)


def only(row: Row, names: list[str]) -> Row:
    return {name: row[name] for name in names if name in row}


def shown(row: Row) -> str:
    return ", ".join(f"{name}: {cell}" for name, cell in row.items())
