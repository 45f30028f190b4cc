"""Recognise the answers inside a quotation by the sender's name before them, or by their colour.

This needs no original. `comparison.py` finds more where the original is known.
"""

import re
from collections import defaultdict
from collections.abc import Iterator

from selectolax.lexbor import LexborHTMLParser, LexborNode

from shared.reading.html_nesting import estimate_depth

WORD = re.compile(r"[^\W_\u0e00-\u0eff\u2e80-\u9fff]+|[\u0e00-\u0eff\u3040-\u9fff]")  # or a character, without spaces

MAX_QUOTATION_LENGTH = 100_000  # characters of a quotation that are searched
# What a client adds when it turns HTML into text or cuts it: links' targets, images, list markers, and “[snip]”.
ADDED_BY_CLIENT = re.compile(
    r"<(?:https?|mailto|tel):[^\s<>]*>|<[^\s<>@]+@[^\s<>]+>|\[(?:cid:|https?:|image: )[^\[\]]*\]"
    r"|^(?:\d\d?[.)]|[a-z][.)]|o) |[\[<](?i:snip|quoted text hidden)[\]>]",
    re.M,
)
_COLOUR_STYLE = re.compile(r"(?:^|;)\s*color\s*:([^;!]+)", re.I)
_GREY = re.compile(
    r"black|white|windowtext|inherit|initial|silver|\w*gr[ae]y|var\(.*|#(\w\w?)\1\1|rgba?\((\d+),\2,\2\b.*"
)
_NOT_PROSE = {"a", "table", "head", "style", "script", "h1", "h2", "h3"}


def signed_answers(quotation: str, sender_name: str) -> list[str]:
    """Return the passages that start with the sender's name or initials, as in “[JD] Yes” or “JD> Yes”."""
    names = WORD.findall(" ".join(reversed(sender_name[:100].split(","))))
    if not names:
        return []
    initials = "".join(name[0] for name in names).upper() if len(names) > 1 else names[0]
    tag = "|".join(map(re.escape, {initials, " ".join(names), *names}))
    pattern = rf"(?:\[(?i:{tag}):?\]|(?<!\w)(?:{tag})>|^{re.escape(initials)}:).+"
    return re.findall(pattern, quotation[:MAX_QUOTATION_LENGTH], re.M)


def coloured_answers(quotation: str, own_text: str, html: str) -> list[str]:
    """Return the coloured passages of a quotation, if their colour follows a question or is that of the reply."""
    if "color" not in html or estimate_depth(html, html.count("<")) is None:
        return []
    quoted, own = (
        "".join(ADDED_BY_CLIENT.sub("", text[:MAX_QUOTATION_LENGTH]).split()) for text in (quotation, own_text)
    )
    passages = defaultdict[str, list[str]](list)
    answer_colours = set()
    previous = ""
    for colour, text in _coloured_runs(html[: 5 * MAX_QUOTATION_LENGTH]):
        squeezed = "".join(text.split())
        if colour and squeezed in own:
            answer_colours.add(colour)
        elif colour and squeezed in quoted:
            passages[colour].append(text)
            if previous.endswith(("?", "？")):
                answer_colours.add(colour)
        previous = text
    # A quotation that starts in a colour was written in it.
    return [
        text
        for colour, texts in passages.items()
        if colour in answer_colours and not quoted.startswith("".join(texts[0].split()))
        for text in texts
    ]


def _coloured_runs(html: str) -> Iterator[tuple[str, str]]:
    """Yield each run of text in a paragraph with its colour, which is empty for black and grey."""
    root = LexborHTMLParser(html).root
    stack: list[tuple[LexborNode, str]] = [(root, "")] if root else []
    run_colour = ""
    run: list[str] = []
    while stack:
        node, colour = stack.pop()
        text = (node.text_content or "") if node.tag == "-text" else ""
        if node.tag in ("p", "div", "li", "br") or (text.strip() and colour != run_colour):
            if passage := " ".join("".join(run).split()):
                yield run_colour, passage
            run_colour, run = colour, []
        run.append(text)
        if node.is_element_node and node.tag not in _NOT_PROSE:
            colour = _colour_of(node, colour)
            stack += [(child, colour) for child in reversed(list(node.iter(include_text=True)))]
    if passage := " ".join("".join(run).split()):
        yield run_colour, passage


def _colour_of(node: LexborNode, inherited: str) -> str:
    style = _COLOUR_STYLE.search(node.attrs.get("style") or "")
    colour = "".join((style[1] if style else node.attrs.get("color") or inherited).lower().split())
    return "" if _GREY.fullmatch(colour) else colour
