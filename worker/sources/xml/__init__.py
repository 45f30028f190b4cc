"""XML that is not a feed.

`elements` parses it and turns it into lines, `diff` compares two documents by their records, and `selection` applies
XPath. A watch stores the document itself, or with `select` or `new only`, its lines.
"""

import re
from dataclasses import replace
from itertools import islice

from shared.reading.changes import Change, Item
from shared.reading.diff import MOVED_TITLE
from shared.reading.errors import SourceError
from shared.reading.matching import normalize_lines
from shared.watches import Spec
from worker.sources.base import MAX_IGNORED_CHANGES, NO_HISTORY, Comparison, History, ReadResult
from worker.sources.lines import result_from_lines, stored_lines
from worker.sources.plain_text import document_text, read_amount, reject_clauses, reject_empty_or_error
from worker.sources.records import Listing, named_fields
from worker.sources.text import TextSource, compare_line_lists
from worker.sources.xml.diff import compare_trees
from worker.sources.xml.elements import element_lines, iter_lines, parse_xml
from worker.sources.xml.records import read_xml_records
from worker.sources.xml.selection import plain_value, select_values
from worker.web.client import Document

_SUMMARY_LINES = 20
_MAX_NAMED_RECORDS = 50  # the values of any more are compared in one go, which is much faster
_NO_ENTRIES = "(no entries)"
# A file without a declaration, as code hosts send it as plain text. A README may be one <div> or <p>.
_ROOT_ELEMENT = re.compile(r"<(?!(?:div|p|center|table|details|pre|h\d)\b)([A-Za-z][\w:.-]*)[\s>]")


class XmlSource(TextSource):
    name = "XML file"
    has_text_records = False

    def can_read(self, document: Document) -> bool:
        start = document_text(replace(document, body=document.body[:4096])).lstrip()
        if not (start.startswith("<") and super().can_read(document)):
            return False
        return _is_labelled_xml(start, document) or (bool(_ROOT_ELEMENT.match(start)) and _is_well_formed(document))

    def read(self, document: Document, spec: Spec, history: History = NO_HISTORY) -> ReadResult:
        text = document_text(document).strip()
        root = parse_xml(text)
        reject_clauses(spec, self.name, "by", "with links")
        if spec.select:
            values = select_values(root, spec.select)
            selected = "\n".join(value.text for value in values)
            item = Item(id="text", text=selected, marks={"records": "\n".join(value.record for value in values)})
            return ReadResult([item], selected[:500], read_amount(selected, spec, history))
        needs_lines = spec.new_only or spec.is_numeric
        lines = normalize_lines("\n".join(islice(iter_lines(root), None if needs_lines else _SUMMARY_LINES))) or [
            _NO_ENTRIES
        ]
        reject_empty_or_error(lines, spec)
        result = result_from_lines(lines, amount=read_amount("\n".join(lines), spec, history))
        return result if needs_lines else replace(result, items=[Item(id="xml", text=text)])

    def read_records(self, document: Document, spec: Spec, stored: list[Item], history: History) -> Listing:
        root = parse_xml(document_text(document).strip())
        return read_xml_records(root, spec.select, named_fields(spec, document), history.list_place)

    def compare(self, stored: list[Item], result: ReadResult, spec: Spec, history: History = NO_HISTORY) -> Comparison:
        if not stored or spec.new_only:
            return super().compare(stored, result, spec, history)
        if spec.select:
            return _compare_selected(stored, result.items, spec, history)
        if stored[0].id != "xml":
            raise SourceError("it is no longer a text file, but XML.")
        changes, ignored = compare_trees(parse_xml(stored[0].text), parse_xml(result.items[0].text), spec, history)
        return Comparison(changes, result.items, ignored=ignored[:MAX_IGNORED_CHANGES])

    def compare_after_upgrade(
        self, stored: list[Item], result: ReadResult, spec: Spec, history: History, document: Document
    ) -> Comparison:
        """Compare lines, as earlier releases stored them: one for each value, with its HTML."""
        text = document_text(document).strip()
        if spec.select:
            lines = stored_lines(result.items, "text")
        elif _is_labelled_xml(text, document):
            lines = element_lines(parse_xml(text), split_value=lambda value: [value]) or [_NO_ENTRIES]
        else:
            lines = normalize_lines(text)
        old, new = (result_from_lines(list(map(plain_value, side))) for side in (stored_lines(stored, "text"), lines))
        gone = [item for item in stored if item.id == "gone"]
        comparison = super().compare(old.items + gone, new, spec, history)
        changes = [change for change in comparison.changes if spec.select or change.title != MOVED_TITLE]
        return replace(comparison, changes=changes, items_to_store=result.items + gone, new_baseline=True)

    def text(self, stored: list[Item], spec: Spec) -> str:
        return super().text(_as_lines(stored), spec)

    def current_version(self, change: Change, stored: list[Item], spec: Spec) -> Change | None:
        items = _as_lines(stored)
        if change.kind == "appeared" and items is not stored:  # a new record's lines are shown without their label
            text = f"{items[0].text}\n"
            if all(f"{line}\n" in text for line in change.new.split("\n")):
                return change
        return super().current_version(change, items, spec)


def _compare_selected(stored: list[Item], items: list[Item], spec: Spec, history: History) -> Comparison:
    """Compare the selected values of each record, and then those of all the records that came or went."""
    old, new = _values_by_record(stored), _values_by_record(items)
    edited = [record for record in new if record in old and old[record] != new[record]][:_MAX_NAMED_RECORDS]
    done = {*edited, *(record for record in new if old.get(record) == new[record])}
    old_rest, new_rest = (
        [text for record in side if record not in done for text in side[record]] for side in (old, new)
    )
    changes: list[Change] = []
    ignored: list[Change] = []
    for title, before, after in [*((record, old[record], new[record]) for record in edited), ("", old_rest, new_rest)]:
        comparison = compare_line_lists(before, after, spec, history)
        changes += [change.model_copy(update={"title": change.title or title}) for change in comparison.changes]
        ignored += comparison.ignored
    return Comparison(changes, items, ignored=ignored[:MAX_IGNORED_CHANGES])


def _is_labelled_xml(text: str, document: Document) -> bool:
    return text.startswith("<?xml") or document.media_type.endswith("xml")


def _is_well_formed(document: Document) -> bool:
    try:
        return len(parse_xml(document_text(document).strip())) > 0
    except SourceError:
        return False


def _as_lines(items: list[Item]) -> list[Item]:
    if items and items[0].id == "xml":
        return result_from_lines(element_lines(parse_xml(items[0].text)) or [_NO_ENTRIES]).items
    return items


def _values_by_record(items: list[Item]) -> dict[str, list[str]]:
    lines = stored_lines(items, "text")
    records = next((item.marks["records"].split("\n") for item in items if "records" in item.marks), [""] * len(lines))
    values: dict[str, list[str]] = {}
    for record, text in zip(records, lines, strict=True):
        values.setdefault(record, []).append(text)
    return values
