"""From a page's markup to its reading."""

import re
from contextlib import suppress

from selectolax.lexbor import LexborDocumentOptions, LexborHTMLParser, LexborNode, SelectolaxError

from shared.watches import Spec
from worker.failures import Missing, Unreadable
from worker.sources.base import Reading
from worker.sources.lines import reading
from worker.sources.page.files import show_files
from worker.sources.page.layout import absolute, lines_of, show_links, strip_unseen
from worker.sources.page.offers import stated_offer
from worker.sources.page.prices import Price, page_price, selected_price
from worker.sources.page.selecting import Part, is_emptied_list, lines_in, select_parts, shown
from worker.sources.page.view import View
from worker.sources.page.walls import is_placeholder, needs_browser, refuse_blank, refuse_walls
from worker.sources.page.xpath import Text
from worker.web.client import Document

_FEED_TYPES = ("application/rss+xml", "application/atom+xml", "application/feed+json", "application/rdf+xml")
_COMMENTS = re.compile(r"\b(?:comments?|commentaires|comentarios|commenti|kommentare?)(?:\b|_)", re.I)


def read_page(html: str, answer: Document, spec: Spec) -> Reading:
    root = _parse(html)
    title, base, feed = _heading_matter(root, answer.url)
    matched = select_parts(spec.select, root) if spec.select else []
    offer = stated_offer(root, answer.url, title) if spec.numeric and not spec.select else None
    strip_unseen(root)
    if not (spec.links or spec.numeric):
        show_files(root)
    view = View(spec, answer, html, root, title, lines_of(root))
    refuse_walls(view)
    parts = shown(matched)
    if not offer and not any(isinstance(part, Text) and part.value for part in parts):
        refuse_blank(view)  # what a page states for machines is good even where it shows nothing without JavaScript
    if spec.select and not parts:
        raise Missing(
            f"the selector “{spec.select}” matches {'only hidden parts of' if matched else 'nothing on'} the page."
        )
    if spec.numeric:
        return _priced(selected_price(parts, view) if spec.select else page_price(offer, view), feed)
    if spec.links:
        show_links(root, base)
    if spec.select:
        return _selected(parts, lines_in(parts, base), spec, feed)
    return reading(lines_of(root) if spec.links else view.lines, feed=feed)


def _parse(html: str) -> LexborNode:
    with suppress(SelectolaxError):  # it has run out of memory
        if root := LexborHTMLParser(html, scripting=True, options=LexborDocumentOptions.WO_EVENTS).root:
            return root
    raise Unreadable("the page's markup is too complex to read.", hopeless=True)


def _heading_matter(root: LexborNode, url: str) -> tuple[str, str, str | None]:
    """The title, the address against which links are resolved, and the feed on offer."""
    title, base, feeds = "", "", []
    for node in root.css("title,base,link"):
        attributes = node.attrs
        if node.tag == "title":
            title = title or " ".join(node.text().split())
        elif not (href := attributes.sget("href")):
            continue
        elif node.tag == "base":
            base = base or absolute(href, url)
        elif (
            "alternate" in attributes.sget("rel").lower().split()
            and attributes.sget("type").lower().startswith(_FEED_TYPES)
            and not _COMMENTS.search(f"{attributes.sget('title')} {href}")
        ):
            feeds.append(href)
    addresses = (absolute(href, base or url) for href in feeds)
    return title, base or url, next((one for one in addresses if re.fullmatch(r"https?://\S{1,1990}", one)), None)


def _priced(price: Price, feed: str | None) -> Reading:
    written = price.amount.written
    summary = f"{written} (the crossed-out price is {price.former.written})" if price.former else written
    return reading([written], summary=summary, amount=price.amount, feed=feed)


def _selected(parts: list[Part], by_part: list[list[str]], spec: Spec, feed: str | None) -> Reading:
    lines = [line for part in by_part for line in part]
    if spec.condition and spec.condition.test == "exists":
        if parts == [Text("false")]:
            raise Missing(f"“{spec.select}” is false on the page.")
        return reading(lines or ["(an element without text)"], feed=feed)
    if lines and not all(map(is_placeholder, lines)):
        return reading(lines, part_sizes=[len(part) for part in by_part if part], feed=feed)
    if not lines and all(is_emptied_list(part, new_only=spec.new_only) for part in parts):
        hint = "" if spec.browser else " If a browser shows entries there, add `in browser`."
        return reading([], summary=f"The list is empty.{hint}", feed=feed)
    state = "still loading" if lines else "empty"
    raise Unreadable(f"the part that “{spec.select}” selects is {state}.{needs_browser(spec)}", hopeless=True)
