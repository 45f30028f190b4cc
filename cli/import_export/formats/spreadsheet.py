"""Read a spreadsheet that was saved as CSV or pasted as text."""

import csv
import re
from functools import partial
from io import StringIO
from itertools import islice

from cli.import_export.entries import ImportedWatch, ImportEntry, WatchBuilder, quote_excerpt
from cli.import_export.formats import lines
from shared.errors import UserError

_URL_HEADER_WORDS = (
    "url|uri",
    "link|address|adresse",
    "web ?site|webseite|site|page|feed|domain|source|sentence|watch",
)
_URL_HEADERS = [re.compile(rf"(?:\w+[ _-])?(?:{words})e?s?(?:[ _-]\w+){{0,2}}") for words in _URL_HEADER_WORDS]
_NAME_HEADER = re.compile(r"(?:\w+[ _-])?(?:name|title|titel|label)")
_URL = re.compile(r"://|\w\.[a-z]{2,}(?![^\s/:,;\"])")
_URL_THEN_TITLE = re.compile(r"^((?:https?://|[\w-]++\.\w)[^\s,;]*+)[,;](?=[^\W\d_]|\")(?![^\s,;]*[=&/.])")


def read_spreadsheet(text: str) -> list[ImportEntry] | None:
    """Return an entry for each row, or None if the text is not a spreadsheet."""
    entries = _read_with_header(text)
    return _read_without_header(text) if entries is None else entries


def _read_without_header(text: str) -> list[ImportEntry] | None:
    """Read rows of a URL and a title. URLs can contain commas, so split only if a word follows in every row."""
    rows = [(location, row.strip()) for location, row in lines.numbered_lines(text)]
    if len(rows) < 2 or not all(_URL_THEN_TITLE.match(row) for _, row in rows) or all("?" in row for _, row in rows):
        return None
    return lines.read_lines([(location, _URL_THEN_TITLE.sub(r"\1 ", row)) for location, row in rows])


def _read_with_header(text: str) -> list[ImportEntry] | None:
    start = 0
    for number, line in enumerate(islice(StringIO(text), 100), 1):
        start += len(line)
        if line.lstrip().startswith(("#", "//")) and not re.match(r"\s*#[,;\t]", line):
            continue
        if _URL.search(line) or len(line) > 10_000:
            break
        delimiter = max(",;\t|", key=line.count)
        titles = [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])]
        column = _find_column(titles, _URL_HEADERS)
        if column is not None and _URL.search(_next_header_or_row(text, start)):
            if len(titles) == 1:
                return lines.read_lines(lines.numbered_lines("\n" * number + text[start:]))
            return _read_rows(text[start:], number, delimiter, titles, column)
    return None


def _next_header_or_row(text: str, start: int) -> str:
    """Return the next line that is a header or holds a URL.

    A title such as “My pages” looks like a header too, so the real header is the last one before the data.
    """
    for line in islice(StringIO(text[start : start + 100_000]), 100):
        cells = [cell.strip(' "\n') for cell in re.split("[,;\t|]", line)]
        if _URL.search(line) or _find_column(cells, _URL_HEADERS[:1]) is not None:
            return line
    return ""


def _find_column(titles: list[str], patterns: list[re.Pattern[str]]) -> int | None:
    normalised = [title.lower().strip(":* ") for title in titles]
    is_name = [bool(_NAME_HEADER.fullmatch(title)) and _NAME_HEADER not in patterns for title in normalised]
    matches = (
        index
        for pattern in patterns
        for index, title in enumerate(normalised)
        if pattern.fullmatch(title) and not is_name[index]
    )
    return next(matches, None)


def _read_rows(text: str, header_line: int, delimiter: str, titles: list[str], column: int) -> list[ImportEntry]:
    reader = csv.reader(StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    entries = []
    number = header_line + 1
    name_column = _find_column(titles, [_NAME_HEADER])
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            is_comment = bool(cells) and cells[0].startswith("#") and not any(cells[1:])
            if any(cell.strip("-: ") for cell in cells) and cells != titles and not is_comment:
                entries.append(ImportEntry(f"line {number}", partial(_read_row, titles, cells, column, name_column)))
            number = header_line + reader.line_num + 1
    except csv.Error:
        raise UserError(f"The quotation marks of the row at line {number} do not pair up.") from None
    return entries


def _read_row(titles: list[str], cells: list[str], column: int, name_column: int | None) -> ImportedWatch:
    if any(cells[len(titles) :]):
        raise UserError("It has more cells than the header. Put quotation marks around a cell that holds a separator.")
    cells = cells + [""] * len(titles)
    builder = WatchBuilder(cells[column], "" if name_column is None else cells[name_column])
    if others := [
        quote_excerpt(title)
        for index, title in enumerate(titles)
        if cells[index] and index not in (column, name_column)
    ]:
        builder.omitted.append(f"what it has under {', '.join(others)}")
    url, *clauses = cells[column].split(maxsplit=1) or [""]
    builder.address = url
    builder.clauses = clauses
    return builder.build()
