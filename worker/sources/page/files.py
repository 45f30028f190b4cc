"""Links to documents. One that leads to a new edition is news, though its text stays the same."""

import re
from urllib.parse import unquote

from selectolax.lexbor import LexborNode

_FILE_LINK_SELECTOR = ",".join(f"a[href*='.{ending}' i]" for ending in ("pdf", "xls", "csv", "doc"))
# With the year and month of its folder. The rest of an address may hold a key that differs on each visit.
_FILE_NAME = re.compile(r"(?:^|/)((?:20\d\d/(?:\d\d?/){0,2})?[^/]+\.(?:pdf|xlsx?|csv|docx?))$", re.I)
_UUID, _HASH = r"[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}", r"(?<![a-z])(?=[a-f]*\d)(?=\d*[a-f])[\da-f]{8,}(?![a-z])"
_GENERATED_ID = re.compile(rf"{_UUID}|{_HASH}|\d{{8}}[T_-]?\d{{4,}}|\d{{10,}}", re.I)
_FILE_NAME_NOTE = re.compile(r" ?\[file: [^\]\n]*]")


def insert_file_names(root: LexborNode) -> None:
    for link in root.css(_FILE_LINK_SELECTOR):
        found = _FILE_NAME.search(link.attrs.sget("href").partition("#")[0].partition("?")[0][-300:])
        if found and (text := link.text().strip()) and (name := unquote(found[1])) not in text:
            link.insert_child(f" [file: {_GENERATED_ID.sub('…', name).replace(']', ')')}]")


def strip_file_names(text: str) -> str:
    """A condition is about what a visitor reads."""
    return _FILE_NAME_NOTE.sub("", text)
