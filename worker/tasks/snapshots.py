"""A source as a task has read it. No I/O."""

from datetime import datetime
from typing import Self

from shared.changes import Change
from shared.tables.tasks import TaskReading
from shared.text import replace_surrogates, shorten
from shared.values import Value, hash_of
from worker.citations import find_links
from worker.sources.lines import mask_relative_times

_PAGE_LENGTH = 6000
_MAX_SNAPSHOT_LENGTH = 300_000  # characters that are kept; a change beyond them is still noticed


class Snapshot(Value):
    source: str
    text: str
    marks: dict[str, str]  # a digest for each item, or one for the whole
    items: dict[str, Change] = {}  # those that can be acted on
    address: str = ""  # after redirects
    offer: str = ""
    missing: bool = False

    @classmethod
    def from_text(cls, source: str, text: str, **fields: object) -> Self:
        text = replace_surrogates(text)
        return cls.model_validate(
            {"source": source, "text": shorten(text, _MAX_SNAPSHOT_LENGTH), "marks": {"": hash_text(text)}} | fields
        )

    @property
    def content_hash(self) -> str:
        return hash_of(self.marks)[:32]

    def to_row(self, task: int, now: datetime) -> TaskReading:
        links = [] if self.missing else sorted(find_links(f"{self.source} {self.address} {self.text}"))
        return TaskReading(task_id=task, source=self.source, at=now, content=self.model_dump_json(), links=links)


def hash_text(text: str) -> str:
    """“5 minutes ago” becoming “6 minutes ago” is no change."""
    return hash_of([mask_relative_times(line) for line in text.splitlines()])[:16]


def split_pages(text: str) -> list[str]:
    """Cut at the end of a line, unless that would leave a page half empty."""
    pages = []
    while len(text) > _PAGE_LENGTH:
        end = text.rfind("\n", _PAGE_LENGTH // 2, _PAGE_LENGTH) + 1 or _PAGE_LENGTH
        pages.append(text[:end])
        text = text[end:]
    return [*pages, text]
