"""From a page's markup to its reading."""

import re
from contextlib import suppress

from selectolax.lexbor import LexborDocumentOptions, LexborHTMLParser, LexborNode, SelectolaxError

from shared.watches import Spec
from worker.failures import SourceError, SourceMissingError
from worker.sources.base import ReadResult
from worker.sources.lines import result_from_lines
from worker.sources.page.files import insert_file_names
from worker.sources.page.layout import absolute_url, element_lines, insert_link_urls, strip_hidden
from worker.sources.page.offers import find_offer
from worker.sources.page.prices import Price, find_page_price, read_selected_price
from worker.sources.page.selecting import SelectedPart, is_empty_list, lines_by_part, select_parts, visible_parts
from worker.sources.page.view import PageView
from worker.sources.page.walls import browser_hint, is_loading_placeholder, reject_blank_page, reject_block_page
from worker.sources.page.xpath import SelectedText
from worker.web.client import Document

_FEED_TYPES = ("application/rss+xml", "application/atom+xml", "application/feed+json", "application/rdf+xml")
_COMMENT_FEED = re.compile(r"\b(?:comments?|commentaires|comentarios|commenti|kommentare?)(?:\b|_)", re.I)


def _read_page(html: str, answer: Document, spec: Spec) -> ReadResult:
    root = _parse_html(html)
    title, base, feed = _read_head(root, answer.url)
    matched = select_parts(spec.select, root) if spec.select else []
    offer = find_offer(root, answer.url, title) if spec.is_numeric and not spec.select else None
    strip_hidden(root)
    if not (spec.links or spec.is_numeric):
        insert_file_names(root)
    view = PageView(spec, answer, html, root, title, element_lines(root))
    reject_block_page(view)
    parts = visible_parts(matched)
    if not offer and not any(isinstance(part, SelectedText) and part.value for part in parts):
        reject_blank_page(
            view
        )  # what a page states for machines is good even where it shows nothing without JavaScript
    if spec.select and not parts:
        raise SourceMissingError(
            f"the selector “{spec.select}” matches {'only hidden parts of' if matched else 'nothing on'} the page."
        )
    if spec.is_numeric:
        return _price_result(read_selected_price(parts, view) if spec.select else find_page_price(offer, view), feed)
    if spec.links:
        insert_link_urls(root, base)
    if spec.select:
        return _selection_result(parts, lines_by_part(parts, base), spec, feed)
    return result_from_lines(element_lines(root) if spec.links else view.lines, feed=feed)


def _parse_html(html: str) -> LexborNode:
    with suppress(SelectolaxError):  # it has run out of memory
        if root := LexborHTMLParser(html, scripting=True, options=LexborDocumentOptions.WO_EVENTS).root:
            return root
    raise SourceError("the page's markup is too complex to read.", permanent=True)


def _read_head(root: LexborNode, url: str) -> tuple[str, str, str | None]:
    """The title, the address against which links are resolved, and the feed on offer."""
    title, base, feeds = "", "", []
    for node in root.css("title,base,link"):
        attributes = node.attrs
        if node.tag == "title":
            title = title or " ".join(node.text().split())
        elif not (href := attributes.sget("href")):
            continue
        elif node.tag == "base":
            base = base or absolute_url(href, url)
        elif (
            "alternate" in attributes.sget("rel").lower().split()
            and attributes.sget("type").lower().startswith(_FEED_TYPES)
            and not _COMMENT_FEED.search(f"{attributes.sget('title')} {href}")
        ):
            feeds.append(href)
    addresses = (absolute_url(href, base or url) for href in feeds)
    return title, base or url, next((one for one in addresses if re.fullmatch(r"https?://\S{1,1990}", one)), None)


def _price_result(price: Price, feed: str | None) -> ReadResult:
    written = price.amount.written
    summary = f"{written} (the crossed-out price is {price.former.written})" if price.former else written
    return result_from_lines([written], summary=summary, amount=price.amount, feed=feed)


def _selection_result(parts: list[SelectedPart], by_part: list[list[str]], spec: Spec, feed: str | None) -> ReadResult:
    lines = [line for part in by_part for line in part]
    if spec.condition and spec.condition.test == "exists":
        if parts == [SelectedText("false")]:
            raise SourceMissingError(f"“{spec.select}” is false on the page.")
        return result_from_lines(lines or ["(an element without text)"], feed=feed)
    if lines and not all(map(is_loading_placeholder, lines)):
        return result_from_lines(lines, part_sizes=[len(part) for part in by_part if part], feed=feed)
    if not lines and all(is_empty_list(part, new_only=spec.new_only) for part in parts):
        hint = "" if spec.browser else " If a browser shows entries there, add `in browser`."
        return result_from_lines([], summary=f"The list is empty.{hint}", feed=feed)
    state = "still loading" if lines else "empty"
    raise SourceError(f"the part that “{spec.select}” selects is {state}.{browser_hint(spec)}", permanent=True)
