"""PDFs, read as their text. Of pages without any, one can only say that they changed."""

from dataclasses import replace

from shared.watches import Spec
from worker.failures import Unreadable
from worker.pdf_pages import read_pages
from worker.sources.base import Comparison, Item, Reading
from worker.sources.file import file_changes, file_item, refuse_text_conditions
from worker.sources.lines import Lines, reading, tidy_lines
from worker.sources.plain import amount_in, refuse_clauses
from worker.web.client import Document

_LIGATURES = str.maketrans({"ﬀ": "ff", "ﬁ": "fi", "ﬂ": "fl", "ﬃ": "ffi", "ﬄ": "ffl"})


class Pdf(Lines):
    name = "PDF"

    def recognises(self, document: Document) -> bool:
        start = document.body[:1024].removeprefix(b"\xef\xbb\xbf").lstrip()
        return start.startswith(b"%PDF-") or (document.media_type == "application/pdf" and b"%PDF-" in start)

    def read(self, document: Document, spec: Spec) -> Reading:
        refuse_clauses(spec, self.name, "select", "by", "with links")
        if b"%%EOF" not in document.body.rstrip(b"\0 \r\n")[-1024:]:
            raise Unreadable("the PDF is cut off.")
        text, pictures = read_pages(document.body)
        file = file_item(pictures, document)
        if lines := tidy_lines(text.translate(_LIGATURES)):
            read = reading(lines, amount=amount_in("\n".join(lines), spec))
            return replace(read, items=[*read.items, file])
        refuse_text_conditions(spec, "the PDF is a scan or locked")
        return Reading([file], f"a PDF of {file.text} that is a scan or locked, so only a change of the file is told")

    def compare(self, seen: list[Item], reading: Reading, spec: Spec) -> Comparison:
        whole = Comparison(file_changes(seen, reading.items), reading.items)
        if not all(any(item.id == "text" for item in side) for side in (seen, reading.items)):
            return whole
        lines = super().compare(seen, reading, spec)
        return lines if lines.changes or spec.new_only else replace(lines, changes=whole.changes)
