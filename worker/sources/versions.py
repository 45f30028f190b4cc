"""Which documents this release may read differently from an earlier one.

Each cursor stores the reader version that produced the watch's items. When a change to a source alters the items that
it reads from the same bytes, append a test for the affected documents to `_READER_CHANGES`. That raises the version.
"""

from collections.abc import Callable

from worker.sources.plain_text import document_text
from worker.web.client import Document


def _is_text_but_not_utf8(kind: str | None, document: Document) -> bool:
    if kind not in ("page", "feed", "CSV file", "text file"):
        return False
    return document_text(document) != document.body.decode("utf-8-sig", "surrogateescape").removesuffix("\x1a")


# Only append: the position in this list is stored.
_READER_CHANGES: list[Callable[[str | None, Document], bool]] = [
    _is_text_but_not_utf8,  # 1: text is decoded by w3lib
]
READER_VERSION = len(_READER_CHANGES)


def may_read_differently(stored_version: int, kind: str | None, document: Document) -> bool:
    """Return whether a reader change since `stored_version` affects a document. `kind` is its source's name."""
    return any(is_affected(kind, document) for is_affected in _READER_CHANGES[stored_version:])
