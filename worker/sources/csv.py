"""CSV and TSV files, compared row by row regardless of the order of rows and columns.

`CsvSource` comes first, then the selection of rows and columns, the row diff, and the parser.
"""

import csv
import io
import re
import sys
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import replace
from functools import lru_cache, partial
from itertools import chain, compress, islice, repeat, zip_longest
from typing import Any
from urllib.parse import urlsplit

from pydantic import field_validator

from shared.reading.changes import MAX_ITEMS, Change, Item
from shared.reading.diff import changed_excerpts
from shared.reading.errors import SourceError, SourceMissingError
from shared.reading.ignore_rules import is_exact_rule
from shared.reading.matching import fold_text, ignore_rule_for_line, normalize_lines
from shared.reading.relative_times import mask_relative_times
from shared.text import SHORTENED_SUFFIX, pluralise, shorten
from shared.values import Value
from shared.watches import Spec
from worker.sources.base import MAX_NAMED_VALUES, Comparison, ReadResult, Source, find_ignored_changes
from worker.sources.lines import gone_hashes_item, hash_line, stored_lines
from worker.sources.plain_text import document_text, is_text, read_amount, reject_clauses, reject_empty_or_error
from worker.web.client import Document

_MAX_COLUMNS = 500
_CELL_SEPARATOR = "\x7f"  # normalised cells never contain it, and JSON does not escape it
_SAMPLE_ROWS = 100  # rows that are used to detect the delimiter and the header
_DECLARED_DELIMITER = re.compile(r'\s*"?sep=(.)"?[,;\t]*[\r\n]+', re.IGNORECASE)
# Excludes years, which can be column names.
_NUMERIC_CELL = re.compile(r"(?!(?:19|20)\d\d(?:-\d\d)?$)[-+$€£]?\d[-\d.,:/ T]*[%€Z]?")

_Row = dict[str, str]  # the cells that are not empty, by column

_COMMA_DECIMAL = re.compile(r"-?\d+,(?:\d\d?|\d{4,})")
_ID_COLUMN_NAME = re.compile(r"(?:^|[\W_])(?:id|sku|key|code|nr|no|isbn|ean)\.?$|nummer$", re.IGNORECASE)

_COLUMNS_TITLE = "Columns"
_MEDIA_TYPE = re.compile(r"[/-](?:csv|tsv|(?:comma|tab)-separated-values)$|^application/vnd\.ms-excel$")
_FILE_EXTENSION = re.compile(r'\.[ct]sv"?(?:;|$)', re.IGNORECASE)


class _Table(Value):
    columns: list[str]
    rows: list[str]  # each row's cells, joined by _CELL_SEPARATOR

    @field_validator("rows", mode="before")
    @classmethod
    def _join_stored_cells(cls, rows: list[Any]) -> list[str]:
        """Convert rows from older databases, which store a row as its non-empty cells keyed by column number."""
        return [
            row
            if isinstance(row, str)
            else _join_cells(row.get(str(index), "") for index in range(max(map(int, row)) + 1))
            for row in rows
        ]


