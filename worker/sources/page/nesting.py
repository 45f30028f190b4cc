"""How markup nests, estimated without parsing it."""

import re
from collections import Counter

DEEPEST = 512  # as in Chromium
FORMATTING = {"b", "big", "code", "em", "font", "i", "s", "small", "strike", "strong", "tt", "u"}

# A parser's work for a tag grows with the open elements, and it copies the formatting ones into each new block.
_WORK_PER_TAG, _COPYING = 300, 100

_RAW = "script|style|textarea|title|xmp|iframe|noscript|noembed|noframes"
_ATTRIBUTE = r"""[\s/]*+[^\s/>][^\s/>=]*+(?:\s*+=\s*+(?:"[^"]*+"?|'[^']*+'?|[^\s>]*+))?"""
_ATTRIBUTES = re.compile(f"(?:{_ATTRIBUTE})*+")
_TAG = re.compile(
    rf"""<(?:!--.*?(?:-->|\Z) | (?=({_RAW})[\s/>]).*?(?:</\1|\Z)
    | (/?[a-z][^\s/>]*+) (?:{_ATTRIBUTE}){{0,200}}+ ([\s/]*+>)?)
    """,
    re.I | re.S | re.X,
)
_VOID = {"area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "param", "source", "track", "wbr"}
_END_IMPLIED = {"p", "li", "dt", "dd", "tr", "td", "th", "tbody", "thead", "tfoot", "option", "html", "head", "body"}
_FLAT = _VOID | _END_IMPLIED | {"path", "use", "circle", "rect", "line", "polygon", "polyline", "stop"}
_INLINE = FORMATTING | {"a", "span", "label"}


def depth_of(html: str, tags: int) -> int | None:
    """Errs on the large side. None where parsing may take more than linear time."""
    opened = [""]
    depth = weight = 0
    allowed = _WORK_PER_TAG * (tags + 10_000)
    for tag in _TAG.finditer(html):
        name = (tag[2] or "").lower()
        allowed -= weight
        if allowed < 0 or (name and not tag[3] and tag.end() < len(html)):  # or it has hundreds of attributes
            return None
        if name[:1] != "/":
            if name and name not in _FLAT:
                opened.append(name)
                weight += _COPYING if name in FORMATTING else 1
                depth = max(depth, len(opened))
        elif name[1:] == opened[-1]:
            weight -= _COPYING if opened.pop() in FORMATTING else 1
    return depth


def flattened(html: str) -> str:
    """The markup with each element below the deepest level made a sibling of the one before, as browsers do."""
    html = _without_surplus_attributes(html)
    pieces, position = [], 0
    opened = [""]
    counts: Counter[str] = Counter()
    last = ""  # the end tag of the one element that is really open below the deepest level
    for tag in _TAG.finditer(html):
        name = (tag[2] or "").lower()
        bare = name.lstrip("/")
        if bare in _END_IMPLIED:  # these close what a sloppy page leaves open
            in_cell = bare in ("tr", "td", "th") and counts["table"]
            while opened[-1] != "table" if in_cell else opened[-1] in _INLINE:
                counts[opened.pop()] -= 1
        elif not name or bare in _FLAT or tag[0].endswith("/>"):
            continue
        elif name == bare:
            opened.append(name)
            counts[name] += 1
            if len(opened) > DEEPEST:
                pieces += [html[position : tag.start()], last]
                position, last = tag.start(), f"</{name}>"
        elif counts[bare]:
            while (closed := opened.pop()) != bare:
                counts[closed] -= 1
            counts[bare] -= 1
            if len(opened) >= DEEPEST:
                pieces += [html[position : tag.start()], last]
                position, last = tag.end(), ""
    return "".join(pieces) + html[position:]


def _without_surplus_attributes(html: str) -> str:
    """A parser compares each attribute of a tag with all those before it, so a tag keeps its first 200."""
    pieces, kept_from, position = [], 0, 0
    while tag := _TAG.search(html, position):
        position = tag.end()
        if tag[2] and not tag[3] and (surplus := _ATTRIBUTES.match(html, position)):
            pieces.append(html[kept_from:position])
            kept_from = position = surplus.end()
    return "".join(pieces) + html[kept_from:]
