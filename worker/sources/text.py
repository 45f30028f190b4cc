"""Text files, and XML that is no feed."""

from collections.abc import Iterator

from lxml import etree

from shared.watches import Spec
from worker.sources.base import Reading
from worker.sources.lines import Lines, reading, tidy_lines
from worker.sources.plain import amount_in, is_text, refuse_clauses, refuse_non_answers, text_of
from worker.sources.xml_paths import parse_xml, selected_values
from worker.web.client import Document


class Text(Lines):
    name = "text file"

    def recognises(self, document: Document) -> bool:
        return not document.media_type.startswith(("image/", "audio/", "video/", "font/")) and is_text(document)

    def read(self, document: Document, spec: Spec) -> Reading:
        text = text_of(document).strip()
        if not (text.startswith("<?xml") or (text.startswith("<") and document.media_type.endswith("xml"))):
            lines = tidy_lines(text)
            refuse_non_answers(lines, spec)
            refuse_clauses(spec, self.name, "select")
        elif spec.select:
            lines = tidy_lines("\n".join(selected_values(text, spec.select)))
        else:
            lines = tidy_lines("\n".join(_xml_lines(parse_xml(text)))) or ["(no entries)"]
            refuse_non_answers(lines, spec)
        refuse_clauses(spec, self.name, "by", "with links")
        return reading(lines, amount=amount_in("\n".join(lines), spec))


def _xml_lines(element: etree._Element, owner: str = "") -> Iterator[str]:
    """A line for each value. The first in a record, such as a sitemap's address, says whose the others are."""
    attributes = [f"{_local(name)}={value}" for name, value in element.items() if not name.endswith("schemaLocation")]
    name = " ".join([owner + _local(element.tag), *sorted(attributes)])
    if not _has_fields(element):
        if (value := _value(element)) or attributes:
            yield " ".join(f"{name}: {value}".split()).removesuffix(":")
        return
    if attributes:
        yield " ".join(name.split())
    first = element[0]
    is_record = not _has_fields(first) and sum(child.tag == first.tag for child in element) == 1
    label = _value(first) if is_record and element.getparent() is not None else ""
    yield from _xml_lines(first, owner)
    for child in element[1:]:
        yield from _xml_lines(child, f"{label[:150]} · " if label else owner)


def _has_fields(element: etree._Element) -> bool:
    """Whether it holds elements only, and no running text or entity."""
    fields = all(isinstance(child.tag, str) and not (child.tail or "").strip() for child in element)
    return len(element) > 0 and fields and not (element.text or "").strip()


def _value(element: etree._Element) -> str:
    return " ".join("".join(element.itertext()).split())


def _local(name: object) -> str:
    return str(name).rpartition("}")[2]
