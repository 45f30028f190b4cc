"""Outbox messages. They are only data: the bot words them, and the mandate sets the channel."""

from typing import Annotated, Literal, Self

from pydantic import AwareDatetime, Field, SerializerFunctionWrapHandler, field_serializer

from shared.reading.changes import Change, Verdict
from shared.tasks import TaskNotice, TaskUpdate
from shared.values import ChannelId, Id, ShortText, UserId, Value

MAX_SUMMARY_WATCHES = 100
_CHANGE_DEFAULTS = {name: field.get_default(call_default_factory=True) for name, field in Change.model_fields.items()}
RECOVERY_KINDS = ("cleared", "went")

ControlAction = Literal["paused", "snoozed", "resumed", "deleted", "edited", "moved", "gave", "cleared"]


class Confirmation(Value):
    """The result of a watch's first check, or of the first after an edit."""

    kind: Literal["confirmation"] = "confirmation"
    reading: str = ""
    failure: str = ""
    sign_in_refused: bool = False  # the failure is one that is not retried
    holds: bool = False
    edited: bool = False
    feed: str | None = None
    frame: str | None = None  # the URL of a frame in the page, which is not read
    has_next_page: bool = False  # which is not read either
    next_check_at: AwareDatetime


class BulkConfirmation(Value):
    """One confirmation for several watches that were created, or given to a new owner, together."""

    kind: Literal["summary"] = "summary"
    watches: list[Id] = Field(max_length=MAX_SUMMARY_WATCHES)


class AlertVerdict(Value):
    """The model's verdict on one of an alert's changes."""

    row: int  # the id of the `ChangeRow`
    reason: str
    urgent: bool
    unsure: bool

    @classmethod
    def from_verdict(cls, row: int, verdict: Verdict) -> Self:
        return cls(row=row, reason=verdict.reason, urgent=verdict.urgency == "urgent", unsure=verdict.is_unsure)


class Alert(Value):
    kind: Literal["alert"] = "alert"
    changes: list[Change]
    judged: list[AlertVerdict] = []  # one for each change, or empty
    omitted: int = 0
    percent: float | None = None
    outdated: bool = False  # found under the spec from before an edit
    continued: bool = False  # the rest of a long alert, posted in its thread

    @field_serializer("changes", mode="wrap")
    def _without_empty_fields(self, changes: list[Change], serialize: SerializerFunctionWrapHandler) -> object:
        """Omit default values, which would take more space than the content in a list of thousands of short items."""
        return [
            {name: value for name, value in fields.items() if value != _CHANGE_DEFAULTS[name]}
            for fields in serialize(changes)
        ]


class ConditionCleared(Value):
    """A condition is no longer true. It is posted only if an alert has reported it."""

    kind: Literal["cleared"] = "cleared"
    reading: str
    since: AwareDatetime
    at: AwareDatetime


class ItemsGone(Value):
    """Items have gone under `when added`. Each is posted only if an alert has reported it."""

    kind: Literal["went"] = "went"
    items: dict[str, str]  # a short text for each `Change.item`
    since: AwareDatetime | None = None  # the time of their alert, set by the bot once it has found the thread
    at: AwareDatetime


class FlappingStarted(Value):
    kind: Literal["flaps"] = "flaps"
    flips: int


class FlappingEnded(Value):
    kind: Literal["settled"] = "settled"
    flips: int
    reading: str


class RuleOffer(Value):
    """Offers ignore rules for what has changed at nearly every recent check."""

    kind: Literal["offer"] = "offer"
    rules: list[str]  # as in `Change.noise`


class WatchFailing(Value):
    kind: Literal["failing"] = "failing"
    cause: str
    since: AwareDatetime


class WatchRecovered(Value):
    kind: Literal["recovered"] = "recovered"
    since: AwareDatetime


class UnjudgedNotice(Value):
    """Reports unjudged changes. `changes` has examples of those that will not be retried."""

    kind: Literal["unjudged"] = "unjudged"
    count: int
    cause: str
    until: AwareDatetime | None = None
    changes: list[Change] = Field([], max_length=5)


class ConnectionNotice(Value):
    """A connection's credential was refused, so its watches are waiting. An empty `cause` means that it works again."""

    kind: Literal["connection"] = "connection"
    cause: str = ""


class TextNotice(Value):
    kind: Literal["remark"] = "remark"
    text: str


class IdleQuestion(Value):
    """Asks the owner whether an idle watch is still wanted. It keeps running without an answer."""

    kind: Literal["question"] = "question"
    ends_at: AwareDatetime | None = None  # unused; stored rows have it


class WatchEnded(Value):
    kind: Literal["ended"] = "ended"
    reason: str
    started: bool = True  # false where the first check showed that the watch could never work


# False if the first check showed that the watch could never work


class ControlNotice(Value):
    """Notifies a watch's owner that somebody else paused, edited or otherwise changed it."""

    kind: Literal["steered"] = "steered"
    by: UserId
    action: ControlAction
    others: list[Id] = Field([], max_length=MAX_SUMMARY_WATCHES)  # more of the owner's watches in the same channel
    until: AwareDatetime | None = None  # the end of a snooze
    to: ChannelId | None = None  # the new channel, or the new owner
    direct: bool = False  # sent as a direct message, because the owner is not in the channel


class ChannelSettingNotice(Value):
    """Somebody changed the digest or the quiet hours of a channel in which others have watches."""

    kind: Literal["setting"] = "setting"
    by: UserId
    setting: Literal["digest", "quiet hours"]
    value: ShortText = ""  # empty if it was turned off
    owners: list[UserId] = Field([], max_length=MAX_SUMMARY_WATCHES)


Notice = (
    Confirmation
    | ConditionCleared
    | ItemsGone
    | FlappingStarted
    | FlappingEnded
    | RuleOffer
    | WatchFailing
    | WatchRecovered
    | UnjudgedNotice
    | ConnectionNotice
    | TextNotice
    | IdleQuestion
    | WatchEnded
    | ControlNotice
    | ChannelSettingNotice
)
OutboxMessage = Annotated[Alert | BulkConfirmation | TaskUpdate | TaskNotice | Notice, Field(discriminator="kind")]
