"""Select values with XPath, as people copy it from other tools: with or without namespace prefixes."""

import re
from typing import NamedTuple

from lxml import etree

from shared.reading.errors import SourceError, SourceMissingError
from shared.reading.matching import normalize_lines
from worker.sources.xml.elements import Element, is_repeated, local_name, record_name, value_lines

_LITERAL = r"""'[^']*'|"[^"]*\""""
_NAME = r"[^\W\d][\w.-]*"
_QUALIFIED_NAME = re.compile(
    rf"{_LITERAL}|(?P<at>@)?(?:(?<![\w.-])(?P<prefix>{_NAME}|\*):(?!:)|Q?\{{[^{{}}]*\}})(?P<name>{_NAME}|\*)"
)
_PREFIXED_NAME_TEST = re.compile(rf"""(?<![\w-])name\(\)\s*=\s*(['"]){_NAME}:""")
_CSS_PATH = re.compile(rf"{_NAME}(?:\s*>\s*{_NAME})+")


class SelectedValue(NamedTuple):
    text: str
    record: str  # the name of the record that it is in, if it is in one of several


def select_values(root: Element, select: str) -> list[SelectedValue]:
    """Return the text of each match."""
    records: dict[Element, str] = {}
    values = [
        SelectedValue(text, _record_of(match, records))
        for match in select_matches(root, select)
        if (text := plain_value(_match_text(match)))
    ]
    if not values:
        raise SourceMissingError(f"“{select}” matches no value in the XML.")
    return values


def select_matches(root: Element, select: str) -> list[object]:
    """Return the elements or values that XPath finds. A bare name matches at any depth."""
    path = re.sub(r"^\s*xpath[12]?:", "", select).strip()
    if _CSS_PATH.fullmatch(path):
        path = re.sub(r"\s*>\s*", "/", path)
    if re.match(r"@?(?:[\w.-]+:)?[\w.-]+(?:$|[/\[])", path):
        path = f"//{path}"
    path, namespaces = _resolve_prefixes(root, _PREFIXED_NAME_TEST.sub(r"local-name()=\1", path))
    try:
        result = root.getroottree().xpath(path, namespaces=namespaces)
    except (etree.XPathError, ValueError) as error:
        raise SourceError(f"“{select}” is not a valid XPath expression ({error}).", permanent=True) from None
    return list(result) if isinstance(result, list) else [result]


def plain_value(value: str) -> str:
    return " ".join(normalize_lines(" ".join(value_lines(value))))


def _resolve_prefixes(root: Element, path: str) -> tuple[str, dict[str, str]]:
    """Keep the namespaces whose prefixes the path and the document share, and remove all others from both."""
    used = {match["prefix"] for match in _QUALIFIED_NAME.finditer(path)} - {None}
    namespaces: dict[str, str] = {}
    for element in root.iter(etree.Element):
        if used and element.prefix and element.prefix in used:
            namespaces[element.prefix] = etree.QName(element).namespace or ""
        elif str(element.tag).startswith("{"):
            element.tag = local_name(element.tag)

    def rewrite(match: re.Match[str]) -> str:
        name = match["name"]
        if name is None or (match["prefix"] in namespaces and not match["at"]):
            return match[0]
        if not match["at"]:
            return name
        return "@*" if name == "*" else f"@*[local-name()='{name}']"

    return _QUALIFIED_NAME.sub(rewrite, path), namespaces


def _record_of(match: object, known: dict[Element, str]) -> str:
    element = match.getparent() if isinstance(match, etree._ElementUnicodeResult) else match
    if not isinstance(element, Element):
        return ""
    records = (record for record in (element, *element.iterancestors()) if len(record) or record.attrib)
    if (record := next(filter(is_repeated, records), None)) is None:
        return ""
    if record not in known:
        known[record] = record_name(record)[:150]
    return known[record]


def _match_text(match: object) -> str:
    if isinstance(match, Element):
        return " ".join(" ".join(match.itertext()).split())
    if isinstance(match, bool):
        return str(match).lower()
    return f"{match:.15g}" if isinstance(match, float) else " ".join(str(match).split())
