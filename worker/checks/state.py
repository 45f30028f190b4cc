"""A watch's items, as they are kept between checks.

Where a watch stands after its last good check.
"""

import hashlib

import sqlalchemy as sa
from pydantic import AwareDatetime
from sqlmodel import Session, col, select

from shared.database import Database
from shared.reading.amounts import Amount
from shared.reading.changes import Change, Item
from shared.tables.watches import ItemRow
from shared.values import Value
from worker.sources.versions import READER_VERSION


class Flapping(Value):
    last: AwareDatetime
    held: int = 0  # flips that were not told
    changes: list[Change] = []  # the latest of those


class Cursor(Value):
    kind: str | None = None  # of source
    position: str | None = None  # in a service
    etag: str | None = None
    last_modified: str | None = None
    fetched_at: AwareDatetime | None = None  # when the server last sent the document itself, and not a 304
    refetch: bool = False  # the next request is unconditional; `shared.jobs.check_requests.force_refetch` sets this too
    unasked_304: bool = False  # the last answer was a 304 to an unconditional request
    stale_validators: bool = False  # the document has changed while its ETag and date did not
    body: str = ""  # a hash, which spares the parsing where a server sends the same bytes again
    reader_version: int = 0  # see `worker.sources.versions`
    amount: Amount | None = None
    pace: int | None = None

    holds: bool = False
    since: AwareDatetime | None = None  # when the condition began to hold
    fired: bool = False  # in the time that it has held
    matches: dict[str, int] | None = None  # what makes a condition on text hold: see `conditions.matches`
    told_matches: dict[str, int] = {}  # those of them that people know of
    more_since: AwareDatetime | None = None  # since when there are others
    flips: list[tuple[str, AwareDatetime]] = []  # of the last hour: between which two states, and when
    flapping: Flapping | None = None

    @property
    def is_conditional(self) -> bool:
        """Whether the next request asks for the document only if it has changed."""
        return bool(self.etag or self.last_modified) and not self.refetch and self.reader_version == READER_VERSION

    def has_read(self, body_hash: str) -> bool:
        """Whether the stored items were read from the same bytes by the current version of the sources."""
        return self.body == body_hash and self.reader_version == READER_VERSION

    def replace(self, **values: object) -> "Cursor":
        return self.model_copy(update=values)


# Built once: building a statement costs more than running it.
_OF_WATCH = col(ItemRow.watch_id) == sa.bindparam("watch")
_SELECT_CONTENTS = select(ItemRow.content).where(_OF_WATCH)
_SELECT_HASHES = select(ItemRow.watch_id, ItemRow.id, ItemRow.hash).where(
    col(ItemRow.watch_id).in_(sa.bindparam("watches", expanding=True))
)
_DELETE_ITEM = sa.delete(ItemRow).where(_OF_WATCH, col(ItemRow.id) == sa.bindparam("item"))
_INSERT_ITEM = sa.insert(ItemRow)


def load_items(db: Database, watch: int) -> list[Item]:
    return parse_items(load_items_json(db, watch))


def load_items_json(db: Database, watch: int) -> list[str]:
    with db.engine.connect() as connection:
        return list(connection.scalars(_SELECT_CONTENTS, {"watch": watch}))


def parse_items(contents: list[str]) -> list[Item]:
    return [Item.model_validate_json(content) for content in contents]


def store_items(session: Session, kept: dict[int, list[Item]]) -> None:
    """Write only the items that differ from the stored ones."""
    connection = session.connection()
    stored = {(watch, id_): hash_ for watch, id_, hash_ in connection.execute(_SELECT_HASHES, {"watches": list(kept)})}
    contents = {
        (watch, _short_hash(item.id)): item.model_dump_json(exclude_defaults=True)
        for watch in kept
        for item in kept[watch]
    }
    hashes = {key: _short_hash(content) for key, content in contents.items()}
    if outdated := stored.items() - hashes.items():
        connection.execute(_DELETE_ITEM, [{"watch": watch, "item": id_} for (watch, id_), _ in outdated])
    fresh = [
        {"watch_id": watch, "id": id_, "hash": hash_, "content": contents[watch, id_]}
        for (watch, id_), hash_ in hashes.items()
        if stored.get((watch, id_)) != hash_
    ]
    if fresh:
        connection.execute(_INSERT_ITEM, fresh)


def _short_hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]
