"""The tree of a feed that is not well-formed XML.

Recovering XML parsers drop a bare `&` with the word after it, and whole entries after an unclosed tag. Here only the
tags that make up a feed count as structure; whatever stands inside a field is that field's text.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple
from xml.etree.ElementTree import Element, SubElement

from shared.reading.errors import SourceError
from shared.reading.html_text import unescape_entities
from worker.sources.feed.entries import check_entry_count

_TOKEN = re.compile(
    r"<!\[CDATA\[(?:(?P<cdata>(?>.*?(?=\]\]>|<!\[CDATA\[|\Z)))\]\]>)?|\]\]>|<!--(?>.*?(?=-->|<!--|<!\[CDATA\[|\Z))-->"
    r"""|<(?P<close>/?)(?P<name>[A-Za-z_][\w:.-]*+)(?P<rest>(?>(?:="[^"<]*+"|[^<>=]++|=)*))>""",
    re.S,
)
_ATTRIBUTE = re.compile(r"""([\w:.-]++)(?:\s*=\s*(?:"([^"]*)"|'([^']*)'|([^\s"']+)))?""")
_FIELD_TAGS = {"title", "link", "guid", "id", "pubdate", "published", "updated", "date", "description", "summary"}
_FIELD_TAGS |= {"content", "encoded", "enclosure", "author", "creator", "category"}


class _Token(NamedTuple):
    raw: str
    name: str = ""  # of a tag, in lower case; that of a closing tag starts with "/"
    attribute_text: str = ""
    is_cdata: bool = False


def recover_feed_tree(text: str, root: str) -> Element:
    tokens = list(_tokenize(text))
    root = root.lower()
    prefix, colon, kind = root.rpartition(":")
    entry = f"{prefix}{colon}entry" if kind == "feed" else "item"
    head, runs = _split_entries(tokens[1:], entry, {f"/{root}", "/channel"} if kind == "rss" else {f"/{root}"})
    tree = Element(root, _parse_attributes(tokens[0]))
    opening = next((token for token in head if token.name == "channel"), None)
    parent = SubElement(tree, "channel", _parse_attributes(opening)) if opening else tree
    _add_fields(parent, [token for token in head if token.name not in ("channel", "/channel")])
    for run in runs:
        _add_fields(SubElement(parent, entry, _parse_attributes(run[0])), run[1:])
    return tree


def _tokenize(text: str) -> Iterator[_Token]:
    """Comments, and marks of CDATA that have no partner, are left out."""
    position = 0
    for match in _TOKEN.finditer(text):
        if match.start() > position:
            yield _Token(text[position : match.start()])
        if match["name"]:
            yield _Token(match[0], match["close"] + match["name"].lower(), match["rest"])
        elif match["cdata"]:
            yield _Token(match["cdata"], is_cdata=True)
        position = match.end()


def _split_entries(tokens: list[_Token], entry: str, ends: set[str]) -> tuple[list[_Token], list[list[_Token]]]:
    """What stands outside the entries, and each entry from its opening tag on."""
    head: list[_Token] = []
    runs: list[list[_Token]] = []
    run = head
    between_fields = True
    ended = False
    for token in tokens:
        if token.name == entry and (run is head or between_fields):
            runs.append(run := [token])
            check_entry_count(len(runs))
            ended = False
        elif token.name == f"/{entry}" or (token.name in ends and (run is head or between_fields)):
            run = head
            ended = token.name in ends
        else:
            run.append(token)
        if token.raw.strip():
            between_fields = token.name.startswith("/") or token.attribute_text.endswith("/")
    if not ended:
        raise SourceError("the feed breaks off before its end.")
    return head, runs


def _add_fields(parent: Element, tokens: list[_Token]) -> None:
    """A field ends at its closing tag or, lacking one, where the next field begins."""
    closers: dict[str, int] = {}
    ends = [0] * len(tokens)
    following = len(tokens)
    for index, token in reversed(list(enumerate(tokens))):
        ends[index] = index + 1 if token.attribute_text.endswith("/") else closers.get(f"/{token.name}", following)
        closers[token.name] = index
        if token.name.rpartition(":")[2] in _FIELD_TAGS and not token.name.startswith("/"):
            following = index
    index = 0
    while index < len(tokens):
        token = tokens[index]
        start = index + 1
        index = start
        if token.name and not token.name.startswith("/") and not token.name.endswith(":group"):
            index = ends[start - 1]
            field = SubElement(parent, token.name, _parse_attributes(token))
            as_is = field.get("type") == "xhtml"
            field.text = "".join(
                one.raw if as_is or one.is_cdata else unescape_entities(one.raw) for one in tokens[start:index]
            )


def _parse_attributes(tag: _Token) -> dict[str, str]:
    found = _ATTRIBUTE.findall(tag.attribute_text.removesuffix("/"))
    return {name: unescape_entities("".join(values)) for name, *values in found}
