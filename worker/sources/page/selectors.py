"""The parts of a page that `select` names.

XPath on the tree that a browser would build.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from typing import TYPE_CHECKING

from selectolax.lexbor import LexborNode, SelectolaxError

from shared.reading.errors import SourceError
from shared.reading.matching import normalize_lines
from worker.sources.page.visible_text import absolute_url, html_to_lines

if TYPE_CHECKING:
    from lxml.etree import _Element

_XPATH = re.compile(r"\s*(?:xpath1?:|\.{0,2}/(?!\*.*\*/\s*[\w.#])|\(|[a-z-]+\(|[\w-]+/|[^\"']*\[@)")
_INVALID_XML_CHARACTER = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_INVALID_NAME_CHARACTER = re.compile(r"[^a-zA-Z0-9_-]")


@dataclass(frozen=True)
class SelectedText:
    """What was selected, where that is not an element's visible text."""

    value: str
    is_machine_readable: bool = False  # so that “1.250” has a decimal point
    is_url: bool = False


def _is_xpath(select: str) -> bool:
    return bool(_XPATH.match(select))


def _evaluate_xpath(select: str, root: LexborNode) -> list[LexborNode | SelectedText]:
    from lxml import etree  # few watches need it

    originals = _copy_to_lxml(root)
    try:
        result = next(iter(originals)).getroottree().xpath(re.sub(r"^\s*xpath1?:", "", select))
    except (etree.XPathError, ValueError) as error:
        raise SourceError(f"“{select}” is not a valid XPath expression ({error}).", permanent=True) from None
    if isinstance(result, bool):
        return [SelectedText(str(result).lower())]
    if isinstance(result, float):
        number = Decimal(repr(result))
        return [SelectedText(f"{number.normalize():f}", is_machine_readable=True)] if number.is_finite() else []
    if isinstance(result, str):
        return [SelectedText(str(result))] if result.strip() else []
    return [
        _xpath_string_result(one) if isinstance(one, str) else originals[one]
        for one in result
        if not isinstance(one, tuple)  # a namespace
    ]


def _xpath_string_result(found: str) -> SelectedText:
    name = getattr(found, "attrname", None)
    return SelectedText(" ".join(found.split()), is_machine_readable=name == "content", is_url=name in ("href", "src"))


def _copy_to_lxml(root: LexborNode) -> "dict[_Element, LexborNode]":
    """Each lxml element with its original, the root first. lxml's own parser would add no <tbody>, for one."""
    from lxml import etree

    top = etree.Element("html")
    originals = {top: root}
    waiting = [top]
    while waiting:
        element = waiting.pop()
        for name, value in originals[element].attributes.items():
            with suppress(ValueError):  # such as Vue's @click
                element.set(name, _INVALID_XML_CHARACTER.sub(" ", value or ""))
        last = None
        for node in originals[element].iter(include_text=True):
            if node.is_element_node:
                last = etree.SubElement(element, _INVALID_NAME_CHARACTER.sub("_", node.tag or ""))
                originals[last] = node
                waiting.append(last)
            elif text := _INVALID_XML_CHARACTER.sub(" ", node.text_content or ""):
                if last is None:
                    element.text = (element.text or "") + text
                else:
                    last.tail = (last.tail or "") + text
    return originals


SelectedPart = LexborNode | SelectedText

_VALUE_ATTRIBUTES = {
    "meta": "content",
    "input": "value",
    "time": "datetime",
    "img": "src",
    "link": "href",
    "iframe": "src",
}
_VALUE_ATTRIBUTES |= {"progress": "value", "meter": "value"}
_LIST_TAGS = ("ul", "ol", "dl", "table", "tbody", "select")
_LIST_NAME = re.compile(
    r"list|grid|feed|results|items|entries|jobs|vacancies|positions|openings|stellen|events|posts|news|notices|offers"
    r"|products|incidents|alerts|slots",
    re.I,
)
_LOADING_INDICATOR = re.compile(r'aria-busy="true"|spinner|skeleton|loading|loader', re.I)


def select_parts(select: str, root: LexborNode) -> list[SelectedPart]:
    """Call this before the unseen is stripped: a selector may name a <meta>, and counts hidden elements too."""
    try:
        found = _evaluate_xpath(select, root) if _is_xpath(select) else list(dict.fromkeys(root.css(select)))
    except SelectolaxError:
        raise SourceError(f"“{select}” is not a valid CSS selector or XPath expression.", permanent=True) from None
    return [_element_value(part) or part if isinstance(part, LexborNode) else part for part in found]


def visible_parts(parts: list[SelectedPart]) -> list[SelectedPart]:
    """Once the unseen is stripped: the parts that are still on the page, and not inside one another."""
    chosen = {part.mem_id for part in parts if isinstance(part, LexborNode)}
    above = ancestor_finder(lambda node: node.mem_id in chosen or node.is_document_node)
    return [
        part for part in parts if isinstance(part, SelectedText) or ((found := above(part)) and found.is_document_node)
    ]


def ancestor_finder(wanted: Callable[[LexborNode], object]) -> Callable[[LexborNode], LexborNode | None]:
    """A search for the closest wanted ancestor that looks at each element once, however often it is called."""
    known: dict[int, LexborNode | None] = {}

    def search(start: LexborNode) -> LexborNode | None:
        passed = []
        node = start.parent
        while node is not None and node.mem_id not in known and not wanted(node):
            passed.append(node.mem_id)
            node = node.parent
        found = node if node is None else known.get(node.mem_id, node)
        known.update(dict.fromkeys(passed, found))
        return found

    return search


def lines_by_part(parts: list[SelectedPart], base: str) -> list[list[str]]:
    """The lines of each part."""
    lines = []
    for part in parts:
        if isinstance(part, SelectedText):
            lines.append(normalize_lines(absolute_url(part.value, base) if part.is_url and part.value else part.value))
        else:
            lines.append(html_to_lines(part.html or ""))
    return lines


def is_empty_list(part: SelectedPart, *, new_only: bool) -> bool:
    """Whether an element without text says “there are none”, as against “not loaded”."""
    if isinstance(part, SelectedText) or _LOADING_INDICATOR.search(part.html or ""):
        return False
    names = " ".join(part.attrs.sget(name) for name in ("id", "class", "role"))
    return new_only or part.tag in _LIST_TAGS or bool(_LIST_NAME.search(names) and "price" not in names.lower())


def _element_value(node: LexborNode) -> SelectedText | None:
    tag = node.tag or ""
    if tag in ("title", "script"):
        return SelectedText(node.text() if tag == "script" else " ".join(node.text().split()))
    if (name := _VALUE_ATTRIBUTES.get(tag)) is None or (name not in node.attrs and node.first_child is not None):
        return None
    return SelectedText(
        node.attrs.sget(name), is_machine_readable=tag in ("meta", "progress", "meter"), is_url=name in ("src", "href")
    )
