"""Telling an item that was removed from a feed from one that only scrolled out of its window."""

from collections.abc import Set

from shared.changes import Change
from worker.sources.base import Item

NEIGHBOURS = 3
OLDER = "older"  # the fact that holds their ids


def with_older_neighbours(changes: list[Change], listed: list[Item], ids: Set[str]) -> list[Change]:
    """Note for each change the items next to it that would scroll out first. `ids` are those known before."""
    order = [item.id for item in listed]
    if order and order[0] in ids and order[-1] not in ids:  # this feed adds at its end
        order.reverse()
    places = {id_: place for place, id_ in enumerate(order)}
    noted = []
    for change in changes:
        start = places.get(change.item, len(order)) + 1
        noted.append(
            change.model_copy(update={"facts": change.facts | {OLDER: " ".join(order[start : start + NEIGHBOURS])}})
        )
    return noted


def was_removed(change: Change, listed: Set[str]) -> bool:
    """For an item that is no longer listed. Scrolling takes the older ones first, and leaves no feed empty."""
    return not listed or not listed.isdisjoint(change.facts.get(OLDER, "").split())
