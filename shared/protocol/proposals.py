"""The types of a proposal's life: the worker's draft, the gate's record, the card, presses and the recheck."""

from enum import StrEnum
from os.path import commonprefix
from typing import Annotated, Any, Literal

from pydantic import AwareDatetime, Field, StringConstraints

from shared.actions import Action
from shared.protocol.mandates import Mandate, Person
from shared.reading.changes import Change
from shared.text import reveal_invisible, shorten
from shared.values import ArgumentName, Id, Key, ShortText, UserId, Value, hash_of
from shared.watches import Spec, WebUrl
from shared.where import Where

MAX_INLINE_LENGTH = 3000  # the most of an action that one message shows, and Slack's limit for text in a form
MAX_CARD_LENGTH = 9000  # the action, reason and evidence together
EXACT_VALUE_EFFECTS = ("payment", "signature", "deletion")  # effects that need exactly the value on their card
# The subject of a proposal about a watch's condition, rather than one item. The value is stored, so it must not change.
WHOLE_SOURCE_SUBJECT = "state"
MAX_EVIDENCE_ROWS = 10
MAX_EDIT_FIELDS = 50
# The cause of a proposal that is queued by the daily cap. Stored rows are compared with it, so it must not change.
CAP_REACHED = "Its approvers have had their cards for the day."

Excerpt = Annotated[str, StringConstraints(max_length=1000)]


class ProposalState(StrEnum):
    QUEUED = "queued"  # not shown yet: its approvers are at their daily cap, or an earlier card is open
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


OPEN_STATES = (ProposalState.QUEUED, ProposalState.PENDING, ProposalState.GRANTED)  # can still be stopped


class Evidence(Value):
    old: Excerpt = ""
    new: Excerpt = ""
    link: WebUrl | None = None

    def rows(self) -> list[tuple[str, str, str]]:
        return evidence_rows(self.old, self.new)


def evidence_rows(old: str, new: str) -> list[tuple[str, str, str]]:
    """Split evidence into (title, old, new) rows.

    Each side lists its items as `title: text`. A title that both sides share is shown once.
    """
    old_lines = old.split("\n")
    new_lines = new.split("\n")
    if len(old_lines) == len(new_lines) <= MAX_EVIDENCE_ROWS:
        rows = list(map(_evidence_row, old_lines, new_lines))
        if all(title for title, _, _ in rows):
            return rows
    # With several titled items, the first title would look like a heading for all of them.
    several = any(": " in line for line in (*old_lines[1:], *new_lines[1:]))
    return [("", old, new) if several else _evidence_row(old, new)]


def _evidence_row(old: str, new: str) -> tuple[str, str, str]:
    common = commonprefix([old, new]).partition("\n")[0]  # noqa: RUF071 - these are texts, not paths
    *titles, _ = common.split(": ")
    # More fields follow, so keep the first field's name with its value.
    if ": " in old[len(common) :] + new[len(common) :]:
        titles = titles[:1]
    title = ": ".join(titles)
    start = len(f"{title}: ") if title else 0
    return title, old[start:], new[start:]


class Observation(Value):
    """A reading of a source at one time."""

    text: ShortText
    at: AwareDatetime


class ProposalBasis(Value):
    """The reading that a proposal depends on, and the check that made it."""

    check: int  # the number of a watch's check, or of a task's step
    at: AwareDatetime
    version: int | None = None  # of the watch's mandate
    item: Change | None = None  # None if it depends on the source as a whole
    readings: dict[str, str] | None = None  # for a task: the hash of each source that it depends on

    def is_not_after(self, other: "ProposalBasis") -> bool:
        """Compare both check number and time, since a restore resets the numbers and a clock can be wrong."""
        return self.check <= other.check and self.at <= other.at


class Draft(Value):
    """The worker's request for a proposal. It replaces an open proposal on the same subject, unless it `continues`."""

    kind: Literal["draft"] = "draft"
    key: Key
    mandate: Id
    subject: Key
    action: Action | None  # None if it would be longer than MAX_ACTION_LENGTH
    reason: ShortText
    evidence: Evidence
    basis: ProposalBasis | None = None
    only_if_open: bool = False  # never create a first card; only update or replace an open one
    continues: bool = False  # the condition still holds, so only EXACT_VALUE_EFFECTS need a new card
    replaces: bool = True  # if False, an outdated card is withdrawn without a replacement


class Recovery(Value):
    """The condition that a card was made for has stopped holding, or its item has gone."""

    reading: ShortText
    since: AwareDatetime | None = None  # when the condition began to hold; None for an item


class Withdrawal(Value):
    """The worker's request to withdraw the open proposals on a subject."""

    kind: Literal["withdrawal"] = "withdrawal"
    key: Key
    mandate: Id
    subject: Key
    reason: ShortText
    basis: ProposalBasis | None = None
    recovery: Recovery | None = None  # to tell in the thread of the subject's last card


