"""One look at a folder: from the cursor to the mails that have come since."""

from collections.abc import Callable, Iterator
from datetime import datetime, timedelta

from shared.changes import Change
from shared.connections.mail import folder_of
from shared.text import count
from shared.values import Value
from shared.watches import Spec
from worker.clients.mail.headers import Head
from worker.clients.mail.imap import Mailbox, Opened, since
from worker.services.base import Poll
from worker.services.mail import fetching
from worker.services.mail.changes import change_of, item_of, passes, told
from worker.services.mail.memory import REMEMBERED, Memory
from worker.sources.base import Item

KEPT = 20
PORTION = 200  # mails in one check
PORTION_TEXT = 10_000_000  # and characters of their text, which is all in memory
AT_ONCE = 50  # few, since a slow server's answer to one command has to fit in half the deadline
SETTLING = timedelta(days=7)  # for which old mails may still be copied into a renumbered folder


class Renumbering(Value):
    at: datetime
    floor: int


class Cursor(Value):
    folder: str
    validity: int
    uid: int
    renumbered: Renumbering | None = None


def poll(box: Mailbox, spec: Spec, position: str | None, seen: Callable[[], list[Item]], now: datetime) -> Poll:
    opened = box.examine(box.find(folder_of(spec)))
    cursor = Cursor.model_validate_json(position) if position else None
    if cursor is None or cursor.folder.casefold() != opened.name.casefold():
        return _Look(box, spec, opened, []).baseline()
    if cursor.validity != opened.validity:
        renumbered = Renumbering(at=now, floor=Memory.among(seen()).floor)
        cursor = Cursor(folder=opened.name, validity=opened.validity, uid=0, renumbered=renumbered)
    # With no mail past the cursor, the range still finds the last one.
    uids = [uid for uid in box.search(f"UID {cursor.uid + 1}:*") if uid > cursor.uid]
    if not uids:
        settled = cursor.renumbered and now - cursor.renumbered.at > SETTLING
        return Poll(cursor.model_copy(update={"renumbered": None} if settled else {}).model_dump_json())
    return _Look(box, spec, opened, seen()).onward(cursor, uids)


class _Look:
    def __init__(self, box: Mailbox, spec: Spec, opened: Opened, items: list[Item]) -> None:
        self.box, self.spec, self.opened, self.address = box, spec, opened, box.connection.address
        self.memory = Memory.among(items)
        kept = sorted(items, key=lambda item: item.marks.get("number", ""))
        self.kept = {item.id: item for item in kept if (change := change_of(item)) and passes(change, spec)}
        self.number = max((int(item.marks["number"]) for item in self.kept.values()), default=0)
        self.changes: list[Change] = []
        self.filtered: list[Change] = []
        self.unread = self.characters = 0

    def baseline(self) -> Poll:
        """Looks at more mails than it remembers: the last ones to be put in a folder need not be the latest."""
        uids = self.box.search(f"{max(self.opened.mails - 2 * REMEMBERED, 0) + 1}:*")
        heads = self._latest(uids)
        noted = [(head, told(head, self.memory.note(head), self.address)) for head in heads]
        for head, change in [pair for pair in noted if self._wanted(*pair)][-KEPT:]:
            if not self._late:
                self._read(head, change)
        cursor = Cursor(folder=self.opened.name, validity=self.opened.validity, uid=max(uids, default=0))
        return Poll(cursor.model_dump_json(), self._summary, keep=self._keep)

    def onward(self, cursor: Cursor, uids: list[int]) -> Poll:
        last, floor = uids[-1], cursor.renumbered.floor if cursor.renumbered else None
        if floor is not None and floor > 0:
            uids = sorted({*uids} & {*self.box.search(since(floor))})
        for head in self._heads(uids):
            if not (head.size and self.memory.knows(head, floor)):
                self._take(head)
            if self._late or self._full:
                last = head.uid
                break
        remarks = []
        if self.unread:
            remarks.append(f"{count(self.unread, 'mail')} could not be read in full, so some words may go unnoticed.")
        if waiting := sum(uid > last for uid in uids):
            remarks.append(f"The next check goes on with {count(waiting, 'more mail')}.")
        position = cursor.model_copy(update={"uid": last}).model_dump_json()
        remark = " ".join(remarks) or None
        return Poll(position, self._summary, self.changes, self.filtered, self._keep, remark, partial=waiting > 0)

    def _latest(self, uids: list[int]) -> list[Head]:
        """As many of the last as there is time for. The others are known again only by being older."""
        heads: list[Head] = []
        for end in range(len(uids), 0, -AT_ONCE):
            heads[:0] = fetching.heads(self.box, uids[max(end - AT_ONCE, 0) : end])
            if self._late and end > AT_ONCE:
                self.memory.floor = max((head.arrived for head in heads[:AT_ONCE]), default=-1)
                break
        return heads

    def _heads(self, uids: list[int]) -> Iterator[Head]:
        for start in range(0, len(uids), AT_ONCE):
            yield from fetching.heads(self.box, uids[start : start + AT_ONCE])

    def _take(self, head: Head) -> None:
        change = told(head, self.memory.note(head), self.address)
        if head.size and not self._wanted(head, change):  # its text is not even fetched
            self.filtered.append(change)
            return
        change = self._read(head, change)
        (self.changes if not head.size or passes(change, self.spec) else self.filtered).append(change)

    def _wanted(self, head: Head, change: Change) -> bool:
        return passes(change, self.spec) and not head.sent_by_us(self.address)

    def _read(self, head: Head, change: Change) -> Change:
        body = fetching.body(self.box, head)
        self.unread += not body.whole
        self.characters += len(body.text)
        change = change.model_copy(update={"new": body.text})
        if passes(change, self.spec):
            self.number += 1
            self.kept.pop(head.fingerprint, None)
            self.kept[head.fingerprint] = item_of(change, head.fingerprint, self.number)
        return change

    @property
    def _late(self) -> bool:
        """Time to stop and keep what has been read, which the deadline itself would throw away."""
        return self.box.deadline.left < self.box.deadline.seconds / 2

    @property
    def _full(self) -> bool:
        return len(self.changes) >= PORTION or len(self.filtered) >= 5 * PORTION or self.characters >= PORTION_TEXT

    @property
    def _keep(self) -> list[Item]:
        return [*list(self.kept.values())[-KEPT:], self.memory.item()]

    @property
    def _summary(self) -> str:
        return f"{count(self.opened.mails, 'mail')} in {self.opened.name}; nothing is marked read"
