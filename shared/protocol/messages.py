"""The gate's messages for Slack. The bot leases a message, delivers it, and reports the result."""

from datetime import timedelta
from typing import Literal

from pydantic import Field

from shared.protocol.mandates import Mandate
from shared.protocol.proposals import Card, Evidence, FollowStatus
from shared.values import ChannelId, Id, Key, ShortText, Value


class MessageLocation(Value):
    channel: ChannelId
    ts: Key


class GateNotice(Value):
    kind: Literal[
        "reminder",
        "queued",
        "not done",
        "unknown",
        "refused",
        "remembered",
        "overtaken",
        "ended",
        "part",
        "followed",
        "cleared",
    ]
    cause: str = ""
    people: list[str] = []
    evidence: Evidence | None = None
    part: tuple[int, int] | None = None  # (number, total), if `cause` holds one part of a long action
    follow: FollowStatus | None = None
    lasted: timedelta = timedelta()  # for "cleared": how long the condition held, or the item was there


class GateMessage(Value):
    id: Id
    key: str
    lease: str
    revision: int
    failures: int
    unsure: bool  # an earlier attempt may already have posted it
    since: float  # when it was queued, as a Unix time
    mandate: Mandate
    left_behind: bool  # it is about an earlier source, and its watch has moved to another channel
    content: Card | GateNotice
    place: MessageLocation | None  # where it is, if it has been posted
    thread: MessageLocation | None  # the card in whose thread it belongs


class DeliveryResult(Value):
    """The result of a delivery attempt: the message's location, or the seconds to wait before a retry."""

    place: MessageLocation | None = None
    wait: float = Field(0, ge=0, le=86_400)
    error: ShortText = ""
    unsure: bool = False


class DeliveryReport(Value):
    lease: Key
    revision: int
    delivery: DeliveryResult
