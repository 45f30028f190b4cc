"""Extract a page's visible text as lines, laid out as a browser would.

Links to documents get their file name appended, so that a new edition is a change even if the link's text is the same.
"""

import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from urllib.parse import unquote, urljoin

from selectolax.lexbor import LexborNode

from shared.reading.matching import normalize_lines
from shared.text.characters import BIDI_MARKS
from shared.watches import Spec
from worker.sources.urls import strip_tracking
from worker.web.client import Document

_BLOCK_TAGS = """
    address article aside blockquote br caption center dd details dialog dir div dl dt fieldset figcaption figure footer
    form h1 h2 h3 h4 h5 h6 header hgroup hr legend li listing main menu nav ol optgroup option p pre search section
    summary table tbody tfoot thead ul
"""
_BREAK, _ROW, _ROW_END, _CELL = "\x01\x02\x03\x04"
_MARKER_BY_TAG = {f"{slash}{name}": _BREAK for name in _BLOCK_TAGS.split() for slash in ("", "/")}
_MARKER_BY_TAG |= {"tr": _ROW, "/tr": _ROW_END, "/td": _CELL, "/th": _CELL}
_MARKER_BY_TAG |= dict.fromkeys(("button", "/button", "textarea", "/textarea"), " ")
_MAX_ROW_LENGTH = 500  # a longer row that contains blocks is page layout, not data

# The serialiser escapes < and > in text and attributes, so these patterns match only tags.
_TAG = re.compile(r"<(?:!--.*?-->|([^ >]*+)[^>]*+>)", re.S)
_PREFORMATTED = re.compile(r"<pre[ >].*?(?:</pre>|\Z)", re.S)
_INNERMOST_ROW = re.compile(f"{_ROW}([^{_ROW}{_ROW_END}]*+){_ROW_END}")
_CJK_CHARACTER = "[\u3001-\u30ff\u3400-\u9fff\uff01-\uff9f]"
_CJK_LINE_WRAP = re.compile(rf"\n(?<={_CJK_CHARACTER}\n)\s*+(?={_CJK_CHARACTER})")
_ENTITIES = {"&nbsp;": " ", "&lt;": "<", "&gt;": ">", "&amp;": "&"}

_INVISIBLE_TAGS = {"head", "title", "script", "style", "template", "noscript", "svg", "iframe", "noembed", "noframes"}
_INVISIBLE_TAGS |= {"datalist", "rp", "canvas", "video", "audio", "annotation"}
_MAYBE_HIDDEN_SELECTOR = ",".join([*_INVISIBLE_TAGS, "dialog", "xmp", "plaintext", "input", "[hidden]", "[style]"])
_HIDING_STYLE = re.compile(r"(?:^|;)\s*(?:display\s*:\s*none|visibility\s*:\s*hidden)", re.I)

_FILE_LINK_SELECTOR = ",".join(f"a[href*='.{ending}' i]" for ending in ("pdf", "xls", "csv", "doc"))
# The file name, with the year and month of its folder. The rest of a URL may hold a key that changes on each visit.
_FILE_NAME = re.compile(r"(?:^|/)((?:20\d\d/(?:\d\d?/){0,2})?[^/]+\.(?:pdf|xlsx?|csv|docx?))$", re.I)
_UUID = r"[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}"
_HASH = r"(?<![a-z])(?=[a-f]*\d)(?=\d*[a-f])[\da-f]{8,}(?![a-z])"
_GENERATED_ID = re.compile(rf"{_UUID}|{_HASH}|\d{{8}}[T_-]?\d{{4,}}|\d{{10,}}", re.I)
_FILE_NAME_NOTE = re.compile(r" ?\[file: [^\]\n]*]")

_BOILERPLATE_SELECTOR = ",".join(
    [
        "nav,aside,footer,header,dialog,[role=navigation],[role=banner],[role=contentinfo],[role=dialog]",
        *(f"#{name},.{name}" for name in ("header", "site-header", "footer", "site-footer", "sidebar", "navbar")),
    ]
)
_TITLE_SEPARATOR = re.compile(r" [-–—|·•:»]+ ")


