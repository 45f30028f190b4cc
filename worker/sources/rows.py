"""CSV and TSV files, compared row by row, in whatever order the rows and columns come."""

import re
import sys
from dataclasses import replace
from functools import partial
from urllib.parse import urlsplit

from shared.changes import Change
from shared.ignore_rules import is_exact
from shared.text import count, shorten
from shared.watches import Spec
from worker.failures import Missing
from worker.matching import folded, rule_for_line
from worker.sources.base import MOST_NAMED, Comparison, Item, Reading, Source, left_out
from worker.sources.lines import tidy_lines, without_relative_times
from worker.sources.plain import amount_in, is_text, refuse_clauses, refuse_non_answers, text_of
from worker.sources.row_changes import Row, changed_rows, first_seen, key_of, only, shown, still_has_edit
from worker.sources.tables import SEPARATOR, Table, read_table
from worker.web.client import Document

_COLUMNS = "Columns"
_TYPE = re.compile(r"[/-](?:csv|tsv|(?:comma|tab)-separated-values)$|^application/vnd\.ms-excel$")
_ENDING = re.compile(r'\.[ct]sv"?(?:;|$)', re.IGNORECASE)


class Csv(Source):
    name = "CSV file"

    def recognises(self, document: Document) -> bool:
        names = urlsplit(document.url).path, document.headers.get("content-disposition", "")
        return bool(_TYPE.search(document.media_type) or any(map(_ENDING.search, names))) and is_text(document)

    def read(self, document: Document, spec: Spec) -> Reading:
        text = text_of(document)
        if len(text) < 1000 and not re.search(r"\w[,;\t]\w|[,;\t].*\n.*[,;\t]", text):
            refuse_non_answers(tidy_lines(text), spec)
        refuse_clauses(spec, self.name, "with links")
        table = read_table(text)
        for wanted in filter(None, (spec.select, spec.by)):
            if not _named(wanted, table.columns):
                raise Missing(f"it has no column “{wanted}”, only {shorten(', '.join(table.columns), 300)}.")
        items = [Item(id="table", text=table.model_dump_json())]
        summary = f"{count(len(table.rows), 'row')} of {', '.join(_named(spec.select, table.columns) or table.columns)}"
        amount = amount_in(self.text(items, spec), spec) if spec.numeric else None
        return Reading(items, amount.written if amount else summary, amount)

    def compare(self, seen: list[Item], reading: Reading, spec: Spec) -> Comparison:
        if not seen:
            return Comparison([], reading.items)
        comparison = self._compare(seen, reading, spec)
        if not spec.ignore:
            return comparison
        every = self._compare(seen, reading, spec.model_copy(update={"ignore": ()})).changes
        return replace(comparison, ignored=left_out(every, comparison.changes, partial(_with_rules, rules=spec.ignore)))

    def _compare(self, seen: list[Item], reading: Reading, spec: Spec) -> Comparison:
        before, after = _table(seen), _table(reading.items)
        had, has = ({folded(name): name for name in _heeded(table, spec)} for table in (before, after))
        shared = [name for one, name in has.items() if one in had] or list(has.values())
        old, new = _rows(before, shared, spec), _rows(after, shared, spec)
        chosen = _named(spec.select, shared)
        key = _named(spec.by, shared) or key_of(shared, old, new)
        if chosen:
            key = key if spec.by or chosen[0] not in key else []
            old, new = ([only(row, key + chosen) for row in rows] for rows in (old, new))
        if spec.new_only:
            changes, memory = first_seen(old, new, _named(spec.by, shared) or chosen or key or shared, seen)
            return Comparison(changes, [*reading.items, memory])
        changes = list(changed_rows(old, new, key, [] if spec.by else chosen))
        if chosen or len(shared) - len(key) < 2:  # ignoring the column would leave nothing to watch
            changes = [change.model_copy(update={"noise": ""}) for change in changes]
        if had.keys() != has.keys() and not chosen:
            went, came = (", ".join(a[one] for one in a if one not in b) for a, b in ((had, has), (has, had)))
            kind = "edited" if went and came else "gone" if went else "appeared"
            changes.insert(0, Change.model_validate({"kind": kind, "title": _COLUMNS, "old": went, "new": came}))
        return Comparison(changes, reading.items)

    def text(self, kept: list[Item], spec: Spec) -> str:
        return "\n".join(self.values(kept, spec))

    def values(self, kept: list[Item], spec: Spec) -> list[str]:
        table = _table(kept)
        rows, chosen = _rows(table, _heeded(table, spec), spec), _named(spec.select, table.columns)
        return [", ".join(only(row, chosen).values() if chosen else row.values()) for row in rows]

    def named_values(self, kept: list[Item], spec: Spec) -> dict[str, str] | None:
        table = _table(kept)
        if len(table.rows) > MOST_NAMED:
            return None
        columns = _heeded(table, spec)
        rows, chosen = _rows(table, columns, spec), _named(spec.select, columns)
        key = _named(spec.by, columns) or key_of(columns, rows, rows)
        if not (chosen and key) or chosen[0] in key:
            return None
        return {shown(only(row, key)): row.get(chosen[0], "") for row in rows}

    def current(self, change: Change, kept: list[Item], spec: Spec) -> Change | None:
        if change.title == _COLUMNS:
            return change
        table = _table(kept)
        columns = _heeded(table, spec)
        rows, chosen = _rows(table, columns, spec), _named(spec.select, columns)
        if change.kind == "edited":
            return change if any(still_has_edit(row, change) for row in rows) else None
        key = _named(spec.by, columns) or key_of(columns, rows, rows)
        rows = [only(row, key + chosen) for row in rows] if chosen else rows
        cells = set(without_relative_times(change.new).split(", "))
        if any(set(without_relative_times(shown(row)).split(", ")) == cells for row in rows):
            return change
        same = (row for row in rows if key and cells.issuperset(shown(only(row, key)).split(", ")))
        return next((change.model_copy(update={"new": shown(row)}) for row in same), None)


