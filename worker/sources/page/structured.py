"""What a page states for machines: JSON-LD, microdata and RDFa, all in the shape of JSON-LD."""

import json
import re
from contextlib import suppress
from typing import Any

from selectolax.lexbor import LexborNode

from worker.sources.page.selecting import ancestor_finder

_Entity = dict[str, Any]

_COMMENT_WRAPPER = re.compile(r"^\s*(?:(?://|/\*)?\s*(?:<!--|<!\[CDATA\[)\s*(?:\*/)?)?\s*")
_TRAILING_COMMA = re.compile(r",(?=\s*[]}])")
_TEXT_PROPERTIES = {"name", "priceCurrency", "priceType", "unitText", "unitCode", "availability", "value"}


def _read_json_ld(root: LexborNode) -> list[Any]:
    """Numbers stay as they are written. A block that is broken beyond the usual slips is left out."""
    decoder = json.JSONDecoder(strict=False, parse_float=str, parse_int=str)
    blocks = []
    for script in root.css("script[type*='ld+json' i]"):
        with suppress(ValueError, RecursionError):
            blocks.append(
                decoder.raw_decode(_TRAILING_COMMA.sub("", _COMMENT_WRAPPER.sub("", script.text()[:2_000_000])))[0]
            )
    return blocks


def _read_microdata(root: LexborNode) -> list[_Entity]:
    """A price without a `content` is given as its element, since that is written for people."""
    page: _Entity = {"@type": "Offer"}  # takes the properties that are in no scope
    tops, things = [], {}
    scope_of = ancestor_finder(
        lambda node: node.is_element_node and ("itemscope" in node.attrs or "typeof" in node.attrs)
    )
    crossed = ancestor_finder(lambda node: node.tag in ("del", "s", "strike"))
    for node in dict.fromkeys(root.css("[itemscope],[itemprop],[typeof],[property]")):
        attrs = node.attrs
        names = [
            _local_name(name)
            for name in (attrs.sget("itemprop") or attrs.sget("property") or attrs.sget("rel")).split()
        ]
        value: Any
        if "itemscope" in attrs or "typeof" in attrs:
            value = things[node.mem_id] = {"@type": (attrs.sget("itemtype") or attrs.sget("typeof")).split()}
        elif node.tag in ("del", "s", "strike") or crossed(node) or ":price:" in attrs.sget("property"):
            continue
        elif not (value := attrs.sget("content") or attrs.sget("href")):
            value = node.text()[:300] if _TEXT_PROPERTIES.intersection(names) else node
        scope = scope_of(node)
        if node.mem_id in things and (not names or scope is None):
            tops.append(value)
            continue
        for name in names:
            (things[scope.mem_id] if scope else page).setdefault(name.lstrip("@"), []).append(value)
    return [*tops, page] if "price" in page else tops


def _read_meta_tags(root: LexborNode) -> list[_Entity]:
    tags: dict[str, str] = {}
    for node in root.css("meta"):
        tags.setdefault(node.attrs.sget("property") or node.attrs.sget("name"), node.attrs.sget("content"))
    for name in ("product:sale_price", "product:price", "og:price"):
        if tags.get(f"{name}:amount"):
            currency = tags.get(f"{name}:currency") or tags.get("product:price:currency")
            return [{"@type": "Offer", "price": tags[f"{name}:amount"], "priceCurrency": currency}]
    return []


def _local_name(name: str) -> str:
    """`Offer`, from `https://schema.org/Offer` or `schema:Offer`."""
    return re.split("[/:#]", name)[-1]