@dataclass
class PageView:
    """A parsed page, with cached views of it for detecting block pages and finding prices."""

    spec: Spec
    response: Document  # without its body
    html: str
    root: LexborNode  # after `strip_hidden`
    title: str
    lines: list[str]

    @cached_property
    def text_length(self) -> int:
        return sum(map(len, self.lines))

    @cached_property
    def main_content(self) -> LexborNode:
        """The page without the site's header, menus and footer."""
        content = self.root.clone()
        for node in content.css(_BOILERPLATE_SELECTOR):
            if node.tag not in ("html", "body"):
                node.decompose(recursive=False)
        return content

    @cached_property
    def main_lines(self) -> list[str]:
        return element_lines(self.main_content)

    @cached_property
    def main_length(self) -> int:
        return sum(map(len, self.main_lines))

    @cached_property
    def headings(self) -> list[str]:
        """The parts of the page's title and its main headings, or its first line if it has no headings."""
        nodes = self.root.css("h1,h2")
        main_headings = [node for node in nodes if node.tag == "h1"][:2] or nodes[:1]
        headings = [*_TITLE_SEPARATOR.split(self.title), *(" ".join(node.text().split()) for node in main_headings)]
        if not main_headings:
            headings += self.lines[:1]
        return [heading.replace("’", "'") for heading in headings if 0 < len(heading) < 200]

    def find_heading(self, phrase: re.Pattern[str]) -> str | None:
        """Return the first heading that matches the pattern in full."""
        return next((heading for heading in self.headings if phrase.fullmatch(heading)), None)


def strip_hidden(root: LexborNode) -> None:
    """Detach every element that a visitor does not see. The detached elements stay intact."""
    for node in dict.fromkeys(root.css(_MAYBE_HIDDEN_SELECTOR)):
        tag = node.tag
        if tag in _INVISIBLE_TAGS or (tag not in ("html", "body") and _is_hidden(tag, node.attributes)):
            node.decompose(recursive=False)
        elif tag in ("xmp", "plaintext"):
            node.replace_with(f"\n{node.text()}\n".replace("\n", _BREAK))
        elif tag == "input" and node.attrs.sget("type").lower() in ("submit", "button", "reset"):
            node.insert_after(f" {node.attrs.sget('value')} ")


def insert_link_urls(root: LexborNode, base: str) -> None:
    for link in root.css("a[href]"):
        target = link.attrs.sget("href").strip()
        # Cloudflare encodes email addresses with a new key on each visit.
        if not target.lower().startswith(("#", "javascript:", "data:")) and "/email-protection#" not in target:
            link.insert_child(f" ({absolute_url(target, base)}) ")


def absolute_url(target: str, base: str) -> str:
    with suppress(ValueError):
        target = urljoin(base, target.strip())
    return strip_tracking(target)


def element_lines(node: LexborNode) -> list[str]:
    """Return the lines of an element. Call `strip_hidden` first."""
    return html_to_lines(node.html or "")


def html_to_lines(serialised: str) -> list[str]:
    """Convert serialised HTML to lines. One pass over the text is several times faster than walking the nodes."""
    html = _PREFORMATTED.sub(lambda block: block[0].replace("\n", _BREAK), serialised.replace("</a><a ", "</a> <a "))
    parts = _TAG.split(html)
    parts[1::2] = map(_MARKER_BY_TAG.get, parts[1::2], repeat(""))
    text = "".join(parts)
    if "&" in text:
        for entity, char in _ENTITIES.items():
            text = text.replace(entity, char)
    if not text.isascii():
        for mark in BIDI_MARKS:  # many times faster than a regular expression
            text = text.replace(mark, "")
        text = _CJK_LINE_WRAP.sub("", text)
    text = _INNERMOST_ROW.sub(_format_table_row, text.replace("\n", " ").replace("\r", " "))
    for mark in (_BREAK, _ROW, _ROW_END, _CELL):
        text = text.replace(mark, "\n")
    return normalize_lines(text)


def _format_table_row(row: re.Match[str]) -> str:
    line = " | ".join(filter(None, (" ".join(cell.split()) for cell in row[1].replace(_BREAK, " ").split(_CELL))))
    return row[0] if len(line) > _MAX_ROW_LENGTH and _BREAK in row[1] else f"\n{line}\n"


def _is_hidden(tag: str | None, attributes: dict[str, str | None]) -> bool:
    if "hidden" in attributes:
        # React streams finished parts of a page as <div hidden id="S:1">, which a script then moves into view.
        return attributes["hidden"] != "until-found" and not (attributes.get("id") or "").startswith("S:")
    return (tag == "dialog" and "open" not in attributes) or bool(_HIDING_STYLE.search(attributes.get("style") or ""))


def insert_file_names(root: LexborNode) -> None:
    for link in root.css(_FILE_LINK_SELECTOR):
        match = _FILE_NAME.search(link.attrs.sget("href").partition("#")[0].partition("?")[0][-300:])
        if match and (text := link.text().strip()) and (name := unquote(match[1])) not in text:
            link.insert_child(f" [file: {_GENERATED_ID.sub('…', name).replace(']', ')')}]")


def strip_file_names(text: str) -> str:
    """Remove what `insert_file_names` added, because conditions apply only to the visible text."""
    return _FILE_NAME_NOTE.sub("", text)
