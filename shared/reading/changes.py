"""Changes, the model's verdicts on them, and what a watch remembers of both."""

from typing import Literal

from pydantic import Field

from shared.values import Value

MIN_CONFIDENCE = 0.6


MAX_ITEMS = 10_000


class Item(Value):
    """One thing in a source, as it is stored between checks. They come back from the database in no order."""

    id: str
    text: str
    marks: dict[str, str] = {}  # whatever else its source needs to know it again


class Change(Value):
    kind: Literal["appeared", "edited", "gone"]
    old: str = ""
    new: str = ""
    link: str | None = None
    title: str = ""  # which item, field or row, where `old` and `new` alone do not say
    item: str = ""  # its stable id, by which later edits join the thread of the first alert
    noise: str = ""  # what to `ignore`, should this kind of change be of no interest
    facts: dict[str, str] = {}  # what an action on this item has to know of it; never shown to the model
    robot: bool = False  # nobody would read an answer to it
    count: int = 1  # how many changes it stands for, where a check found too many to keep apart
    ignored_by: str | None = None  # the ignore rule that hid it; empty if it is unclear which one did
    shortened: bool = False  # a part of its text was left out, so no call may carry it
    uncut: tuple[str, str] | None = Field(None, exclude=True)  # what `old` and `new` are excerpts of; never stored
    whole: str = Field("", exclude=True)  # the complete text for `when contains`, if `new` was cut; never stored


def count_changes(changes: list[Change]) -> int:
    return sum(change.count for change in changes)


def expand_excerpts(changes: list[Change]) -> list[Change]:
    """With one change of the whole line or cell in place of its excerpts, since a call carries whole values."""
    found = []
    last = None
    for change in changes:
        if change.uncut is None:
            found.append(change)
        elif change.uncut != last:
            old, new = change.uncut
            found.append(change.model_copy(update={"old": old, "new": new, "uncut": None}))
        last = change.uncut
    return found


class Setting(Value):
    name: str
    value: str


class Verdict(Value):
    tell: bool
    urgency: Literal["low", "normal", "urgent"] = "normal"
    reason: str
    confidence: float
    act: bool = False  # the model suggests the watch's one action, with this text and these settings
    text: str = ""
    settings: list[Setting] = []

    @property
    def is_unsure(self) -> bool:
        return self.confidence < MIN_CONFIDENCE


class FeedbackExample(Value):
    """What a person said of a change."""

    change: str
    useful: bool
    reason: str = ""


class WatchMemory(Value):
    points: list[str] = []  # what the model wants to follow up
    decisions: list[str] = []
    examples: list[FeedbackExample] = []
