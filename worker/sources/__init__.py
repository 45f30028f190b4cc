"""The kinds of source. Each one reads a fetched document into items, and compares them with the stored items.

`base` defines the interface, and `SOURCES` lists the kinds in the order in which they are tried. `lines`, `plain_text`,
`collector`, `pairing` and `urls` hold code that several kinds share.
"""

from shared.reading.errors import SourceError
from worker.sources.base import Source
from worker.sources.calendar import CalendarSource
from worker.sources.csv import CsvSource
from worker.sources.feed import FeedSource
from worker.sources.file import FileSource
from worker.sources.json import JsonSource
from worker.sources.page import PageSource
from worker.sources.pdf import PdfSource
from worker.sources.plain_text import with_article
from worker.sources.text import TextSource
from worker.sources.xml import XmlSource
from worker.web.client import MAX_BODY_BYTES, Document
from worker.web.compression import GZIP_START

SOURCES: list[Source] = [
    FeedSource(),
    JsonSource(),
    PdfSource(),
    CalendarSource(),
    PageSource(),
    CsvSource(),
    XmlSource(),
    TextSource(),
    FileSource(),
]
# Earlier releases read these as text files. Their `compare_after_upgrade` takes over what was stored.
_UPGRADED_KINDS = {(TextSource.name, CalendarSource.name), (TextSource.name, XmlSource.name)}


def detect_source(document: Document, previous_kind: str | None = None) -> Source:
    """Return the first source that can read the document.

    Raise SourceError if it is not of the previous kind: a page in place of a feed is an error page, whatever its
    status.
    """
    if not (document.body.strip() or document.is_tool_text):
        raise SourceError("the response is empty.")
    if document.packed and previous_kind == FileSource.name:  # what is stored is a hash of the packed file
        return source_by_name(previous_kind)
    if document.body.startswith(GZIP_START) and previous_kind not in (None, FileSource.name):
        raise SourceError(f"unpacked, it is not text, or larger than the limit of {MAX_BODY_BYTES // 1_000_000} MB.")
    if document.is_tool_text:
        source = source_by_name(TextSource.name)
    else:
        source = next(source for source in SOURCES if source.can_read(document))
    if not previous_kind or previous_kind == source.name or (previous_kind, source.name) in _UPGRADED_KINDS:
        return source
    if isinstance(source, CalendarSource) and source_by_name(previous_kind).can_read(document):
        return source_by_name(previous_kind)  # a calendar that is sent as HTML, and was stored as a page
    raise SourceError(f"it is no longer {with_article(previous_kind)}, but {with_article(source.name)}.")


def source_by_name(name: str) -> Source:
    return next(source for source in SOURCES if source.name == name)
