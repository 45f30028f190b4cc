"""The requests and results of LLM jobs. The bot queues them for a worker, since only workers can reach the model."""

from typing import Annotated, Literal

from pydantic import AwareDatetime, Field
from sqlmodel import select

from shared.database import Database
from shared.jobs.check_requests import HEARTBEAT_TIMEOUT
from shared.reading.changes import Change
from shared.tables.queues import Heartbeat
from shared.values import Value, utcnow
from shared.watches import Spec

LLM_JOB_TIMEOUT = 600  # seconds
MAX_SUMMARY_POINTS = 3
NO_MODEL_HINT = "The operator can set ANTHROPIC_API_KEY, or name a server under `[models]` in watchgate.toml."


class ContractRequest(Value):
    """Asks the model to draft a task's contract from the user's text."""

    kind: Literal["contracting"] = "contracting"
    user: str
    text: str
    today: str
    connections: list[str]  # one line for each connection that the user may use


class ContractText(Value):
    """A contract in the notation of its form, as the model or a person wrote it. Nothing in it has been checked."""

    goal: str = ""
    non_goals: list[str] = []
    reads: list[str] = []
    actions: list[str] = []
    criteria: list[str] = []
    budgets: list[str] = []


class TrialRequest(Value):
    """Asks what `spec` would have reported on a watch's stored history, for `/watch try`."""

    kind: Literal["trial"] = "trial"
    user: str
    watch: int
    spec: Spec
    since: AwareDatetime | None = None  # earlier changes came from another source, or belong to another channel


class TrialDifference(Value):
    """A change on which the trial's result differs from what actually happened."""

    change: Change
    at: AwareDatetime | None  # None for an item that was there from the start
    tell: bool  # whether the trial would alert
    reason: str = ""


class TrialResult(Value):
    tried: int = 0
    from_history: bool = True  # False if the source's current items were used instead
    would_tell: int = 0
    differences: list[TrialDifference] = []
    unjudged: int = 0
    cause: str = ""
    check_cost: int | None = None  # micro-dollars for one check that finds something
    checks_a_month: float | None = None  # counting only checks that find something for the model


class TranslationRequest(Value):
    """Asks the model to translate a free-form request into the grammar."""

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
    items: list[str] = Field(min_length=1, max_length=200)  # the ids of the items that it summarises


class SummaryResult(Value):
    points: list[SummaryPoint]


class SummaryRequest(Value):
    """Asks the model for the opening points of a digest."""

    kind: Literal["summarising"] = "summarising"
    user: str
    items: list[SummaryItem]
    more: int = 0  # the number of items that were left out

    def has_cited_items(self, point: SummaryPoint) -> bool:
        return set(point.items) <= {item.id for item in self.items}


LlmJobRequest = Annotated[
    ContractRequest | SummaryRequest | TrialRequest | TranslationRequest, Field(discriminator="kind")
]


def has_model(db: Database) -> bool | None:
    """Return whether a running worker has a model configured, or None if no worker is running."""
    with db.read() as session:
        models = session.exec(select(Heartbeat.model).where(Heartbeat.at > utcnow() - HEARTBEAT_TIMEOUT)).all()
    return any(models) if models else None
