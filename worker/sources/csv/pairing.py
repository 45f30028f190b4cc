"""Work out which old row each new row is a version of."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterator
from itertools import islice

from shared.reading.times import mask_times
from worker.sources.csv.cells import ID_COLUMN_NAME, CellJudge, comparable_cell, is_update_column, without_date_format
from worker.sources.csv.rows import Row

_MAX_CANDIDATES = 5  # old rows that are tried for each new row


def find_key_columns(columns: list[str], old: list[Row], new: list[Row]) -> list[str]:
    """Return the columns that identify a row: one that is named like an id, or else the first few."""
    for key in key_candidates(columns):
        if all(len(set(map(_key_getter(key), rows))) == len(rows) for rows in (old, new)):
            return key
    return []


def key_candidates(columns: list[str]) -> list[list[str]]:
    candidates = [[name] for name in columns if ID_COLUMN_NAME.search(name)][:3] + [columns[:n] for n in (1, 2, 3)]
    return [key for key in candidates if len(key) < len(columns)]


def find_partial_key(columns: list[str], key: list[str], rows: list[Row]) -> str | None:
    """Return the column that would be the key if a few of its values were not repeated."""
    if len(key) == 1:
        return None
    candidates = sorted(key or columns, key=lambda name: not ID_COLUMN_NAME.search(name))[:10]
    return next((name for name in candidates if len({row.get(name) for row in rows}) * 2 > len(rows)), None)


class RowPairing:
    """Pairs up rows in steps. The rows that no step has paired remain in `old` and `new`."""

    def __init__(self, old: list[Row], new: list[Row], judge: CellJudge) -> None:
        self.old = old
        self.new = new
        self.pairs: list[tuple[Row, Row]] = []
        self._judge = judge

    def drop_equal(self) -> None:
        self.drop_matching(lambda row: hash(frozenset(row.items())))  # keeping the set would take 50 kB per row

    def drop_matching(self, key: Callable[[Row], Hashable]) -> None:
        """Forget the rows that have a counterpart with the same key on the other side."""

        def unmatched(rows: list[Row], keys: list[Hashable], other_keys: list[Hashable]) -> Iterator[Row]:
            spare = Counter(other_keys)
            for row, row_key in zip(rows, keys, strict=True):
                spare[row_key] -= 1
                if spare[row_key] < 0:
                    yield row

        before = list(map(key, self.old))
        after = list(map(key, self.new))
        self.old, self.new = list(unmatched(self.old, before, after)), list(unmatched(self.new, after, before))

    def pair_by_key(self, key: list[str]) -> None:
        if key:
            self._pair(_key_getter(key), lambda old, new: 1)

    def pair_noise(self, key: list[str], is_snapshot: bool = False) -> None:
        """Pair the rows that differ only in noise. To save time, a unique key is compared before the other cells.

        A time in the first column identifies a row of a log. It does not in a footer, or in a snapshot, where all rows
        get a new time at once.
        """
        first_cell = next((cell for row in self.new for cell in row.values()), "")
        is_snapshot = is_snapshot and mask_times(first_cell) != first_cell

        def loose_hash(row: Row) -> Hashable:
            names = key if key and not is_snapshot else row
            cells = {
                name: comparable_cell(row.get(name, ""))
                for index, name in enumerate(names)
                if index == 0 or not is_update_column(name)
            }
            if cells and (is_snapshot or len(row) == 1):
                first = next(iter(cells))
                cells[first] = mask_times(cells[first])
            return hash(frozenset((name, without_date_format(cell)) for name, cell in cells.items()))

        self._pair(loose_hash, self._judge.is_same)

    def pair_similar(self, partial_key: str | None) -> None:
        """Pair the rows that agree in this column, and in at least half of all their cells."""

        def similarity(old: Row, new: Row) -> float:
            changed = list(self._judge.differences(old, new).values()).count(None) / len(old | new)
            return 1 - changed if changed <= 0.5 else 0

        if partial_key:
            self._pair(_key_getter([partial_key]), lambda old, new: partial_key in new and similarity(old, new))

    def pair_lone_cells(self) -> None:
        """Pair two rows of one cell each, if they are the only ones left in their column."""
        old_counts, new_counts = (Counter(tuple(row) for row in rows if len(row) == 1) for rows in (self.old, self.new))
        if old_counts and new_counts:
            self._pair(tuple, lambda old, new: old_counts[tuple(old)] == new_counts[tuple(new)] == 1)

    def _pair(self, key: Callable[[Row], Hashable], score: Callable[[Row, Row], float]) -> None:
        """Pair each new row with the old row of the same key that scores highest, unless that is 0."""
        if not (self.old and self.new):
            return
        old_by_key: dict[Hashable, deque[Row]] = defaultdict(deque)
        for row in self.old:
            old_by_key[key(row)].append(row)
        unpaired = []
        for row in self.new:
            candidates = old_by_key.get(key(row), deque())
            scores = [score(old, row) for old in islice(candidates, _MAX_CANDIDATES)]
            if any(scores):
                best = scores.index(max(scores))
                self.pairs.append((candidates[best], row))
                del candidates[best]
            else:
                unpaired.append(row)
        self.old = [row for rows in old_by_key.values() for row in rows]
        self.new = unpaired


def _key_getter(key: list[str]) -> Callable[[Row], Hashable]:
    return lambda row: tuple(map(row.get, key))
