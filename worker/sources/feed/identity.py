"""Which of a feed's entries are items that were seen before.

No sign can be trusted alone: publishers regenerate ids, move links, re-stamp dates and edit titles, and give many items
one id, link or title. So entries and items are paired one to one, on the best evidence first. In doubtful cases the
pairs made so far show which signs this feed keeps steady.
"""

from collections.abc import Callable

from worker.sources.base import Item
from worker.sources.feed.pairing import EntryMatches, _EntryMatcher

_CERTAIN_MATCH_RULES = (
    "guid link title date text",
    "guid* link title date",
    "link* title date!",
    "link title date*",
    "guid* link*",
    "guid* title",
    "title* date!",
    "guid* date!",
    "link* time!",
    "guid* link",
    "guid* text*",
    "text* date!",
)


def match_entries(items: list[Item], entries: list[Item]) -> EntryMatches:
    """Among equal candidates, the earlier of `items` is taken."""
    pairing = _EntryMatcher(items, entries)
    for rule in _CERTAIN_MATCH_RULES:
        pairing.pairs |= pairing.find_pairs(rule)
    if pairing.has_unmatched:
        _match_uncertain_entries(pairing)
    return pairing.pairs


def _match_uncertain_entries(pairing: _EntryMatcher) -> None:
    differs = pairing.differs

    # One item with the old words under a new id and date is a new event. Most of the feed at once is a new build.
    if not pairing.is_stable("date") and not pairing.is_stable("guid"):
        for rule in ("path* title", "title* text", "link* text"):
            found = pairing.find_pairs(rule)
            least = 2 if all(pairing.new[entry].link for entry in found) else 3
            if len(found) >= max(least, pairing.size / 2):
                pairing.pairs |= found

    ids_steady, ids_churn = pairing.is_stable("guid"), pairing.is_unstable("guid")

    def same_event(entry: int, item: int) -> bool:
        return ids_churn or not (differs("guid", entry, item) and differs("date", entry, item))

    pairing.pairs |= pairing.find_pairs("path* title", same_event)
    dates_steady, dates_churn = pairing.is_stable("date"), pairing.is_unstable("date")

    def same_id(entry: int, item: int) -> bool:
        return not (ids_steady and differs("guid", entry, item))

    def restamped(entry: int, item: int) -> bool:
        if not differs("date", entry, item) or dates_churn:
            return same_id(entry, item)
        return not (dates_steady or differs("guid", entry, item) or pairing.has_left_feed(item))

    def alike_in(*signs: str) -> Callable[[int, int], bool]:
        return lambda entry, item: not any(differs(sign, entry, item) for sign in signs)

    pairing.pairs |= pairing.find_pairs("link title text", restamped)
    pairing.pairs |= pairing.find_pairs("title date! text", same_id)
    pairing.pairs |= pairing.find_pairs("title date*", same_id)
    pairing.pairs |= pairing.find_pairs("link title* date", same_id)
    if pairing.is_distinctive("guid") and not ids_churn:
        pairing.pairs |= pairing.find_pairs("guid*")
    if pairing.is_distinctive("link"):
        pairing.pairs |= pairing.find_pairs("link*", alike_in() if ids_churn else alike_in("guid"))
    if pairing.is_distinctive("time"):
        pairing.pairs |= pairing.find_pairs("time*", alike_in("guid", "link"))
