"""From the text of a CSV file, however it was saved, to columns and rows."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, compress, islice, repeat, zip_longest
from typing import Any

from pydantic import field_validator

from shared.values import Value
from worker.failures import SourceError
from worker.matching import fold_text
from worker.sources.base import MAX_ITEMS
from worker.sources.lines import normalize_lines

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
