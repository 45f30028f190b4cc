"""The kinds of source, in the order in which they are tried."""

from shared.reading.errors import SourceError
from worker.sources.base import Source
from worker.sources.csv import CsvSource
from worker.sources.feed import FeedSource
from worker.sources.file import FileSource
from worker.sources.json import JsonSource
from worker.sources.page import PageSource
from worker.sources.pdf import PdfSource
from worker.sources.text import TextSource
from worker.web.client import Document

SOURCES: list[Source] = [
    FeedSource(),
    JsonSource(),
    PdfSource(),
    PageSource(),
    CsvSource(),
    TextSource(),
    FileSource(),
]


def detect_source(document: Document, before: str | None = None) -> Source:
    """A source keeps its kind: a page in place of a feed is an error page, whatever its status says."""
    if not document.body.strip():
        raise SourceError("the answer is empty.")
    source = next(source for source in SOURCES if source.can_read(document))
    if before and source.name != before:
        raise SourceError(f"it is no longer a {before}, but a {source.name}.")
    return source


def source_by_name(name: str) -> Source:
    return next(source for source in SOURCES if source.name == name)
