"""Poll a folder for the mails that have arrived since the last position.

The position is a UID. When a server renumbers a folder (its UIDVALIDITY changes), old mails are recognised by the
fingerprints of the newest ones and by the arrival time of the rest.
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
    list_item,
    passes_filters,
)
from shared.interfaces.reader import PollResult
from shared.item_lists import uses_fields, where_reads, with_fields
from shared.reading.changes import Change, Item
from shared.text import pluralise
from shared.values import Value, hash_of
from shared.watches import Spec

MAX_SEEN_MESSAGES = 300
MAX_STORED_MESSAGES = 20
MAX_MESSAGES_PER_POLL = 200
MAX_TEXT_PER_POLL = 10_000_000  # characters, which are all held in memory
HEADER_BATCH_SIZE = 50  # small, because a slow server must finish one command within half the deadline
RENUMBERING_GRACE_PERIOD = timedelta(days=7)  # how long old mails may still be copied into a renumbered folder


@dataclass
class _SeenMessages:
    """A bounded record of the mails seen so far. It is stored as the item "memory"."""

    arrivals: dict[str, int] = field(default_factory=dict)  # the arrival times of the newest mails, by fingerprint
    forgotten_until: int = -1  # the newest arrival time that was dropped from `arrivals`; stored as "floor"
    # The threads of the newest replies, by a hash of their Message-ID.
    threads: dict[str, str] = field(default_factory=dict)

    @classmethod
    def from_items(cls, items: list[Item]) -> Self:
        for item in items:
            if item.id == "memory":
                arrivals, threads = (_parse_pairs(item.marks[name]) for name in ("arrivals", "threads"))
                return cls(
                    {fingerprint: int(time) for fingerprint, time in arrivals.items()},
                    int(item.marks["floor"]),
                    threads,
                )
        return cls()

    def has_seen(self, headers: MessageHeaders, floor: int | None) -> bool:
        """Return whether the mail was seen before.

        `floor` is `forgotten_until` at the time of a renumbering, or None if there was none. The current value would
        not do, because a flood of mail can raise it past mails that have not been read yet.
        """
        known = headers.fingerprint in self.arrivals
        if floor is not None:
            return known or headers.arrived_at <= floor
        # A known mail was moved away and back. Without a Message-ID, it could be a second, identical mail.
        return known and bool(headers.message_id)

    def record(self, headers: MessageHeaders) -> str:
        """Record the mail, and return the id of its thread.

        Some clients reference only the mail that they reply to and not the thread's first, so replies are remembered
        too.
        """
        mail_id = hash_of(headers.message_id or headers.fingerprint)[:16]
        root_id = hash_of(headers.references[0])[:16] if headers.references else mail_id
        self.arrivals[headers.fingerprint] = headers.arrived_at
        if (thread := self.threads.get(root_id, root_id)) != mail_id:
            self.threads[mail_id] = thread
        return thread

    def to_item(self) -> Item:
        by_age = sorted(self.arrivals.items(), key=lambda pair: pair[1])
        floor = max([self.forgotten_until, *(time for _, time in by_age[:-MAX_SEEN_MESSAGES])])
        lists: dict[str, list[Any]] = {"arrivals": by_age, "threads": list(self.threads.items())}
        marks = {
            name: " ".join(f"{key}:{value}" for key, value in pairs[-MAX_SEEN_MESSAGES:])
            for name, pairs in lists.items()
        }
        return Item(id="memory", text="", marks=marks | {"floor": str(floor)})


def _parse_pairs(text: str) -> dict[str, str]:
    return {key: value for key, _, value in (pair.partition(":") for pair in text.split())}


class Renumbering(Value):
    """A recent change of the folder's UIDVALIDITY."""

    at: datetime
    floor: int  # mails that arrived up to this time count as already seen


class MailPosition(Value):
    """Where the next poll starts. It is stored as JSON, so its fields must not be renamed."""

    folder: str
    validity: int  # the folder's UIDVALIDITY
    uid: int  # the last UID that was read
    renumbered: Renumbering | None = None


def poll_folder(
    mailbox: Mailbox, spec: Spec, position: str | None, seen: Callable[[], list[Item]], now: datetime
) -> PollResult:
    opened = mailbox.examine(mailbox.resolve_folder(folder_of(spec)))
    cursor = MailPosition.model_validate_json(position) if position else None
    if cursor is None or cursor.folder.casefold() != opened.name.casefold():
        return _FolderPoll(mailbox, spec, opened, []).baseline()
    if cursor.validity != opened.uid_validity:
        renumbered = Renumbering(at=now, floor=_SeenMessages.from_items(seen()).forgotten_until)
        cursor = MailPosition(folder=opened.name, validity=opened.uid_validity, uid=0, renumbered=renumbered)
    # The range N:* always includes the last mail, even if its UID is below N.
    uids = [uid for uid in mailbox.search(f"UID {cursor.uid + 1}:*") if uid > cursor.uid]
    if not uids:
        if cursor.renumbered and now - cursor.renumbered.at > RENUMBERING_GRACE_PERIOD:
            cursor = cursor.model_copy(update={"renumbered": None})
        return PollResult(cursor.model_dump_json())
    return _FolderPoll(mailbox, spec, opened, seen()).read_new_messages(cursor, uids)


