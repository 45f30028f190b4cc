"""A source's items as records with fields. `worker.checks.lists` filters, compares and shows them."""

from dataclasses import dataclass, field

from pydantic import JsonValue

from shared.fields import has_field
from shared.reading.changes import Change, Item
from shared.reading.errors import SourceError
from shared.values import Value
from shared.watches import Spec
from worker.sources.outline import PageOutline
from worker.web.client import Document

TEXT_FIELD = "text"
LINK_FIELD = "link"
VALUE_FIELD = "value"  # the only field of an item that is a plain value


class NoListError(SourceError):
    """The document, or its selected part, has no items."""

    def __init__(self, cause: str) -> None:
        super().__init__(cause, permanent=True)


class ListPlace(Value):
    """Where a document has its list. It is stored, so that later checks need not guess and cannot guess otherwise."""

    shape: str  # how the items are arranged there, in the words of the source
    path: str = ""


@dataclass(frozen=True)
class TrackedEntries:
    """What a source that recognises its own entries, such as a feed, found out about them."""

    ids: list[str]  # one for each record
    changes: list[Change]  # what a watch without list clauses would report
    aged_out: set[str]  # the ids that are no longer listed only because they are old
    returned: set[str] = field(default_factory=set)  # the ids that are listed again


@dataclass(frozen=True)
class Listing:
    """The items of one document."""

    records: list[JsonValue]
    place: ListPlace | None = None  # None if there is nothing to remember
    id_fields: tuple[str, ...] = ()  # certain to identify a record
    likely_ids: tuple[tuple[str, ...], ...] = ()  # each identifies a record if its values are unique
    value_field: str | None = None  # the field that `select` names within each record
    columns: tuple[str, ...] = ()  # the fields that every record has, which are known even if there is no record
    tracked: TrackedEntries | None = None
    own_items: list[Item] = field(default_factory=list)  # what the source needs back at the next check
    outline: PageOutline | None = None
    remark: str | None = None  # see `Comparison.remark`
    empty_lists: tuple[str, ...] = ()  # when the place has just been guessed: those that may have been meant instead
    doubt: str | None = None  # a remark for when the list has just become empty, if that may be a misreading


def named_fields(spec: Spec, document: Document) -> list[str]:
    """Return the fields that a watch or its tool names. They show which of a document's lists is meant."""
    layout = document.layout
    from_tool = (*layout.id, *layout.show) if layout else ()
    return list(dict.fromkeys([*spec.field_paths, *from_tool]))


def without_filters(spec: Spec) -> Spec:
    """Return the spec with which a source tracks its own entries. The list applies these clauses afterwards."""
    return spec.model_copy(update={"condition": None, "ignore": (), "new_only": False, "by": None, "then": None})


def count_fields(records: list[JsonValue], paths: list[str]) -> int:
    """Return how many of these fields occur in the records."""
    return sum(any(has_field(record, path) for record in records) for path in paths)
