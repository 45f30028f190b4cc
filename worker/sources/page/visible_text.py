"""Extract a page's visible text as lines, laid out as a browser would."""

import re
from contextlib import suppress
from itertools import repeat
from urllib.parse import urljoin

from selectolax.lexbor import LexborNode

from shared.reading.matching import normalize_lines
from shared.text.characters import BIDI_MARKS
from worker.sources.page.nodes import select_once
from worker.sources.urls import strip_tracking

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


def strip_hidden(root: LexborNode) -> None:
    """Detach every element that a visitor does not see. The detached elements stay intact."""
    for node in select_once(root, _MAYBE_HIDDEN_SELECTOR):
        tag = node.tag
        if tag in _INVISIBLE_TAGS or (tag not in ("html", "body") and is_hidden(tag, node.attributes)):
            node.decompose(recursive=False)
        elif tag in ("xmp", "plaintext"):
            node.replace_with(f"\n{node.text()}\n".replace("\n", _BREAK))
        elif tag == "input" and node.attrs.sget("type").lower() in ("submit", "button", "reset"):
            node.insert_after(f" {node.attrs.sget('value')} ")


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


def is_hidden(tag: str | None, attributes: dict[str, str | None]) -> bool:
    if "hidden" in attributes:
        # React streams finished parts of a page as <div hidden id="S:1">, which a script then moves into view.
        return attributes["hidden"] != "until-found" and not (attributes.get("id") or "").startswith("S:")
    return (tag == "dialog" and "open" not in attributes) or bool(_HIDING_STYLE.search(attributes.get("style") or ""))
