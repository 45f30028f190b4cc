"""What the bot asks of a worker, since only a worker can reach the model.

The errand in which the model drafts a task's contract.
"""

from typing import Annotated, Literal

from pydantic import AwareDatetime, Field
from sqlmodel import select

from shared.database import Database
from shared.jobs.check_requests import HEARTBEAT_TIMEOUT
from shared.reading.changes import Change
from shared.tables.queues import Heartbeat
from shared.values import Value, utcnow
from shared.watches import Spec


class ContractRequest(Value):
    kind: Literal["contracting"] = "contracting"
    user: str
    text: str
    today: str
    connections: list[str]  # those that are open to the user, each in a line


class ContractText(Value):
    """A contract in the notation of its form, as the model or a person wrote it. Nothing in it has been checked."""

    goal: str = ""
    non_goals: list[str] = []
    reads: list[str] = []
    actions: list[str] = []
    criteria: list[str] = []
    budgets: list[str] = []


LLM_JOB_TIMEOUT = 600  # seconds
MAX_SUMMARY_POINTS = 3
NO_MODEL_HINT = "The operator can set ANTHROPIC_API_KEY, or name a server under `[models]` in watchgate.toml."


class TrialRequest(Value):
    kind: Literal["trial"] = "trial"
    user: str
    watch: int
    spec: Spec
    since: AwareDatetime | None = None  # earlier changes are of another source, or another channel's


class TrialDifference(Value):
    change: Change
    at: AwareDatetime | None  # none for an item that was there from the start
    tell: bool
    reason: str = ""


class TrialResult(Value):
    tried: int = 0
    from_history: bool = True  # or else from the items that the source has now
    would_tell: int = 0
    differences: list[TrialDifference] = []
    unjudged: int = 0
    cause: str = ""
    check_cost: int | None = None  # of one check that finds something, in millionths of a dollar
    checks_a_month: float | None = None  # that find something for the model


class TranslationRequest(Value):
    kind: Literal["translation"] = "translation"
    user: str
    text: str
    today: str


class TranslationResult(Value):
    text: str = ""


class SummaryItem(Value):
    id: str
    watch: str
    urgent: bool = False
    title: str = ""
    old: str = ""
    new: str = ""


class SummaryPoint(Value):
    text: str = Field(min_length=1, max_length=1000)
    items: list[str] = Field(min_length=1, max_length=200)  # the ids of those that it rests on


class SummaryResult(Value):
    points: list[SummaryPoint]


class SummaryRequest(Value):
    kind: Literal["summarising"] = "summarising"
    user: str
    items: list[SummaryItem]
    more: int = 0

    def has_cited_items(self, point: SummaryPoint) -> bool:
        return set(point.items) <= {item.id for item in self.items}


LlmJobRequest = Annotated[
    ContractRequest | SummaryRequest | TrialRequest | TranslationRequest, Field(discriminator="kind")
]


def has_model(db: Database) -> bool | None:
    """Only a worker knows, since only it has the key. None while no worker is running."""
    with db.read() as session:
        models = session.exec(select(Heartbeat.model).where(Heartbeat.at > utcnow() - HEARTBEAT_TIMEOUT)).all()
    return any(models) if models else None
