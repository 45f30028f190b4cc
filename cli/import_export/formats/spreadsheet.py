"""A spreadsheet, saved as CSV or pasted."""

import csv
import re
from functools import partial
from io import StringIO
from itertools import islice

from cli.import_export.entries import ImportedWatch, ImportEntry, WatchBuilder, quote_excerpt
from cli.import_export.formats import lines
from shared.errors import UserError

_ADDRESS_HEADER_WORDS = (
    "url|uri",
    "link|address|adresse",
    "web ?site|webseite|site|page|feed|domain|source|sentence|watch",
)
_ADDRESS_HEADERS = [re.compile(rf"(?:\w+[ _-])?(?:{words})e?s?(?:[ _-]\w+){{0,2}}") for words in _ADDRESS_HEADER_WORDS]
_NAME_HEADER = re.compile(r"(?:\w+[ _-])?(?:name|title|titel|label)")
_ADDRESS = re.compile(r"://|\w\.[a-z]{2,}(?![^\s/:,;\"])")
_ADDRESS_THEN_TITLE = re.compile(r"^((?:https?://|[\w-]++\.\w)[^\s,;]*+)[,;](?=[^\W\d_]|\")(?![^\s,;]*[=&/.])")


def read_spreadsheet(text: str) -> list[ImportEntry] | None:
    """None where it is no spreadsheet."""
    found = _read_with_header(text)
    return _read_without_header(text) if found is None else found


def _read_without_header(text: str) -> list[ImportEntry] | None:
    """Addresses have commas in them too, so one parts cells only where a word follows it in every row."""
    rows = [(place, row.strip()) for place, row in lines.numbered_lines(text)]
    if (
        len(rows) < 2
        or not all(_ADDRESS_THEN_TITLE.match(row) for _, row in rows)
        or all("?" in row for _, row in rows)
    ):
        return None
    return lines.read_lines([(place, _ADDRESS_THEN_TITLE.sub(r"\1 ", row)) for place, row in rows])


def _read_with_header(text: str) -> list[ImportEntry] | None:
    start = 0
    for number, line in enumerate(islice(StringIO(text), 100), 1):
        start += len(line)
        if line.lstrip().startswith(("#", "//")) and not re.match(r"\s*#[,;\t]", line):
            continue
        if _ADDRESS.search(line) or len(line) > 10_000:
            break
        delimiter = max(",;\t|", key=line.count)
        titles = [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])]
        column = _find_column(titles, _ADDRESS_HEADERS)
        if column is not None and _ADDRESS.search(_next_header_or_row(text, start)):
            if len(titles) == 1:
                return lines.read_lines(lines.numbered_lines("\n" * number + text[start:]))
            return _read_rows(text[start:], number, delimiter, titles, column)
    return None


def _next_header_or_row(text: str, start: int) -> str:
    """A title such as “My pages” may stand above the header, so a header is the last of its kind."""
    for line in islice(StringIO(text[start : start + 100_000]), 100):
        cells = [cell.strip(' "\n') for cell in re.split("[,;\t|]", line)]
        if _ADDRESS.search(line) or _find_column(cells, _ADDRESS_HEADERS[:1]) is not None:
            return line
    return ""


def _find_column(titles: list[str], patterns: list[re.Pattern[str]]) -> int | None:
    plain = [title.lower().strip(":* ") for title in titles]
    names = [bool(_NAME_HEADER.fullmatch(title)) and _NAME_HEADER not in patterns for title in plain]
    fits = (at for pattern in patterns for at, title in enumerate(plain) if pattern.fullmatch(title) and not names[at])
    return next(fits, None)


def _read_rows(text: str, above: int, delimiter: str, titles: list[str], column: int) -> list[ImportEntry]:
    reader = csv.reader(StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    found = []
    number = above + 1
    name = _find_column(titles, [_NAME_HEADER])
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            is_comment = bool(cells) and cells[0].startswith("#") and not any(cells[1:])
            if any(cell.strip("-: ") for cell in cells) and cells != titles and not is_comment:
                found.append(ImportEntry(f"line {number}", partial(_read_row, titles, cells, column, name)))
            number = above + reader.line_num + 1
    except csv.Error:
        raise UserError(f"The quotation marks of the row at line {number} do not pair up.") from None
    return found


def _read_row(titles: list[str], cells: list[str], column: int, name: int | None) -> ImportedWatch:
    if any(cells[len(titles) :]):
        raise UserError("It has more cells than the header. Put quotation marks around a cell that holds a separator.")
    cells = cells + [""] * len(titles)
    watch = WatchBuilder(cells[column], "" if name is None else cells[name])
    if others := [quote_excerpt(title) for at, title in enumerate(titles) if cells[at] and at not in (column, name)]:
        watch.omitted.append(f"what it has under {', '.join(others)}")
    address, *clauses = cells[column].split(maxsplit=1) or [""]
    watch.address = address
    watch.clauses = clauses
    return watch.build()
