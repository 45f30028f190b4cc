"""Find the rows that appeared, were edited or are gone, pairing old and new rows by their key columns."""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterator
from functools import lru_cache

from shared.reading.changes import Change, Item
from shared.reading.diff import changed_excerpts
from shared.reading.relative_times import mask_relative_times
from shared.text import SHORTENED_SUFFIX, shorten
from worker.sources.csv.rows import Row, format_row, pick_columns
from worker.sources.lines import gone_hashes_item, hash_line, stored_lines

COLUMNS_TITLE = "Columns"

_COMMA_DECIMAL = re.compile(r"-?\d+,(?:\d\d?|\d{4,})")
_ID_COLUMN_NAME = re.compile(r"(?:^|[\W_])(?:id|sku|key|code|nr|no|isbn|ean)\.?$|nummer$", re.IGNORECASE)


def find_key_columns(columns: list[str], old: list[Row], new: list[Row]) -> list[str]:
    """Return the columns that identify a row: one that is named like an id, or else the first few."""
    candidates = [[name] for name in columns if _ID_COLUMN_NAME.search(name)][:3] + [columns[:n] for n in (1, 2, 3)]
    for key in candidates:
        if len(key) < len(columns) and all(len(set(map(_key_getter(key), rows))) == len(rows) for rows in (old, new)):
            return key
    return []


def diff_rows(old: list[Row], new: list[Row], key: list[str], selected: list[str]) -> Iterator[Change]:
    old, new = _unmatched_rows(old, new, lambda row: hash(frozenset(row.items())))
    old, new = _unmatched_rows(old, new, _row_hash)
    old_by_key: dict[Hashable, deque[Row]] = defaultdict(deque)
    for row in old:
        old_by_key[_key_getter(key)(row)].append(row)
    added = []
    for row in new:
        if (key or len(old) == len(new) == len(row) == 1) and (candidates := old_by_key[_key_getter(key)(row)]):
            yield _edited_row_change(candidates.popleft(), row, key)
        else:
            added.append(row)
    removed = [row for rows in old_by_key.values() for row in rows]
    if selected:  # a row whose key changed but whose selected column did not is no change
        removed, added = _unmatched_rows(removed, added, _key_getter(selected))
    yield from (Change(kind="appeared", new=format_row(row)) for row in added)
    yield from (Change(kind="gone", old=format_row(row)) for row in removed)


def _edited_row_change(old: Row, new: Row, key: list[str]) -> Change:
    names = [name for name in new | old if _comparable_cell(old.get(name, "")) != _comparable_cell(new.get(name, ""))]
    parts = [
        (name, part) for name in names for part in changed_excerpts(old.get(name, "(empty)"), new.get(name, "(empty)"))
    ]
    before, after = (", ".join([f"{name}: {part[side]}" for name, part in parts]) for side in (0, 1))
    noise = f"{names[0]}: *" if key and len(names) == 1 else ""
    full_old, full_new = (", ".join(f"{name}: {row.get(name, '(empty)')}" for name in names) for row in (old, new))
    title = shorten(format_row(pick_columns(new, key)), 200)
    uncut = None if (full_old, full_new) == (before, after) else (full_old, full_new)
    return Change(kind="edited", title=title, old=before, new=after, noise=noise, uncut=uncut)


def columns_change(old: dict[str, str], new: dict[str, str]) -> Change:
    """Return a change for the columns that were added or removed. The arguments map folded names to names."""
    removed = ", ".join(name for folded, name in old.items() if folded not in new)
    added = ", ".join(name for folded, name in new.items() if folded not in old)
    if removed and added:
        return Change(kind="edited", title=COLUMNS_TITLE, old=removed, new=added)
    return Change(kind="gone" if removed else "appeared", title=COLUMNS_TITLE, old=removed, new=added)


def still_has_edit(row: Row, edit: Change) -> bool:
    """Return whether this is the row that an edit named, and it still has the edit's new values."""
    line = mask_relative_times(f", {format_row(row)}, ")

    def row_has(cell: str) -> bool:
        if cell.endswith(": (empty)"):
            return cell.removesuffix(": (empty)") not in row
        return all(part in line for part in mask_relative_times(f", {cell}, ").split("…"))

    cells = f"{edit.title.replace(SHORTENED_SUFFIX, '…')}, {edit.new}".split(", ")
    return all(map(row_has, filter(None, cells)))


def diff_new_only(old: list[Row], new: list[Row], key: list[str], stored: list[Item]) -> tuple[list[Change], Item]:
    before, after = (
        {hash_line(str(sorted(pick_columns(row, key).items()))): row for row in rows} for rows in (old, new)
    )
    gone = set(stored_lines(stored, "gone"))
    unseen = [row for row_hash, row in after.items() if row_hash not in before and row_hash not in gone]
    gone_item = gone_hashes_item(stored, (row_hash for row_hash in before if row_hash not in after))
    return [Change(kind="appeared", new=format_row(row)) for row in unseen], gone_item


def _unmatched_rows(old: list[Row], new: list[Row], key: Callable[[Row], Hashable]) -> tuple[list[Row], list[Row]]:
    """Return each side without the rows that have a counterpart with the same key on the other side."""

    def unmatched(rows: list[Row], keys: list[Hashable], other_keys: list[Hashable]) -> Iterator[Row]:
        spare = Counter(other_keys)
        for row, row_key in zip(rows, keys, strict=True):
            spare[row_key] -= 1
            if spare[row_key] < 0:
                yield row

    before = list(map(key, old))
    after = list(map(key, new))
    return list(unmatched(old, before, after)), list(unmatched(new, after, before))


def _key_getter(key: list[str]) -> Callable[[Row], Hashable]:
    return lambda row: tuple(map(row.get, key))


def _row_hash(row: Row) -> Hashable:
    # Keeping the set would take 50 kB per row.
    return hash(frozenset(zip(row, map(_comparable_cell, row.values()), strict=True)))


@lru_cache(maxsize=65_536)
def _comparable_cell(cell: str) -> str:
    """Mask relative times, and normalise the decimal comma that results from saving in another locale."""
    return mask_relative_times(cell.replace(",", ".") if _COMMA_DECIMAL.fullmatch(cell) else cell)
