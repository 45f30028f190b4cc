"""Extracting the text of a PDF."""

import hashlib
import io
from collections.abc import Iterator
from typing import Any

from worker.failures import SourceError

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