class CsvSource(Source):
    name = "CSV file"

    def can_read(self, document: Document) -> bool:
        names = urlsplit(document.url).path, document.headers.get("content-disposition", "")
        is_labelled_csv = bool(_MEDIA_TYPE.search(document.media_type) or any(map(_FILE_EXTENSION.search, names)))
        return is_labelled_csv and is_text(document)

    def read(self, document: Document, spec: Spec) -> ReadResult:
        text = document_text(document)
        if len(text) < 1000 and not re.search(r"\w[,;\t]\w|[,;\t].*\n.*[,;\t]", text):
            reject_empty_or_error(normalize_lines(text), spec)
        reject_clauses(spec, self.name, "with links")
        table = _parse_table(text)
        for wanted in filter(None, (spec.select, spec.by)):
            if not _columns_named(wanted, table.columns):
                raise SourceMissingError(f"it has no column “{wanted}”, only {shorten(', '.join(table.columns), 300)}.")
        items = [Item(id="table", text=table.model_dump_json())]
        columns = _columns_named(spec.select, table.columns) or table.columns
        summary = f"{pluralise(len(table.rows), 'row')} of {', '.join(columns)}"
        amount = read_amount(self.text(items, spec), spec) if spec.is_numeric else None
        return ReadResult(items, amount.written if amount else summary, amount)

    def compare(self, stored: list[Item], result: ReadResult, spec: Spec) -> Comparison:
        if not stored:
            return Comparison([], result.items)
        comparison = self._compare(stored, result, spec)
        if not spec.ignore:
            return comparison
        all_changes = self._compare(stored, result, spec.model_copy(update={"ignore": ()})).changes
        return replace(
            comparison,
            ignored=find_ignored_changes(all_changes, comparison.changes, partial(_mark_ignored_by, rules=spec.ignore)),
        )

    def _compare(self, stored: list[Item], result: ReadResult, spec: Spec) -> Comparison:
        before = _load_table(stored)
        after = _load_table(result.items)
        old_columns, new_columns = (
            {fold_text(name): name for name in _watched_columns(table, spec)} for table in (before, after)
        )
        shared = [name for folded, name in new_columns.items() if folded in old_columns] or list(new_columns.values())
        old = _watched_rows(before, shared, spec)
        new = _watched_rows(after, shared, spec)
        selected = _columns_named(spec.select, shared)
        key = _columns_named(spec.by, shared) or _find_key_columns(shared, old, new)
        if selected:
            key = key if spec.by or selected[0] not in key else []
            old, new = ([_pick_columns(row, key + selected) for row in rows] for rows in (old, new))
        if spec.new_only:
            changes, gone_item = _diff_new_only(
                old, new, _columns_named(spec.by, shared) or selected or key or shared, stored
            )
            return Comparison(changes, [*result.items, gone_item])
        changes = list(_diff_rows(old, new, key, [] if spec.by else selected))
        if selected or len(shared) - len(key) < 2:  # ignoring the column would leave nothing to watch
            changes = [change.model_copy(update={"noise": ""}) for change in changes]
        if old_columns.keys() != new_columns.keys() and not selected:
            changes.insert(0, _columns_change(old_columns, new_columns))
        return Comparison(changes, result.items)

    def text(self, stored: list[Item], spec: Spec) -> str:
        return "\n".join(self.values(stored, spec))

    def values(self, stored: list[Item], spec: Spec) -> list[str]:
        table = _load_table(stored)
        rows = _watched_rows(table, _watched_columns(table, spec), spec)
        selected = _columns_named(spec.select, table.columns)
        return [", ".join(_pick_columns(row, selected).values() if selected else row.values()) for row in rows]

    def named_values(self, stored: list[Item], spec: Spec) -> dict[str, str] | None:
        table = _load_table(stored)
        if len(table.rows) > MAX_NAMED_VALUES:
            return None
        columns = _watched_columns(table, spec)
        rows = _watched_rows(table, columns, spec)
        selected = _columns_named(spec.select, columns)
        key = _columns_named(spec.by, columns) or _find_key_columns(columns, rows, rows)
        if not (selected and key) or selected[0] in key:
            return None
        return {_format_row(_pick_columns(row, key)): row.get(selected[0], "") for row in rows}

    def current_version(self, change: Change, stored: list[Item], spec: Spec) -> Change | None:
        if change.title == _COLUMNS_TITLE:
            return change
        table = _load_table(stored)
        columns = _watched_columns(table, spec)
        rows = _watched_rows(table, columns, spec)
        selected = _columns_named(spec.select, columns)
        if change.kind == "edited":
            return change if any(_still_has_edit(row, change) for row in rows) else None
        key = _columns_named(spec.by, columns) or _find_key_columns(columns, rows, rows)
        rows = [_pick_columns(row, key + selected) for row in rows] if selected else rows
        cells = set(mask_relative_times(change.new).split(", "))
        if any(set(mask_relative_times(_format_row(row)).split(", ")) == cells for row in rows):
            return change
        same_key = (row for row in rows if key and cells.issuperset(_format_row(_pick_columns(row, key)).split(", ")))
        return next((change.model_copy(update={"new": _format_row(row)}) for row in same_key), None)


