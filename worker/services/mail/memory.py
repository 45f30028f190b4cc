"""Knowing old mails again after the server has renumbered a folder, without remembering them all."""

from dataclasses import dataclass, field
from typing import Any, Self

from shared.values import hash_of
from worker.clients.mail.headers import MessageHeaders
from worker.sources.base import Item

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
