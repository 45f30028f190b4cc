"""What the gate has to say in Slack. The bot takes a parcel under a lease, delivers it, and reports back."""

from typing import Literal

from pydantic import Field

from shared.protocol.mandates import Mandate
from shared.protocol.proposals import Card, Evidence
from shared.values import ChannelId, Id, Key, ShortText, Value


class MessageLocation(Value):
    channel: ChannelId
    ts: Key


class GateNotice(Value):
    kind: Literal["reminder", "queued", "not done", "unknown", "refused", "remembered", "overtaken", "ended", "part"]
    cause: str = ""
    people: list[str] = []
    evidence: Evidence | None = None
    part: tuple[int, int] | None = None  # which of how many, where `cause` is a part of a long action


class GateMessage(Value):
    id: Id
    key: str
    lease: str
    revision: int
    failures: int
    unsure: bool
    since: float
    mandate: Mandate
    left_behind: bool  # it is about an earlier source, and its watch has moved to another channel
    content: Card | GateNotice
    place: MessageLocation | None  # where it already stands
    thread: MessageLocation | None  # the card that it belongs under


class DeliveryResult(Value):
    """How an attempt ended: at a place, or with the seconds to wait before the next."""

    place: MessageLocation | None = None
    wait: float = Field(0, ge=0, le=86_400)
    error: ShortText = ""
    unsure: bool = False


class DeliveryReport(Value):
    lease: Key
    revision: int
    delivery: DeliveryResult
