"""Collect the changes of one comparison in bounded memory, however many there are."""

from dataclasses import dataclass, field
from typing import Literal

from shared.reading.changes import MAX_ITEMS, Change
from shared.text import pluralise

ChangeKind = Literal["appeared", "edited", "gone"]

MERGED_BLOCK_LENGTH = 2500  # characters at which a block of merged changes is full
MAX_MERGED_TEXT_LENGTH = 25_000_000  # characters in all blocks; further changes are only counted


@dataclass
class _Block:
    """Several changes that are being merged into one."""

    kind: ChangeKind
    item: str = ""
    title: str = ""
    old: list[str] = field(default_factory=list)
    new: list[str] = field(default_factory=list)
    size: int = 0
    count: int = 0


class ChangeCollector:
    """Keeps the first changes separate. Later ones are merged by item, and when there are too many items, by kind."""

    def __init__(self, max_separate: int = MAX_ITEMS) -> None:
        self._changes: list[Change] = []
        self._max_separate = max_separate
        self._items_left = MAX_ITEMS
        self._text_left = MAX_MERGED_TEXT_LENGTH
        self._item: _Block | None = None  # the changes of one item arrive consecutively
        self._by_kind: dict[ChangeKind, _Block] = {}
        self._overflow_count = 0

    @property
    def is_merging(self) -> bool:
        return len(self._changes) >= self._max_separate

    def add(
        self,
        kind: ChangeKind,
        title: str,
        old: str,
        new: str,
        *,
        item: str = "",
        item_title: str = "",
        **fields: object,
    ) -> None:
        """Add one change. `item_title` is the prefix of `title` that names the item. `fields` go to the Change."""
        if not self.is_merging or fields.get("whole"):
            self._changes.append(
                Change.model_validate({"kind": kind, "title": title, "old": old, "new": new, "item": item} | fields)
            )
        elif item and (self._items_left or (self._item and self._item.item == item)):
            self._append(self._item_block(kind, item, item_title or title), title, old, new, 1)
        else:
            self.add_many(kind, title, old, new, 1)

    def add_many(self, kind: ChangeKind, title: str, old: str, new: str, count: int) -> None:
        """Add several changes that have already been joined."""
        block = self._by_kind.get(kind)
        if block is None or block.size >= MERGED_BLOCK_LENGTH:
            self._close(block)
            block = self._by_kind[kind] = _Block(kind)
        self._append(block, title, old, new, count)

    def finish(self) -> list[Change]:
        """Return the collected changes. Call this once, at the end."""
        for block in (self._item, *self._by_kind.values()):
            self._close(block)
        return [*self._changes, overflow_change(self._overflow_count)] if self._overflow_count else self._changes

    def _item_block(self, kind: ChangeKind, item: str, title: str) -> _Block:
        if self._item is None or self._item.item != item:
            self._close(self._item)
            self._item = _Block(kind, item, title)
            self._items_left -= 1
        elif self._item.kind != kind:
            self._item.kind = "edited"
        return self._item

    def _append(self, block: _Block, title: str, old: str, new: str, count: int) -> None:
        if self._text_left <= 0:
            self._overflow_count += count
            return
        name = title.removeprefix(block.title).removeprefix(".")
        label = f"{name}: " if name else ""
        size = 2 * len(label) + len(old) + len(new)
        if old:
            block.old.append(label + old)
        if new:
            block.new.append(label + new)
        block.size += size
        block.count += count
        self._text_left -= size

    def _close(self, block: _Block | None) -> None:
        if block and block.count:
            old = "\n".join(block.old)
            new = "\n".join(block.new)
            self._changes.append(
                Change(kind=block.kind, title=block.title, item=block.item, old=old, new=new, count=block.count)
            )


def overflow_change(count: int) -> Change:
    """Return a placeholder for changes that were counted but whose text was not kept."""
    return Change(kind="edited", new=f"and {pluralise(count, 'more change')}", count=count, shortened=True)
