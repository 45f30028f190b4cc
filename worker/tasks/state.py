"""Where a task stands between two steps, and the checkpoints that are taken of it. No I/O.

A source as a task has read it. No I/O.

The moves that a task's state may make, and the ways in which a step ends early.
"""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal, Self

from pydantic import BaseModel

from shared.actions import Action
from shared.protocol.proposals import ProposalState
from shared.reading.changes import Change
from shared.reading.relative_times import mask_relative_times
from shared.tables.tasks import Task, TaskReading
from shared.tasks import PlanStep, TaskState
from shared.text import replace_surrogates, shorten, split_text
from shared.values import Value, hash_of
from worker.llm.citations import find_links

_INTERRUPTED_STATES = {TaskState.WAITING, TaskState.BLOCKED, TaskState.FAILED}

_TRANSITIONS = {
    TaskState.PLANNED: {TaskState.EXECUTING, *_INTERRUPTED_STATES},
    TaskState.EXECUTING: {TaskState.VERIFYING, TaskState.AWAITING_APPROVAL, *_INTERRUPTED_STATES},
    TaskState.VERIFYING: {TaskState.COMPLETED, TaskState.EXECUTING, TaskState.AWAITING_APPROVAL, *_INTERRUPTED_STATES},
    TaskState.AWAITING_APPROVAL: {TaskState.EXECUTING, TaskState.VERIFYING, *_INTERRUPTED_STATES},
    TaskState.WAITING: {TaskState.EXECUTING, TaskState.VERIFYING, TaskState.AWAITING_APPROVAL, *_INTERRUPTED_STATES},
    TaskState.BLOCKED: {TaskState.EXECUTING, TaskState.FAILED},
}


def transition(task: Task, state: TaskState) -> None:
    if state is not task.state and state not in _TRANSITIONS.get(task.state, ()):
        raise RuntimeError(f"a task cannot go from {task.state} to {state}")
    task.state = state


@dataclass(eq=False)
class StepError(Exception):
    """The step came to nothing, and the model is told why. Those with the same `key` count as the same error."""

    cause: str
    key: str = ""
    retryable: bool = False  # another run might not meet it
    delay: float = 0  # seconds before the next step


class OutOfScope(StepError):
    """Of the contract."""


@dataclass(eq=False)
class TaskBlocked(Exception):
    cause: str
    spent_budget: str | None = None
    retryable: bool = False


_PAGE_LENGTH = 6000
_MAX_SNAPSHOT_LENGTH = 300_000  # characters that are kept; a change beyond them is still noticed


class Snapshot(Value):
    source: str
    text: str
    marks: dict[str, str]  # a digest for each item, or one for the whole
    items: dict[str, Change] = {}  # those that can be acted on
    address: str = ""  # after redirects
    offer: str = ""
    missing: bool = False

    @classmethod
    def from_text(cls, source: str, text: str, **fields: object) -> Self:
        text = replace_surrogates(text)
        return cls.model_validate(
            {"source": source, "text": shorten(text, _MAX_SNAPSHOT_LENGTH), "marks": {"": hash_text(text)}} | fields
        )

    @property
    def content_hash(self) -> str:
        return hash_of(self.marks)[:32]

    def to_row(self, task: int, now: datetime) -> TaskReading:
        links = [] if self.missing else sorted(find_links(f"{self.source} {self.address} {self.text}"))
        return TaskReading(task_id=task, source=self.source, at=now, content=self.model_dump_json(), links=links)


def hash_text(text: str) -> str:
    """“5 minutes ago” becoming “6 minutes ago” is no change."""
    return hash_of([mask_relative_times(line) for line in text.splitlines()])[:16]


def split_pages(text: str) -> list[str]:
    return split_text(text, _PAGE_LENGTH)


BRIEF_SOURCE = "brief"  # the source under which a card's text is kept
WITHDRAWABLE_STATES = (
    "sent",
    ProposalState.QUEUED,
    ProposalState.PENDING,
    ProposalState.GRANTED,
)  # it can still be withdrawn


