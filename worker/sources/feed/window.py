"""Telling an item that was removed from a feed from one that only scrolled out of its window."""

from collections.abc import Set

from shared.changes import Change
from worker.sources.base import Item

_NEIGHBOUR_COUNT = 3
_OLDER_IDS_FACT = "older"  # the fact that holds their ids


def with_older_neighbours(changes: list[Change], listed: list[Item], known_ids: Set[str]) -> list[Change]:
    """Note for each change the items next to it that would scroll out first. `ids` are those known before."""
    order = [item.id for item in listed]
    if order and order[0] in known_ids and order[-1] not in known_ids:  # this feed adds at its end
        order.reverse()
    places = {id_: place for place, id_ in enumerate(order)}
    noted = []
    for change in changes:
        start = places.get(change.item, len(order)) + 1
        noted.append(
            change.model_copy(
                update={"facts": change.facts | {_OLDER_IDS_FACT: " ".join(order[start : start + _NEIGHBOUR_COUNT])}}
            )
        )
    return noted


def was_removed_from_feed(change: Change, listed: Set[str]) -> bool:
    """For an item that is no longer listed. Scrolling takes the older ones first, and leaves no feed empty."""
    return not listed or not listed.isdisjoint(change.facts.get(_OLDER_IDS_FACT, "").split())
