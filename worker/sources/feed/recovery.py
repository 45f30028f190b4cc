"""Build the tree of a feed that is not well-formed XML.

Recovering XML parsers drop a bare `&` together with the next word, and whole entries after an unclosed tag. Here, only
a feed's own tags count as structure, and anything inside a field is that field's text.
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
    name: str = ""  # a tag's name in lower case, with "/" in front for a closing tag; empty for text
    attribute_text: str = ""
    is_cdata: bool = False


def recover_feed_tree(text: str, root: str) -> Element:
    tokens = list(_tokenize(text))
    root = root.lower()
    prefix, colon, kind = root.rpartition(":")
    entry_tag = f"{prefix}{colon}entry" if kind == "feed" else "item"
    head, entries = _split_entries(tokens[1:], entry_tag, {f"/{root}", "/channel"} if kind == "rss" else {f"/{root}"})
    tree = Element(root, _parse_attributes(tokens[0]))
    opening = next((token for token in head if token.name == "channel"), None)
    parent = SubElement(tree, "channel", _parse_attributes(opening)) if opening else tree
    _add_fields(parent, [token for token in head if token.name not in ("channel", "/channel")])
    for entry_tokens in entries:
        _add_fields(SubElement(parent, entry_tag, _parse_attributes(entry_tokens[0])), entry_tokens[1:])
    return tree


def _tokenize(text: str) -> Iterator[_Token]:
    """Yield tags, text and CDATA sections. Comments and unpaired CDATA markers are dropped."""
    position = 0
    for match in _TOKEN.finditer(text):
        if match.start() > position:
            yield _Token(text[position : match.start()])
        if match["name"]:
            yield _Token(match[0], match["close"] + match["name"].lower(), match["rest"])
        elif match["cdata"]:
            yield _Token(match["cdata"], is_cdata=True)
        position = match.end()


def _split_entries(tokens: list[_Token], entry_tag: str, end_tags: set[str]) -> tuple[list[_Token], list[list[_Token]]]:
    """Return the tokens outside any entry, and the tokens of each entry, starting with its opening tag."""
    head: list[_Token] = []
    entries: list[list[_Token]] = []
    current = head
    between_fields = True
    ended = False
    for token in tokens:
        if token.name == entry_tag and (current is head or between_fields):
            entries.append(current := [token])
            check_entry_count(len(entries))
            ended = False
        elif token.name == f"/{entry_tag}" or (token.name in end_tags and (current is head or between_fields)):
            current = head
            ended = token.name in end_tags
        else:
            current.append(token)
        if token.raw.strip():
            between_fields = token.name.startswith("/") or token.attribute_text.endswith("/")
    if not ended:
        raise SourceError("the feed is cut off.")
    return head, entries


def _add_fields(parent: Element, tokens: list[_Token]) -> None:
    """Add a child element for each field. A field ends at its closing tag or, if it has none, at the next field."""
    next_index_by_name: dict[str, int] = {}
    ends = [0] * len(tokens)
    next_field = len(tokens)
    for index, token in reversed(list(enumerate(tokens))):
        ends[index] = (
            index + 1 if token.attribute_text.endswith("/") else next_index_by_name.get(f"/{token.name}", next_field)
        )
        next_index_by_name[token.name] = index
        if token.name.rpartition(":")[2] in _FIELD_TAGS and not token.name.startswith("/"):
            next_field = index
    index = 0
    while index < len(tokens):
        token = tokens[index]
        start = index + 1
        index = start
        if token.name and not token.name.startswith("/") and not token.name.endswith(":group"):
            index = ends[start - 1]
            field = SubElement(parent, token.name, _parse_attributes(token))
            is_xhtml = field.get("type") == "xhtml"
            field.text = "".join(
                part.raw if is_xhtml or part.is_cdata else unescape_entities(part.raw) for part in tokens[start:index]
            )


def _parse_attributes(tag: _Token) -> dict[str, str]:
    attributes = _ATTRIBUTE.findall(tag.attribute_text.removesuffix("/"))
    return {name: unescape_entities("".join(values)) for name, *values in attributes}
