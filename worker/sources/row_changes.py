"""What changed between two lists of rows."""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterator
from functools import lru_cache

from shared.changes import Change
from shared.text import SHORTENED_SUFFIX, shorten
from worker.sources.base import Item
from worker.sources.edits import changed_excerpts
from worker.sources.lines import gone_hashes_item, hash_line, mask_relative_times, stored_lines

_Row = dict[str, str]  # the cells that are not empty, by column

_COMMA_DECIMAL = re.compile(r"-?\d+,(?:\d\d?|\d{4,})")
_ID_COLUMN_NAME = re.compile(r"(?:^|[\W_])(?:id|sku|key|code|nr|no|isbn|ean)\.?$|nummer$", re.IGNORECASE)


def _find_key_columns(columns: list[str], old: list[_Row], new: list[_Row]) -> list[str]:
    """The columns that tell the rows apart: one that is named like an id, or else the first few."""
    candidates = [[name] for name in columns if _ID_COLUMN_NAME.search(name)][:3] + [columns[:n] for n in (1, 2, 3)]
    for key in candidates:
        if len(key) < len(columns) and all(len(set(map(_key_getter(key), rows))) == len(rows) for rows in (old, new)):
            return key
    return []


def _diff_rows(old: list[_Row], new: list[_Row], key: list[str], chosen: list[str]) -> Iterator[Change]:
    old, new = _unmatched_rows(old, new, lambda row: hash(frozenset(row.items())))
    old, new = _unmatched_rows(old, new, _row_hash)
    waiting: dict[Hashable, deque[_Row]] = defaultdict(deque)
    for row in old:
        waiting[_key_getter(key)(row)].append(row)
    came = []
    for row in new:
        if (key or len(old) == len(new) == len(row) == 1) and (earlier := waiting[_key_getter(key)(row)]):
            yield _edited_row_change(earlier.popleft(), row, key)
        else:
            came.append(row)
    went = [row for rows in waiting.values() for row in rows]
    if chosen:  # a row that is only called otherwise now has not changed in the chosen column
        went, came = _unmatched_rows(went, came, _key_getter(chosen))
    yield from (Change(kind="appeared", new=_format_row(row)) for row in came)
    yield from (Change(kind="gone", old=_format_row(row)) for row in went)


def _edited_row_change(old: _Row, new: _Row, key: list[str]) -> Change:
    names = [name for name in new | old if _comparable_cell(old.get(name, "")) != _comparable_cell(new.get(name, ""))]
    parts = [
        (name, part) for name in names for part in changed_excerpts(old.get(name, "(empty)"), new.get(name, "(empty)"))
    ]
    before, after = (", ".join([f"{name}: {part[side]}" for name, part in parts]) for side in (0, 1))
    noise = f"{names[0]}: *" if key and len(names) == 1 else ""
    was, now = (", ".join(f"{name}: {row.get(name, '(empty)')}" for name in names) for row in (old, new))
    title, uncut = (
        shorten(_format_row(_pick_columns(new, key)), 200),
        None if (was, now) == (before, after) else (was, now),
    )
    return Change(kind="edited", title=title, old=before, new=after, noise=noise, uncut=uncut)


def _still_has_edit(row: _Row, edit: Change) -> bool:
    """Whether this is the row that `_edit` named, and its cells read as the edit left them."""
    line = mask_relative_times(f", {_format_row(row)}, ")

    def has(cell: str) -> bool:
        if cell.endswith(": (empty)"):
            return cell.removesuffix(": (empty)") not in row
        return all(part in line for part in mask_relative_times(f", {cell}, ").split("…"))

    cells = f"{edit.title.replace(SHORTENED_SUFFIX, '…')}, {edit.new}".split(", ")
    return all(map(has, filter(None, cells)))


def _diff_new_only(old: list[_Row], new: list[_Row], key: list[str], seen: list[Item]) -> tuple[list[Change], Item]:
    before, after = (
        {hash_line(str(sorted(_pick_columns(row, key).items()))): row for row in rows} for rows in (old, new)
    )
    gone = set(stored_lines(seen, "gone"))
    fresh = [row for mark, row in after.items() if mark not in before and mark not in gone]
    memory = gone_hashes_item(seen, (mark for mark in before if mark not in after))
    return [Change(kind="appeared", new=_format_row(row)) for row in fresh], memory


def _unmatched_rows(old: list[_Row], new: list[_Row], by: Callable[[_Row], Hashable]) -> tuple[list[_Row], list[_Row]]:
    """Each side without the rows that have their like on the other."""

    def rest(rows: list[_Row], likenesses: list[Hashable], others: list[Hashable]) -> Iterator[_Row]:
        spare = Counter(others)
        for row, likeness in zip(rows, likenesses, strict=True):
            spare[likeness] -= 1
            if spare[likeness] < 0:
                yield row

    before, after = list(map(by, old)), list(map(by, new))
    return list(rest(old, before, after)), list(rest(new, after, before))


def _key_getter(key: list[str]) -> Callable[[_Row], Hashable]:
    return lambda row: tuple(map(row.get, key))


def _row_hash(row: _Row) -> Hashable:
    return hash(frozenset(zip(row, map(_comparable_cell, row.values()), strict=True)))  # the set would take 50 kB a row


@lru_cache(maxsize=65_536)
def _comparable_cell(cell: str) -> str:
    """Without ticking times, and without the decimal comma that comes with saving in another country."""
    return mask_relative_times(cell.replace(",", ".") if _COMMA_DECIMAL.fullmatch(cell) else cell)


def _pick_columns(row: _Row, names: list[str]) -> _Row:
    return {name: row[name] for name in names if name in row}


def _format_row(row: _Row) -> str:
    return ", ".join(f"{name}: {cell}" for name, cell in row.items())
