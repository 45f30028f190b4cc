"""One look at a folder: from the cursor to the mails that have come since.

Knowing old mails again after the server has renumbered a folder, without remembering them all.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, Self

from shared.integrations.mail.client.imap import Mailbox, OpenFolder, since_criteria
from shared.integrations.mail.client.parsing import MessageHeaders
from shared.integrations.mail.config import folder_of
from shared.integrations.mail.reader import fetch
from shared.integrations.mail.reader.changes import (
    change_from_headers,
    change_from_item,
    change_to_item,
    passes_filters,
)
from shared.interfaces.reader import PollResult
from shared.reading.changes import Change, Item
from shared.text import pluralise
from shared.values import Value, hash_of
from shared.watches import Spec

MAX_SEEN_MESSAGES = 300


@dataclass
class _SeenMessages:
    arrivals: dict[str, int] = field(default_factory=dict)  # of the latest mails, by fingerprint
    forgotten_until: int = -1  # the latest arrival among those that were forgotten
    threads: dict[str, str] = field(default_factory=dict)  # of the latest replies, by a digest of their Message-ID

    @classmethod
    def from_items(cls, items: list[Item]) -> Self:
        for item in items:
            if item.id == "memory":
                arrivals, threads = (_parse_pairs(item.marks[name]) for name in ("arrivals", "threads"))
                return cls({mail: int(at) for mail, at in arrivals.items()}, int(item.marks["floor"]), threads)
        return cls()

    def has_seen(self, head: MessageHeaders, floor: int | None) -> bool:
        """`floor` is ours as it was when the folder was renumbered, if it was: a flood raises it past unread mails."""
        known = head.fingerprint in self.arrivals
        if floor is not None:
            return known or head.arrived_at <= floor
        return known and bool(head.message_id)  # moved away and back; without an id it may be a second one, alike

    def record(self, head: MessageHeaders) -> str:
        """Returns its thread. Some clients name only the mail that they answer, and not the thread's first."""
        own = hash_of(head.message_id or head.fingerprint)[:16]
        first = hash_of(head.references[0])[:16] if head.references else own
        self.arrivals[head.fingerprint] = head.arrived_at
        if (thread := self.threads.get(first, first)) != own:
            self.threads[own] = thread
        return thread

    def to_item(self) -> Item:
        by_age = sorted(self.arrivals.items(), key=lambda pair: pair[1])
        floor = max([self.forgotten_until, *(at for _, at in by_age[:-MAX_SEEN_MESSAGES])])
        lists: dict[str, list[Any]] = {"arrivals": by_age, "threads": list(self.threads.items())}
        marks = {
            name: " ".join(f"{key}:{value}" for key, value in pairs[-MAX_SEEN_MESSAGES:])
            for name, pairs in lists.items()
        }
        return Item(id="memory", text="", marks=marks | {"floor": str(floor)})


def _parse_pairs(written: str) -> dict[str, str]:
    return {key: value for key, _, value in (pair.partition(":") for pair in written.split())}


MAX_STORED_MESSAGES = 20
MAX_MESSAGES_PER_POLL = 200  # mails in one check
MAX_TEXT_PER_POLL = 10_000_000  # and characters of their text, which is all in memory
HEADER_BATCH_SIZE = 50  # few, since a slow server's answer to one command has to fit in half the deadline
RENUMBERING_GRACE_PERIOD = timedelta(days=7)  # for which old mails may still be copied into a renumbered folder


class Renumbering(Value):
    at: datetime
    floor: int


class MailPosition(Value):
    folder: str
    validity: int
    uid: int
    renumbered: Renumbering | None = None


def poll_folder(
    box: Mailbox, spec: Spec, position: str | None, seen: Callable[[], list[Item]], now: datetime
) -> PollResult:
    opened = box.examine(box.resolve_folder(folder_of(spec)))
    cursor = MailPosition.model_validate_json(position) if position else None
    if cursor is None or cursor.folder.casefold() != opened.name.casefold():
        return _FolderPoll(box, spec, opened, []).baseline()
    if cursor.validity != opened.uid_validity:
        renumbered = Renumbering(at=now, floor=_SeenMessages.from_items(seen()).forgotten_until)
        cursor = MailPosition(folder=opened.name, validity=opened.uid_validity, uid=0, renumbered=renumbered)
    # With no mail past the cursor, the range still finds the last one.
    uids = [uid for uid in box.search(f"UID {cursor.uid + 1}:*") if uid > cursor.uid]
    if not uids:
        settled = cursor.renumbered and now - cursor.renumbered.at > RENUMBERING_GRACE_PERIOD
        return PollResult(cursor.model_copy(update={"renumbered": None} if settled else {}).model_dump_json())
    return _FolderPoll(box, spec, opened, seen()).read_new_messages(cursor, uids)


