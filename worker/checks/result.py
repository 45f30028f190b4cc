"""The result of evaluating a check."""

from dataclasses import dataclass, field

from shared.reading.amounts import Amount
from shared.reading.changes import Change, Item
from shared.tables.watches import CheckOutcome
from worker.checks.state import Cursor


@dataclass(frozen=True)
class CheckResult:
    """What one check found, before any decision about alerts or proposals."""

    outcome: CheckOutcome
    cursor: Cursor
    reading: str | None = None  # None if the source was not parsed this time
    items_to_store: list[Item] | None = None
    changes: list[Change] = field(default_factory=list)
    matched: list[Change] | None = None  # the changes that meet the condition, if each is reported separately
    card_updates: list[Change] = field(default_factory=list)  # items after an edit that only their open cards show
    earlier_amount: Amount | None = None  # set if the amount changed; unlike the stored one, corrected after an upgrade
    feed: str | None = None
    frame: str | None = None
    has_next_page: bool = False  # at the first check, of a list that is read without `all pages`
    remark: str | None = None
    end_reason: str | None = None  # why there is nothing more to watch
    ignored: list[Change] = field(default_factory=list)  # changes that ignore rules hid; they are not in `changes`
    partial: bool = False  # the source has more changes than one check reads
    not_modified: bool = False  # the server returned 304
    document_size: int | None = None  # in bytes, of the document that was compared
    rebaselined: bool = False  # differences were dropped, because an upgrade may have caused them
    baseline_reason: str | None = None  # why they were dropped, if it was not an upgrade
    secret_urls: tuple[str, ...] = ()  # URLs whose secrets are masked in every field except `items_to_store`
