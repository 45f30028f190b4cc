"""XML that is no feed: parsing it, and the values that `select` names in it."""

import re

from lxml import etree

from worker.failures import SourceError, SourceMissingError


def _parse_xml(text: str) -> etree._Element:
    parser = etree.XMLParser(
        encoding="utf-8", resolve_entities=False, load_dtd=False, no_network=True, remove_comments=True, remove_pis=True
    )
    try:
        root = etree.fromstring(text.encode(errors="replace"), parser)
    except etree.XMLSyntaxError as error:
        raise SourceError(f"the XML is cut off or not well formed, at line {error.lineno}.") from None
    if root.tag == "Error" and root.findtext("Code"):  # as S3 and its likes answer
        raise SourceError(f"the server sent an error message: “{root.findtext('Code', '')[:100]}”.")
    return root


def _select_xml_values(text: str, select: str) -> list[str]:
    """The text of each match of an XPath expression. Names have no namespace, and a bare name is found anywhere."""
    root = _parse_xml(text)
    for element in root.iter(etree.Element):
        element.tag = etree.QName(element).localname
    path = re.sub(r"^\s*xpath1?:", "", select).strip()
    try:
        found = root.getroottree().xpath(f"//{path}" if re.match(r"@?[\w.-]+(?:$|[/\[])", path) else path)
    except (etree.XPathError, ValueError) as error:
        raise SourceError(f"“{select}” is not a valid XPath expression ({error}).", permanent=True) from None
    values = [value for match in (found if isinstance(found, list) else [found]) if (value := _xpath_match_text(match))]
    if not values:
        raise SourceMissingError(f"“{select}” matches no value in the XML.")
    return values


def _xpath_match_text(match: object) -> str:
    if isinstance(match, etree._Element):
        return " ".join(" ".join(match.itertext()).split())
    if isinstance(match, bool):
        return str(match).lower()
    return f"{match:.15g}" if isinstance(match, float) else " ".join(str(match).split())