def _load_table(items: list[Item]) -> _Table:
    return _Table.model_validate_json(next(item.text for item in items if item.id == "table"))


def _columns_named(wanted: str | None, columns: list[str]) -> list[str]:
    return [name for name in columns if wanted and fold_text(name) == fold_text(wanted)]


def _watched_columns(table: _Table, spec: Spec) -> list[str]:
    """Return the columns that are not ignored. A rule that matches a column's name hides that column, not every row."""
    required = _columns_named(spec.select, table.columns) + _columns_named(spec.by, table.columns)
    return [name for name in table.columns if name in required or not _rule_for_column(name, spec.ignore)]


def _watched_rows(table: _Table, columns: list[str], spec: Spec) -> list[_Row]:
    spelling = {fold_text(name): name for name in columns}
    names = [spelling.get(fold_text(name)) for name in table.columns]
    rules = tuple(rule for rule in spec.ignore if not any(_rule_for_column(name, (rule,)) for name in table.columns))
    cells = (zip(names, row.split(_CELL_SEPARATOR), strict=False) for row in table.rows)
    rows = ({name: sys.intern(cell) for name, cell in row if name and cell} for row in cells)
    return [row for row in rows if row and not (rules and _rule_for_row(row, rules))]


def _rule_for_column(name: str, rules: tuple[str, ...]) -> str | None:
    """Return the rule that hides a column. The Ignore button's rule for a column is “NAME: *”."""
    return ignore_rule_for_line(f"{name}: \0", rules) or ignore_rule_for_line(name, rules)


def _rule_for_row(row: _Row, rules: tuple[str, ...]) -> str | None:
    """Return the rule that hides a row. A whole-line rule can match the row, a cell, or “COLUMN: CELL”."""
    lines = [_format_row(row)]
    if any(is_exact_rule(rule) or "*" in rule for rule in rules):
        lines += [*row.values(), *(f"{name}: {cell}" for name, cell in row.items())]
    return next(filter(None, (ignore_rule_for_line(line, rules) for line in lines)), None)


def _mark_ignored_by(changes: list[Change], rules: tuple[str, ...]) -> list[Change]:
    marked = []
    for change in changes:
        cells = ", ".join(filter(None, (change.title, change.new, change.old))).split(", ")
        matching_rules = (ignore_rule_for_line(text, rules) for cell in cells for text in (cell, *cell.split(": ", 1)))
        marked.append(change.model_copy(update={"ignored_by": next(filter(None, matching_rules), None)}))
    return marked


def _find_key_columns(columns: list[str], old: list[_Row], new: list[_Row]) -> list[str]:
    """Return the columns that identify a row: one that is named like an id, or else the first few."""
    candidates = [[name] for name in columns if _ID_COLUMN_NAME.search(name)][:3] + [columns[:n] for n in (1, 2, 3)]
    for key in candidates:
        if len(key) < len(columns) and all(len(set(map(_key_getter(key), rows))) == len(rows) for rows in (old, new)):
            return key
    return []


def _diff_rows(old: list[_Row], new: list[_Row], key: list[str], selected: list[str]) -> Iterator[Change]:
    old, new = _unmatched_rows(old, new, lambda row: hash(frozenset(row.items())))
    old, new = _unmatched_rows(old, new, _row_hash)
    old_by_key: dict[Hashable, deque[_Row]] = defaultdict(deque)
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
    yield from (Change(kind="appeared", new=_format_row(row)) for row in added)
    yield from (Change(kind="gone", old=_format_row(row)) for row in removed)


