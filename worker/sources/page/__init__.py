"""Web pages, read as their visible text or as a price."""

import re

from shared.watches import Spec
from worker.sources.base import Item, Reading
from worker.sources.decoding import decode
from worker.sources.lines import Lines
from worker.sources.page.effort import is_tangled
from worker.sources.page.files import without_files
from worker.sources.page.nesting import flattened
from worker.sources.page.reader import read_page
from worker.web.client import Document

__all__ = ["Page"]

_TYPES = ("text/html", "application/xhtml+xml")
_VAGUE = ("", "application/octet-stream", "application/unknown", "unknown/unknown", "*/*")
_PROLOGUE = r"(?:\s++|<\?xml[^>]*+>|<!--(?>.*?-->))*+"
_WHOLE = re.compile(rf"{_PROLOGUE}<(?:!doctype\s+html|html|head|body)[\s>]", re.I | re.S)
_PART = re.compile(
    rf"{_PROLOGUE}<(?:meta|title|link|script|style|iframe|main|section|article|div|span|table|ul|form|center|font"
    r"|h[1-6]|br|[abp])[\s/>]",
    re.I | re.S,
)
_BINARY = re.compile("[\x00-\x08]")
_SELF_CLOSED = re.compile(r"<(?!br\b)([a-z]\w*+)([^<>]*+)(?<=/)>")


class Page(Lines):
    name = "page"

    def recognises(self, document: Document) -> bool:
        start = decode(Document(document.url, headers=document.headers, body=document.body[:4096]))
        if _WHOLE.match(start):
            return True
        if document.media_type in _TYPES:
            return bool(_PART.match(start)) or not _BINARY.search(start)
        return document.media_type in _VAGUE and bool(_PART.match(start))  # a README may begin with a <div>

    def read(self, document: Document, spec: Spec) -> Reading:
        html = decode(document)
        if document.media_type == "application/xhtml+xml":  # to an HTML parser, `<script/>` would never end
            html = _SELF_CLOSED.sub(lambda tag: f"<{tag[1]}{tag[2][:-1]}></{tag[1]}>", html)
        answer = Document(document.url, document.status, document.headers)
        return read_page(flattened(html) if is_tangled(html) else html, answer, spec)

    def text(self, kept: list[Item], spec: Spec) -> str:
        return without_files(super().text(kept, spec))
