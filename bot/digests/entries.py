"""From changes to a digest's entries: the same item once, the urgent first. No I/O."""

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
    id: int  # of its first change
    watch: int
    last_check: int  # the latest that it has a change from
    changes: list[Change] = field(default_factory=list)
    change_count: int = 0
    verdict: Verdict | None = None  # the most urgent
    other_watches: list[int] = field(default_factory=list)  # other watches that found it
    unjudged: bool = False  # it has a change that the model will not be asked about again

    @property
    def rank(self) -> int:
        return _urgency_rank(self.verdict)


def merge_changes(rows: Iterable[ChangeRow]) -> list[DigestEntry]:
    """The rows are in the order in which they were found."""
    entries: dict[int, DigestEntry] = {}
    known: dict[tuple[object, ...], DigestEntry] = {}
    for row in rows:
        change = row.change
        watch = row.watch_id
        id_ = row.id or 0
        entry = known.get((watch, change.item) if change.item else (watch, change.title, change.old))
        if entry and not change.item and not (change.old and entry.last_check < row.check_number):
            entry = None  # the same words in another place of the page
        twin = None if entry else _find_duplicate(known, row)
        entry = entry or twin or entries.setdefault(id_, DigestEntry(id_, watch, row.check_number))
        if watch not in (entry.watch, *entry.other_watches):
            entry.other_watches.append(watch)
        if not twin:
            _add_change(entry, change)
        if row.verdict and (entry.verdict is None or _urgency_rank(row.verdict) <= entry.rank):
            entry.verdict = row.verdict
        entry.last_check = row.check_number
        entry.unjudged = entry.unjudged or row.fate == "abandoned"
        if change.item:
            known[watch, change.item] = entry
        else:
            if known.get((watch, change.title, change.old)) is entry:
                del known[watch, change.title, change.old]
            known[watch, change.title, change.new] = entry
        if name := _article_key(change):
            known.setdefault(name, entry)
    return sorted(entries.values(), key=lambda entry: entry.rank)


def fair_share(wanted: Collection[int], room: int) -> int:
    """The most that each may have if all are to fit, so that a busy watch crowds out no other. At least one."""
    return max(bisect_right(range(1, room + 1), room, key=lambda most: sum(min(one, most) for one in wanted)), 1)


def _find_duplicate(known: dict[tuple[object, ...], DigestEntry], row: ChangeRow) -> DigestEntry | None:
    """The same article in another feed, or in another version. One feed may well repeat a title and a link."""
    twin = known.get(_article_key(row.change))
    return twin if twin and (twin.watch != row.watch_id or twin.changes[0].link != row.change.link) else None


def _article_key(change: Change) -> tuple[object, ...]:
    if change.kind != "appeared" or not (change.link and change.title):
        return ()
    return _URL_NOISE.sub("", change.link), " ".join(change.title.casefold().split())


def _add_change(entry: DigestEntry, change: Change) -> None:
    """A to B and B to C become A to C. What does not follow on stays a change of its own."""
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
