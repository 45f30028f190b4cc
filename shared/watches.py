"""A watch as its owner asked for it.

A task's contract: what it is for, what it may read and propose, when it is done, and what it may use up.
"""

import re
from decimal import Decimal
from typing import Annotated, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, AwareDatetime, Field, StringConstraints, model_validator

from shared.schedules import IntervalSchedule, Schedule, format_duration
from shared.text.url_secrets import mask_secrets_of, mask_url, mask_urls_in_text
from shared.values import Name, Value

Phrase = Annotated[str, StringConstraints(min_length=1, max_length=500)]


class AllowedAction(Value):
    """One kind of action that may be proposed, and where."""

    action: Literal["call", "post", "email", "reply", "comment", "update", "run"]
    connection: Name
    target: Phrase | None = None  # a channel, address, folder, repository or board
    external: bool = False


class AllowedSource(Value):
    """Every page of one web host, or one repository, mail folder or Notion board."""

    source: Annotated[
        str, StringConstraints(min_length=1, max_length=2000)
    ]  # as a watch names it; a host as its root URL
    using: Name | None = None


class Criterion(Value):
    """One of the checks that define done. All but `review` are decided by code."""

    kind: Literal[
        "artifact",  # `subject` is its name, and it has all of `words`
        "read",  # `subject` is a source, or the start of one, that was really read
        "effect",  # `subject` is an action's verb, and one such action is done
        "review",  # `subject` is a statement, for a separate review of the evidence
    ]
    subject: Phrase
    words: tuple[Phrase, ...] = Field((), max_length=10)


class TaskBudgets(Value):
    """A task's budgets."""

    dollars: float = Field(3, gt=0, le=1000)
    hours: float = Field(72, gt=0, le=24 * 90)
    steps: int = Field(60, ge=1, le=2000)
    reads: int = Field(40, ge=0, le=2000)
    writes: int = Field(3, ge=0, le=200)  # proposals
    questions: int = Field(3, ge=0, le=50)


class Contract(Value):
    goal: Annotated[str, StringConstraints(min_length=1, max_length=2000)]
    non_goals: tuple[Phrase, ...] = Field((), max_length=10)
    reads: tuple[AllowedSource, ...] = Field((), max_length=20)
    actions: tuple[AllowedAction, ...] = Field((), max_length=10)
    criteria: tuple[Criterion, ...] = Field(min_length=1, max_length=12)
    budgets: TaskBudgets = TaskBudgets()


TASK_SOURCE = "task:"
NUMERIC_TESTS = ("below", "above", "drops")
TEXT_TESTS = ("contains", "gone", "is", "not")
MODEL_WRITTEN_ACTIONS = ("reply", "comment", "update")  # actions whose words a model has to write


def _validate_zone(zone: str) -> str:
    try:
        ZoneInfo(zone)
    except (KeyError, ValueError, OSError):
        raise ValueError("is not a time zone") from None
    return zone


def _validate_source(source: str) -> str:
    if source.startswith("http") and re.search(r"[\s<>|]", source):
        raise ValueError("is not an address")
    return source


TimeZoneName = Annotated[str, StringConstraints(max_length=60), AfterValidator(_validate_zone)]
WebUrl = Annotated[str, StringConstraints(pattern=r"^https?://[^\s<>|\x00-\x1f]+$", max_length=2000)]
SourceAddress = Annotated[
    str,
    # A web address, `scheme:NAME` for an integration, or a task. The gate checks that the scheme is known.
    StringConstraints(pattern=r"^(https?://[^\x00-\x1f]|[a-z]+:[^\x00-\x1f/])[^\x00-\x1f]*$|^task:$", max_length=2000),
    AfterValidator(_validate_source),
]
Mention = Annotated[str, StringConstraints(pattern=r"^([UWS][A-Z0-9_]{1,30}|here|channel)$")]  # a person or a group


class Condition(Value):
    test: Literal["below", "above", "drops", "contains", "gone", "is", "not", "exists", "down", "moves", "overdue"]
    number: Decimal | None = Field(None, max_digits=30)
    currency: Annotated[str, StringConstraints(max_length=8)] | None = None
    words: tuple[Phrase, ...] = Field((), max_length=20)  # any one of them will do
    unless: tuple[Phrase, ...] = Field((), max_length=20)  # for `contains`: none of these may be there
    origin: Phrase | None = None  # for `moves`: from where; `words` say to where
    lasting: int = Field(0, ge=0, le=30 * 86_400)  # seconds for which it must hold before it fires

    @model_validator(mode="after")
    def _require_operand(self) -> Self:
        if (self.test in ("below", "above") and self.number is None) or (self.test in TEXT_TESTS and not self.words):
            raise ValueError(f"“{self.test}” needs something to compare with")
        return self

    @property
    def is_numeric(self) -> bool:
        return self.test in NUMERIC_TESTS

    def __str__(self) -> str:
        parts = ["when", self.test, " or ".join(f"“{word}”" for word in self.words)]
        if self.test == "moves":
            parts[2:] = [f"from “{self.origin}”" if self.origin else "", "to" * bool(self.words), parts[2]]
        if self.number is not None:
            parts += ["below" * (self.test == "drops"), f"{self.number:f}", self.currency or ""]
        if self.unless:
            parts += ["but not", " or ".join(f"“{word}”" for word in self.unless)]
        if self.lasting:
            parts += ["for at least", format_duration(self.lasting)]
        return " ".join(filter(None, parts))


