"""The items of a list as they are stored between checks."""

import json
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from pydantic import JsonValue

from shared.reading.changes import MAX_ITEMS, Item

_RECORD_PREFIX = "record:"
_SEEN_ID = "seen records"
_AGED_OUT_ID = "aged records"


@dataclass(eq=False)
class Record:
    fields: JsonValue
    id: str = ""
    waiting_since: datetime | None = None  # for `for at least`: it has matched since then, and is not yet reported

    @cached_property
    def text(self) -> str:
        return json.dumps(self.fields, ensure_ascii=False)


@dataclass(frozen=True)
class StoredList:
    """All records are stored whole, so that editing `where`, `show` or `ignore` needs no new baseline."""

    records: list[Record]
    seen: list[str]  # for `new only`: the ids that have stopped matching, oldest first
    aged_out: list[str]  # see `TrackedEntries.aged_out`; oldest first
    own_items: list[Item]  # see `Listing.own_items`

    @classmethod
    def from_items(cls, items: list[Item]) -> "StoredList":
        stored = cls([], [], [], [])
        for item in items:
            if item.id.startswith(_RECORD_PREFIX):
                since = datetime.fromisoformat(item.marks["since"]) if "since" in item.marks else None
                stored.records.append(Record(json.loads(item.text), item.id.removeprefix(_RECORD_PREFIX), since))
            elif item.id == _SEEN_ID:
                stored.seen.extend(item.text.split())
            elif item.id == _AGED_OUT_ID:
                stored.aged_out.extend(item.text.split())
            else:
                stored.own_items.append(item)
        stored.records.sort(key=lambda record: record.id)
        return stored

    def to_items(self) -> list[Item]:
        items = [
            Item(
                id=_RECORD_PREFIX + record.id,
                text=record.text,
                marks={"since": record.waiting_since.isoformat()} if record.waiting_since else {},
            )
            for record in self.records
        ]
        for id_, ids in ((_SEEN_ID, self.seen), (_AGED_OUT_ID, self.aged_out)):
            items.append(Item(id=id_, text=" ".join(ids[-MAX_ITEMS:])))
        return items + self.own_items
