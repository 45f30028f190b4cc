"""From a document to the XML tree of its feed.

The parser is given only what starts at the root element. It never sees a DTD, so it has nothing to fetch or expand.
"""

import re
from contextlib import suppress
from dataclasses import replace
from xml.etree.ElementTree import Element, ParseError, fromstring

from worker.failures import SourceError
from worker.sources.decoding import decode_document
from worker.sources.feed.mending import recover_feed_tree
from worker.web.client import Document

_SNIFF_LENGTH = 65_536
_MAX_ENTITY_EXPANSIONS = 10_000

_PROLOG_MARKUP = re.compile(r"<!--.*?(?:-->|\Z)|<!ENTITY\s[^>]*>?|<!doctype\s+html|<([A-Za-z][\w:.-]*)", re.I | re.S)
_WARNING_TAGS = {"b", "br", "div", "font", "h4", "i", "p", "pre", "span", "strong"}  # as PHP prints them
_REQUIRED_BY_ROOT = {
    "rss": r"<(?:\w+:)?(?:channel|item)\b",
    "feed": r"/atom|<(?:\w+:)?entry\b",
    "rdf": r"<(?:\w+:)?channel\b",
}
_PLAIN_ENTITY = re.compile(r'<!ENTITY\s+(\w+)\s+"([^"&<%]{0,200})"')


def is_xml_feed(document: Document) -> bool:
    head = document.body[:_SNIFF_LENGTH].replace(b"\0", b"").decode("latin-1").lstrip("ï»¿þÿ \t\r\n")
    if head.startswith(("{", "[", '"')) or not (root := _find_root_tag(head)):
        return False
    if not re.search(_REQUIRED_BY_ROOT[root[1].rpartition(":")[2].lower()], head, re.I):
        return False
    # After a server's warnings, or in a text that only quotes a feed?
    return head.startswith("<") or document.body[-200:].replace(b"\0", b"").rstrip().endswith(f"</{root[1]}>".encode())


def parse_feed_tree(document: Document) -> Element:
    start = document.body.find(b"<?xml ", 0, _SNIFF_LENGTH)
    if start > 3 and b"<item" not in document.body[:start] and b"<entry" not in document.body[:start]:
        document = replace(document, body=document.body[start:])  # junk would hide the declared encoding
    text = decode_document(document)
    if not (root := _find_root_tag(text)):
        raise SourceError("it is not a feed.")
    prolog, text = text[: root.start()], text[root.start() :]
    if entities := dict(_PLAIN_ENTITY.findall(prolog)):
        text = re.sub(r"&(\w+);", lambda use: entities.get(use[1], use[0]), text, count=_MAX_ENTITY_EXPANSIONS)
    # A CDATA section that is never closed may be well-formed, by swallowing entries up to the end of the next one.
    if text.count("<![CDATA[") <= text.count("]]>"):
        with suppress(ParseError):
            return fromstring(text)
    return recover_feed_tree(text, root[1])


def _find_root_tag(text: str) -> re.Match[str] | None:
    for tag in _PROLOG_MARKUP.finditer(text, 0, _SNIFF_LENGTH):
        name = (tag[1] or "").lower()
        if name.rpartition(":")[2] in _REQUIRED_BY_ROOT:
            return tag
        if (name and name not in _WARNING_TAGS) or tag[0].lower().startswith("<!doctype"):
            break
    return None
