"""A watch's items, as they are kept between checks."""

import hashlib

import sqlalchemy as sa
from sqlmodel import Session, col, select

from shared import tables
from shared.database import Database
from worker.sources.base import Item

# Built once: building a statement costs more than running it.
_OF_WATCH = col(tables.ItemRow.watch_id) == sa.bindparam("watch")
_SELECT_CONTENTS = select(tables.ItemRow.content).where(_OF_WATCH)
_SELECT_HASHES = select(tables.ItemRow.watch_id, tables.ItemRow.id, tables.ItemRow.hash).where(
    col(tables.ItemRow.watch_id).in_(sa.bindparam("watches", expanding=True))
)
_DELETE_ITEM = sa.delete(tables.ItemRow).where(_OF_WATCH, col(tables.ItemRow.id) == sa.bindparam("item"))
_INSERT_ITEM = sa.insert(tables.ItemRow)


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
