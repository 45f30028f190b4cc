"""Read what a page says about itself and what it refers to: its title, feed, style sheets and frames."""

import re
from dataclasses import dataclass

from selectolax.lexbor import LexborNode

from shared.watches import host_of
from worker.sources.page.nodes import ancestor_finder
from worker.sources.page.visible_text import absolute_url, is_hidden

_FEED_TYPES = ("application/rss+xml", "application/atom+xml", "application/feed+json", "application/rdf+xml")
_COMMENT_FEED = re.compile(r"\b(?:comments?|commentaires|comentarios|commenti|kommentare?)(?:\b|_)", re.I)
_WEB_URL = re.compile(r"https?://[^\s<>|]{1,1990}")
_DOCUMENT_HOSTS = ("docs.google.com", "calendar.google.com", "airtable.com")


@dataclass(frozen=True)
class PageHead:
    title: str
    base: str  # the URL against which links are resolved
    feed: str | None
    frame: str | None  # the URL of an <iframe> that may hold content
    styles: list[LexborNode]


def read_head(root: LexborNode, url: str) -> PageHead:
    nodes: dict[str | None, list[LexborNode]] = {tag: [] for tag in ("title", "base", "link", "style", "iframe")}
    for node in root.css("title,base[href],link[href][type],style,iframe"):
        nodes[node.tag].append(node)
    title = next(filter(None, (" ".join(node.text().split()) for node in nodes["title"])), "")
    base = next((absolute_url(href, url) for node in nodes["base"] if (href := node.attrs.sget("href"))), url)
    feeds = (absolute_url(link.attrs.sget("href"), base) for link in nodes["link"] if _is_feed_link(link))
    feed = next(filter(_WEB_URL.fullmatch, feeds), None)
    return PageHead(title, base, feed, _find_content_frame(nodes["iframe"], base, url), nodes["style"])


def _is_feed_link(link: LexborNode) -> bool:
    attributes = link.attrs
    return (
        bool(href := attributes.sget("href"))
        and "alternate" in attributes.sget("rel").lower().split()
        and attributes.sget("type").lower().startswith(_FEED_TYPES)
        and not _COMMENT_FEED.search(f"{attributes.sget('title')} {href}")
    )


def _find_content_frame(frames: list[LexborNode], base: str, page_url: str) -> str | None:
    """Return the URL of the first visible frame that shows a page of the same site, or a shared document."""
    hidden_ancestor = ancestor_finder(lambda node: node.is_element_node and is_hidden(node.tag, node.attributes))
    for frame in frames[:20]:
        attributes = frame.attrs
        source = attributes.sget("data-src") or attributes.sget("src")
        is_tiny = {attributes.sget("width"), attributes.sget("height")} & {"0", "1"}
        if not source.strip() or is_tiny or is_hidden("iframe", frame.attributes) or hidden_ancestor(frame):
            continue
        url = absolute_url(source, base)
        if _WEB_URL.fullmatch(url) and (_site_of(url) == _site_of(page_url) or host_of(url) in _DOCUMENT_HOSTS):
            return url
    return None


def _site_of(url: str) -> str:
    """Return a host's last two labels, or three under a suffix such as .co.uk."""
    labels = host_of(url).partition(":")[0].split(".")
    has_country_suffix = len(labels) > 2 and len(labels[-1]) == 2 and len(labels[-2]) <= 3
    return ".".join(labels[-3:] if has_country_suffix else labels[-2:])
