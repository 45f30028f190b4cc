"""Find the parts of a page that `select` names, by CSS selector or XPath."""

import re
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from typing import TYPE_CHECKING

from selectolax.lexbor import LexborNode, SelectolaxError

from shared.reading.errors import SourceError
from shared.reading.matching import normalize_lines
from worker.sources.page.nodes import ancestor_finder, select_once
from worker.sources.page.visible_text import absolute_url, html_to_lines

if TYPE_CHECKING:
    from lxml.etree import _Element

_XPATH = re.compile(r"\s*(?:xpath1?:|\.{0,2}/(?!\*.*\*/\s*[\w.#])|\(|[a-z-]+\(|[\w-]+/|[^\"']*\[@)")
_INVALID_XML_CHARACTER = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_INVALID_NAME_CHARACTER = re.compile(r"[^a-zA-Z0-9_-]")

_VALUE_ATTRIBUTES = {
    "meta": "content",
    "input": "value",
    "time": "datetime",
    "img": "src",
    "link": "href",
    "iframe": "src",
    "progress": "value",
    "meter": "value",
}
_LIST_TAGS = ("ul", "ol", "dl", "table", "tbody", "select")
_LIST_NAME = re.compile(
    r"list|grid|feed|results|items|entries|jobs|vacancies|positions|openings|stellen|events|posts|news|notices|offers"
    r"|products|incidents|alerts|slots",
    re.I,
)
_LOADING_INDICATOR = re.compile(r'aria-busy="true"|spinner|skeleton|loading|loader', re.I)


@dataclass(frozen=True)
class SelectedText:
    """A selected value other than an element's visible text, such as an attribute."""

    value: str
    is_machine_readable: bool = False  # if so, the point in “1.250” is a decimal point
    is_url: bool = False


SelectedPart = LexborNode | SelectedText


def select_parts(select: str, root: LexborNode) -> list[SelectedPart]:
    """Apply a selector. Call this before `strip_hidden`: a selector may name a <meta>, and counts hidden elements."""
    try:
        matches = _evaluate_xpath(select, root) if _is_xpath(select) else select_once(root, select)
    except SelectolaxError:
        raise SourceError(f"“{select}” is not a valid CSS selector or XPath expression.", permanent=True) from None
    return [_element_value(part) or part if isinstance(part, LexborNode) else part for part in matches]


def visible_parts(parts: list[SelectedPart]) -> list[SelectedPart]:
    """After `strip_hidden`, return the parts that are still on the page and are not inside another part."""
    selected_ids = {part.mem_id for part in parts if isinstance(part, LexborNode)}
    find_ancestor = ancestor_finder(lambda node: node.mem_id in selected_ids or node.is_document_node)
    return [
        part
        for part in parts
        if isinstance(part, SelectedText) or ((ancestor := find_ancestor(part)) and ancestor.is_document_node)
    ]


def lines_by_part(parts: list[SelectedPart], base: str) -> list[list[str]]:
    lines = []
    for part in parts:
        if isinstance(part, SelectedText):
            lines.append(normalize_lines(absolute_url(part.value, base) if part.is_url and part.value else part.value))
        else:
            lines.append(html_to_lines(part.html or ""))
    return lines


def is_empty_list(part: SelectedPart, *, new_only: bool) -> bool:
    """Return whether an element without text is an empty list, as opposed to content that has not loaded."""
    if isinstance(part, SelectedText) or is_loading(part):
        return False
    return new_only or part.tag in _LIST_TAGS or has_list_name(part)


def has_list_name(node: LexborNode) -> bool:
    names = " ".join(node.attrs.sget(name) for name in ("id", "class", "role"))
    return bool(_LIST_NAME.search(names) and "price" not in names.lower())


def is_loading(node: LexborNode) -> bool:
    """Return whether an element's markup has a spinner or the like."""
    return bool(_LOADING_INDICATOR.search(node.html or ""))


def _element_value(node: LexborNode) -> SelectedText | None:
    tag = node.tag or ""
    if tag in ("title", "script"):
        return SelectedText(node.text() if tag == "script" else " ".join(node.text().split()))
    if (name := _VALUE_ATTRIBUTES.get(tag)) is None or (name not in node.attrs and node.first_child is not None):
        return None
    return SelectedText(
        node.attrs.sget(name), is_machine_readable=tag in ("meta", "progress", "meter"), is_url=name in ("src", "href")
    )


def _is_xpath(select: str) -> bool:
    return bool(_XPATH.match(select))


def _evaluate_xpath(select: str, root: LexborNode) -> list[LexborNode | SelectedText]:
    from lxml import etree  # imported lazily, because few watches need it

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
        _xpath_string_result(match) if isinstance(match, str) else originals[match]
        for match in result
        if not isinstance(match, tuple)  # a namespace
    ]


def _xpath_string_result(match: str) -> SelectedText:
    name = getattr(match, "attrname", None)
    return SelectedText(" ".join(match.split()), is_machine_readable=name == "content", is_url=name in ("href", "src"))


def _copy_to_lxml(root: LexborNode) -> "dict[_Element, LexborNode]":
    """Copy the tree to lxml, and map each copy to its original, starting with the root.

    lxml's own parser would build a different tree than a browser does. For example, it adds no <tbody>.
    """
    from lxml import etree

    top = etree.Element("html")
    originals = {top: root}
    stack = [top]
    while stack:
        element = stack.pop()
        for name, value in originals[element].attributes.items():
            with suppress(ValueError):  # such as Vue's @click
                element.set(name, _INVALID_XML_CHARACTER.sub(" ", value or ""))
        last_child = None
        for node in originals[element].iter(include_text=True):
            if node.is_element_node:
                last_child = etree.SubElement(element, _INVALID_NAME_CHARACTER.sub("_", node.tag or ""))
                originals[last_child] = node
                stack.append(last_child)
            elif text := _INVALID_XML_CHARACTER.sub(" ", node.text_content or ""):
                if last_child is None:
                    element.text = (element.text or "") + text
                else:
                    last_child.tail = (last_child.tail or "") + text
    return originals