WorkerRequest = Annotated[Draft | Withdrawal, Field(discriminator="kind")]


class GateAnswer(Value):
    """The gate's response to a draft or withdrawal.

    "remembered" means that the same action was rejected before, "kept" that no card had to be replaced, and "overtaken"
    that a later reading or an edit of the watch came first.
    """

    outcome: Literal["proposed", "withdrawn", "refused", "remembered", "nothing open", "kept", "overtaken"]
    proposal: str | None = None
    cause: str = ""


class Proposal(Value):
    """The gate's immutable record of a proposed action. People approve its hash, `digest`."""

    id: Key
    mandate: Id
    mandate_version: int
    action: Action
    destination: str
    effect: str
    reason: ShortText
    evidence: Evidence
    seen_at: AwareDatetime  # when the evidence was read
    author: UserId | None = None  # who edited it, or asked for it with a button
    undoes: Key | None = None

    @property
    def digest(self) -> str:
        return hash_of(self)

    @property
    def masked_destination(self) -> str:
        return self.action.mask_destination(self.destination)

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
    """A person's edit of a card that has since been replaced, applied to the new card's action."""

    by: UserId
    action: Action


class EditField(Value):
    """One argument of a tool, as the edit form shows it."""

    name: ArgumentName
    value: str
    required: bool
    hint: str = ""
    choices: list[str] = []


FollowOutcome = Literal["worked", "did not work", "timed out", "impossible"]


class FollowStatus(Value):
    """The progress of a tool's `follow`."""

    read: Spec | None = None  # the read tool with its arguments; None if they could not be filled in
    done: Where
    failed: Where | None
    until: AwareDatetime
    outcome: FollowOutcome | None = None
    reading: ShortText = ""


class Card(Value):
    """Everything that the bot needs to render a proposal in Slack."""

    proposal: Proposal
    mandate: Mandate
    state: ProposalState
    cause: str
    by: str | None  # the person who brought it to this state
    changed_at: AwareDatetime
    expires_at: AwareDatetime | None
    approved_by: list[str]
    standing: bool  # it was granted under a standing permission
    needed: int  # how many more approvals it needs
    may_approve: list[str]
    frozen: bool
    followed: bool  # it has been undone or proposed again, or that is under way
    can_undo: bool
    can_propose_again: bool = False
    latest: Observation | None = None  # the newest reading since the one that triggered it
    rechecking: bool = False  # it is approved, and its source is being read again
    recheck_failure: str = ""
    earlier_edit: EarlierEdit | None = None
    thread_complete: bool = True  # all of `proposal.thread_parts` have been posted
    restored_from: AwareDatetime | None = None  # the time of a restored backup; it may have been done since
    earlier_unknown: str | None = None  # an earlier proposal for the same thing, whose outcome is unknown
    edit_fields: list[EditField] = []  # for a tool: the arguments that can be edited
    earlier_edit_fields: list[EditField] = []  # the same, with the values of `earlier_edit`
    excerpt: str = ""  # the start of a tool's answer
    follow: FollowStatus | None = None


PressVerb = Literal["approve", "reject", "explain", "edit", "undo", "again", "happened", "not_happened"]


class ButtonPress(Value):
    proposal: Key
    digest: Key  # the hash of the proposal that the card showed
    person: Person
    verb: PressVerb
    text: Annotated[str, StringConstraints(max_length=3000)] = ""
    # For an edit of a tool's call: what the form's fields hold.
    arguments: dict[ArgumentName, Annotated[str, StringConstraints(max_length=3000)]] = Field(
        {}, max_length=MAX_EDIT_FIELDS
    )


class FreezeRequest(Value):
    """Freeze or thaw."""

    person: Person
    frozen: bool


RecheckOutcome = Literal[
    "same",
    "changed",  # the condition still holds, with another value
    "false",  # the source no longer supports the proposal
    "missing",  # the page or the value is missing, perhaps only temporarily
    "failed",
    # Only for a `follow`, which is "same" until it ends.
    "worked",
    "did not work",
]


class RecheckResult(Value):
    proposal: Key
    outcome: RecheckOutcome
    reading: ShortText = ""  # what was read, or why nothing could be
    retry_after: float = Field(0, ge=0)  # seconds that the source asked us to wait
    request: WorkerRequest | None = None  # the draft or withdrawal that this reading leads to


class Recheck(Value):
    """A request for the worker to read the source of an approved proposal again, or to `follow` a finished one."""

    proposal: Key
    mandate: Mandate
    subject: Key
    basis: ProposalBasis | None  # None for a proposal that was stored by the first release
    evidence: Evidence
    follow: FollowStatus | None = None

    def result(self, outcome: RecheckOutcome, reading: str, **fields: Any) -> RecheckResult:
        return RecheckResult(proposal=self.proposal, outcome=outcome, reading=shorten(reading, 500), **fields)
