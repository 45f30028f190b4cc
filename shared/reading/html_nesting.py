"""Telling beforehand whether parsing a page could take more than linear time.

How markup nests, estimated without parsing it.
"""

import re
from collections import Counter

_MAX_DEPTH = 512  # as in Chromium
_FORMATTING_TAGS = {"b", "big", "code", "em", "font", "i", "s", "small", "strike", "strong", "tt", "u"}

# A parser's work for a tag grows with the open elements, and it copies the formatting ones into each new block.
_WORK_PER_TAG = 300
_FORMATTING_TAG_COST = 100

_RAW_TEXT_TAGS = "script|style|textarea|title|xmp|iframe|noscript|noembed|noframes"
_ATTRIBUTE = r"""[\s/]*+[^\s/>][^\s/>=]*+(?:\s*+=\s*+(?:"[^"]*+"?|'[^']*+'?|[^\s>]*+))?"""
_ATTRIBUTES = re.compile(f"(?:{_ATTRIBUTE})*+")
_TAG = re.compile(
    rf"""<(?:!--.*?(?:-->|\Z) | (?=({_RAW_TEXT_TAGS})[\s/>]).*?(?:</\1|\Z)
    | (/?[a-z][^\s/>]*+) (?:{_ATTRIBUTE}){{0,200}}+ ([\s/]*+>)?)
    """,
    re.I | re.S | re.X,
)
_VOID_TAGS = {
    "area",
    "base",
    "br",
    "col",
    "embed",
    "hr",
    "img",
    "input",
    "link",
    "meta",
    "param",
    "source",
    "track",
    "wbr",
}
_OPTIONAL_END_TAGS = {
    "p",
    "li",
    "dt",
    "dd",
    "tr",
    "td",
    "th",
    "tbody",
    "thead",
    "tfoot",
    "option",
    "html",
    "head",
    "body",
}
_NON_NESTING_TAGS = (
    _VOID_TAGS | _OPTIONAL_END_TAGS | {"path", "use", "circle", "rect", "line", "polygon", "polyline", "stop"}
)
_INLINE_TAGS = _FORMATTING_TAGS | {"a", "span", "label"}


def estimate_depth(html: str, tags: int) -> int | None:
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
            if name and name not in _NON_NESTING_TAGS:
                opened.append(name)
                weight += _FORMATTING_TAG_COST if name in _FORMATTING_TAGS else 1
                depth = max(depth, len(opened))
        elif name[1:] == opened[-1]:
            weight -= _FORMATTING_TAG_COST if opened.pop() in _FORMATTING_TAGS else 1
    return depth


def flatten_html(html: str) -> str:
    """The markup with each element below the deepest level made a sibling of the one before, as browsers do."""
    html = _drop_excess_attributes(html)
    pieces = []
    position = 0
    opened = [""]
    counts: Counter[str] = Counter()
    last = ""  # the end tag of the one element that is really open below the deepest level
    for tag in _TAG.finditer(html):
        name = (tag[2] or "").lower()
        bare = name.lstrip("/")
        if bare in _OPTIONAL_END_TAGS:  # these close what a sloppy page leaves open
            in_cell = bare in ("tr", "td", "th") and counts["table"]
            while opened[-1] != "table" if in_cell else opened[-1] in _INLINE_TAGS:
                counts[opened.pop()] -= 1
        elif not name or bare in _NON_NESTING_TAGS or tag[0].endswith("/>"):
            continue
        elif name == bare:
            opened.append(name)
            counts[name] += 1
            if len(opened) > _MAX_DEPTH:
                pieces += [html[position : tag.start()], last]
                position = tag.start()
                last = f"</{name}>"
        elif counts[bare]:
            while (closed := opened.pop()) != bare:
                counts[closed] -= 1
            counts[bare] -= 1
            if len(opened) >= _MAX_DEPTH:
                pieces += [html[position : tag.start()], last]
                position = tag.end()
                last = ""
    return "".join(pieces) + html[position:]


def _drop_excess_attributes(html: str) -> str:
    """A parser compares each attribute of a tag with all those before it, so a tag keeps its first 200."""
    pieces = []
    kept_from = 0
    position = 0
    while tag := _TAG.search(html, position):
        position = tag.end()
        if tag[2] and not tag[3] and (surplus := _ATTRIBUTES.match(html, position)):
            pieces.append(html[kept_from:position])
            kept_from = position = surplus.end()
    return "".join(pieces) + html[kept_from:]


_MANY_TAGS = 50_000
# within these, the worst markup takes about a second
_SMALL_PAGE = 100_000
_FEW_TAGS = 5_000
_FEW_COPIES = 1_000_000

_FORMATTING_START_TAG = re.compile(
    rf"<(?!/)(?i:{'|'.join(sorted(_FORMATTING_TAGS))})[\s/]"
)  # of identical ones, only three are copied


def needs_flattening(html: str) -> bool:
    """Whether the markup should be flattened before it is parsed."""
    tags = html.count("<")
    if len(html) < _SMALL_PAGE and tags < _FEW_TAGS and _has_few_formatting_tags(html, tags):
        return False
    depth = estimate_depth(html, tags)
    return depth is None or (depth > _MAX_DEPTH and tags > _MANY_TAGS)


def _has_few_formatting_tags(html: str, tags: int) -> bool:
    openings = tags - html.count("</")  # quicker to count, and mostly few enough
    return openings * tags < _FEW_COPIES or len(_FORMATTING_START_TAG.findall(html)) * tags < _FEW_COPIES
