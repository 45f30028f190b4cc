"""CSV and TSV files, compared row by row, in whatever order the rows and columns come.

What changed between two lists of rows.

From the text of a CSV file, however it was saved, to columns and rows.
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
_CELL_SEPARATOR = "\x7f"  # no tidy cell has it, and JSON does not escape it
_SAMPLE_ROWS = 100  # rows, from which the delimiter and the header are told
_DECLARED_DELIMITER = re.compile(r'\s*"?sep=(.)"?[,;\t]*[\r\n]+', re.IGNORECASE)
_NUMERIC_CELL = re.compile(r"(?!(?:19|20)\d\d(?:-\d\d)?$)[-+$€£]?\d[-\d.,:/ T]*[%€Z]?")  # a year may well head a column


class _Table(Value):
    columns: list[str]
    rows: list[str]  # the cells of each, joined by SEPARATOR

    @field_validator("rows", mode="before")
    @classmethod
    def _join_stored_cells(cls, rows: list[Any]) -> list[str]:
        """Older databases have a row as the cells that are not empty, by the number of their column."""
        return [
            row
            if isinstance(row, str)
            else _join_cells(row.get(str(place), "") for place in range(max(map(int, row)) + 1))
            for row in rows
        ]


def _parse_table(text: str) -> _Table:
    declared = _DECLARED_DELIMITER.match(text)
    text = text[declared.end() :] if declared else text
    rows = _parse_rows(
        text, declared[1] if declared else max("\t;,|", key=lambda one: _score_delimiter(text[:100_000], one))
    )
    if not rows or not text.strip(",;| \t\r\n"):
        raise SourceError("the answer is empty.")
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
    """How many rows it splits alike. One that splits only a few is part of a value."""
    widths = [len(row) for row in islice(filter(any, _csv_reader(text, delimiter)), _SAMPLE_ROWS)]
    width, rows = max(Counter(one for one in widths if one > 1).items(), key=lambda one: one[::-1], default=(1, 0))
    return rows + 1 - 1 / width if rows * 2 >= len(widths) or width > 2 else 0


def _parse_rows(text: str, delimiter: str) -> list[list[str]]:
    """The rows that are not blank, without empty cells at their ends."""
    rows: list[list[str]] = []
    try:
        # The last line shows whether a quotation is still open, in which case it is swallowed.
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
            rows += [row] if row else []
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
    """Titles above the table are narrower than it. A first row with figures in it is no header."""
    filled = [sum(map(bool, row)) for row in rows[:_SAMPLE_ROWS]]
    usual = max(Counter(one for one in filled if one > 1).items(), key=lambda one: one[::-1], default=(1, 0))[0]
    start = next(place for place, one in enumerate(filled) if one >= usual)
    has_figures = any(map(_NUMERIC_CELL.fullmatch, rows[start]))
    if (
        has_figures
        and start
        and filled[start - 1] > usual / 2
        and not any(map(_NUMERIC_CELL.fullmatch, rows[start - 1]))
    ):
        return rows[start - 1], rows[start:]  # a header that leaves some columns unnamed
    return ([], rows[start:]) if has_figures else (rows[start], rows[start + 1 :])


def _make_names_unique(names: list[str]) -> list[str]:
    met: Counter[str] = Counter()
    distinct = []
    for name in (name[:100] for name in names):
        met[fold_text(name)] += 1
        distinct.append(name if met[fold_text(name)] == 1 else f"{name} ({met[fold_text(name)]})")
    return distinct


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
    title = shorten(_format_row(_pick_columns(new, key)), 200)
    uncut = None if (was, now) == (before, after) else (was, now)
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

    before = list(map(by, old))
    after = list(map(by, new))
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


_COLUMNS_TITLE = "Columns"
_MEDIA_TYPE = re.compile(r"[/-](?:csv|tsv|(?:comma|tab)-separated-values)$|^application/vnd\.ms-excel$")
_FILE_EXTENSION = re.compile(r'\.[ct]sv"?(?:;|$)', re.IGNORECASE)


class CsvSource(Source):
    name = "CSV file"

    def can_read(self, document: Document) -> bool:
        names = urlsplit(document.url).path, document.headers.get("content-disposition", "")
        return bool(_MEDIA_TYPE.search(document.media_type) or any(map(_FILE_EXTENSION.search, names))) and is_text(
            document
        )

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
        summary = f"{pluralise(len(table.rows), 'row')} of {', '.join(_columns_named(spec.select, table.columns) or table.columns)}"
        amount = read_amount(self.text(items, spec), spec) if spec.is_numeric else None
        return ReadResult(items, amount.written if amount else summary, amount)

    def compare(self, seen: list[Item], reading: ReadResult, spec: Spec) -> Comparison:
        if not seen:
            return Comparison([], reading.items)
        comparison = self._compare(seen, reading, spec)
        if not spec.ignore:
            return comparison
        every = self._compare(seen, reading, spec.model_copy(update={"ignore": ()})).changes
        return replace(
            comparison,
            ignored=find_ignored_changes(every, comparison.changes, partial(_mark_ignored_by, rules=spec.ignore)),
        )

    def _compare(self, seen: list[Item], reading: ReadResult, spec: Spec) -> Comparison:
        before = _load_table(seen)
        after = _load_table(reading.items)
        had, has = ({fold_text(name): name for name in _watched_columns(table, spec)} for table in (before, after))
        shared = [name for one, name in has.items() if one in had] or list(has.values())
        old = _watched_rows(before, shared, spec)
        new = _watched_rows(after, shared, spec)
        chosen = _columns_named(spec.select, shared)
        key = _columns_named(spec.by, shared) or _find_key_columns(shared, old, new)
        if chosen:
            key = key if spec.by or chosen[0] not in key else []
            old, new = ([_pick_columns(row, key + chosen) for row in rows] for rows in (old, new))
        if spec.new_only:
            changes, memory = _diff_new_only(old, new, _columns_named(spec.by, shared) or chosen or key or shared, seen)
            return Comparison(changes, [*reading.items, memory])
        changes = list(_diff_rows(old, new, key, [] if spec.by else chosen))
        if chosen or len(shared) - len(key) < 2:  # ignoring the column would leave nothing to watch
            changes = [change.model_copy(update={"noise": ""}) for change in changes]
        if had.keys() != has.keys() and not chosen:
            went, came = (", ".join(a[one] for one in a if one not in b) for a, b in ((had, has), (has, had)))
            kind = "edited" if went and came else "gone" if went else "appeared"
            changes.insert(0, Change.model_validate({"kind": kind, "title": _COLUMNS_TITLE, "old": went, "new": came}))
        return Comparison(changes, reading.items)

    def text(self, kept: list[Item], spec: Spec) -> str:
        return "\n".join(self.values(kept, spec))

    def values(self, kept: list[Item], spec: Spec) -> list[str]:
        table = _load_table(kept)
        rows = _watched_rows(table, _watched_columns(table, spec), spec)
        chosen = _columns_named(spec.select, table.columns)
        return [", ".join(_pick_columns(row, chosen).values() if chosen else row.values()) for row in rows]

    def named_values(self, kept: list[Item], spec: Spec) -> dict[str, str] | None:
        table = _load_table(kept)
        if len(table.rows) > MAX_NAMED_VALUES:
            return None
        columns = _watched_columns(table, spec)
        rows = _watched_rows(table, columns, spec)
        chosen = _columns_named(spec.select, columns)
        key = _columns_named(spec.by, columns) or _find_key_columns(columns, rows, rows)
        if not (chosen and key) or chosen[0] in key:
            return None
        return {_format_row(_pick_columns(row, key)): row.get(chosen[0], "") for row in rows}

    def current_version(self, change: Change, kept: list[Item], spec: Spec) -> Change | None:
        if change.title == _COLUMNS_TITLE:
            return change
        table = _load_table(kept)
        columns = _watched_columns(table, spec)
        rows = _watched_rows(table, columns, spec)
        chosen = _columns_named(spec.select, columns)
        if change.kind == "edited":
            return change if any(_still_has_edit(row, change) for row in rows) else None
        key = _columns_named(spec.by, columns) or _find_key_columns(columns, rows, rows)
        rows = [_pick_columns(row, key + chosen) for row in rows] if chosen else rows
        cells = set(mask_relative_times(change.new).split(", "))
        if any(set(mask_relative_times(_format_row(row)).split(", ")) == cells for row in rows):
            return change
        same = (row for row in rows if key and cells.issuperset(_format_row(_pick_columns(row, key)).split(", ")))
        return next((change.model_copy(update={"new": _format_row(row)}) for row in same), None)


def _load_table(items: list[Item]) -> _Table:
    return _Table.model_validate_json(next(item.text for item in items if item.id == "table"))


def _columns_named(wanted: str | None, columns: list[str]) -> list[str]:
    return [name for name in columns if wanted and fold_text(name) == fold_text(wanted)]


def _watched_columns(table: _Table, spec: Spec) -> list[str]:
    """A rule that fits a column's name ignores that column, and not every row."""
    asked = _columns_named(spec.select, table.columns) + _columns_named(spec.by, table.columns)
    return [name for name in table.columns if name in asked or not _rule_for_column(name, spec.ignore)]


