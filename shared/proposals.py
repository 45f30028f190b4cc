"""Proposals, from the worker's draft to the card that people see."""

from enum import StrEnum
from os.path import commonprefix
from typing import Annotated, Literal

from pydantic import AwareDatetime, Field, StringConstraints

from shared.actions import Action
from shared.mandates import Mandate, Person
from shared.values import Id, Key, Line, UserId, Value, digest_of
from shared.watches import WebUrl

LONGEST_SHOWN = 3000  # what one card can show of an action, and all that Slack lets a person edit in a form
MOST_ROWS = 10  # of evidence

Excerpt = Annotated[str, StringConstraints(max_length=1000)]


class State(StrEnum):
    QUEUED = "queued"  # its approvers have had their cards for the day
    PENDING = "pending"
    GRANTED = "granted"
    CLAIMED = "claimed"
    DONE = "done"
    NOT_DONE = "not done"
    UNKNOWN = "unknown"
    REJECTED = "rejected"
    EXPIRED = "expired"
    WITHDRAWN = "withdrawn"
    REPLACED = "replaced"


class Evidence(Value):
    old: Excerpt = ""
    new: Excerpt = ""
    link: WebUrl | None = None

    def rows(self) -> list[tuple[str, str, str]]:
        """Title, old and new. Each side names its items as `title: text`, and a title that both have is given once."""
        olds, news = self.old.split("\n"), self.new.split("\n")
        if len(olds) == len(news) <= MOST_ROWS:
            rows = list(map(_row, olds, news))
            if all(title for title, _, _ in rows):
                return rows
        several = any(": " in line for line in (*olds[1:], *news[1:]))  # the first title would seem to be over them all
        return [("", self.old, self.new) if several else _row(self.old, self.new)]


def _row(old: str, new: str) -> tuple[str, str, str]:
    common = commonprefix([old, new]).partition("\n")[0]  # noqa: RUF071 - these are texts, not paths
    *titles, _ = common.split(": ")
    if ": " in old[len(common) :] + new[len(common) :]:  # more fields follow, so the name of the first stays with it
        titles = titles[:1]
    title = ": ".join(titles)
    start = len(f"{title}: ") if title else 0
    return title, old[start:], new[start:]


class Observation(Value):
    """What a source read at one time."""

    text: Line
    at: AwareDatetime


class Draft(Value):
    """What the worker asks for. It takes the place of an open proposal with the same subject."""

    kind: Literal["draft"] = "draft"
    key: Key
    mandate: Id
    subject: Key
    action: Action
    reason: Line
    evidence: Evidence
    only_if_open: bool = False  # the source moved on, but that alone calls for no new card


class Withdrawal(Value):
    kind: Literal["withdrawal"] = "withdrawal"
    key: Key
    mandate: Id
    subject: Key
    reason: Line


Request = Annotated[Draft | Withdrawal, Field(discriminator="kind")]


class Answer(Value):
    outcome: Literal["proposed", "withdrawn", "refused", "remembered", "nothing open"]
    proposal: str | None = None
    cause: str = ""


class Proposal(Value):
    """The gate's record. It never changes, and its digest is what people approve."""

    id: Key
    mandate: Id
    mandate_version: int
    action: Action
    destination: str
    effect: str
    reason: Line
    evidence: Evidence
    seen_at: AwareDatetime  # when the evidence was fresh
    author: UserId | None = None  # who edited it, or asked for it with a button
    undoes: Key | None = None

    @property
    def digest(self) -> str:
        return digest_of(self)


class Card(Value):
    proposal: Proposal
    mandate: Mandate
    state: State
    cause: str
    by: str | None  # the person who brought it to this state
    changed_at: AwareDatetime
    expires_at: AwareDatetime | None
    approved_by: list[str]
    standing: bool
    needed: int
    may_approve: list[str]
    frozen: bool
    followed: bool  # it has been undone or proposed again, or that is under way
    can_undo: bool
    latest: Observation | None = None  # the newest reading since the one that fired


Verb = Literal["approve", "reject", "explain", "edit", "undo", "again", "happened"]


class Press(Value):
    proposal: Key
    digest: Key
    person: Person
    verb: Verb
    text: Annotated[str, StringConstraints(max_length=3000)] = ""


class Switch(Value):
    """Freeze or thaw."""

    person: Person
    frozen: bool
