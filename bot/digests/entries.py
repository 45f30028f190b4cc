"""Merges changes into a digest's entries: one entry for each item, the urgent ones first. No I/O."""

import re
from bisect import bisect_right
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from shared.reading.changes import Change, Verdict
from shared.tables.watches import ChangeRow

_URGENCY_RANKS = {"urgent": 0, "normal": 1, "low": 2}
_URL_NOISE = re.compile(r"^https?://(www\.)?|[?&]utm_\w+=[^&#]*|(?<=\d)v\d+/?$|/$")


@dataclass
class DigestEntry:
    """The changes to one item during a period."""

    id: int  # of its first change
    watch: int
    last_check: int  # the number of the latest check that contributed a change
    changes: list[Change] = field(default_factory=list)
    change_count: int = 0
    verdict: Verdict | None = None  # the most urgent
    other_watches: list[int] = field(default_factory=list)  # other watches that found it
    unjudged: bool = False  # it has a change that will never be judged

    @property
    def rank(self) -> int:
        return _urgency_rank(self.verdict)


def merge_changes(rows: Iterable[ChangeRow]) -> list[DigestEntry]:
    """Merge changes into entries. The rows must be in the order in which they were found."""
    entries: dict[int, DigestEntry] = {}
    entries_by_key: dict[tuple[object, ...], DigestEntry] = {}
    for row in rows:
        change = row.change
        watch = row.watch_id
        id_ = row.id or 0
        entry = entries_by_key.get((watch, change.item) if change.item else (watch, change.title, change.old))
        if entry and not change.item:
            continues_entry = change.old and entry.last_check < row.check_number
            if not continues_entry:  # the same words elsewhere on the page
                entry = None
        duplicate = None if entry else _find_duplicate(entries_by_key, row)
        entry = entry or duplicate or entries.setdefault(id_, DigestEntry(id_, watch, row.check_number))
        if watch not in (entry.watch, *entry.other_watches):
            entry.other_watches.append(watch)
        if not duplicate:
            _add_change(entry, change)
        if row.verdict and (entry.verdict is None or _urgency_rank(row.verdict) <= entry.rank):
            entry.verdict = row.verdict
        entry.last_check = row.check_number
        entry.unjudged = entry.unjudged or row.fate == "abandoned"
        if change.item:
            entries_by_key[watch, change.item] = entry
        else:
            if entries_by_key.get((watch, change.title, change.old)) is entry:
                del entries_by_key[watch, change.title, change.old]
            entries_by_key[watch, change.title, change.new] = entry
        if article_key := _article_key(change):
            entries_by_key.setdefault(article_key, entry)
    return sorted(entries.values(), key=lambda entry: entry.rank)


def fair_share(counts: Collection[int], capacity: int) -> int:
    """Return the highest limit for each watch at which the total fits, so that a busy watch crowds out no other.

    The limit is at least 1.
    """

    def total_at(limit: int) -> int:
        return sum(min(count, limit) for count in counts)

    return max(bisect_right(range(1, capacity + 1), capacity, key=total_at), 1)


def _find_duplicate(entries_by_key: dict[tuple[object, ...], DigestEntry], row: ChangeRow) -> DigestEntry | None:
    """Find the same article in another feed or another version.

    A feed that repeats both a title and a link is reporting a new item, so that is not a duplicate.
    """
    duplicate = entries_by_key.get(_article_key(row.change))
    return (
        duplicate
        if duplicate and (duplicate.watch != row.watch_id or duplicate.changes[0].link != row.change.link)
        else None
    )


def _article_key(change: Change) -> tuple[object, ...]:
    if change.kind != "appeared" or not (change.link and change.title):
        return ()
    return _URL_NOISE.sub("", change.link), " ".join(change.title.casefold().split())


def _add_change(entry: DigestEntry, change: Change) -> None:
    """Add a change to an entry. A → B and B → C merge into A → C; any other change stays separate."""
    entry.change_count += 1
    for index, earlier in enumerate(entry.changes):
        if earlier.title == change.title and earlier.new == change.old and change.old:
            old = earlier.old or ("" if change.new else change.old)
            kind = earlier.kind if change.kind == "edited" else change.kind
            entry.changes[index] = change.model_copy(update={"old": old, "kind": kind})
            return
    entry.changes.append(change)


def _urgency_rank(verdict: Verdict | None) -> int:
    return _URGENCY_RANKS[verdict.urgency if verdict else "normal"]
