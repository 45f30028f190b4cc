"""XPath on the tree that a browser would build."""

import re
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from typing import TYPE_CHECKING

from selectolax.lexbor import LexborNode

from worker.failures import SourceError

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