class _FolderPoll:
    def __init__(self, box: Mailbox, spec: Spec, opened: OpenFolder, items: list[Item]) -> None:
        self.box = box
        self.spec = spec
        self.folder = opened
        self.address = box.connection.address
        self.seen_messages = _SeenMessages.from_items(items)
        kept = sorted(items, key=lambda item: item.marks.get("number", ""))
        self.stored = {
            item.id: item for item in kept if (change := change_from_item(item)) and passes_filters(change, spec)
        }
        self.last_number = max((int(item.marks["number"]) for item in self.stored.values()), default=0)
        self.changes: list[Change] = []
        self.filtered: list[Change] = []
        self.incomplete_count = self.text_length = 0

    def baseline(self) -> PollResult:
        """Looks at more mails than it remembers: the last ones to be put in a folder need not be the latest."""
        uids = self.box.search(f"{max(self.folder.message_count - 2 * MAX_SEEN_MESSAGES, 0) + 1}:*")
        heads = self._fetch_latest_headers(uids)
        noted = [(head, change_from_headers(head, self.seen_messages.record(head), self.address)) for head in heads]
        for head, change in [pair for pair in noted if self._is_wanted(*pair)][-MAX_STORED_MESSAGES:]:
            if not self._is_short_of_time:
                self._read_body(head, change)
        cursor = MailPosition(folder=self.folder.name, validity=self.folder.uid_validity, uid=max(uids, default=0))
        return PollResult(cursor.model_dump_json(), self._summary, items_to_store=self._items_to_store)

    def read_new_messages(self, cursor: MailPosition, uids: list[int]) -> PollResult:
        last = uids[-1]
        floor = cursor.renumbered.floor if cursor.renumbered else None
        if floor is not None and floor > 0:
            uids = sorted({*uids} & {*self.box.search(since_criteria(floor))})
        for head in self._iter_headers(uids):
            if not (head.size and self.seen_messages.has_seen(head, floor)):
                self._process_message(head)
            if self._is_short_of_time or self._is_at_limit:
                last = head.uid
                break
        remarks = []
        if self.incomplete_count:
            remarks.append(
                f"{pluralise(self.incomplete_count, 'mail')} could not be read in full, so some words may go unnoticed."
            )
        if waiting := sum(uid > last for uid in uids):
            remarks.append(f"The next check goes on with {pluralise(waiting, 'more mail')}.")
        position = cursor.model_copy(update={"uid": last}).model_dump_json()
        remark = " ".join(remarks) or None
        return PollResult(
            position, self._summary, self.changes, self.filtered, self._items_to_store, remark, has_more=waiting > 0
        )

    def _fetch_latest_headers(self, uids: list[int]) -> list[MessageHeaders]:
        """As many of the last as there is time for. The others are known again only by being older."""
        heads: list[MessageHeaders] = []
        for end in range(len(uids), 0, -HEADER_BATCH_SIZE):
            heads[:0] = fetch.fetch_headers_tolerantly(self.box, uids[max(end - HEADER_BATCH_SIZE, 0) : end])
            if self._is_short_of_time and end > HEADER_BATCH_SIZE:
                self.seen_messages.forgotten_until = max(
                    (head.arrived_at for head in heads[:HEADER_BATCH_SIZE]), default=-1
                )
                break
        return heads

    def _iter_headers(self, uids: list[int]) -> Iterator[MessageHeaders]:
        for start in range(0, len(uids), HEADER_BATCH_SIZE):
            yield from fetch.fetch_headers_tolerantly(self.box, uids[start : start + HEADER_BATCH_SIZE])

    def _process_message(self, head: MessageHeaders) -> None:
        change = change_from_headers(head, self.seen_messages.record(head), self.address)
        if head.size and not self._is_wanted(head, change):  # its text is not even fetched
            self.filtered.append(change)
            return
        change = self._read_body(head, change)
        (self.changes if not head.size or passes_filters(change, self.spec) else self.filtered).append(change)

    def _is_wanted(self, head: MessageHeaders, change: Change) -> bool:
        return passes_filters(change, self.spec) and not head.is_sent_by_watchgate(self.address)

    def _read_body(self, head: MessageHeaders, change: Change) -> Change:
        body = fetch.fetch_body(self.box, head)
        self.incomplete_count += not body.is_complete
        self.text_length += len(body.text)
        change = change.model_copy(update={"new": body.text})
        if passes_filters(change, self.spec):
            self.last_number += 1
            self.stored.pop(head.fingerprint, None)
            self.stored[head.fingerprint] = change_to_item(change, head.fingerprint, self.last_number)
        return change

    @property
    def _is_short_of_time(self) -> bool:
        """Time to stop and keep what has been read, which the deadline itself would throw away."""
        return self.box.deadline.seconds_left < self.box.deadline.seconds / 2

    @property
    def _is_at_limit(self) -> bool:
        return (
            len(self.changes) >= MAX_MESSAGES_PER_POLL
            or len(self.filtered) >= 5 * MAX_MESSAGES_PER_POLL
            or self.text_length >= MAX_TEXT_PER_POLL
        )

    @property
    def _items_to_store(self) -> list[Item]:
        return [*list(self.stored.values())[-MAX_STORED_MESSAGES:], self.seen_messages.to_item()]

    @property
    def _summary(self) -> str:
        return f"{pluralise(self.folder.message_count, 'mail')} in {self.folder.name}; nothing is marked read"
