"""Any other file, of which one can only say that it changed."""

import hashlib
import io
import zipfile

from shared.reading.changes import Change, Item
from shared.reading.errors import SourceError
from shared.text import pluralise
from shared.watches import Spec
from worker.sources.base import Comparison, ReadResult, Source
from worker.sources.plain_text import reject_clauses
from worker.web.client import Document

# Where Office and OpenDocument files say when, by whom and with what they were saved.
_SAVE_METADATA_FILES = {"docProps/core.xml", "docProps/app.xml", "meta.xml"}


class FileSource(Source):
    name = "file"

    def can_read(self, document: Document) -> bool:
        return True

    def read(self, document: Document, spec: Spec) -> ReadResult:
        if not document.body.strip():
            raise SourceError("the answer is empty.")
        reject_clauses(spec, "file without text", "select", "by", "with links", "new only")
        reject_text_conditions(spec, "it is a file without text")
        item = file_item(_content_to_hash(document.body), document)
        return ReadResult([item], f"a file of {item.text}")

    def compare(self, seen: list[Item], reading: ReadResult, spec: Spec) -> Comparison:
        return Comparison(file_changes(seen, reading.items), reading.items)

    def text(self, kept: list[Item], spec: Spec) -> str:
        return ""


def reject_text_conditions(spec: Spec, why: str) -> None:
    if spec.condition and (spec.is_numeric or spec.condition.words):
        raise SourceError(f"{why}, so “when {spec.condition.test}” has nothing to look at.", permanent=True)


def file_item(substance: bytes, document: Document) -> Item:
    return Item(
        id="file", text=pluralise(len(document.body), "byte"), marks={"hash": hashlib.sha256(substance).hexdigest()}
    )


def file_changes(seen: list[Item], items: list[Item]) -> list[Change]:
    old, new = (next((item for item in side if item.id == "file"), None) for side in (seen, items))
    if not old or not new or old.marks == new.marks:
        return []
    now = f"{new.text}, with other content" if old.text == new.text else new.text
    return [Change(kind="edited", title="The file changed", old=old.text, new=now)]


def _content_to_hash(body: bytes) -> bytes:
    """Without the times at which an archive was packed. Nothing is unpacked: a zip lists its members' checksums."""
    if body.startswith(b"\x1f\x8b\x08"):
        return body[:4] + body[8:]
    if not body.startswith(b"PK\x03\x04"):
        return body
    try:
        members = zipfile.ZipFile(io.BytesIO(body)).infolist()
    except (zipfile.BadZipFile, ValueError, NotImplementedError):
        raise SourceError("the file is cut off or damaged.") from None
    if any(member.flag_bits & 1 for member in members):  # encrypted members may have no checksum
        return body
    skipped = _SAVE_METADATA_FILES if {"[Content_Types].xml", "mimetype"} & {one.filename for one in members} else set()
    files = [one for one in members if one.filename not in skipped and not one.filename.endswith("/")]
    return ascii(sorted((one.filename, one.CRC, one.file_size) for one in files)).encode()
