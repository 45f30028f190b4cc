"""Keeping what one check adds to the history in proportion to its source."""

from collections import Counter

from shared.changes import Change
from shared.tables import Fate
from worker.sources.merging import BLOCK, counted

# Bytes, however small the source is. Changes that the model or a digest has yet to see get more.
LEAST_ROOM, LEAST_ROOM_PENDING = 20_000, 100_000
ROW = 300  # bytes that a row and its index entries take besides the change's text

History = list[tuple[Change, Fate]]


def trimmed(history: History, source_size: int, acts: bool) -> History:
    """The first changes are kept as they are, in about half the source's size.

    Of the others, those that were told or filtered are counted. Those that the model or a digest has yet to see are
    merged into blocks, except for new items and, if the watch `acts`, all items.
    """
    kept: History = []
    pending: dict[Fate, list[Change]] = {"waiting": [], "kept": []}
    room = max(source_size // 2, LEAST_ROOM_PENDING if any(fate in pending for _, fate in history) else LEAST_ROOM)
    left_out = Counter[Fate]()
    for change, fate in history:
        stays_apart = fate in pending and change.item and (acts or change.kind == "appeared")
        if room > 0 or stays_apart or change.ignored_by is not None:
            kept.append((change, fate))
            room -= _size(change)
        elif fate in pending:
            pending[fate].append(change)
        else:
            left_out[fate] += change.count
    kept += [(block, "waiting") for block in _merged(pending["waiting"])]
    room = source_size  # a digest shows only so much, while the model must see everything
    for block in _merged(pending["kept"]):
        room -= _size(block)
        if room > 0:
            kept.append((block, "kept"))
        else:
            left_out["kept"] += block.count
    return kept + [(counted(number), fate) for fate, number in left_out.items()]


def _size(change: Change) -> int:
    return ROW + len(f"{change.title}{change.old}{change.new}{change.link or ''}{change.item}{change.noise}".encode())


def _merged(changes: list[Change]) -> list[Change]:
    blocks: list[Change] = []
    text, number, last_record = "", 0, None
    for change in changes:
        if _size(change) >= BLOCK:
            blocks.append(change)
            continue
        record, _, name = change.title.rpartition("].")
        if record and record == last_record:  # the record is named once
            text += f"; {name}: {_described(change)}"
        else:
            if len(text) >= BLOCK:
                blocks.append(_block(text, number))
                text, number = "", 0
            line = f"{change.title}: {_described(change)}" if change.title else _described(change)
            text += f"\n{line}" if text else line
        number += change.count
        last_record = record if len(text) < 2 * BLOCK else None
    return [*blocks, _block(text, number)] if number else blocks


def _block(text: str, number: int) -> Change:
    return Change(kind="edited", new=text, count=number, shortened=True)  # it describes the changes, in other words


def _described(change: Change) -> str:
    if change.kind != "edited":
        return f"{change.kind}: {change.new or change.old}"
    old, new = change.old.split("\n"), change.new.split("\n")
    if len(old) != len(new):
        return f"{change.old} → {change.new}"
    return "; ".join(_edit(before, after) for before, after in zip(old, new, strict=True))


def _edit(old: str, new: str) -> str:
    """“price: 9” and “price: 8” make “price: 9→8”."""
    name, colon, _ = old.partition(": ")
    return f"{old}→{new.removeprefix(name + colon) if colon else new}"
