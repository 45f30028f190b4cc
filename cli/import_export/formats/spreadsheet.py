"""Read a spreadsheet with a header that was saved as CSV or pasted as text."""

import csv
import re
from functools import partial
from io import StringIO
from itertools import islice

from cli.import_export.entries import ImportedWatch, ImportEntry, WatchBuilder, quote_excerpt
from cli.import_export.formats import headerless, lines
from shared.errors import UserError

_URL_HEADER_WORDS = (
    "url|uri",
    "link|address|adress?e?|lien|enlace|dirección|indirizzo|endereço|länk|odkaz|адреса?|ссылк[аи]|посилання"
    "|网址|網址|链接|リンク|アドレス|주소|링크",
    "web ?site|webseite|site|page|homepage|feed|domain|source|sentence|watch|seite|sit[io]o?|página|strona|сайты?",
)
_URL_HEADERS = [re.compile(rf"(?:\w+[ _-])?(?:{words})e?s?(?:[ _-]\w+){{0,2}}") for words in _URL_HEADER_WORDS]
_NAME_HEADER = re.compile(
    r"(?:\w+[ _-])?(?:name|title|titel|label|bezeichnung|nom(?:e|bre)?|titre|t[ií]t[uo]lo|naam|na[mv]n|nimi|nazwa|tytuł"
    r"|název|назва(?:ние)?|имя|наименование|заголовок|名称|名稱|名前|标题|タイトル|이름|제목)"
)
_URL = re.compile(r"://|\w\.[a-z]{2,}(?![^\s/:,;\"])")
_URL_CELLS = (re.compile(r"https?://", re.IGNORECASE), re.compile(r"(?:[\w-]+\.)+[a-z]{2,}(?![^\s/:?])"))


def read_spreadsheet(text: str) -> list[ImportEntry] | None:
    """Return an entry for each row, or None if the text is not a spreadsheet with a header."""
    start = 0
    for number, line in enumerate(islice(StringIO(text), 100), 1):
        start += len(line)
        if line.lstrip().startswith(("#", "//")) and not re.match(r"\s*#[,;\t]", line):
            continue
        if _URL.search(line) or len(line) > 10_000 or lines.names_tool(line):
            break
        delimiter = max(",;\t|", key=line.count)
        titles = _split_cells(line, delimiter)
        first_row = _next_header_or_row(text, start, titles)
        if not _URL.search(first_row):
            continue
        if (column := _find_url_column(titles, _split_cells(first_row, delimiter))) is None:
            continue
        if len(titles) == 1:
            return headerless.read_rows(lines.numbered_lines("\n" * number + text[start:]))
        return _read_rows(text[start:], number, delimiter, titles, column)
    return None


def _split_cells(line: str, delimiter: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])]


def _find_url_column(titles: list[str], cells: list[str]) -> int | None:
    """Find the column by its title or, as in a language that is not listed here, by the first row's cells."""
    titled = _find_column(titles, _URL_HEADERS)
    if titled is not None and not re.fullmatch(r"[^.:]*\w \w[^:]*", "".join(cells[titled : titled + 1])):
        return titled  # unless it is a street address
    if titled is None and (sum(map(bool, titles)) < 2 or len(cells) < 2 or any(":/" in title for title in titles)):
        return None
    found = (index for url in _URL_CELLS for index, cell in enumerate(cells[: len(titles)]) if url.match(cell))
    return next(found, titled)


def _next_header_or_row(text: str, start: int, titles: list[str]) -> str:
    """Return the next line that is a header or holds a URL.

    A title such as “My pages” looks like a header too, so the real header is the last one before the data.
    """
    is_known = _find_column(titles, _URL_HEADERS) is not None and sum(map(bool, titles)) > 1
    for line in islice(StringIO(text[start : start + 100_000]), 100):
        cells = [cell.strip(' "\n-:') for cell in re.split("[,;\t|]", line)]
        is_as_wide = sum(map(bool, cells)) >= max(2, sum(map(bool, titles)))
        if _URL.search(line) or _find_column(cells, _URL_HEADERS[:1]) is not None or (is_as_wide and not is_known):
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
