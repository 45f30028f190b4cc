"""The state that a task keeps between steps, its allowed transitions, and the errors that end a step. No I/O.

The models are stored as JSON, so their field names must not change.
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

_PAGE_LENGTH = 6000
_MAX_SNAPSHOT_LENGTH = 300_000  # the characters that are stored; a change beyond them is still noticed
BRIEF_SOURCE = "brief"  # the source name under which a Notion row's text is stored
WITHDRAWABLE_STATES = ("sent", ProposalState.QUEUED, ProposalState.PENDING, ProposalState.GRANTED)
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
    """A step failed, and the model is told why. Errors with the same `key` count as repeats."""

    cause: str
    key: str = ""
    retryable: bool = False  # another run of the task might succeed
    delay: float = 0  # seconds before the next step


class OutOfScope(StepError):
    """The model asked for something that the contract does not allow."""


@dataclass(eq=False)
class TaskBlocked(Exception):
    """The task cannot continue until a person steps in."""

    cause: str
    spent_budget: str | None = None
    retryable: bool = False


class Snapshot(Value):
    """A source as the task read it."""

    source: str
    text: str
    marks: dict[str, str]  # a hash for each item, or one for the whole text
    items: dict[str, Change] = {}  # the items that can be acted on
    address: str = ""  # the URL after redirects
    offer: str = ""  # tells the model which actions it may propose on the items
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
    """Hash text, ignoring relative times: “5 minutes ago” becoming “6 minutes ago” is not a change."""
    return hash_of([mask_relative_times(line) for line in text.splitlines()])[:16]


def split_pages(text: str) -> list[str]:
    return split_text(text, _PAGE_LENGTH)


class Proof(BaseModel):
    """The evidence for a plan step. Code collects it, so the model can neither add to it nor leave anything out."""

    sources: list[str] = []
    artifacts: list[str] = []
    effects: list[str] = []

    def merge(self, other: "Proof") -> None:
        for entries, new_entries in zip(dict(self).values(), dict(other).values(), strict=True):
            entries.extend(entry for entry in dict.fromkeys(new_entries) if entry not in entries)


class Phase(BaseModel):
    """A step of the plan."""

    id: int
    title: str
    state: Literal["todo", "verified", "invalidated"] = "todo"
    proof: Proof = Proof()
    reached: bool = False  # it was verified before, so verifying it again does not count as progress


class SourceState(BaseModel):
    digest: str  # the content hash of the latest snapshot
    missing: bool = False
    pages: list[int] = []  # the page numbers that the model has been shown
    unread: bool = False  # the source has changed since the model read it


class Artifact(BaseModel):
    version: int
    hash: str
    outdated: bool = False
    verified: int = 0  # the latest verified version


class TaskProposal(BaseModel):
    """One proposal of the task, and its latest state at the gate."""

    key: str
    subject: str
    proposed: Action
    action: Action  # the action after any edits by people
    source: str = ""  # the source in which its item was read
    item: str = ""
    state: ProposalState | Literal["sent", "refused"] = "sent"
    cause: str = ""
    since: datetime
    withdrawn: bool = False  # a withdrawal has been requested
    set_aside: bool = False  # its outcome is unknown, and a person has said to go on
    reach: list[str] = []  # the sources that it may have changed, until they have been read again
    read_back: bool | None = None  # whether the source shows the effect; None if that cannot be checked


class Wait(BaseModel):
    since: datetime
    until: datetime | None = None
    source: str = ""
    question: str = ""


class CompletionClaim(BaseModel):
    phase: int | None  # the id of the plan step; None for the whole task
    summary: str = ""


class ShownPage(Value):
    source: str
    page: int
    pages: int
    text: str
    actions: str = ""  # what may be proposed on its items


class WorkState(BaseModel):
    """Everything that the engine remembers about a task between steps, stored in `Task.work`."""

    turns: int = 0  # the number of committed steps
    state: TaskState = TaskState.PLANNED  # the state in which the worker left the task
    contract: str = ""  # the contract's hash
    version: int = 0  # the mandate's version
    brief: str = ""
    plan: list[Phase] = []
    last_id: int = 0  # the highest id given to a plan step
    last_verified: int = 0  # the id of the plan step that was verified last
    discarded: list[str] = []
    in_hand: Proof = Proof()  # the evidence gathered since the last verified step
    sources: dict[str, SourceState] = {}
    artifacts: dict[str, Artifact] = {}
    effects: list[TaskProposal] = []
    told: list[str] = []  # people's answers and advice
    notes: str = ""
    shown: list[ShownPage] = []
    wait: Wait | None = None
    claim: CompletionClaim | None = None
    resumed: bool = False  # the task was interrupted, and its sources have not been reread since
    unchecked: list[str] = []  # the sources that are still to be reread
    checked_at: datetime | None = None
    repeats: dict[str, int] = {}  # how often each step or error has occurred since the last progress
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
        current = next((phase for phase in self.plan if phase.state != "verified"), None)
        return [
            PlanStep(
                id=phase.id,
                title=phase.title,
                state="doing" if phase is current and phase.state == "todo" else phase.state,
            )
            for phase in self.plan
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
