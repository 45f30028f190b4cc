"""Parse CSV or TSV text into a table, detecting its delimiter and its header."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, compress, islice, repeat, zip_longest
from typing import Any

from pydantic import field_validator

from shared.reading.changes import MAX_ITEMS
from shared.reading.errors import SourceError
from shared.reading.matching import fold_text, normalize_lines
from shared.values import Value

_MAX_COLUMNS = 500
CELL_SEPARATOR = "\x7f"  # normalised cells never contain it, and JSON does not escape it
_SAMPLE_ROWS = 100  # rows that are used to detect the delimiter and the header
_DECLARED_DELIMITER = re.compile(r'\s*"?sep=(.)"?[,;\t]*[\r\n]+', re.IGNORECASE)
# Excludes years, which can be column names.
_NUMERIC_CELL = re.compile(r"(?!(?:19|20)\d\d(?:-\d\d)?$)[-+$€£]?\d[-\d.,:/ T]*[%€Z]?")


class Table(Value):
    columns: list[str]
    rows: list[str]  # each row's cells, joined by CELL_SEPARATOR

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


def parse_table(text: str) -> Table:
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
    return Table(columns=columns, rows=[_join_cells(compress(row, used)) for row in rows])


def _join_cells(cells: Iterable[str]) -> str:
    return CELL_SEPARATOR.join(cells)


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
