"""A watch as its owner asked for it."""

import re
from decimal import Decimal
from typing import Annotated, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, AwareDatetime, Field, StringConstraints, model_validator

from shared.addresses import hide_in_addresses, hide_secrets, without_secrets
from shared.contracts import Contract, Phrase, Then
from shared.schedules import Every, Schedule, duration
from shared.values import Name, Value

TASK = "task:"
NUMERIC = ("below", "above", "drops")
VERBAL = ("contains", "gone", "is", "not")
BY_MODEL = ("reply", "comment", "update")  # actions whose words a model has to write


def _known_zone(zone: str) -> str:
    try:
        ZoneInfo(zone)
    except (KeyError, ValueError, OSError):
        raise ValueError("is not a time zone") from None
    return zone


def _plain_source(source: str) -> str:
    if not source.startswith("mail:") and re.search(r"[\s<>|]", source):
        raise ValueError("is not an address")
    return source


Zone = Annotated[str, StringConstraints(max_length=60), AfterValidator(_known_zone)]
WebUrl = Annotated[str, StringConstraints(pattern=r"^https?://[^\s<>|\x00-\x1f]+$", max_length=2000)]
Source = Annotated[
    str,
    StringConstraints(pattern=r"^(https?://|github:|mail:)[^\x00-\x1f]+$|^task:$", max_length=2000),
    AfterValidator(_plain_source),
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
    def _complete(self) -> Self:
        if (self.test in ("below", "above") and self.number is None) or (self.test in VERBAL and not self.words):
            raise ValueError(f"“{self.test}” needs something to compare with")
        return self

    @property
    def numeric(self) -> bool:
        return self.test in NUMERIC

    def __str__(self) -> str:
        parts = ["when", self.test, " or ".join(f"“{word}”" for word in self.words)]
        if self.test == "moves":
            parts[2:] = [f"from “{self.origin}”" if self.origin else "", "to" * bool(self.words), parts[2]]
        if self.number is not None:
            parts += ["below" * (self.test == "drops"), f"{self.number:f}", self.currency or ""]
        if self.unless:
            parts += ["but not", " or ".join(f"“{word}”" for word in self.unless)]
        if self.lasting:
            parts += ["for at least", duration(self.lasting)]
        return " ".join(filter(None, parts))


class Spec(Value):
    source: Source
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
    schedule: Schedule = Every(seconds=3600)
    zone: Zone = "UTC"
    once: bool = False
    until: AwareDatetime | None = None
    until_closed: bool = False
    digest: bool = False
    ping: tuple[Mention, ...] = Field((), max_length=10)
    name: Annotated[str, StringConstraints(min_length=1, max_length=80)] | None = None
    then: Then | None = None
    contract: Contract | None = None  # of a task, whose source is TASK; or for each task of a watch with `then run`

    @property
    def thens(self) -> tuple[Then, ...]:
        """All that it may propose."""
        return (*filter(None, [self.then]), *(self.contract.actions if self.contract else ()))

    @property
    def runs(self) -> bool:
        """Whether it is a board's queue."""
        return self.then is not None and self.then.action == "run"

    @property
    def noun(self) -> str:
        return "task" if self.source == TASK else "watch"

    @property
    def title(self) -> str:
        if self.contract and self.source == TASK:
            return hide_in_addresses(self.name or self.contract.goal)
        return self.shown_name or " ".join(
            filter(None, (self.shown_source.split("://", 1)[-1].rstrip("/"), self.listing))
        )

    @property
    def shown_name(self) -> str | None:
        """An imported name is often the address itself, and stays when an edit replaces the address."""
        return self.name and hide_in_addresses(hide_secrets(self.name, self.source))

    @property
    def shown_source(self) -> str:
        """The source without the secrets in its address. `source` is only for fetching, exports and backups."""
        return without_secrets(self.source)

    @property
    def link(self) -> str | None:
        return self.shown_source if self.source.startswith("http") else None

    @property
    def service(self) -> str | None:
        return service_of(self.source)

    @property
    def host(self) -> str:
        """What its requests count against."""
        return f"connection {self.using}" if self.service else host_of(self.source)

    @property
    def judged(self) -> bool:
        return bool(self.rule or self.runs or (self.then and self.then.action in BY_MODEL))

    @property
    def test(self) -> str | None:
        return self.condition.test if self.condition else None

    @property
    def lens(self) -> tuple[object, ...]:
        """All that decides what is read and stored. Under another lens, the stored items cannot be compared."""
        sort = "number" if self.numeric else self.test if self.test in ("exists", "down") else "text"
        ways = self.links, self.edits, self.new_only, self.by, self.browser
        return self.source, self.using, self.listing, self.select, *ways, sort

    @property
    def numeric(self) -> bool:
        """Whether it is about one number, and not about the text around it."""
        return self.condition is not None and self.condition.numeric


def same_part(first: Spec, second: Spec) -> bool:
    """Whether both read the same part of one source. Other parts may be meant for other readers."""
    return all(getattr(first, name) == getattr(second, name) for name in ("source", "using", "listing", "select"))


def host_of(url: str) -> str:
    """With its port, if it names one."""
    return url.partition("://")[2].partition("/")[0].partition("?")[0].partition("#")[0].lower()


def service_of(source: str) -> str | None:
    """The kind of connection through which it is read, unless it is read as the web."""
    if source == TASK:
        return None
    if not source.startswith("http"):
        return source.partition(":")[0]
    return "notion" if host_of(source) in ("notion.so", "www.notion.so", "app.notion.com") else None
