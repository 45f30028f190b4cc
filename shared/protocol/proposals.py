"""What the gate and the worker say to each other about the fresh check of an approved proposal.

Proposals, from the worker's draft to the card that people see.
"""

from enum import StrEnum
from os.path import commonprefix
from typing import Annotated, Any, Literal

from pydantic import AwareDatetime, Field, StringConstraints

from shared.actions import Action
from shared.protocol.mandates import Mandate, Person
from shared.reading.changes import Change
from shared.text import reveal_invisible, shorten
from shared.text.url_secrets import mask_urls_in_text
from shared.values import Id, Key, ShortText, UserId, Value, hash_of
from shared.watches import WebUrl

MAX_INLINE_LENGTH = 3000  # what one message shows of an action, and all that Slack lets a person edit in a form
MAX_CARD_LENGTH = 9000  # with reason and evidence
EXACT_VALUE_EFFECTS = ("payment", "signature", "deletion")  # these need the very value that their card shows
WHOLE_SOURCE_SUBJECT = "state"  # the subject of a proposal that is about a watch's condition, not about one item
MAX_EVIDENCE_ROWS = 10  # of evidence

Excerpt = Annotated[str, StringConstraints(max_length=1000)]


class ProposalState(StrEnum):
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
        return evidence_rows(self.old, self.new)


def evidence_rows(old: str, new: str) -> list[tuple[str, str, str]]:
    """Title, old and new. Each side names its items as `title: text`, and a title that both have is given once."""
    olds = old.split("\n")
    news = new.split("\n")
    if len(olds) == len(news) <= MAX_EVIDENCE_ROWS:
        rows = list(map(_evidence_row, olds, news))
        if all(title for title, _, _ in rows):
            return rows
    several = any(": " in line for line in (*olds[1:], *news[1:]))  # the first title would seem to be over them all
    return [("", old, new) if several else _evidence_row(old, new)]


def _evidence_row(old: str, new: str) -> tuple[str, str, str]:
    common = commonprefix([old, new]).partition("\n")[0]  # noqa: RUF071 - these are texts, not paths
    *titles, _ = common.split(": ")
    if ": " in old[len(common) :] + new[len(common) :]:  # more fields follow, so the name of the first stays with it
        titles = titles[:1]
    title = ": ".join(titles)
    start = len(f"{title}: ") if title else 0
    return title, old[start:], new[start:]


class Observation(Value):
    """What a source read at one time."""

    text: ShortText
    at: AwareDatetime


class ProposalBasis(Value):
    """What a proposal rests on, and which check saw it."""

    check: int  # the number of a watch's check, or of a task's step
    at: AwareDatetime
    version: int | None = None  # of the watch's mandate
    item: Change | None = None  # none where it rests on the source as a whole
    readings: dict[str, str] | None = None  # of a task: the hash of each source that it relies on

    def is_not_after(self, other: "ProposalBasis") -> bool:
        """Number and time must agree, since a restore sets the numbers back and a clock can be wrong."""
        return self.check <= other.check and self.at <= other.at


class Draft(Value):
    """What the worker asks for. It takes the place of an open proposal with the same subject, unless it `continues`."""

    kind: Literal["draft"] = "draft"
    key: Key
    mandate: Id
    subject: Key
    action: Action | None  # none where it would be longer than MAX_ACTION_LENGTH
    reason: ShortText
    evidence: Evidence
    basis: ProposalBasis | None = None
    only_if_open: bool = False  # the source moved on, but that alone calls for no new card
    continues: bool = False  # the condition has held since the last reading, so only EXACT_EFFECTS need a new card
    replaces: bool = True  # if not, an open card that cannot stay is withdrawn, and none takes its place


class Withdrawal(Value):
    kind: Literal["withdrawal"] = "withdrawal"
    key: Key
    mandate: Id
    subject: Key
    reason: ShortText
    basis: ProposalBasis | None = None


WorkerRequest = Annotated[Draft | Withdrawal, Field(discriminator="kind")]


class GateAnswer(Value):
    outcome: Literal["proposed", "withdrawn", "refused", "remembered", "nothing open", "kept", "overtaken"]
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
    reason: ShortText
    evidence: Evidence
    seen_at: AwareDatetime  # when the evidence was fresh
    author: UserId | None = None  # who edited it, or asked for it with a button
    undoes: Key | None = None

    @property
    def digest(self) -> str:
        return hash_of(self)

    @property
    def masked_destination(self) -> str:
        """Whoever reads the key in an endpoint's address can call it without an approval."""
        return mask_urls_in_text(self.destination) if self.action.destination_may_hold_secret else self.destination

    @property
    def thread_parts(self) -> list[str]:
        """The action in message-sized parts, if it is too long for the card itself."""
        shown = self.action.display_text()
        if (
            len(shown) <= MAX_INLINE_LENGTH
            and len(shown) + context_length(self.reason, self.evidence) <= MAX_CARD_LENGTH
        ):
            return []
        return [shown[start : start + MAX_INLINE_LENGTH] for start in range(0, len(shown), MAX_INLINE_LENGTH)]


def context_length(reason: str, evidence: Evidence) -> int:
    return len(reveal_invisible(reason + evidence.old + evidence.new + (evidence.link or "")))


class EarlierEdit(Value):
    """What somebody changed on a card that a new value has replaced, applied to the new action."""

    by: UserId
    action: Action


class Card(Value):
    proposal: Proposal
    mandate: Mandate
    state: ProposalState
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
    can_propose_again: bool = False
    latest: Observation | None = None  # the newest reading since the one that fired
    rechecking: bool = False  # it is approved, and its source is being read again
    recheck_failure: str = ""
    earlier_edit: EarlierEdit | None = None
    thread_complete: bool = True  # all of `proposal.thread_parts` have been posted
    restored_from: AwareDatetime | None = None  # the time of a backup, after which it may have been done
    earlier_unknown: str | None = None  # an earlier proposal for the same thing, whose outcome is unknown


PressVerb = Literal["approve", "reject", "explain", "edit", "undo", "again", "happened", "not_happened"]


class ButtonPress(Value):
    proposal: Key
    digest: Key
    person: Person
    verb: PressVerb
    text: Annotated[str, StringConstraints(max_length=3000)] = ""


class FreezeRequest(Value):
    """Freeze or thaw."""

    person: Person
    frozen: bool


RecheckOutcome = Literal[
    "same",
    "changed",  # the condition still holds, with another value
    "false",  # the source no longer supports the proposal
    "missing",  # the page or the value is not there, which may be for a while only
    "failed",
]


class RecheckResult(Value):
    proposal: Key
    outcome: RecheckOutcome
    reading: ShortText = ""  # or why there is none
    retry_after: float = Field(0, ge=0)  # seconds for which the source asked to be left alone
    request: WorkerRequest | None = None  # what a check with this reading asks of the gate


class Recheck(Value):
    """Asks the worker to read again what an approved proposal rests on."""

    proposal: Key
    mandate: Mandate
    subject: Key
    basis: ProposalBasis | None  # none for a proposal of the first release
    evidence: Evidence

    def result(self, outcome: RecheckOutcome, reading: str, **more: Any) -> RecheckResult:
        return RecheckResult(proposal=self.proposal, outcome=outcome, reading=shorten(reading, 500), **more)