class Spec(Value):
    source: SourceAddress
    select: Phrase | None = None
    ignore: tuple[Phrase, ...] = Field((), max_length=50)
    links: bool = False
    edits: bool = False
    new_only: bool = False
    by: Phrase | None = None
    browser: bool = False
    using: Name | None = None  # a service is always read through a connection
    listing: Literal["issues", "pulls", "releases", "prereleases"] | None = None
    labels: tuple[Phrase, ...] = Field((), max_length=20)  # in each of these filters, any one will do
    senders: tuple[Phrase, ...] = Field((), max_length=20)
    subjects: tuple[Phrase, ...] = Field((), max_length=20)
    condition: Condition | None = None
    rule: Phrase | None = None
    schedule: Schedule = IntervalSchedule(seconds=3600)
    zone: TimeZoneName = "UTC"
    once: bool = False
    until: AwareDatetime | None = None
    until_closed: bool = False
    digest: bool = False
    ping: tuple[Mention, ...] = Field((), max_length=10)
    name: Annotated[str, StringConstraints(min_length=1, max_length=80)] | None = None
    then: AllowedAction | None = None
    contract: Contract | None = None  # of a task, whose source is TASK; or for each task of a watch with `then run`

    @property
    def allowed_actions(self) -> tuple[AllowedAction, ...]:
        """All that it may propose."""
        return (*filter(None, [self.then]), *(self.contract.actions if self.contract else ()))

    @property
    def is_notion_queue(self) -> bool:
        """Whether it is a board's queue."""
        return self.then is not None and self.then.action == "run"

    @property
    def noun(self) -> str:
        return "task" if self.source == TASK_SOURCE else "watch"

    @property
    def title(self) -> str:
        if self.contract and self.source == TASK_SOURCE:
            return mask_urls_in_text(self.name or self.contract.goal)
        return self.masked_name or " ".join(
            filter(None, (self.masked_source.split("://", 1)[-1].rstrip("/"), self.listing))
        )

    @property
    def masked_name(self) -> str | None:
        """An imported name is often the address itself, and stays when an edit replaces the address."""
        return self.name and mask_urls_in_text(mask_secrets_of(self.name, self.source))

    @property
    def masked_source(self) -> str:
        """The source without the secrets in its address. `source` is only for fetching, exports and backups."""
        return mask_url(self.source)

    @property
    def link(self) -> str | None:
        return self.masked_source if self.source.startswith("http") else None

    @property
    def needs_model(self) -> bool:
        return bool(self.rule or self.is_notion_queue or (self.then and self.then.action in MODEL_WRITTEN_ACTIONS))

    @property
    def test(self) -> str | None:
        return self.condition.test if self.condition else None

    @property
    def read_key(self) -> tuple[object, ...]:
        """All that decides what is read and stored. Under another lens, the stored items cannot be compared."""
        sort = "number" if self.is_numeric else self.test if self.test in ("exists", "down") else "text"
        ways = self.links, self.edits, self.new_only, self.by, self.browser
        return self.source, self.using, self.listing, self.select, *ways, sort

    @property
    def is_numeric(self) -> bool:
        """Whether it is about one number, and not about the text around it."""
        return self.condition is not None and self.condition.is_numeric


def reads_same_part(first: Spec, second: Spec) -> bool:
    """Whether both read the same part of one source. Other parts may be meant for other readers."""
    return all(getattr(first, name) == getattr(second, name) for name in ("source", "using", "listing", "select"))


def host_of(url: str) -> str:
    """With its port, if it names one."""
    return url.partition("://")[2].partition("/")[0].partition("?")[0].partition("#")[0].lower()


def is_same_host(allowed: str, asked: str) -> bool:
    """With or without www, and https where http is allowed, but not the other way round."""
    from yarl import URL  # only tasks need it

    one = URL(allowed)
    other = URL(asked)
    hosts = {(url.raw_host or "").removeprefix("www.") for url in (one, other)}
    ports = one.port == other.port or (one.is_default_port() and other.is_default_port())
    return len(hosts) == 1 and ports and other.scheme in (one.scheme, "https") and not (other.user or other.password)