def _table(items: list[Item]) -> Table:
    return Table.model_validate_json(next(item.text for item in items if item.id == "table"))


def _named(wanted: str | None, columns: list[str]) -> list[str]:
    return [name for name in columns if wanted and folded(name) == folded(wanted)]


def _heeded(table: Table, spec: Spec) -> list[str]:
    """A rule that fits a column's name ignores that column, and not every row."""
    asked = _named(spec.select, table.columns) + _named(spec.by, table.columns)
    return [name for name in table.columns if name in asked or not _rule_for_column(name, spec.ignore)]


def _rows(table: Table, columns: list[str], spec: Spec) -> list[Row]:
    spelling = {folded(name): name for name in columns}
    names = [spelling.get(folded(name)) for name in table.columns]
    rules = tuple(rule for rule in spec.ignore if not any(_rule_for_column(name, (rule,)) for name in table.columns))
    cells = (zip(names, row.split(SEPARATOR), strict=False) for row in table.rows)
    rows = ({name: sys.intern(cell) for name, cell in row if name and cell} for row in cells)
    return [row for row in rows if row and not (rules and _rule_for_row(row, rules))]


def _rule_for_column(name: str, rules: tuple[str, ...]) -> str | None:
    """The Ignore button's rule for a column is “NAME: *”."""
    return rule_for_line(f"{name}: \0", rules) or rule_for_line(name, rules)


def _rule_for_row(row: Row, rules: tuple[str, ...]) -> str | None:
    """A rule that must match a whole line can match the row, a cell, or a cell with its column's name."""
    lines = [shown(row)]
    if any(is_exact(rule) or "*" in rule for rule in rules):
        lines += [*row.values(), *(f"{name}: {cell}" for name, cell in row.items())]
    return next(filter(None, (rule_for_line(line, rules) for line in lines)), None)


def _with_rules(changes: list[Change], rules: tuple[str, ...]) -> list[Change]:
    marked = []
    for change in changes:
        cells = ", ".join(filter(None, (change.title, change.new, change.old))).split(", ")
        found = (rule_for_line(text, rules) for cell in cells for text in (cell, *cell.split(": ", 1)))
        marked.append(change.model_copy(update={"ignored_by": next(filter(None, found), None)}))
    return marked
