"""An HTML mail as the plain text that its client would have written, with > before what it quotes."""

import re

from selectolax.lexbor import LexborHTMLParser, LexborNode

from worker.sources.feed import markup
from worker.sources.page.nesting import estimate_depth

_BLOCK_TAGS = {
    "address",
    "article",
    "blockquote",
    "center",
    "dd",
    "div",
    "dt",
    "footer",
    "header",
    "hr",
    "li",
    "ol",
    "p",
}
_BLOCK_TAGS |= {"h1", "h2", "h3", "h4", "h5", "h6", "pre", "section", "table", "tr", "ul"}
_HIDDEN_TAGS = {"head", "script", "style", "template", "title"}
_HIDDEN_STYLE = re.compile(r"(?:^|;)\s*display\s*:\s*none", re.I)


def _html_body_to_text(html: str) -> str:
    if estimate_depth(html, html.count("<")) is None:
        return markup.strip_html(html)  # too tangled to parse in good time, so its tags are only stripped
    lines = [[""]]
    root = LexborHTMLParser(html).root
    waiting: list[tuple[LexborNode | None, int, bool]] = [(root, 0, False)]  # with no node: the end of a block
    while waiting:
        node, depth, verbatim = waiting.pop()
        if node is None or node.tag in _BLOCK_TAGS:
            if lines[-1][1:]:
                lines.append([""])
            if node is None:
                continue
        if node.tag == "-text":
            for number, words in enumerate((node.text_content or "").split("\n") if verbatim else [node.text_content]):
                lines += [[""]] * bool(number)
                if words and (words.strip() or lines[-1][1:]):
                    lines[-1][0] = "> " if depth else ""
                    lines[-1].append(words)
        elif node.tag == "br":
            lines.append([""])
        elif (
            node.is_element_node
            and node.tag not in _HIDDEN_TAGS
            and not _HIDDEN_STYLE.search(node.attrs.get("style") or "")
        ):
            if node.tag in ("td", "th") and lines[-1][1:]:
                lines[-1].append(" ")
            if node.tag in _BLOCK_TAGS:
                waiting.append((None, depth, verbatim))
            inside = depth + _is_quote(node), verbatim or node.tag == "pre"
            waiting += [(child, *inside) for child in reversed(list(node.iter(include_text=True)))]
    return "\n".join(" ".join("".join(line).split()) for line in lines)


def _is_quote(node: LexborNode) -> bool:
    """Gmail also indents with a blockquote, which then has no border."""
    if node.tag == "blockquote":
        return not re.search(r"border:\s*none", node.attrs.get("style") or "") or node.attrs.get("type") == "cite"
    return "yahoo_quoted" in (node.attrs.get("class") or "")
