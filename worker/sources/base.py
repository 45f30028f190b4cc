"""The interface of a source. A source does no I/O: it reads a document into items, and compares items."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import islice
from typing import ClassVar

from shared.reading.amounts import Amount
from shared.reading.changes import Change, Item
from shared.reading.clock import Clock
from shared.reading.errors import SourceError, SourceMissingError
from shared.watches import Spec
from worker.sources.outline import PageOutline
from worker.sources.products import Product
from worker.sources.records import Listing, ListPlace, NoListError
from worker.sources.versions import READER_VERSION
from worker.web.client import Document

MAX_NAMED_VALUES = 1000  # selected values that `is` and `not` track by name; beyond that they count matches
MAX_IGNORED_CHANGES = 20  # ignored changes that are kept per check, to show what the rules hid


class ErrorPageError(SourceError):
    """The response has a success status, but is an error message or a maintenance notice."""


class NotFoundPageError(SourceMissingError, ErrorPageError):
    """The response has a success status, but says that the page does not exist."""


class BotCheckError(SourceError):
    """The site shows a captcha or another bot check instead of the page."""


@dataclass(frozen=True)
class History:
    """What earlier checks learned about a source, apart from its items. A new reading is judged against it."""

    amount: Amount | None = None
    product: Product | None = None  # that the amount is the price of
    clock: Clock | None = None
    outline: PageOutline | None = None
    accepts_replacement: bool = False  # a doubtful page has stayed so long that it must be the real one
    reader_version: int = READER_VERSION  # of the release that stored the items and the amount
    list_place: ListPlace | None = None


NO_HISTORY = History()


@dataclass(frozen=True)
class ReadResult:
    items: list[Item]  # includes ignored items, so that editing `ignore` needs no new baseline
    summary: str  # what the confirmation shows
    amount: Amount | None = None  # set whenever the spec is numeric
    feed: str | None = None  # the URL of a feed that the page links to
    frame: str | None = None  # the URL of a frame in the page, whose content is not read
    outline: PageOutline | None = None
    product: Product | None = None  # that the amount is the price of
    misread_amount: Amount | None = None  # after an upgrade: what earlier releases would take in place of `amount`


@dataclass(frozen=True)
class Comparison:
    changes: list[Change]  # without those that `ignore` and `new only` leave out
    items_to_store: list[Item]  # everything to remember for the next check
    remark: str | None = None  # a notice for the watch's owner that is not a change
    ignored: list[Change] = field(default_factory=list)  # those that `ignore` hid, and those that are only noise
    new_baseline: bool = False  # an earlier release stored the items in another form


def item_text(items: list[Item], id_: str) -> str:
    """Return the text of the item with this id, or an empty string."""
    return next((item.text for item in items if item.id == id_), "")


def find_ignored_changes(
    all_changes: list[Change], reported: list[Change], mark_rules: Callable[[list[Change]], list[Change]]
) -> list[Change]:
    """Return the changes that the ignore rules hid.

    `all_changes` comes from a comparison without the rules, and `reported` from one with them. `mark_rules` sets
    `ignored_by`.
    """
    reported_changes = {(change.kind, change.title, change.old, change.new) for change in reported}
    # A record that was reported without one of its fields does not count as hidden.
    reported_records = {(change.kind, change.title) for change in reported if change.item or change.kind == "edited"}
    unreported = (
        change
        for change in all_changes
        if (change.kind, change.title, change.old, change.new) not in reported_changes
        and (change.kind, change.title) not in reported_records
    )
    marked = mark_rules(list(islice(unreported, MAX_IGNORED_CHANGES)))
    if reported:  # without the rules, records may pair up differently, which is not a hidden change
        return [change for change in marked if change.ignored_by]
    return [change.model_copy(update={"ignored_by": change.ignored_by or ""}) for change in marked]


class Source(ABC):
    name: str  # as in "it is no longer a feed"; stored in cursors
    # The next four describe its records.
    has_text_records = False  # whether a record is shown as its `text`, rather than as named fields
    has_titles = False  # whether such a record also has a `title`; otherwise that is its first line
    reports_removals = True  # whether a watch without a condition reports an item that goes
    field_aliases: ClassVar[dict[str, str]] = {}  # other names that people use for the fields of a record

    @abstractmethod
    def can_read(self, document: Document) -> bool: ...

    @abstractmethod
    def read(self, document: Document, spec: Spec, history: History = NO_HISTORY) -> ReadResult:
        """Read a document into items.

        Raise SourceMissingError if `select` finds nothing, and SourceError if the document cannot be used.
        """

    def read_records(self, document: Document, spec: Spec, stored: list[Item], history: History) -> Listing:
        """Read a document as a list, or raise SourceError. `stored` has the `own_items` of the last listing."""
        raise NoListError(f"it is a {self.name}, which has no items to filter, list or show.")

    @abstractmethod
    def compare(self, stored: list[Item], result: ReadResult, spec: Spec, history: History = NO_HISTORY) -> Comparison:
        """Compare a new result with the stored items. For a baseline, `stored` is empty and the changes are dropped."""

    def compare_after_upgrade(
        self, stored: list[Item], result: ReadResult, spec: Spec, history: History, document: Document
    ) -> Comparison:
        """Compare with items that an earlier release stored. `result` is this release's reading of `document`.

        A source that now reads the same bytes differently overrides this, so that it reports all real changes and none
        that the upgrade caused.
        """
        return self.compare(stored, result, spec, history)

    @abstractmethod
    def text(self, stored: list[Item], spec: Spec) -> str:
        """Return the text that conditions are tested against: that of the stored items, without what is ignored."""

    def values(self, stored: list[Item], spec: Spec) -> list[str]:
        """Return the text split into the selected values, which `is` and `not` compare one by one."""
        return [self.text(stored, spec)]

    def named_values(self, stored: list[Item], spec: Spec) -> dict[str, str] | None:
        """Return the selected values keyed by their field, element or row, or None if they have no unique names."""
        return None

    def current_version(self, change: Change, stored: list[Item], spec: Spec) -> Change | None:
        """Return the current version of a reported change's item, or None if the item is gone.

        Later changes do not always show this. `new only` and feeds report neither edits nor removals, and a change to
        part of an item, or next to it, cannot be traced to an item that has no id.
        """
        return change

    def is_itemised(self, spec: Spec) -> bool:
        """Return whether `when contains` filters the individual changes, as in a feed, or tests the whole text."""
        return spec.new_only
