"""Keeping what one check adds to the history in proportion to its source.

Changes cut to the size of a message.
"""

from collections import Counter

from shared.jobs.outbox import Alert
from shared.reading.alignment import common_end_lengths
from shared.reading.changes import MAX_ITEMS, Change, count_changes
from shared.tables.watches import ChangeOutcome
from shared.text import shorten
from worker.sources.collector import MERGED_BLOCK_LENGTH, overflow_change

# How many changes of one check are listed. Any more are counted.
MAX_LISTED_CHANGES = 200
MAX_LISTED_ADDITIONS = 1000  # lines, rows and values that appeared, but have no identity. New items are all listed


def shorten_change(change: Change, length: int) -> Change:
    """A long value that was edited is shown from shortly before its first difference."""
    if max(len(change.title), len(change.old), len(change.new)) <= length:
        return change
    old, new = _from_first_difference(change.old, change.new, length)
    texts = {"title": change.title, "old": old, "new": new}
    return change.model_copy(update={name: shorten(text, length) for name, text in texts.items()} | {"shortened": True})


def _from_first_difference(old: str, new: str, length: int) -> tuple[str, str]:
    """Either may start with a label that the other lacks, such as a column's name. That is kept."""
    starts = {(0, 0), (max(old.find(new[:100], 0, 400), 0), 0), (0, max(new.find(old[:100], 0, 400), 0))}
    alike, old_label, new_label = max((common_end_lengths(old[i:], new[j:])[0], i, j) for i, j in starts)
    if alike <= length // 2:
        return old, new
    skipped = alike - min(60, length // 4)
    return f"{old[:old_label]}…{old[old_label + skipped :]}", f"{new[:new_label]}…{new[new_label + skipped :]}"


def build_alert(changes: list[Change], itemised: bool = False, events: bool = False) -> Alert:
    """`itemised` says that whatever appeared is an item, as in a feed. `events` are a service's, and are all listed."""
    shown = [shorten_change(change, 1000) for change in changes[:MAX_LISTED_CHANGES]]
    shown += [
        shorten_change(change, 300)
        for place, change in enumerate(changes[MAX_LISTED_CHANGES:], MAX_LISTED_CHANGES)
        if events or (change.kind == "appeared" and (itemised or change.item or place < MAX_LISTED_ADDITIONS))
    ][: MAX_ITEMS - MAX_LISTED_CHANGES]
    listed = [change.model_copy(update={"facts": {}}) for change in shown]
    return Alert(changes=listed, omitted=count_changes(changes) - len(listed))


# Bytes, however small the source is. Changes that the model or a digest has yet to see get more.
MIN_HISTORY_BYTES = 20_000
MIN_PENDING_HISTORY_BYTES = 100_000
ROW_OVERHEAD_BYTES = 300  # bytes that a row and its index entries take besides the change's text

History = list[tuple[Change, ChangeOutcome]]


def trim_history(history: History, source_size: int, has_action: bool) -> History:
    """The first changes are kept as they are, in about half the source's size.

    Of the others, those that were told or filtered are counted. Those that the model or a digest has yet to see are
    merged into blocks, except for new items and, if the watch `acts`, all items.
    """
    kept: History = []
    pending: dict[ChangeOutcome, list[Change]] = {"waiting": [], "kept": []}
    room = max(
        source_size // 2,
        MIN_PENDING_HISTORY_BYTES if any(fate in pending for _, fate in history) else MIN_HISTORY_BYTES,
    )
    left_out = Counter[ChangeOutcome]()
    for change, fate in history:
        stays_apart = fate in pending and change.item and (has_action or change.kind == "appeared")
        if room > 0 or stays_apart or change.ignored_by is not None:
            kept.append((change, fate))
            room -= _stored_size(change)
        elif fate in pending:
            pending[fate].append(change)
        else:
            left_out[fate] += change.count
    kept += [(block, "waiting") for block in _merge_into_blocks(pending["waiting"])]
    room = source_size  # a digest shows only so much, while the model must see everything
    for block in _merge_into_blocks(pending["kept"]):
        room -= _stored_size(block)
        if room > 0:
            kept.append((block, "kept"))
        else:
            left_out["kept"] += block.count
    return kept + [(overflow_change(number), fate) for fate, number in left_out.items()]


def _stored_size(change: Change) -> int:
    return ROW_OVERHEAD_BYTES + len(
        f"{change.title}{change.old}{change.new}{change.link or ''}{change.item}{change.noise}".encode()
    )


def _merge_into_blocks(changes: list[Change]) -> list[Change]:
    blocks: list[Change] = []
    text = ""
    number = 0
    last_record = None
    for change in changes:
        if _stored_size(change) >= MERGED_BLOCK_LENGTH:
            blocks.append(change)
            continue
        record, _, name = change.title.rpartition("].")
        if record and record == last_record:  # the record is named once
            text += f"; {name}: {_describe_change(change)}"
        else:
            if len(text) >= MERGED_BLOCK_LENGTH:
                blocks.append(_make_block(text, number))
                text = ""
                number = 0
            line = f"{change.title}: {_describe_change(change)}" if change.title else _describe_change(change)
            text += f"\n{line}" if text else line
        number += change.count
        last_record = record if len(text) < 2 * MERGED_BLOCK_LENGTH else None
    return [*blocks, _make_block(text, number)] if number else blocks


def _make_block(text: str, number: int) -> Change:
    return Change(kind="edited", new=text, count=number, shortened=True)  # it describes the changes, in other words


def _describe_change(change: Change) -> str:
    if change.kind != "edited":
        return f"{change.kind}: {change.new or change.old}"
    old = change.old.split("\n")
    new = change.new.split("\n")
    if len(old) != len(new):
        return f"{change.old} → {change.new}"
    return "; ".join(_describe_edit(before, after) for before, after in zip(old, new, strict=True))


def _describe_edit(old: str, new: str) -> str:
    """“price: 9” and “price: 8” make “price: 9→8”."""
    name, colon, _ = old.partition(": ")
    return f"{old}→{new.removeprefix(name + colon) if colon else new}"