def _edited_row_change(old: _Row, new: _Row, key: list[str]) -> Change:
    names = [name for name in new | old if _comparable_cell(old.get(name, "")) != _comparable_cell(new.get(name, ""))]
    parts = [
        (name, part) for name in names for part in changed_excerpts(old.get(name, "(empty)"), new.get(name, "(empty)"))
    ]
    before, after = (", ".join([f"{name}: {part[side]}" for name, part in parts]) for side in (0, 1))
    noise = f"{names[0]}: *" if key and len(names) == 1 else ""
    full_old, full_new = (", ".join(f"{name}: {row.get(name, '(empty)')}" for name in names) for row in (old, new))
    title = shorten(_format_row(_pick_columns(new, key)), 200)
    uncut = None if (full_old, full_new) == (before, after) else (full_old, full_new)
    return Change(kind="edited", title=title, old=before, new=after, noise=noise, uncut=uncut)


def _columns_change(old: dict[str, str], new: dict[str, str]) -> Change:
    """Return a change for the columns that were added or removed. The arguments map folded names to names."""
    removed = ", ".join(name for folded, name in old.items() if folded not in new)
    added = ", ".join(name for folded, name in new.items() if folded not in old)
    if removed and added:
        return Change(kind="edited", title=_COLUMNS_TITLE, old=removed, new=added)
    return Change(kind="gone" if removed else "appeared", title=_COLUMNS_TITLE, old=removed, new=added)


def _still_has_edit(row: _Row, edit: Change) -> bool:
    """Return whether this is the row that an edit named, and it still has the edit's new values."""
    line = mask_relative_times(f", {_format_row(row)}, ")

    def row_has(cell: str) -> bool:
        if cell.endswith(": (empty)"):
            return cell.removesuffix(": (empty)") not in row
        return all(part in line for part in mask_relative_times(f", {cell}, ").split("…"))

    cells = f"{edit.title.replace(SHORTENED_SUFFIX, '…')}, {edit.new}".split(", ")
    return all(map(row_has, filter(None, cells)))


def _diff_new_only(old: list[_Row], new: list[_Row], key: list[str], stored: list[Item]) -> tuple[list[Change], Item]:
    before, after = (
        {hash_line(str(sorted(_pick_columns(row, key).items()))): row for row in rows} for rows in (old, new)
    )
    gone = set(stored_lines(stored, "gone"))
    unseen = [row for row_hash, row in after.items() if row_hash not in before and row_hash not in gone]
    gone_item = gone_hashes_item(stored, (row_hash for row_hash in before if row_hash not in after))
    return [Change(kind="appeared", new=_format_row(row)) for row in unseen], gone_item


def _unmatched_rows(old: list[_Row], new: list[_Row], key: Callable[[_Row], Hashable]) -> tuple[list[_Row], list[_Row]]:
    """Return each side without the rows that have a counterpart with the same key on the other side."""

    def unmatched(rows: list[_Row], keys: list[Hashable], other_keys: list[Hashable]) -> Iterator[_Row]:
        spare = Counter(other_keys)
        for row, row_key in zip(rows, keys, strict=True):
            spare[row_key] -= 1
            if spare[row_key] < 0:
                yield row

    before = list(map(key, old))
    after = list(map(key, new))
    return list(unmatched(old, before, after)), list(unmatched(new, after, before))


def _key_getter(key: list[str]) -> Callable[[_Row], Hashable]:
    return lambda row: tuple(map(row.get, key))


def _row_hash(row: _Row) -> Hashable:
    # Keeping the set would take 50 kB per row.
    return hash(frozenset(zip(row, map(_comparable_cell, row.values()), strict=True)))


@lru_cache(maxsize=65_536)
def _comparable_cell(cell: str) -> str:
    """Mask relative times, and normalise the decimal comma that results from saving in another locale."""
    return mask_relative_times(cell.replace(",", ".") if _COMMA_DECIMAL.fullmatch(cell) else cell)


def _pick_columns(row: _Row, names: list[str]) -> _Row:
    return {name: row[name] for name in names if name in row}


def _format_row(row: _Row) -> str:
    return ", ".join(f"{name}: {cell}" for name, cell in row.items())


