"""Text files. XML and calendars use the same comparison for the lines of one record."""

from shared.reading.changes import Item
from shared.reading.errors import SourceMissingError
from shared.reading.matching import normalize_lines
from shared.watches import Spec
from worker.sources.base import NO_HISTORY, Comparison, History, ReadResult
from worker.sources.lines import LineSource, result_from_lines
from worker.sources.plain_text import document_text, is_text, read_amount, reject_clauses, reject_empty_or_error
from worker.web.client import Document


class TextSource(LineSource):
    name = "text file"

    def can_read(self, document: Document) -> bool:
        return not document.media_type.startswith(("image/", "audio/", "video/", "font/")) and is_text(document)

    def read(self, document: Document, spec: Spec, history: History = NO_HISTORY) -> ReadResult:
        lines = normalize_lines(document_text(document))
        if not document.is_tool_text:
            reject_empty_or_error(lines, spec)
        elif not lines and spec.test == "exists":
            raise SourceMissingError("the answer is empty.")
        reject_clauses(spec, self.name, "select", "by", "with links")
        return result_from_lines(lines, amount=read_amount("\n".join(lines), spec, history))


def compare_line_lists(old: list[str], new: list[str], spec: Spec, history: History) -> Comparison:
    return TextSource().compare(result_from_lines(old).items, result_from_lines(new), spec, history)


def unignored_lines(lines: list[str], spec: Spec) -> list[str]:
    if not spec.ignore:
        return lines
    return TextSource().text([Item(id="text", text="\n".join(lines))], spec).splitlines()
