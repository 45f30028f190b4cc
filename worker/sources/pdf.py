"""PDFs, read as their text. Of pages without any, one can only say that they changed."""

from dataclasses import replace

from shared.watches import Spec
from worker.failures import SourceError
from worker.pdf_pages import extract_pdf_text
from worker.sources.base import Comparison, Item, ReadResult
from worker.sources.file import file_changes, file_item, reject_text_conditions
from worker.sources.lines import LineSource, normalize_lines, result_from_lines
from worker.sources.plain import read_amount, reject_clauses
from worker.web.client import Document

_LIGATURES = str.maketrans({"ﬀ": "ff", "ﬁ": "fi", "ﬂ": "fl", "ﬃ": "ffi", "ﬄ": "ffl"})


class PdfSource(LineSource):
    name = "PDF"

    def can_read(self, document: Document) -> bool:
        start = document.body[:1024].removeprefix(b"\xef\xbb\xbf").lstrip()
        return start.startswith(b"%PDF-") or (document.media_type == "application/pdf" and b"%PDF-" in start)

    def read(self, document: Document, spec: Spec) -> ReadResult:
        reject_clauses(spec, self.name, "select", "by", "with links")
        if b"%%EOF" not in document.body.rstrip(b"\0 \r\n")[-1024:]:
            raise SourceError("the PDF is cut off.")
        text, pictures = extract_pdf_text(document.body)
        file = file_item(pictures, document)
        if lines := normalize_lines(text.translate(_LIGATURES)):
            read = result_from_lines(lines, amount=read_amount("\n".join(lines), spec))
            return replace(read, items=[*read.items, file])
        reject_text_conditions(spec, "the PDF is a scan or locked")
        return ReadResult(
            [file], f"a PDF of {file.text} that is a scan or locked, so only a change of the file is told"
        )

    def compare(self, seen: list[Item], reading: ReadResult, spec: Spec) -> Comparison:
        whole = Comparison(file_changes(seen, reading.items), reading.items)
        if not all(any(item.id == "text" for item in side) for side in (seen, reading.items)):
            return whole
        lines = super().compare(seen, reading, spec)
        return lines if lines.changes or spec.new_only else replace(lines, changes=whole.changes)
