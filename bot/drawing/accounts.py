"""All that `/watch why` knows of a watch."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime

from bot.drawing.blocks import format_time
from shared.mandates import Mandate
from shared.proposals import Card
from shared.tables import UNJUDGED_OUTCOMES, ChangeOutcome, ChangeRow, CheckRow, Outbox, Watch
from shared.tables.digests import DailyHours, DigestRow


@dataclass(frozen=True)
class WhyReport:
    mandate: Mandate
    watch: Watch | None
    now: datetime
    zone: str
    worker_alive: bool
    checks: Sequence[CheckRow]  # this and the next: the latest first
    changes: Sequence[ChangeRow]
    history: Sequence[ChangeRow]
    outcome_counts: dict[ChangeOutcome, int]
    unjudged_cause: str  # the cause
    messages: Sequence[Outbox]
    held_keys: set[str]  # the keys of those that quiet hours held back
    cards: list[Card]
    relay_error: str | None
    digest: DigestRow | None
    digest_error: str | None
    quiet_hours: DailyHours | None
    # By change id: the channel in which the watch told when the change was kept, and that channel's digest.
    digest_by_change: dict[int, tuple[str, DigestRow | None]] = field(default_factory=dict)
    ignored_changes: Sequence[ChangeRow] = ()  # the latest changes that ignore rules hid
    moved_at: datetime | None = None  # its history from before this move is not shown

    def local_time(self, time: datetime) -> str:
        return format_time(time, self.zone)

    @property
    def unjudged_count(self) -> int:
        return sum(number for fate, number in self.outcome_counts.items() if fate in UNJUDGED_OUTCOMES)
