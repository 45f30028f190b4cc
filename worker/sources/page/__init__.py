"""Web pages, read as their visible text or as a price.

`reading` runs the steps. `selectors` finds `select`. `stylesheets`, `concealed_text`, `annotations` and `visible_text`
turn what a visitor sees into lines, and `surroundings` tells the content from menus, footers and `popups`, which
`regions` keeps out of the comparison. `block_pages` rejects bot checks, sign-in pages and the like by their wording,
and `replaced_pages` by what is known of the page. For a numeric condition, `prices` finds the price, and for a
list, `records` finds its items.
"""

import re
from dataclasses import replace

from shared.reading.changes import Item
from shared.watches import Spec
from worker.sources.base import NO_HISTORY, Comparison, History, ReadResult
from worker.sources.lines import LineSource, stored_lines
from worker.sources.page.annotations import text_for_equality, text_for_phrases
from worker.sources.page.reading import read_page, read_plain_text
from worker.sources.page.records import FIELD_ALIASES, read_page_records
from worker.sources.page.regions import infer_surroundings, separate_content
from worker.sources.page.replaced_pages import reject_passing_error
from worker.sources.plain_text import document_text
from worker.sources.records import Listing
from worker.web.client import Document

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


class PageSource(LineSource):
    name = "page"
    field_aliases = FIELD_ALIASES

    def can_read(self, document: Document) -> bool:
        start = document_text(Document(document.url, headers=document.headers, body=document.body[:4096]))
        if _DOCUMENT_START.match(start):
            return True
        if document.media_type in _HTML_TYPES:
            return bool(_FRAGMENT_START.match(start)) or not _BINARY.search(start)
        # A fragment sent as text/plain is not a page: a README may begin with a <div>.
        return document.media_type in _GENERIC_TYPES and bool(_FRAGMENT_START.match(start))

    def read(self, document: Document, spec: Spec, history: History = NO_HISTORY) -> ReadResult:
        return read_page(document, spec, history)

    def read_records(self, document: Document, spec: Spec, stored: list[Item], history: History) -> Listing:
        return read_page_records(document, spec, history)

    def compare(self, stored: list[Item], result: ReadResult, spec: Spec, history: History = NO_HISTORY) -> Comparison:
        if not stored or spec.select or spec.whole_page or spec.condition:
            comparison = super().compare(stored, result, spec, history)
        else:
            old, new, noise = separate_content(stored, result.items)
            comparison = super().compare(old, replace(result, items=new), spec, history)
            comparison = _storing(result, replace(comparison, ignored=[*comparison.ignored, *noise]))
        reject_passing_error(comparison.changes, spec, history)
        return comparison

    def compare_after_upgrade(
        self, stored: list[Item], result: ReadResult, spec: Spec, history: History, document: Document
    ) -> Comparison:
        plain = read_plain_text(document, spec)
        comparison = self.compare(infer_surroundings(stored, plain.items), plain, spec, history)
        is_read_differently = stored_lines(plain.items, "text") != stored_lines(result.items, "text")
        return _storing(result, replace(comparison, new_baseline=is_read_differently))

    def text(self, stored: list[Item], spec: Spec) -> str:
        text = super().text(stored, spec)
        return text_for_equality(text) if spec.test in ("is", "not") else text_for_phrases(text)


def _storing(result: ReadResult, comparison: Comparison) -> Comparison:
    """Store the lines of `result`, and not those that were compared."""
    others = [item for item in comparison.items_to_store if item.id != "text"]
    return replace(comparison, items_to_store=[*result.items, *others])