def _parse_table(text: str) -> _Table:
    declared = _DECLARED_DELIMITER.match(text)
    if declared:
        text = text[declared.end() :]
        delimiter = declared[1]
    else:
        delimiter = max("\t;,|", key=lambda candidate: _score_delimiter(text[:100_000], candidate))
    rows = _parse_rows(text, delimiter)
    if not rows or not text.strip(",;| \t\r\n"):
        raise SourceError("the response is empty.")
    header, rows = _split_header(rows)
    if len(rows) > MAX_ITEMS:
        raise SourceError(f"it has more than the limit of {MAX_ITEMS:,} rows.", permanent=True)
    used = [any(cells) for cells in zip_longest(header, *rows)]
    names = compress(chain(header, repeat("")), used)
    columns = _make_names_unique([name or f"Column {number}" for number, name in enumerate(names, 1)])
    return _Table(columns=columns, rows=[_join_cells(compress(row, used)) for row in rows])


def _join_cells(cells: Iterable[str]) -> str:
    return _CELL_SEPARATOR.join(cells)


def _csv_reader(text: str, delimiter: str) -> Iterator[list[str]]:
    return csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)


def _score_delimiter(text: str, delimiter: str) -> float:
    """Score a delimiter by how many rows it splits to the same width. One that splits few is part of a value."""
    widths = [len(row) for row in islice(filter(any, _csv_reader(text, delimiter)), _SAMPLE_ROWS)]
    width, rows = _most_common_width(widths)
    return rows + 1 - 1 / width if rows * 2 >= len(widths) or width > 2 else 0


def _most_common_width(widths: list[int]) -> tuple[int, int]:
    """Return the most common width above 1, and how often it occurs. In a tie, the larger width wins."""
    counts = Counter(width for width in widths if width > 1)
    return max(counts.items(), key=lambda pair: pair[::-1], default=(1, 0))


def _parse_rows(text: str, delimiter: str) -> list[list[str]]:
    """Return the non-blank rows, without their trailing empty cells."""
    rows: list[list[str]] = []
    try:
        # The extra last line is a sentinel: an unclosed quotation swallows it.
        for cells in _csv_reader(text + "\n\0", delimiter):
            if len(rows) > MAX_ITEMS + _SAMPLE_ROWS:
                return rows
            if not any(cells):
                continue
            if any(cells[_MAX_COLUMNS:]):
                raise SourceError(f"it has more than the limit of {_MAX_COLUMNS} columns.", permanent=True)
            row = [
                cell if cell.isascii() and cell.isalnum() else _normalize_cell(cell) for cell in cells[:_MAX_COLUMNS]
            ]
            while row and not row[-1]:
                row.pop()
            if row:
                rows.append(row)
    except csv.Error:
        raise SourceError("a cell is longer than 131,072 characters, or a quotation mark is never closed.") from None
    if cells != ["\0"]:
        raise SourceError(f"a quotation mark in row {len(rows):,} is never closed. The file may be cut off.")
    return rows


def _normalize_cell(cell: str) -> str:
    if cell.isascii() and cell.isprintable() and " " not in cell:
        return cell
    return " ".join(normalize_lines(cell))


def _split_header(rows: list[list[str]]) -> tuple[list[str], list[list[str]]]:
    """Return the header and the data rows.

    Title rows above the table are narrower than the table, and are dropped. A first row with numbers is not a header.
    """
    filled = [sum(map(bool, row)) for row in rows[:_SAMPLE_ROWS]]
    usual_width, _ = _most_common_width(filled)
    start = next(index for index, width in enumerate(filled) if width >= usual_width)
    has_numbers = any(map(_NUMERIC_CELL.fullmatch, rows[start]))
    if (
        has_numbers
        and start
        and filled[start - 1] > usual_width / 2
        and not any(map(_NUMERIC_CELL.fullmatch, rows[start - 1]))
    ):
        return rows[start - 1], rows[start:]  # a header that leaves some columns unnamed
    return ([], rows[start:]) if has_numbers else (rows[start], rows[start + 1 :])


def _make_names_unique(names: list[str]) -> list[str]:
    counts: Counter[str] = Counter()
    distinct = []
    for name in (name[:100] for name in names):
        counts[fold_text(name)] += 1
        distinct.append(name if counts[fold_text(name)] == 1 else f"{name} ({counts[fold_text(name)]})")
    return distinct
