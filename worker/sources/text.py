"""Text files, and XML that is no feed."""

from collections.abc import Iterator

from lxml import etree

from shared.watches import Spec
from worker.sources.base import ReadResult
from worker.sources.lines import LineSource, normalize_lines, result_from_lines
from worker.sources.plain import document_text, is_text, read_amount, reject_clauses, reject_empty_or_error
from worker.sources.xml_paths import _parse_xml, _select_xml_values
from worker.web.client import Document


class TextSource(LineSource):
    name = "text file"

    def can_read(self, document: Document) -> bool:
        return not document.media_type.startswith(("image/", "audio/", "video/", "font/")) and is_text(document)

    def read(self, document: Document, spec: Spec) -> ReadResult:
        text = document_text(document).strip()
        if not (text.startswith("<?xml") or (text.startswith("<") and document.media_type.endswith("xml"))):
            lines = normalize_lines(text)
            reject_empty_or_error(lines, spec)
            reject_clauses(spec, self.name, "select")
        elif spec.select:
            lines = normalize_lines("\n".join(_select_xml_values(text, spec.select)))
        else:
            lines = normalize_lines("\n".join(_xml_lines(_parse_xml(text)))) or ["(no entries)"]
            reject_empty_or_error(lines, spec)
        reject_clauses(spec, self.name, "by", "with links")
        return result_from_lines(lines, amount=read_amount("\n".join(lines), spec))


def _xml_lines(element: etree._Element, owner: str = "") -> Iterator[str]:
    """A line for each value. The first in a record, such as a sitemap's address, says whose the others are."""
    attributes = [
        f"{_local_name(name)}={value}" for name, value in element.items() if not name.endswith("schemaLocation")
    ]
    name = " ".join([owner + _local_name(element.tag), *sorted(attributes)])
    if not _has_only_elements(element):
        if (value := _element_text(element)) or attributes:
            yield " ".join(f"{name}: {value}".split()).removesuffix(":")
        return
    if attributes:
        yield " ".join(name.split())
    first = element[0]
    is_record = not _has_only_elements(first) and sum(child.tag == first.tag for child in element) == 1
    label = _element_text(first) if is_record and element.getparent() is not None else ""
    yield from _xml_lines(first, owner)
    for child in element[1:]:
        yield from _xml_lines(child, f"{label[:150]} · " if label else owner)


def _has_only_elements(element: etree._Element) -> bool:
    """Whether it holds elements only, and no running text or entity."""
    fields = all(isinstance(child.tag, str) and not (child.tail or "").strip() for child in element)
    return len(element) > 0 and fields and not (element.text or "").strip()


def _element_text(element: etree._Element) -> str:
    return " ".join("".join(element.itertext()).split())


def _local_name(name: object) -> str:
    return str(name).rpartition("}")[2]
