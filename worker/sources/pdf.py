"""PDFs, read as their text. Of pages without any, one can only say that they changed.

Extracting the text of a PDF.
"""

import hashlib
import io
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from shared.reading.changes import Item
from shared.reading.errors import SourceError
from shared.reading.matching import normalize_lines
from shared.watches import Spec
from worker.sources.base import Comparison, ReadResult
from worker.sources.file import file_changes, file_item, reject_text_conditions
from worker.sources.lines import LineSource, result_from_lines
from worker.sources.plain_text import read_amount, reject_clauses
from worker.web.client import Document

MAX_PDF_PAGES = 1000
MAX_PDF_TEXT_LENGTH = 10_000_000


def extract_pdf_text(body: bytes) -> tuple[str, bytes]:
    """The text, and a digest of the pages that have none."""
    from pypdf import PdfReader  # slow to import, and needed only in a reader process

    try:
        reader = PdfReader(io.BytesIO(body))
        if reader.is_encrypted and not reader.decrypt(""):  # many are locked against printing only
            return "", hashlib.sha256(body).digest()
        if not reader.pages:
            raise SourceError("the PDF has no pages.")
        if len(reader.pages) > MAX_PDF_PAGES:
            raise SourceError(f"the PDF has more than the limit of {MAX_PDF_PAGES:,} pages.", permanent=True)
        texts, pictures = [], hashlib.sha256()
        for page in reader.pages:
            texts.append(page.extract_text())
            if not texts[-1].strip():
                contents = page.get_contents()
                for drawing in (b"" if contents is None else contents.get_data(), *sorted(_raw_xobjects(page, set()))):
                    pictures.update(drawing)
    except (SourceError, MemoryError):
        raise
    except Exception:  # noqa: BLE001 - pypdf meets a damaged file with every kind of error
        raise SourceError("the PDF is damaged.") from None
    if sum(map(len, texts)) > MAX_PDF_TEXT_LENGTH:
        raise SourceError(
            f"the PDF has more than the limit of {MAX_PDF_TEXT_LENGTH // 10**6} MB of text.", permanent=True
        )
    return "\n".join(texts), pictures.digest()


def _raw_xobjects(holder: Any, met: set[int]) -> Iterator[bytes]:
    """The images and forms of a page or form, still packed: unpacking some kinds needs other programs."""
    if "/Resources" in holder and "/XObject" in holder["/Resources"]:
        for reference in holder["/Resources"]["/XObject"].values():
            if id(drawing := reference.get_object()) not in met:
                met.add(id(drawing))
                yield getattr(drawing, "_data", b"")
                yield from _raw_xobjects(drawing, met)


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
