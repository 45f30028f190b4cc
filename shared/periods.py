"""What the gate knows of a channel's period. A digest shows no watch that is not in this record."""

from datetime import datetime

from pydantic import AwareDatetime, Field

from shared.mandates import Mandate
from shared.parcels import MessageLocation
from shared.proposals import Card
from shared.values import ChannelId, Id, Value


class ChannelPeriod(Value):
    channel: ChannelId
    since: AwareDatetime
    until: AwareDatetime
    after: int = Field(0, ge=0, le=2**31 - 1)  # the last mandate of the page before


class ChannelSpan(Value):
    """The time in which a watch told in one channel."""

    mandate: Mandate
    since: AwareDatetime
    moved_at: AwareDatetime | None = None
    ended_at: AwareDatetime | None = None
    reason: str = ""

    def covers(self, at: datetime) -> bool:
        """Also after its end, since its last changes may be stored a moment later."""
        return self.since <= at and (self.moved_at is None or at < self.moved_at)


class LocatedCard(Value):
    card: Card
    place: MessageLocation | None


class ChannelHistory(Value):
    stays: list[ChannelSpan]
    cards: list[LocatedCard]  # those that are not settled, and those that were settled in the period
    after: Id | None = None  # where the next page starts
