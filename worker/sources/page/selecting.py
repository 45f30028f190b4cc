"""The parts of a page that `select` names."""

import re
from collections.abc import Callable

from selectolax.lexbor import LexborNode, SelectolaxError

from worker.failures import Unreadable
from worker.sources.lines import tidy_lines
from worker.sources.page.layout import absolute, lay_out
from worker.sources.page.xpath import Text, evaluate, is_xpath

Part = LexborNode | Text

_VALUES = {"meta": "content", "input": "value", "time": "datetime", "img": "src", "link": "href", "iframe": "src"}
_VALUES |= {"progress": "value", "meter": "value"}
_LISTS = ("ul", "ol", "dl", "table", "tbody", "select")
_LIST_NAME = re.compile(
    r"list|grid|feed|results|items|entries|jobs|vacancies|positions|openings|stellen|events|posts|news|notices|offers"
    r"|products|incidents|alerts|slots",
    re.I,
)
_BUSY = re.compile(r'aria-busy="true"|spinner|skeleton|loading|loader', re.I)


def select_parts(select: str, root: LexborNode) -> list[Part]:
    """Call this before the unseen is stripped: a selector may name a <meta>, and counts hidden elements too."""
    try:
        found = evaluate(select, root) if is_xpath(select) else list(dict.fromkeys(root.css(select)))
    except SelectolaxError:
        raise Unreadable(f"“{select}” is not a valid CSS selector or XPath expression.", hopeless=True) from None
    return [_value(part) or part if isinstance(part, LexborNode) else part for part in found]


def shown(parts: list[Part]) -> list[Part]:
    """Once the unseen is stripped: the parts that are still on the page, and not inside one another."""
    chosen = {part.mem_id for part in parts if isinstance(part, LexborNode)}
    above = nearest(lambda node: node.mem_id in chosen or node.is_document_node)
    return [part for part in parts if isinstance(part, Text) or ((found := above(part)) and found.is_document_node)]


def nearest(wanted: Callable[[LexborNode], object]) -> Callable[[LexborNode], LexborNode | None]:
    """A search for the closest wanted ancestor that looks at each element once, however often it is called."""
    known: dict[int, LexborNode | None] = {}

    def search(start: LexborNode) -> LexborNode | None:
        passed, node = [], start.parent
        while node is not None and node.mem_id not in known and not wanted(node):
            passed.append(node.mem_id)
            node = node.parent
        found = node if node is None else known.get(node.mem_id, node)
        known.update(dict.fromkeys(passed, found))
        return found

    return search


def lines_in(parts: list[Part], base: str) -> list[list[str]]:
    """The lines of each part."""
    lines = []
    for part in parts:
        if isinstance(part, Text):
            lines.append(tidy_lines(absolute(part.value, base) if part.is_address and part.value else part.value))
        else:
            lines.append(lay_out(part.html or ""))
    return lines


def is_emptied_list(part: Part, *, new_only: bool) -> bool:
    """Whether an element without text says “there are none”, as against “not loaded”."""
    if isinstance(part, Text) or _BUSY.search(part.html or ""):
        return False
    names = " ".join(part.attrs.sget(name) for name in ("id", "class", "role"))
    return new_only or part.tag in _LISTS or bool(_LIST_NAME.search(names) and "price" not in names.lower())


def _value(node: LexborNode) -> Text | None:
    tag = node.tag or ""
    if tag in ("title", "script"):
        return Text(node.text() if tag == "script" else " ".join(node.text().split()))
    if (name := _VALUES.get(tag)) is None or (name not in node.attrs and node.first_child is not None):
        return None
    return Text(
        node.attrs.sget(name), for_machines=tag in ("meta", "progress", "meter"), is_address=name in ("src", "href")
    )