class _FolderPoll:
    """The state of one poll that has mails to read."""

    def __init__(self, mailbox: Mailbox, spec: Spec, opened: OpenFolder, items: list[Item]) -> None:
        self.mailbox = mailbox
        self.spec = spec
        self.folder = opened
        self.address = mailbox.connection.address
        self.seen_messages = _SeenMessages.from_items(items)
        ordered = sorted(items, key=lambda item: item.marks.get("number", ""))
        self.stored = {
            item.id: item for item in ordered if (change := change_from_item(item)) and passes_filters(change, spec)
        }
        self.last_number = max((int(item.marks["number"]) for item in self.stored.values()), default=0)
        self.changes: list[Change] = []
        self.filtered: list[Change] = []
        self.incomplete_count = self.text_length = 0

    def baseline(self) -> PollResult:
        """Record the folder's current mails without reporting them.

        This reads more mails than are remembered, because the last ones added to a folder need not be the newest.
        """
        uids = self.mailbox.search(f"{max(self.folder.message_count - 2 * MAX_SEEN_MESSAGES, 0) + 1}:*")
        all_headers = self._fetch_latest_headers(uids)
        mails = [
            (headers, change_from_headers(headers, self.seen_messages.record(headers), self.address))
            for headers in all_headers
        ]
        for headers, change in [pair for pair in mails if self._is_wanted(*pair)][-MAX_STORED_MESSAGES:]:
            if not self._is_short_of_time:
                self._read_body(headers, change, with_original=False)
        cursor = MailPosition(folder=self.folder.name, validity=self.folder.uid_validity, uid=max(uids, default=0))
        return PollResult(cursor.model_dump_json(), self._summary, items_to_store=self._items_to_store)

    def read_new_messages(self, cursor: MailPosition, uids: list[int]) -> PollResult:
        last_uid = uids[-1]
        floor = cursor.renumbered.floor if cursor.renumbered else None
        if floor is not None and floor > 0:
            uids = sorted({*uids} & {*self.mailbox.search(since_criteria(floor))})
        for headers in self._iter_headers(uids):
            if not (headers.size and self.seen_messages.has_seen(headers, floor)):
                self._process_message(headers)
            if self._is_short_of_time or self._is_at_limit:
                last_uid = headers.uid
                break
        remarks = []
        if self.incomplete_count:
            remarks.append(
                f"{pluralise(self.incomplete_count, 'mail')} could not be read in full, so some words may go unnoticed."
            )
        if waiting := sum(uid > last_uid for uid in uids):
            remarks.append(f"The next check continues with {pluralise(waiting, 'more mail')}.")
        position = cursor.model_copy(update={"uid": last_uid}).model_dump_json()
        remark = " ".join(remarks) or None
        return PollResult(
            position, self._summary, self.changes, self.filtered, self._items_to_store, remark, has_more=waiting > 0
        )

    def _fetch_latest_headers(self, uids: list[int]) -> list[MessageHeaders]:
        """Fetch headers from the end for as long as time allows.

        The other mails are later recognised only by their age.
        """
        all_headers: list[MessageHeaders] = []
        for end in range(len(uids), 0, -HEADER_BATCH_SIZE):
            all_headers[:0] = fetch.fetch_headers_tolerantly(self.mailbox, uids[max(end - HEADER_BATCH_SIZE, 0) : end])
            if self._is_short_of_time and end > HEADER_BATCH_SIZE:
                self.seen_messages.forgotten_until = max(
                    (headers.arrived_at for headers in all_headers[:HEADER_BATCH_SIZE]), default=-1
                )
                break
        return all_headers

    def _iter_headers(self, uids: list[int]) -> Iterator[MessageHeaders]:
        for start in range(0, len(uids), HEADER_BATCH_SIZE):
            yield from fetch.fetch_headers_tolerantly(self.mailbox, uids[start : start + HEADER_BATCH_SIZE])

    def _process_message(self, headers: MessageHeaders) -> None:
        change = change_from_headers(headers, self.seen_messages.record(headers), self.address)
        if headers.size and not self._is_wanted(headers, change):  # no need to fetch its text
            self.filtered.append(change)
            return
        change = self._read_body(headers, change, with_original=True)
        if headers.size and not self._passes_with_text(headers, change):  # an unreadable mail passes every filter
            self.filtered.append(change)
        elif uses_fields(self.spec):
            self.changes.append(with_fields(self.spec, change, list_item(headers, change)))
        else:
            self.changes.append(change)

    def _is_wanted(self, headers: MessageHeaders, change: Change) -> bool:
        """Return whether the mail passes the filters, as far as its headers can tell."""
        may_meet_where = where_reads(self.spec, "text") or self._meets_where(headers, change)
        return may_meet_where and passes_filters(change, self.spec) and not headers.is_sent_by_watchgate(self.address)

    def _passes_with_text(self, headers: MessageHeaders, change: Change) -> bool:
        return passes_filters(change, self.spec) and self._meets_where(headers, change)

    def _meets_where(self, headers: MessageHeaders, change: Change) -> bool:
        return self.spec.where is None or list_item(headers, change).counts(self.spec)

    def _read_body(self, headers: MessageHeaders, change: Change, *, with_original: bool) -> Change:
        body = fetch.fetch_body(self.mailbox, headers, with_original=with_original)
        if not body.is_complete:
            self.incomplete_count += 1
        self.text_length += len(body.text)
        change = change.model_copy(update={"new": body.text})
        if self._passes_with_text(headers, change):
            self.last_number += 1
            self.stored.pop(headers.fingerprint, None)
            self.stored[headers.fingerprint] = change_to_item(change, headers.fingerprint, self.last_number)
        if body.with_questions != body.text:  # conditions and filters search `whole`, so they miss our own words
            return change.model_copy(update={"new": body.with_questions, "whole": body.text})
        return change

    @property
    def _is_short_of_time(self) -> bool:
        """Whether to stop and keep what has been read. Reaching the deadline would discard it."""
        return self.mailbox.deadline.seconds_left < self.mailbox.deadline.seconds / 2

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
