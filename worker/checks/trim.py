"""Limit the size of changes: in alerts, and in the history, where it stays proportional to the source's size."""

from collections import Counter

from shared.jobs.outbox import Alert
from shared.reading.alignment import common_end_lengths
from shared.reading.changes import MAX_ITEMS, Change, count_changes
from shared.tables.watches import ChangeOutcome
from shared.text import shorten
from worker.sources.collector import MERGED_BLOCK_LENGTH, overflow_change

# How many changes of one check an alert lists. The rest are only counted.
MAX_LISTED_CHANGES = 200
# For new lines, rows and values without an id. New items are all listed.
MAX_LISTED_ADDITIONS = 1000
# The history's allowance per check, however small the source. Changes that wait for the model or a digest get more.
MIN_HISTORY_BYTES = 20_000
MIN_PENDING_HISTORY_BYTES = 100_000
ROW_OVERHEAD_BYTES = 300  # bytes that a row and its index entries take besides the change's text

History = list[tuple[Change, ChangeOutcome]]


def shorten_change(change: Change, length: int) -> Change:
    """Shorten a change's texts to `length`. A long edited value is shown from just before its first difference."""
    if max(len(change.title), len(change.old), len(change.new)) <= length:
        return change
    old, new = _from_first_difference(change.old, change.new, length)
    texts = {"title": change.title, "old": old, "new": new}
    return change.model_copy(update={name: shorten(text, length) for name, text in texts.items()} | {"shortened": True})


def _from_first_difference(old: str, new: str, length: int) -> tuple[str, str]:
    """Skip the common start of two texts. Keep a label that only one of them has, such as a column name."""
    starts = {(0, 0), (max(old.find(new[:100], 0, 400), 0), 0), (0, max(new.find(old[:100], 0, 400), 0))}
    common_length, old_label, new_label = max((common_end_lengths(old[i:], new[j:])[0], i, j) for i, j in starts)
    if common_length <= length // 2:
        return old, new
    skipped = common_length - min(60, length // 4)
    return f"{old[:old_label]}…{old[old_label + skipped :]}", f"{new[:new_label]}…{new[new_label + skipped :]}"


def build_alert(changes: list[Change], itemised: bool = False, events: bool = False) -> Alert:
    """Build an alert that lists the changes up to a limit, and counts the rest.

    With `itemised`, everything that appeared is an item, as in a feed. With `events`, the changes are an integration's
    events. Both are listed beyond the usual limit.
    """
    shown = [shorten_change(change, 1000) for change in changes[:MAX_LISTED_CHANGES]]
    shown += [
        shorten_change(change, 300)
        for index, change in enumerate(changes[MAX_LISTED_CHANGES:], MAX_LISTED_CHANGES)
        if events or (change.kind == "appeared" and (itemised or change.item or index < MAX_LISTED_ADDITIONS))
    ][: MAX_ITEMS - MAX_LISTED_CHANGES]
    listed = [change.model_copy(update={"facts": {}}) for change in shown]
    return Alert(changes=listed, omitted=count_changes(changes) - len(listed))


def trim_history(history: History, source_size: int, has_action: bool) -> History:
    """Keep the first changes as they are, up to about half the source's size, and condense the rest.

    Of the rest, those that were reported or filtered are only counted. Those that wait for the model or a digest are
    merged into blocks, except for new items and, with `has_action`, all items.
    """
    kept: History = []
    pending: dict[ChangeOutcome, list[Change]] = {"waiting": [], "kept": []}
    bytes_left = max(
        source_size // 2,
        MIN_PENDING_HISTORY_BYTES if any(outcome in pending for _, outcome in history) else MIN_HISTORY_BYTES,
    )
    left_out = Counter[ChangeOutcome]()
    for change, outcome in history:
        keep_separate = outcome in pending and change.item and (has_action or change.kind == "appeared")
        if bytes_left > 0 or keep_separate or change.ignored_by is not None:
            kept.append((change, outcome))
            bytes_left -= _stored_size(change)
        elif outcome in pending:
            pending[outcome].append(change)
        else:
            left_out[outcome] += change.count
    kept += [(block, "waiting") for block in _merge_into_blocks(pending["waiting"])]
    bytes_left = source_size  # a digest shows only a limited amount, while the model must see everything
    for block in _merge_into_blocks(pending["kept"]):
        bytes_left -= _stored_size(block)
        if bytes_left > 0:
            kept.append((block, "kept"))
        else:
            left_out["kept"] += block.count
    return kept + [(overflow_change(count), outcome) for outcome, count in left_out.items()]


def _stored_size(change: Change) -> int:
    return ROW_OVERHEAD_BYTES + len(
        f"{change.title}{change.old}{change.new}{change.link or ''}{change.item}{change.noise}".encode()
    )


def _merge_into_blocks(changes: list[Change]) -> list[Change]:
    blocks: list[Change] = []
    text = ""
    count = 0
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
                blocks.append(_make_block(text, count))
                text = ""
                count = 0
            line = f"{change.title}: {_describe_change(change)}" if change.title else _describe_change(change)
            text += f"\n{line}" if text else line
        count += change.count
        last_record = record if len(text) < 2 * MERGED_BLOCK_LENGTH else None
    return [*blocks, _make_block(text, count)] if count else blocks


def _make_block(text: str, count: int) -> Change:
    return Change(kind="edited", new=text, count=count, shortened=True)  # the text is only a description


def _describe_change(change: Change) -> str:
    if change.kind != "edited":
        return f"{change.kind}: {change.new or change.old}"
    old = change.old.split("\n")
    new = change.new.split("\n")
    if len(old) != len(new):
        return f"{change.old} → {change.new}"
    return "; ".join(_describe_edit(before, after) for before, after in zip(old, new, strict=True))


def _describe_edit(old: str, new: str) -> str:
    """Describe an edit compactly: “price: 9” and “price: 8” become “price: 9→8”."""
    name, colon, _ = old.partition(": ")
    return f"{old}→{new.removeprefix(name + colon) if colon else new}"
