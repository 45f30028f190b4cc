"""Changes cut to the size of a message."""

from shared.changes import Change, total
from shared.outbox import Alert
from shared.text import shorten
from worker.sources.alignment import common_ends
from worker.sources.base import MOST_ITEMS

# How many changes of one check are listed. Any more are counted.
MOST_CHANGES = 200
MOST_ADDITIONS = 1000  # lines, rows and values that appeared, but have no identity. New items are all listed


def brief(change: Change, length: int) -> Change:
    """A long value that was edited is shown from shortly before its first difference."""
    if max(len(change.title), len(change.old), len(change.new)) <= length:
        return change
    old, new = change.old, change.new
    if (alike := common_ends(old, new)[0]) > length // 2:
        start = alike - min(60, length // 4)
        old, new = f"…{old[start:]}", f"…{new[start:]}"
    texts = {"title": change.title, "old": old, "new": new}
    return change.model_copy(update={name: shorten(text, length) for name, text in texts.items()} | {"shortened": True})


def alert(changes: list[Change], itemised: bool = False, events: bool = False) -> Alert:
    """`itemised` says that whatever appeared is an item, as in a feed. `events` are a service's, and are all listed."""
    shown = [brief(change, 1000) for change in changes[:MOST_CHANGES]]
    shown += [
        brief(change, 300)
        for place, change in enumerate(changes[MOST_CHANGES:], MOST_CHANGES)
        if events or (change.kind == "appeared" and (itemised or change.item or place < MOST_ADDITIONS))
    ][: MOST_ITEMS - MOST_CHANGES]
    listed = [change.model_copy(update={"facts": {}}) for change in shown]
    return Alert(changes=listed, omitted=total(changes) - len(listed))
