"""CSV and TSV files, compared row by row, in whatever order the rows and columns come."""

import re
import sys
from dataclasses import replace
from functools import partial
from urllib.parse import urlsplit

from shared.changes import Change
from shared.ignore_rules import is_exact_rule
from shared.text import pluralise, shorten
from shared.watches import Spec
from worker.failures import SourceMissingError
from worker.matching import fold_text, ignore_rule_for_line
from worker.sources.base import MAX_NAMED_VALUES, Comparison, Item, ReadResult, Source, find_ignored_changes
from worker.sources.lines import mask_relative_times, normalize_lines
from worker.sources.plain import document_text, is_text, read_amount, reject_clauses, reject_empty_or_error
from worker.sources.row_changes import (
    _diff_new_only,
    _diff_rows,
    _find_key_columns,
    _format_row,
    _pick_columns,
    _Row,
    _still_has_edit,
)
from worker.sources.tables import _CELL_SEPARATOR, _parse_table, _Table
from worker.web.client import Document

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
        before, after = _load_table(seen), _load_table(reading.items)
        had, has = ({fold_text(name): name for name in _watched_columns(table, spec)} for table in (before, after))
        shared = [name for one, name in has.items() if one in had] or list(has.values())
        old, new = _watched_rows(before, shared, spec), _watched_rows(after, shared, spec)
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
        rows, chosen = (
            _watched_rows(table, _watched_columns(table, spec), spec),
            _columns_named(spec.select, table.columns),
        )
        return [", ".join(_pick_columns(row, chosen).values() if chosen else row.values()) for row in rows]

    def named_values(self, kept: list[Item], spec: Spec) -> dict[str, str] | None:
        table = _load_table(kept)
        if len(table.rows) > MAX_NAMED_VALUES:
            return None
        columns = _watched_columns(table, spec)
        rows, chosen = _watched_rows(table, columns, spec), _columns_named(spec.select, columns)
        key = _columns_named(spec.by, columns) or _find_key_columns(columns, rows, rows)
        if not (chosen and key) or chosen[0] in key:
            return None
        return {_format_row(_pick_columns(row, key)): row.get(chosen[0], "") for row in rows}

    def current_version(self, change: Change, kept: list[Item], spec: Spec) -> Change | None:
        if change.title == _COLUMNS_TITLE:
            return change
        table = _load_table(kept)
        columns = _watched_columns(table, spec)
        rows, chosen = _watched_rows(table, columns, spec), _columns_named(spec.select, columns)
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
