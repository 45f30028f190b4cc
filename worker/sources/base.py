"""What every kind of source does. A source does no I/O: it reads a document, and compares."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field

from shared.amounts import Amount
from shared.changes import Change
from shared.values import Value
from shared.watches import Spec
from worker.web.client import Document

MOST_ITEMS = 10_000


class Item(Value):
    """One thing in a source, as it is stored between checks. They come back from the database in no order."""

    id: str
    text: str
    marks: dict[str, str] = {}  # whatever else its source needs to know it again


@dataclass(frozen=True)
class Reading:
    items: list[Item]  # also what `ignore` leaves out, so that a change of `ignore` needs no new baseline
    summary: str  # what the confirmation shows
    amount: Amount | None = None  # given whenever the spec is numeric
    feed: str | None = None  # the address of a feed that a page offers


@dataclass(frozen=True)
class Comparison:
    changes: list[Change]  # without those that `ignore` and `new only` leave out
    keep: list[Item]  # all that is to be remembered for the next check
    remark: str | None = None  # something that its owner should know, which is no change
    ignored: list[Change] = field(default_factory=list)  # those that `ignore` left out, each with `ignored_by`


class Source(ABC):
    name: str  # as in "it is no longer a feed"; stored in cursors

    @abstractmethod
    def recognises(self, document: Document) -> bool: ...

    @abstractmethod
    def read(self, document: Document, spec: Spec) -> Reading:
        """Raises Missing where `select` finds nothing, and Unreadable where the document is not what is needed."""

    @abstractmethod
    def compare(self, seen: list[Item], reading: Reading, spec: Spec) -> Comparison:
        """For a baseline, `seen` is empty and the changes are dropped."""

    @abstractmethod
    def text(self, kept: list[Item], spec: Spec) -> str:
        """What the source said when these were kept, without what is ignored: what a condition looks at."""

    def values(self, kept: list[Item], spec: Spec) -> list[str]:
        """The text split into the values that were selected, which `is` and `not` compare one by one."""
        return [self.text(kept, spec)]

    def itemised(self, spec: Spec) -> bool:
        """Whether `when contains` picks among the changes, as in a feed, or looks at the whole."""
        return spec.new_only
