"""What every kind of source does. A source does no I/O: it reads a document, and compares."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import islice

from shared.reading.amounts import Amount
from shared.reading.changes import Change, Item
from shared.reading.errors import SourceError, SourceMissingError
from shared.watches import Spec
from worker.web.client import Document

MAX_NAMED_VALUES = 1000  # selected values that `is` and `not` tell apart; of more, they only count the matches
MAX_IGNORED_CHANGES = 20  # changes of one check that are kept to show what the ignore rules hid


class ErrorPageError(SourceError):
    """The answer has a good status, but is an error message or a maintenance notice."""


class NotFoundPageError(SourceMissingError, ErrorPageError):
    """The answer has a good status, but says that there is no such page."""


class BotCheckError(SourceError):
    """The site shows a test for visitors in place of the page."""


@dataclass(frozen=True)
class ReadResult:
    items: list[Item]  # also what `ignore` leaves out, so that a change of `ignore` needs no new baseline
    summary: str  # what the confirmation shows
    amount: Amount | None = None  # given whenever the spec is numeric
    feed: str | None = None  # the address of a feed that a page offers


@dataclass(frozen=True)
class Comparison:
    changes: list[Change]  # without those that `ignore` and `new only` leave out
    items_to_store: list[Item]  # all that is to be remembered for the next check
    remark: str | None = None  # something that its owner should know, which is no change
    ignored: list[Change] = field(default_factory=list)  # those that `ignore` left out, each with `ignored_by`


def find_ignored_changes(
    every: list[Change], told: list[Change], with_rules: Callable[[list[Change]], list[Change]]
) -> list[Change]:
    """What the ignore rules hid, from a comparison without them and one with them. `with_rules` sets `ignored_by`."""
    same = {(change.kind, change.title, change.old, change.new) for change in told}
    # A record that is told without one of its fields was not hidden.
    records = {(change.kind, change.title) for change in told if change.item or change.kind == "edited"}
    rest = (
        change
        for change in every
        if (change.kind, change.title, change.old, change.new) not in same
        and (change.kind, change.title) not in records
    )
    marked = with_rules(list(islice(rest, MAX_IGNORED_CHANGES)))
    if told:  # without the rules, records may be paired differently, and that is no hidden change
        return [change for change in marked if change.ignored_by]
    return [change.model_copy(update={"ignored_by": change.ignored_by or ""}) for change in marked]


class Source(ABC):
    name: str  # as in "it is no longer a feed"; stored in cursors

    @abstractmethod
    def can_read(self, document: Document) -> bool: ...

    @abstractmethod
    def read(self, document: Document, spec: Spec) -> ReadResult:
        """Raises Missing where `select` finds nothing, and Unreadable where the document is not what is needed."""

    @abstractmethod
    def compare(self, seen: list[Item], reading: ReadResult, spec: Spec) -> Comparison:
        """For a baseline, `seen` is empty and the changes are dropped."""

    @abstractmethod
    def text(self, kept: list[Item], spec: Spec) -> str:
        """What the source said when these were kept, without what is ignored: what a condition looks at."""

    def values(self, kept: list[Item], spec: Spec) -> list[str]:
        """The text split into the values that were selected, which `is` and `not` compare one by one."""
        return [self.text(kept, spec)]

    def named_values(self, kept: list[Item], spec: Spec) -> dict[str, str] | None:
        """The same values by the field, element or row that each belongs to; None where they cannot be told apart."""
        return None

    def current_version(self, change: Change, kept: list[Item], spec: Spec) -> Change | None:
        """An item that was told, as it reads now; None if it is gone.

        Later changes do not always say so: `new only` and feeds pass over an item's edits and its going, and without an
        id, a change to a part of an item, or to what is around it, cannot be traced to it.
        """
        return change

    def is_itemised(self, spec: Spec) -> bool:
        """Whether `when contains` picks among the changes, as in a feed, or looks at the whole."""
        return spec.new_only
