"""CSV and TSV files, compared row by row regardless of the order of rows and columns.

`parsing` and `header` read the `table`, and `rows` applies `select` and `ignore`. `compare` chooses the columns and the
key, and `diff` finds the changes, with `pairing` to match old and new rows and `cells` to tell changes from noise.
"""

import re
from dataclasses import replace
from urllib.parse import urlsplit

from shared.reading.changes import Change, Item
from shared.reading.errors import SourceMissingError
from shared.reading.matching import normalize_lines
from shared.reading.relative_times import mask_relative_times
from shared.text import pluralise, shorten
from shared.watches import Spec
from worker.sources.base import (
    MAX_NAMED_VALUES,
    NO_HISTORY,
    Comparison,
    History,
    ReadResult,
    Source,
)
from worker.sources.csv.compare import compare_tables
from worker.sources.csv.diff import COLUMNS_TITLE, still_has_edit
from worker.sources.csv.header import agree_on_header
from worker.sources.csv.pairing import find_key_columns, key_candidates
from worker.sources.csv.parsing import parse_table
from worker.sources.csv.rows import (
    columns_named,
    format_row,
    pick_columns,
    watched_columns,
    watched_notes,
    watched_rows,
    without_footer,
)
from worker.sources.csv.table import CELL_SEPARATOR, Table
from worker.sources.csv.upgrade import comparable_with
from worker.sources.plain_text import document_text, is_text, read_amount, reject_clauses, reject_empty_or_error
from worker.sources.records import Listing
from worker.web.client import Document

_MEDIA_TYPE = re.compile(r"[/-](?:csv|tsv|(?:comma|tab)-separated-values)$|^application/vnd\.ms-excel$")
_FILE_EXTENSION = re.compile(r'\.[ct]sv"?(?:;|$)', re.IGNORECASE)


class CsvSource(Source):
    name = "CSV file"

    def can_read(self, document: Document) -> bool:
        names = urlsplit(document.url).path, document.headers.get("content-disposition", "")
        is_labelled_csv = bool(_MEDIA_TYPE.search(document.media_type) or any(map(_FILE_EXTENSION.search, names)))
        return is_labelled_csv and is_text(document)

    def read(self, document: Document, spec: Spec, history: History = NO_HISTORY) -> ReadResult:
        table = self._read_table(document, spec)
        items = [_table_item(table)]
        columns = columns_named(spec.select, table.columns) or table.columns
        summary = f"{pluralise(len(table.rows), 'row')} of {', '.join(columns)}"
        amount = None
        if spec.is_numeric:
            cells = "\n".join(table.rows[:100]).replace(CELL_SEPARATOR, "\n")
            amount = read_amount("\n".join(_row_values(table, spec)), spec, history, context=cells)
        return ReadResult(items, amount.written if amount else summary, amount)

    def read_records(self, document: Document, spec: Spec, stored: list[Item], history: History) -> Listing:
        table = self._read_table(document, spec)
        if stored:
            table = agree_on_header(_load_table(stored), table, spec)[1]
        rows = without_footer(watched_rows(table, table.columns, spec.model_copy(update={"ignore": ()})), table)
        columns = table.columns
        return Listing(
            [{name: row.get(name, "") for name in columns} for row in rows],
            likely_ids=tuple(map(tuple, key_candidates(columns))),
            value_field=next(iter(columns_named(spec.select, columns)), None),
            columns=tuple(columns),
            own_items=[_table_item(table)],
        )

    def _read_table(self, document: Document, spec: Spec) -> Table:
        text = document_text(document)
        if len(text) < 1000 and not re.search(r"\w[,;\t]\w|[,;\t].*\n.*[,;\t]", text):
            reject_empty_or_error(normalize_lines(text), spec)
        reject_clauses(spec, self.name, "with links")
        table = parse_table(text, spec)
        for wanted in filter(None, (spec.select, spec.by)):
            if not columns_named(wanted, table.columns):
                raise SourceMissingError(f"it has no column “{wanted}”, only {shorten(', '.join(table.columns), 300)}.")
        return table

    def compare(self, stored: list[Item], result: ReadResult, spec: Spec, history: History = NO_HISTORY) -> Comparison:
        if not stored:
            return Comparison([], result.items)
        before, after = _load_table(stored), _load_table(result.items)
        tables = agree_on_header(before, after, spec)
        items = result.items if tables[1] is after else [_table_item(tables[1])]
        comparison = compare_tables(*tables, stored, spec, history.clock)
        return replace(comparison, items_to_store=[*items, *comparison.items_to_store])

    def compare_after_upgrade(
        self, stored: list[Item], result: ReadResult, spec: Spec, history: History, document: Document
    ) -> Comparison:
        before, current = _load_table(stored), _load_table(result.items)
        after = comparable_with(before, current, document_text(document))
        comparison = compare_tables(*agree_on_header(before, after, spec), stored, spec, history.clock)
        items = [*result.items, *comparison.items_to_store]
        return replace(comparison, items_to_store=items, new_baseline=after.lines != current.lines)

    def text(self, stored: list[Item], spec: Spec) -> str:
        table = _load_table(stored)
        return "\n".join([*map(format_row, watched_notes(table, spec)), *_row_values(table, spec)])

    def values(self, stored: list[Item], spec: Spec) -> list[str]:
        return _row_values(_load_table(stored), spec)

    def named_values(self, stored: list[Item], spec: Spec) -> dict[str, str] | None:
        table = _load_table(stored)
        if len(table.rows) > MAX_NAMED_VALUES:
            return None
        columns = watched_columns(table, spec)
        rows = watched_rows(table, columns, spec)
        selected = columns_named(spec.select, columns)
        key = columns_named(spec.by, columns) or find_key_columns(columns, rows, rows)
        if not (selected and key) or selected[0] in key:
            return None
        return {format_row(pick_columns(row, key)): row.get(selected[0], "") for row in rows}

    def current_version(self, change: Change, stored: list[Item], spec: Spec) -> Change | None:
        if change.title == COLUMNS_TITLE:
            return change
        table = _load_table(stored)
        columns = watched_columns(table, spec)
        rows = watched_rows(table, columns, spec)
        notes = watched_notes(table, spec)
        selected = columns_named(spec.select, columns)
        if change.kind == "edited":
            return change if any(still_has_edit(row, change) for row in notes + rows) else None
        key = columns_named(spec.by, columns) or find_key_columns(columns, rows, rows)
        rows = [pick_columns(row, key + selected) for row in rows] if selected else rows
        cells = set(mask_relative_times(change.new).split(", "))
        if any(set(mask_relative_times(format_row(row)).split(", ")) == cells for row in notes + rows):
            return change
        same_key = (row for row in rows if key and cells.issuperset(format_row(pick_columns(row, key)).split(", ")))
        return next((change.model_copy(update={"new": format_row(row)}) for row in same_key), None)


def _row_values(table: Table, spec: Spec) -> list[str]:
    rows = watched_rows(table, watched_columns(table, spec), spec)
    selected = columns_named(spec.select, table.columns)
    if not selected:
        return [", ".join(row.values()) for row in rows]
    return [
        row.get(selected[0], "") for row in (rows if selected == table.columns[:1] else without_footer(rows, table))
    ]


def _table_item(table: Table) -> Item:
    return Item(id="table", text=table.model_dump_json())


def _load_table(items: list[Item]) -> Table:
    return Table.model_validate_json(next(item.text for item in items if item.id == "table"))
