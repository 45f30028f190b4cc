"""Items, the changes between them, the model's verdicts on changes, and a watch's memory of earlier verdicts."""

from typing import Literal

from pydantic import Field, JsonValue

from shared.values import Value, is_unset

MIN_CONFIDENCE = 0.6
MAX_ITEMS = 10_000

# Why a difference is not news: it lies outside a page's main content, is a time that only moved with the clock, only
# changes how something is written, is an old item that a feed now lists, is the id or duration of the request, is an
# item that was published again, or is the latest measurement of an alert that is still firing.
NoiseKind = Literal["surroundings", "time", "formatting", "old", "request", "repeat", "measurement"]


class Item(Value):
    """One entry of a source, as stored between checks. The database returns items in no particular order."""

    id: str
    text: str
    marks: dict[str, str] = Field(default_factory=dict)  # other attributes that its source needs to recognise it


class Change(Value):
    """One difference that a check found."""

    kind: Literal["appeared", "edited", "gone"]
    old: str = ""
    new: str = ""
    link: str | None = None
    title: str = ""  # names the item, field or row, if `old` and `new` do not
    item: str = ""  # the item's stable id, which threads later edits under the first alert
    noise: str = ""  # the suggested `ignore` rule for this kind of change
    # What an action on this item needs to know. It is never shown to the model.
    facts: dict[str, str] = Field(default_factory=dict)
    fields: dict[str, JsonValue] = Field(default_factory=dict, exclude_if=is_unset)  # for each of `Spec.item_paths`
    robot: bool = False  # from an automated sender, so nobody would read a reply
    count: int = 1  # more than 1 if a check found too many changes and merged them
    ignored_by: str | None = None  # the ignore rule that hid it; empty if it is unclear which one did
    noise_kind: NoiseKind | None = None  # set if it was held back as noise; `ignored_by` is then empty
    shortened: bool = False  # part of its text was cut, so it must not be sent in a call
    is_recovery: bool = Field(False, exclude_if=is_unset)  # it tells a digest that an earlier one is over
    # The next three are for the items of a list.
    lists_fields: bool = Field(False, exclude_if=is_unset)  # `old` and `new` have a line for each field
    still_listed: bool = Field(False, exclude_if=is_unset)  # it is "gone" because it no longer matches
    own_title: str = Field("", exclude_if=is_unset)  # for `${title}`, in place of `title`
    # Neither of the next two is stored.
    # For a call, which must send full values: the `old` and `new` of which this change shows only an excerpt.
    uncut: tuple[str, str] | None = Field(None, exclude=True)
    # For `when contains`, which must search everything: the complete new text, if `new` was cut.
    whole: str = Field("", exclude=True)


def as_noise(change: Change, kind: NoiseKind) -> Change:
    """Mark a change as held back, so that it is recorded as filtered and `why` can explain it."""
    return change.model_copy(update={"ignored_by": "", "noise_kind": kind, "noise": ""})


def count_changes(changes: list[Change]) -> int:
    return sum(change.count for change in changes)


def expand_excerpts(changes: list[Change]) -> list[Change]:
    """Replace the excerpts of each line or cell with one change that has its full text, as a call needs."""
    expanded = []
    previous = None
    for change in changes:
        if change.uncut is None:
            expanded.append(change)
        elif (change.item, change.uncut) != previous:
            old, new = change.uncut
            expanded.append(change.model_copy(update={"old": old, "new": new, "uncut": None}))
        previous = change.item, change.uncut
    return expanded


# A name and value that the model suggests for an action. This is not a docstring, because that would be sent to the
# model as part of the schema of a task's `Move`.
class Setting(Value):
    name: str
    value: str


class Verdict(Value):
    """The model's judgement of one change."""

    tell: bool  # whether to alert
    urgency: Literal["low", "normal", "urgent"] = "normal"
    reason: str
    confidence: float
    act: bool = False  # the model suggests the watch's action, with `text` and `settings`
    text: str = ""
    settings: list[Setting] = []

    @property
    def is_unsure(self) -> bool:
        return self.confidence < MIN_CONFIDENCE


class FeedbackExample(Value):
    """A user's feedback on whether a change was useful."""

    change: str
    useful: bool
    reason: str = ""


class WatchMemory(Value):
    points: list[str] = []  # what the model wants to follow up
    decisions: list[str] = []
    examples: list[FeedbackExample] = []