def _watched_rows(table: _Table, columns: list[str], spec: Spec) -> list[_Row]:
    spelling = {fold_text(name): name for name in columns}
    names = [spelling.get(fold_text(name)) for name in table.columns]
    rules = tuple(rule for rule in spec.ignore if not any(_rule_for_column(name, (rule,)) for name in table.columns))
    cells = (zip(names, row.split(_CELL_SEPARATOR), strict=False) for row in table.rows)
    rows = ({name: sys.intern(cell) for name, cell in row if name and cell} for row in cells)
    return [row for row in rows if row and not (rules and _rule_for_row(row, rules))]


def _rule_for_column(name: str, rules: tuple[str, ...]) -> str | None:
    """The Ignore button's rule for a column is “NAME: *”."""
    return ignore_rule_for_line(f"{name}: \0", rules) or ignore_rule_for_line(name, rules)


def _rule_for_row(row: _Row, rules: tuple[str, ...]) -> str | None:
    """A rule that must match a whole line can match the row, a cell, or a cell with its column's name."""
    lines = [_format_row(row)]
    if any(is_exact_rule(rule) or "*" in rule for rule in rules):
        lines += [*row.values(), *(f"{name}: {cell}" for name, cell in row.items())]
    return next(filter(None, (ignore_rule_for_line(line, rules) for line in lines)), None)


def _mark_ignored_by(changes: list[Change], rules: tuple[str, ...]) -> list[Change]:
    marked = []
    for change in changes:
        cells = ", ".join(filter(None, (change.title, change.new, change.old))).split(", ")
        found = (ignore_rule_for_line(text, rules) for cell in cells for text in (cell, *cell.split(": ", 1)))
        marked.append(change.model_copy(update={"ignored_by": next(filter(None, found), None)}))
    return marked
