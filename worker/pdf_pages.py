"""Extracting the text of a PDF."""

import hashlib
import io
from collections.abc import Iterator
from typing import Any

from worker.failures import Unreadable

MOST_PAGES = 1000
MOST_TEXT = 10_000_000


def read_pages(body: bytes) -> tuple[str, bytes]:
    """The text, and a digest of the pages that have none."""
    from pypdf import PdfReader  # slow to import, and needed only in a reader process

    try:
        reader = PdfReader(io.BytesIO(body))
        if reader.is_encrypted and not reader.decrypt(""):  # many are locked against printing only
            return "", hashlib.sha256(body).digest()
        if not reader.pages:
            raise Unreadable("the PDF has no pages.")
        if len(reader.pages) > MOST_PAGES:
            raise Unreadable(f"the PDF has more than the limit of {MOST_PAGES:,} pages.", hopeless=True)
        texts, pictures = [], hashlib.sha256()
        for page in reader.pages:
            texts.append(page.extract_text())
            if not texts[-1].strip():
                contents = page.get_contents()
                for drawing in (b"" if contents is None else contents.get_data(), *sorted(_drawings(page, set()))):
                    pictures.update(drawing)
    except (Unreadable, MemoryError):
        raise
    except Exception:  # noqa: BLE001 - pypdf meets a damaged file with every kind of error
        raise Unreadable("the PDF is damaged.") from None
    if sum(map(len, texts)) > MOST_TEXT:
        raise Unreadable(f"the PDF has more than the limit of {MOST_TEXT // 10**6} MB of text.", hopeless=True)
    return "\n".join(texts), pictures.digest()


def _drawings(holder: Any, met: set[int]) -> Iterator[bytes]:
    """The images and forms of a page or form, still packed: unpacking some kinds needs other programs."""
    if "/Resources" in holder and "/XObject" in holder["/Resources"]:
        for reference in holder["/Resources"]["/XObject"].values():
            if id(drawing := reference.get_object()) not in met:
                met.add(id(drawing))
                yield getattr(drawing, "_data", b"")
                yield from _drawings(drawing, met)
