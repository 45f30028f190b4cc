"""Read a page's markup into lines or a price."""

import re
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from selectolax.lexbor import LexborDocumentOptions, LexborHTMLParser, LexborNode, SelectolaxError

from shared.reading.errors import SourceError, SourceMissingError
from shared.reading.html_nesting import flatten_html, needs_flattening
from shared.watches import Spec
from worker.sources.base import History, ReadResult
from worker.sources.lines import result_from_lines
from worker.sources.page.annotations import insert_file_names, insert_link_urls, insert_state_notes
from worker.sources.page.block_pages import browser_hint, is_loading_placeholder, reject_blank_page, reject_block_page
from worker.sources.page.concealed_text import find_folded_panels, uncover_text
from worker.sources.page.head import PageHead, read_head
from worker.sources.page.nodes import ancestor_finder
from worker.sources.page.prices import read_price
from worker.sources.page.regions import result_from_sections
from worker.sources.page.replaced_pages import (
    confirm_element_gone,
    outline_of,
    reject_replaced_page,
    reject_replaced_part,
)
from worker.sources.page.selectors import (
    SelectedPart,
    SelectedText,
    is_empty_list,
    is_loading,
    lines_by_part,
    select_parts,
    visible_parts,
)
from worker.sources.page.structured_data import Offer, find_offer
from worker.sources.page.stylesheets import find_hidden_by_styles
from worker.sources.page.surroundings import Section, split_page
from worker.sources.page.view import PageView
from worker.sources.page.visible_text import element_lines, strip_hidden
from worker.sources.plain_text import document_text
from worker.web.client import Document

_SELF_CLOSED = re.compile(r"<(?!br\b)([a-z]\w*+)([^<>]*+)(?<=/)>")


class OpenedPage(NamedTuple):
    view: PageView
    head: PageHead
    matched: list[SelectedPart]  # what `select` matches
    parts: list[SelectedPart]  # those of them that are visible
    offer: Offer | None


def open_page(document: Document, spec: Spec, history: History, *, as_list: bool = False) -> OpenedPage:
    """Parse a page and remove what is hidden. Raise SourceError if it is not the real page."""
    reads_price = spec.is_numeric and not as_list
    html, root = _parse_page(document)
    head = read_head(root, document.url)
    matched = select_parts(spec.select, root) if spec.select else []
    offer = find_offer(root, document.url, head.title) if reads_price else None
    _strip_hidden_by_styles(root, find_hidden_by_styles(root, head.styles, html), matched, spec)
    uncover_text(root, head.title, runs_scripts=spec.browser)
    if not reads_price:
        insert_state_notes(root)
    strip_hidden(root)
    if not (spec.links or reads_price or as_list):
        insert_file_names(root)
    response = Document(document.url, document.status, document.headers)
    view = PageView(spec, response, html, root, head.title)
    reject_block_page(view)
    parts = visible_parts(matched)
    # Structured data and attribute values are usable even if the page shows nothing without JavaScript.
    has_stated_price = offer and offer.amount and not spec.select
    if not has_stated_price and not any(isinstance(part, SelectedText) and part.value for part in parts):
        reject_blank_page(view, head.frame)
    if not reads_price:
        reject_replaced_page(view, history)
    return OpenedPage(view, head, matched, parts, offer)


def read_page(document: Document, spec: Spec, history: History) -> ReadResult:
    view, head, matched, parts, offer = open_page(document, spec, history)
    root = view.root
    awaited = [line for part in lines_by_part(parts, head.base) for line in part] if spec.test == "gone" else []
    outline = outline_of(view, awaited, history.outline)
    elements = [part for part in parts if isinstance(part, LexborNode)]
    # A selector that has never matched anything may be mistyped.
    is_known_part = spec.select and (history.outline or (matched and not parts))
    if spec.test == "gone" and is_known_part and not awaited and not any(map(is_loading, elements)):
        confirm_element_gone(view, history)
        return result_from_lines([], summary=f"“{spec.select}” is no longer shown.", outline=outline)
    if spec.select and not parts:
        raise SourceMissingError(
            f"the selector “{spec.select}” matches {'only hidden parts of' if matched else 'nothing on'} the page."
        )
    reject_replaced_part(view, elements, history)
    if spec.links:
        insert_link_urls(root, head.base)
    if spec.is_numeric:
        result = read_price(view, parts, offer, history)
        reject_replaced_page(view, history)  # only now, because a missing price must end an approved order at once
    elif spec.select:
        result = _selection_result(parts, lines_by_part(parts, head.base), spec)
    else:
        result = replace(result_from_sections(split_page(root) if spec.links else view.sections), frame=head.frame)
    return replace(result, feed=head.feed, outline=outline)


