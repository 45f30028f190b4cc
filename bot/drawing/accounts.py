"""All that `/watch why` knows of a watch."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime

from bot.drawing.blocks import moment
from shared.mandates import Mandate
from shared.proposals import Card
from shared.tables import UNJUDGED, ChangeRow, Check, Fate, Outbox, Watch
from shared.tables.digests import Digest, Hours


@dataclass(frozen=True)
class Account:
    mandate: Mandate
    watch: Watch | None
    now: datetime
    zone: str
    worker: bool
    checks: Sequence[Check]  # this and the next: the latest first
    changes: Sequence[ChangeRow]
    history: Sequence[ChangeRow]
    fates: dict[Fate, int]
    unjudged: str  # the cause
    messages: Sequence[Outbox]
    held: set[str]  # the keys of those that quiet hours held back
    cards: list[Card]
    relay_error: str | None
    digest: Digest | None
    digest_error: str | None
    hours: Hours | None
    # By change id: the channel in which the watch told when the change was kept, and that channel's digest.
    kept_for: dict[int, tuple[str, Digest | None]] = field(default_factory=dict)
    hidden: Sequence[ChangeRow] = ()  # the latest changes that ignore rules hid
    moved_at: datetime | None = None  # its history from before this move is not shown

    def at(self, time: datetime) -> str:
        return moment(time, self.zone)

    @property
    def waiting(self) -> int:
        return sum(number for fate, number in self.fates.items() if fate in UNJUDGED)