class Proof(BaseModel):
    """What a step rests on. Code collects it, so the model can neither add to it nor leave anything out."""

    sources: list[str] = []
    artifacts: list[str] = []
    effects: list[str] = []

    def merge(self, other: "Proof") -> None:
        for mine, theirs in zip(dict(self).values(), dict(other).values(), strict=True):
            mine.extend(one for one in dict.fromkeys(theirs) if one not in mine)


class Phase(BaseModel):
    """A step of the plan."""

    id: int
    title: str
    state: Literal["todo", "verified", "invalidated"] = "todo"
    proof: Proof = Proof()
    reached: bool = False  # it has been verified before, so verifying it again is no progress


class SourceState(BaseModel):
    digest: str
    missing: bool = False
    pages: list[int] = []  # those that the model has been shown
    unread: bool = False  # it has changed since then


class Artifact(BaseModel):
    version: int
    hash: str
    outdated: bool = False
    verified: int = 0  # the latest version that was


class Effect(BaseModel):
    """One proposal, and what the gate last said of it."""

    key: str
    subject: str
    proposed: Action
    action: Action  # as people may have edited it
    source: str = ""  # where its item was read
    item: str = ""
    state: ProposalState | Literal["sent", "refused"] = "sent"
    cause: str = ""
    since: datetime
    withdrawn: bool = False  # we have asked for that
    set_aside: bool = False  # its outcome is unknown, and a person has said to go on
    reach: list[str] = []  # the sources that it may have changed, until they have been read again
    read_back: bool | None = None  # none where its target cannot be read


class Wait(BaseModel):
    since: datetime
    until: datetime | None = None
    source: str = ""
    question: str = ""


class CompletionClaim(BaseModel):
    phase: int | None  # none for the whole
    summary: str = ""


class ShownPage(Value):
    source: str
    page: int
    pages: int
    text: str
    actions: str = ""  # what may be proposed on its items


class WorkState(BaseModel):
    turns: int = 0
    state: TaskState = TaskState.PLANNED  # as the worker left it
    contract: str = ""  # its digest
    version: int = 0  # of the mandate
    brief: str = ""
    plan: list[Phase] = []
    last_id: int = 0
    last_verified: int = 0
    discarded: list[str] = []
    in_hand: Proof = Proof()  # since the last step that was verified
    sources: dict[str, SourceState] = {}
    artifacts: dict[str, Artifact] = {}
    effects: list[Effect] = []
    told: list[str] = []  # by people
    notes: str = ""
    shown: list[ShownPage] = []
    wait: Wait | None = None
    claim: CompletionClaim | None = None
    resumed: bool = False  # and what it relies on has not been read again since
    unchecked: list[str] = []
    checked_at: datetime | None = None
    repeats: dict[str, int] = {}  # since it last made progress
    summary: str = ""
    retryable: bool = False

    @classmethod
    def from_task(cls, task: Task) -> Self:
        return cls.model_validate_json(task.work) if task.work else cls()

    @property
    def relied_on_sources(self) -> list[str]:
        proofs = [*(phase.proof for phase in self.plan if phase.state == "verified"), self.in_hand]
        return list(dict.fromkeys(source for proof in proofs for source in proof.sources))

    @property
    def source_hashes(self) -> dict[str, str]:
        """The hash of each source that the work relies on, as it was last read."""
        return {source: self.sources[source].digest for source in self.relied_on_sources if source in self.sources}

    @property
    def plan_steps(self) -> list[PlanStep]:
        first = next((phase for phase in self.plan if phase.state != "verified"), None)
        return [
            PlanStep(id=one.id, title=one.title, state="doing" if one is first and one.state == "todo" else one.state)
            for one in self.plan
        ]

    def to_checkpoint(self) -> "Checkpoint":
        return Checkpoint(
            contract=self.contract,
            mandate_version=self.version,
            plan=self.plan_steps,
            artifacts={name: artifact.model_copy() for name, artifact in self.artifacts.items()},
            discarded=self.discarded,
            pending=[effect.key for effect in self.effects if effect.state in WITHDRAWABLE_STATES],
        )


class Checkpoint(Value):
    contract: str
    mandate_version: int
    plan: list[PlanStep]
    artifacts: dict[str, Artifact]
    discarded: list[str]
    pending: list[str]
