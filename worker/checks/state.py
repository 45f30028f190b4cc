"""The state that a watch keeps between checks: its cursor and its items."""

import hashlib

import sqlalchemy as sa
from pydantic import AwareDatetime, Field, JsonValue
from sqlmodel import Session, col, select

from shared.database import Database
from shared.reading.amounts import Amount
from shared.reading.changes import Change, Item
from shared.reading.separators import describe_amount
from shared.tables.watches import ItemRow
from shared.values import Value
from worker.sources.outline import PageOutline
from worker.sources.products import Product
from worker.sources.records import ListPlace
from worker.sources.versions import READER_VERSION

# Built once: building a statement costs more than running it.
_OF_WATCH = col(ItemRow.watch_id) == sa.bindparam("watch")
_SELECT_CONTENTS = select(ItemRow.content).where(_OF_WATCH)
_SELECT_HASHES = select(ItemRow.watch_id, ItemRow.id, ItemRow.hash).where(
    col(ItemRow.watch_id).in_(sa.bindparam("watches", expanding=True))
)
_DELETE_ITEM = sa.delete(ItemRow).where(_OF_WATCH, col(ItemRow.id) == sa.bindparam("item"))
_INSERT_ITEM = sa.insert(ItemRow)


class Flapping(Value):
    """The state of a watch whose alerts are suppressed because it keeps flipping between two states."""

    last: AwareDatetime  # the latest flip
    held: int = 0  # the number of flips that were not reported
    changes: list[Change] = []  # the changes of the latest unreported flip


class ListState(Value):
    """What a watch that is read as a list has learned about it."""

    place: ListPlace | None = None
    value_field: str | None = None
    show: tuple[str, ...] = ()  # the tool's
    optional: tuple[str, ...] = ()  # the named fields that an item has lacked


class Cursor(Value):
    """A watch's state after its last successful check. It is stored as JSON in `Watch.cursor`.

    Its lists and dicts have factories, because pydantic would deep-copy a plain default at every check.
    """

    kind: str | None = None  # the `Source.name` that parsed the document
    position: str | None = None  # where an integration's reader continues polling
    etag: str | None = None
    last_modified: str | None = None
    fetched_at: AwareDatetime | None = None  # when the server last sent the document itself, and not a 304
    refetch: bool = False  # the next request is unconditional; `shared.jobs.check_requests.force_refetch` sets this too
    unasked_304: bool = False  # the last response was a 304 to an unconditional request
    stale_validators: bool = False  # the document has changed while its ETag and date did not
    body: str = ""  # the body's hash, so that identical bytes are not parsed again
    reader_version: int = 0  # see `worker.sources.versions`
    changed_at: AwareDatetime | None = None  # when the stored items last changed
    checked_at: AwareDatetime | None = None
    amount: Amount | None = None
    outline: PageOutline | None = None
    doubted_since: AwareDatetime | None = None  # since when checks have failed with `DoubtfulPageError`
    product: Product | None = None  # that the amount is the price of
    listing: ListState | None = None  # set if the items are stored as records; see `worker.checks.lists`
    layout: str = ""  # a hash of the tool's `items` and `id` with which they were read
    # For a card about the whole source: the value of each of `Spec.item_paths`.
    fields: dict[str, JsonValue] = Field(default_factory=dict)
    pace: int | None = None  # the current interval of an adaptive schedule, in seconds

    holds: bool = False  # whether the condition is true
    since: AwareDatetime | None = None  # when the condition began to hold
    fired: bool = False  # whether it has been reported since then
    held_at_baseline: bool = False  # so `fired` is set, but there has been no alert
    matches: dict[str, int] | None = None  # what satisfies a text condition; see `conditions.count_matches`
    told_matches: dict[str, int] = Field(default_factory=dict)  # the matches that have been reported
    more_since: AwareDatetime | None = None  # since when there have been unreported matches
    # In the last hour: a key for the two states, and the time.
    flips: list[tuple[str, AwareDatetime]] = Field(default_factory=list)
    flapping: Flapping | None = None
    # For each of the last checks, the hashes of the ignore rules that it suggested.
    recent_rules: list[list[str]] = Field(default_factory=list)
    # The hashes of those that have been offered for fitting nearly every check.
    offered_rules: list[str] = Field(default_factory=list)

    @property
    def is_conditional(self) -> bool:
        """Return whether the next request asks for the document only if it has changed."""
        return bool(self.etag or self.last_modified) and not self.refetch and self.reader_version == READER_VERSION

    @property
    def described_amount(self) -> str:
        """Return the amount as messages and cards show it, saying if the product is used or cannot be bought."""
        if self.amount is None:
            return ""
        remarks = f" ({self.product.remarks})" if self.product and self.product.remarks else ""
        return describe_amount(self.amount) + remarks

    def has_read(self, body_hash: str) -> bool:
        """Return whether the stored items were parsed from the same bytes, by the current reader version."""
        return self.body == body_hash and self.reader_version == READER_VERSION

    def replace(self, **values: object) -> "Cursor":
        return self.model_copy(update=values)


def load_items(db: Database, watch: int) -> list[Item]:
    return parse_items(load_items_json(db, watch))


def load_items_json(db: Database, watch: int) -> list[str]:
    with db.engine.connect() as connection:
        return list(connection.scalars(_SELECT_CONTENTS, {"watch": watch}))


def parse_items(contents: list[str]) -> list[Item]:
    return [Item.model_validate_json(content) for content in contents]


def store_items(session: Session, items_by_watch: dict[int, list[Item]]) -> None:
    """Write only the items that differ from the stored ones."""
    connection = session.connection()
    stored = {
        (watch, id_): hash_
        for watch, id_, hash_ in connection.execute(_SELECT_HASHES, {"watches": list(items_by_watch)})
    }
    contents = {
        (watch, _short_hash(item.id)): item.model_dump_json(exclude_defaults=True)
        for watch in items_by_watch
        for item in items_by_watch[watch]
    }
    hashes = {key: _short_hash(content) for key, content in contents.items()}
    if outdated := stored.items() - hashes.items():
        connection.execute(_DELETE_ITEM, [{"watch": watch, "item": id_} for (watch, id_), _ in outdated])
    new_rows = [
        {"watch_id": watch, "id": id_, "hash": hash_, "content": contents[watch, id_]}
        for (watch, id_), hash_ in hashes.items()
        if stored.get((watch, id_)) != hash_
    ]
    if new_rows:
        connection.execute(_INSERT_ITEM, new_rows)


def _short_hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]