def read_plain_text(document: Document, spec: Spec) -> ReadResult:
    """Read the lines that reader versions 0 and 1 stored: without style sheets, concealed text and state notes."""
    root = _parse_page(document)[1]
    base = read_head(root, document.url).base
    matched = select_parts(spec.select, root) if spec.select else []
    strip_hidden(root)
    if spec.links:
        insert_link_urls(root, base)
    else:
        insert_file_names(root)
    if spec.select:
        return result_from_lines([line for part in lines_by_part(visible_parts(matched), base) for line in part])
    lines = element_lines(root)
    sections = split_page(root)
    if lines != [line for section in sections for line in section.lines]:  # a section starts within a table's row
        content = {line for section in sections if section.is_content for line in section.lines}
        sections = [Section([line], line in content) for line in lines]
    return result_from_sections(sections)


def _parse_page(document: Document) -> tuple[str, LexborNode]:
    """Return a page's markup and its root element."""
    html = document_text(document)
    if document.media_type == "application/xhtml+xml":  # an HTML parser would never close `<script/>`
        html = _SELF_CLOSED.sub(lambda tag: f"<{tag[1]}{tag[2][:-1]}></{tag[1]}>", html)
    if needs_flattening(html):
        html = flatten_html(html)
    with suppress(SelectolaxError):  # the parser ran out of memory
        if root := LexborHTMLParser(html, scripting=True, options=LexborDocumentOptions.WO_EVENTS).root:
            return html, root
    raise SourceError("the page's markup is too complex to read.", permanent=True)


def _strip_hidden_by_styles(
    root: LexborNode, hidden: list[LexborNode], matched: list[SelectedPart], spec: Spec
) -> None:
    """Detach the hidden elements, unless they hold all that is selected: then a script probably reveals them."""
    if hidden and matched and spec.test not in ("gone", "exists"):
        hidden_ids = {node.mem_id for node in hidden}
        hidden_ancestor = ancestor_finder(lambda node: node.mem_id in hidden_ids)
        nodes = [part for part in matched if isinstance(part, LexborNode)]
        if nodes and all(node.mem_id in hidden_ids or hidden_ancestor(node) for node in nodes):
            return
    panel_ids = {panel.mem_id for panel in find_folded_panels(root, hidden)}
    for node in hidden:
        if node.mem_id not in panel_ids:
            node.decompose(recursive=False)


def _selection_result(parts: list[SelectedPart], by_part: list[list[str]], spec: Spec) -> ReadResult:
    lines = [line for part in by_part for line in part]
    if spec.condition and spec.condition.test == "exists":
        if parts == [SelectedText("false")]:
            raise SourceMissingError(f"“{spec.select}” is false on the page.")
        return result_from_lines(lines or ["(an element without text)"])
    if lines and not all(map(is_loading_placeholder, lines)):
        return result_from_lines(lines, part_sizes=[len(part) for part in by_part if part])
    if not lines and all(is_empty_list(part, new_only=spec.new_only) for part in parts):
        hint = "" if spec.browser else " If a browser shows entries there, add `in browser`."
        return result_from_lines([], summary=f"The list is empty.{hint}")
    state = "still loading" if lines else "empty"
    raise SourceError(f"the part that “{spec.select}” selects is {state}.{browser_hint(spec)}", permanent=True)
