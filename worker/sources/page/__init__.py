"""Web pages, read as their visible text or as a price."""

import re

from shared.watches import Spec
from worker.sources.base import Item, ReadResult
from worker.sources.decoding import decode_document
from worker.sources.lines import LineSource
from worker.sources.page.effort import needs_flattening
from worker.sources.page.files import strip_file_names
from worker.sources.page.nesting import flatten_html
from worker.sources.page.reader import _read_page
from worker.web.client import Document

__all__ = ["PageSource"]

_HTML_TYPES = ("text/html", "application/xhtml+xml")
_GENERIC_TYPES = ("", "application/octet-stream", "application/unknown", "unknown/unknown", "*/*")
_PROLOGUE = r"(?:\s++|<\?xml[^>]*+>|<!--(?>.*?-->))*+"
_DOCUMENT_START = re.compile(rf"{_PROLOGUE}<(?:!doctype\s+html|html|head|body)[\s>]", re.I | re.S)
_FRAGMENT_START = re.compile(
    rf"{_PROLOGUE}<(?:meta|title|link|script|style|iframe|main|section|article|div|span|table|ul|form|center|font"
    r"|h[1-6]|br|[abp])[\s/>]",
    re.I | re.S,
)
_BINARY = re.compile("[\x00-\x08]")
_SELF_CLOSED = re.compile(r"<(?!br\b)([a-z]\w*+)([^<>]*+)(?<=/)>")


class PageSource(LineSource):
    name = "page"

    def can_read(self, document: Document) -> bool:
        start = decode_document(Document(document.url, headers=document.headers, body=document.body[:4096]))
        if _DOCUMENT_START.match(start):
            return True
        if document.media_type in _HTML_TYPES:
            return bool(_FRAGMENT_START.match(start)) or not _BINARY.search(start)
        return document.media_type in _GENERIC_TYPES and bool(
            _FRAGMENT_START.match(start)
        )  # a README may begin with a <div>

    def read(self, document: Document, spec: Spec) -> ReadResult:
        html = decode_document(document)
        if document.media_type == "application/xhtml+xml":  # to an HTML parser, `<script/>` would never end
            html = _SELF_CLOSED.sub(lambda tag: f"<{tag[1]}{tag[2][:-1]}></{tag[1]}>", html)
        answer = Document(document.url, document.status, document.headers)
        return _read_page(flatten_html(html) if needs_flattening(html) else html, answer, spec)

    def text(self, kept: list[Item], spec: Spec) -> str:
        return strip_file_names(super().text(kept, spec))
