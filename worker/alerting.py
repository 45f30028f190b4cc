"""Changes cut to the size of a message."""

from shared.changes import Change, count_changes
from shared.outbox import Alert
from shared.text import shorten
from worker.sources.alignment import common_end_lengths
from worker.sources.base import MAX_ITEMS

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
