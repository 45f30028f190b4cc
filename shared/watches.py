"""What a watch or a task was asked to do: its `Spec`, with the condition, the allowed actions and the contract.

These models are stored and hashed, so their field names must not change.
"""

import re
from decimal import Decimal
from typing import Annotated, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, AwareDatetime, Field, JsonValue, StringConstraints, model_validator

from shared.schedules import IntervalSchedule, Schedule, format_duration
from shared.templates import placeholders_in
from shared.text.url_secrets import mask_secrets_of, mask_url, mask_urls_in_text
from shared.values import ArgumentName, Name, ToolName, Value, is_unset
from shared.where import Where

TASK_SOURCE = "task:"
TOOL_SCHEME = "tool:"
NUMERIC_TESTS = ("below", "above", "drops")
TEXT_TESTS = ("contains", "gone", "is", "not")
OUTAGE_TESTS = ("down", "not")  # conditions that mean an outage when they are met
LIST_TESTS = ("added", "removed", "added or removed")
# The placeholders that a tool's arguments may use in a sentence, besides `${item.PATH}`.
CHANGE_PLACEHOLDERS = ("old", "new", "title", "link", "source", "watch")
WHOLE_ITEM = "item"
ITEM_PREFIX = "item."
MODEL_WRITTEN_ACTIONS = ("reply", "comment", "update")  # actions whose text a model has to write


def _validate_zone(zone: str) -> str:
    try:
        ZoneInfo(zone)
    except (KeyError, ValueError, OSError):
        raise ValueError("is not a time zone") from None
    return zone


def _validate_source(source: str) -> str:
    if source.startswith("http") and re.search(r"[\s<>|]", source):
        raise ValueError("is not a URL")
    return source


TimeZoneName = Annotated[str, StringConstraints(max_length=60), AfterValidator(_validate_zone)]
WebUrl = Annotated[str, StringConstraints(pattern=r"^https?://[^\s<>|\x00-\x1f]+$", max_length=2000)]
SourceAddress = Annotated[
    str,
    # A URL, `scheme:NAME` for an integration or tool, or `task:`. The gate checks that the scheme is known.
    StringConstraints(pattern=r"^(https?://[^\x00-\x1f]|[a-z]+:[^\x00-\x1f/])[^\x00-\x1f]*$|^task:$", max_length=2000),
    AfterValidator(_validate_source),
]
Mention = Annotated[str, StringConstraints(pattern=r"^([UWS][A-Z0-9_]{1,30}|here|channel)$")]  # a person or a group
Phrase = Annotated[str, StringConstraints(min_length=1, max_length=500)]


class AllowedAction(Value):
    """A kind of action that may be proposed, with its connection and target."""

    action: Literal["call", "post", "email", "reply", "comment", "update", "run"]
    connection: Name
    target: Phrase | None = None  # a channel, address, folder, repository or board
    external: bool = False
    # For `call CONNECTION/TOOL`.
    tool: ToolName | None = Field(None, exclude_if=is_unset)
    arguments: dict[ArgumentName, JsonValue] = Field({}, exclude_if=is_unset)  # as typed, with their placeholders
    written: tuple[ArgumentName, ...] = Field((), exclude_if=is_unset)  # the arguments that the model writes

    def __hash__(self) -> int:
        return hash((self.action, self.connection, self.target, self.tool))  # a dict of arguments has no hash

    @property
    def pinned(self) -> dict[str, JsonValue]:
        """The arguments that were typed as plain values. The gate refuses any other value for them."""
        return {name: value for name, value in self.arguments.items() if not any(placeholders_in(value))}

    @property
    def needs_model(self) -> bool:
        return self.action in MODEL_WRITTEN_ACTIONS or bool(self.written)


class AllowedSource(Value):
    """A source that a task may read: every page of one host, or one repository, mail folder or Notion board."""

    # Written as in a watch. A host is given as its root URL.
    source: Annotated[str, StringConstraints(min_length=1, max_length=2000)]
    using: Name | None = None


class Criterion(Value):
    """One condition for a task to count as done. All kinds but `review` are checked by code."""

    kind: Literal[
        "artifact",  # an artifact named `subject` exists and contains all of `words`
        "read",  # a source that starts with `subject` was read
        "effect",  # an action whose verb is `subject` was carried out
        "review",  # a separate review finds that the evidence supports the statement in `subject`
    ]
    subject: Phrase
    words: tuple[Phrase, ...] = Field((), max_length=10)


class TaskBudgets(Value):
    """The most that a task may use."""

    dollars: float = Field(3, gt=0, le=1000)
    hours: float = Field(72, gt=0, le=24 * 90)
    steps: int = Field(60, ge=1, le=2000)
    reads: int = Field(40, ge=0, le=2000)
    writes: int = Field(3, ge=0, le=200)  # the number of proposals
    questions: int = Field(3, ge=0, le=50)


class Contract(Value):
    """A task's goal, what it may read and propose, when it is done, and its budgets."""

    goal: Annotated[str, StringConstraints(min_length=1, max_length=2000)]
    non_goals: tuple[Phrase, ...] = Field((), max_length=10)
    reads: tuple[AllowedSource, ...] = Field((), max_length=20)
    actions: tuple[AllowedAction, ...] = Field((), max_length=10)
    criteria: tuple[Criterion, ...] = Field(min_length=1, max_length=12)
    budgets: TaskBudgets = TaskBudgets()


class Condition(Value):
    """The `when` clause of a watch."""

    test: Literal[
        "below",
        "above",
        "drops",
        "contains",
        "gone",
        "is",
        "not",
        "exists",
        "down",
        "moves",
        "overdue",
        "added",
        "removed",
        "added or removed",
    ]
    number: Decimal | None = Field(None, max_digits=30)
    # A limit as it was typed, if it may also mean a thousandth of `number`, as `1.085` does. The source settles that.
    ambiguous_number: Annotated[str, StringConstraints(max_length=8)] | None = Field(None, exclude_if=is_unset)
    currency: Annotated[str, StringConstraints(max_length=8)] | None = None
    words: tuple[Phrase, ...] = Field((), max_length=20)  # any one of them is a match
    unless: tuple[Phrase, ...] = Field((), max_length=20)  # for `contains`: none of these may be present
    origin: Phrase | None = None  # for `moves`: the previous value; `words` holds the new one
    lasting: int = Field(0, ge=0, le=30 * 86_400)  # seconds for which it must stay true before it triggers

    @model_validator(mode="after")
    def _require_operand(self) -> Self:
        if (self.test in ("below", "above") and self.number is None) or (self.test in TEXT_TESTS and not self.words):
            raise ValueError(f"“{self.test}” needs something to compare with")
        return self

    @property
    def is_numeric(self) -> bool:
        return self.test in NUMERIC_TESTS

    def __str__(self) -> str:
        words = " or ".join(f"“{word}”" for word in self.words)
        parts = ["when", self.test]
        if self.test == "moves":
            if self.origin:
                parts.append(f"from “{self.origin}”")
            if self.words:
                parts.append("to")
        parts.append(words)
        if self.number is not None:
            if self.test == "drops":
                parts.append("below")
            parts += [self.ambiguous_number or f"{self.number:f}", self.currency or ""]
        if self.unless:
            parts += ["but not", " or ".join(f"“{word}”" for word in self.unless)]
        if self.lasting:
            parts += ["for at least", format_duration(self.lasting)]
        return " ".join(filter(None, parts))


class Spec(Value):
    """The settings of a watch or task. Most fields correspond to one clause of a `/watch` sentence."""

    source: SourceAddress
    select: Phrase | None = None
    ignore: tuple[Phrase, ...] = Field((), max_length=50)
    whole_page: bool = Field(False, exclude_if=is_unset)  # menus, footers and banners count too
    links: bool = False
    edits: bool = False
    new_only: bool = False
    by: Phrase | None = None
    where: Where | None = Field(None, exclude_if=is_unset)  # which items count
    show: tuple[Phrase, ...] = Field((), max_length=20, exclude_if=is_unset)  # the fields that alerts and cards show
    all_pages: bool = Field(False, exclude_if=is_unset)
    browser: bool = False
    using: Name | None = None  # the connection to read through, which every integration needs
    listing: Literal["issues", "pulls", "releases", "prereleases"] | None = None
    labels: tuple[Phrase, ...] = Field((), max_length=20)  # in each of these three filters, any one value is a match
    senders: tuple[Phrase, ...] = Field((), max_length=20)
    subjects: tuple[Phrase, ...] = Field((), max_length=20)
    condition: Condition | None = None  # the `when` clause
    rule: Phrase | None = None  # the `if` clause, which a model judges
    schedule: Schedule = IntervalSchedule(seconds=3600)
    zone: TimeZoneName = "UTC"
    once: bool = False
    until: AwareDatetime | None = None
    until_closed: bool = False
    digest: bool = False
    ping: tuple[Mention, ...] = Field((), max_length=10)
    name: Annotated[str, StringConstraints(min_length=1, max_length=80)] | None = None
    then: AllowedAction | None = None
    contract: Contract | None = None  # a task's own contract, or that of each task that a `then run` watch starts

    @property
    def allowed_actions(self) -> tuple[AllowedAction, ...]:
        """Every action that this watch or task may propose."""
        return (*filter(None, [self.then]), *(self.contract.actions if self.contract else ()))

    @property
    def runs_tasks(self) -> bool:
        """Whether this is a `then run` watch, which runs its source's items as tasks, as a Notion queue does."""
        return self.then is not None and self.then.action == "run"

    @property
    def noun(self) -> str:
        return "task" if self.source == TASK_SOURCE else "watch"

    @property
    def title(self) -> str:
        if self.contract and self.source == TASK_SOURCE:
            return mask_urls_in_text(self.name or self.contract.goal)
        if self.reads_tool:
            return self.masked_name or self.masked_source.removeprefix(TOOL_SCHEME)
        return self.masked_name or " ".join(
            filter(None, (self.masked_source.split("://", 1)[-1].rstrip("/"), self.listing))
        )

    @property
    def masked_name(self) -> str | None:
        """The name without secrets. An imported name is often the URL, and stays when an edit replaces that URL."""
        return self.name and mask_urls_in_text(mask_secrets_of(self.name, self.source))

    @property
    def masked_source(self) -> str:
        """The source without the secrets in its URL. Use `source` only for fetching, exports and backups."""
        if self.reads_tool:
            return re.sub(r'https?://[^\s"\\]+', lambda url: mask_url(url[0]), self.source)
        return mask_url(self.source)

    @property
    def link(self) -> str | None:
        return self.masked_source if self.source.startswith("http") else None

    @property
    def needs_model(self) -> bool:
        return bool(self.rule or self.runs_tasks or (self.then and self.then.needs_model))

    @property
    def model_only_writes(self) -> bool:
        """Whether the model is needed only to write a tool's arguments, and so may not decide to stay silent."""
        return bool(self.then and self.then.written) and not self.rule

    @property
    def reads_tool(self) -> bool:
        return self.source.startswith(TOOL_SCHEME)

    @property
    def item_paths(self) -> list[str]:
        """The PATH of each `${item.PATH}` in the action's arguments. That of `${item}` is empty."""
        names = placeholders_in(self.then.arguments) if self.then else ()
        parts = (name.partition(".") for name in names)
        return list(dict.fromkeys(path for first, _, path in parts if first == WHOLE_ITEM))

    @property
    def field_paths(self) -> list[str]:
        """Every field of an item that the sentence names."""
        filtered = self.where.paths if self.where else ()
        return list(dict.fromkeys([*filtered, *self.show, *filter(None, [*self.item_paths, self.by])]))

    @property
    def tests_items(self) -> bool:
        return self.test in LIST_TESTS

    @property
    def has_list_clause(self) -> bool:
        return bool(self.where or self.show or self.tests_items)

    @property
    def compares_value(self) -> bool:
        """Whether the condition is about the source as a whole. In a list, others apply to each item."""
        return self.test not in (None, "contains", *LIST_TESTS)

    @property
    def test(self) -> str | None:
        return self.condition.test if self.condition else None

    @property
    def read_key(self) -> tuple[object, ...]:
        """The settings that decide what is read and stored. Items stored under another key cannot be compared."""
        if self.is_numeric:
            value_kind = "number"
        elif self.test in ("exists", "down"):
            value_kind = self.test
        else:
            value_kind = "text"
        options = self.links, self.edits, self.new_only, self.by, self.all_pages, self.browser
        as_list = self.has_list_clause, bool(self.item_paths), self.reads_tool and self.compares_value
        return self.source, self.using, self.listing, self.select, *options, *as_list, value_kind

    @property
    def is_numeric(self) -> bool:
        """Whether the condition compares a number, in which case the surrounding text is ignored."""
        return self.condition is not None and self.condition.is_numeric


def item_placeholder(path: str) -> str:
    """Return the name of the placeholder for one of `Spec.item_paths`."""
    return ITEM_PREFIX + path if path else WHOLE_ITEM


def reads_same_part(first: Spec, second: Spec) -> bool:
    """Return whether both read the same part of the same source. Another part may be meant for other readers."""
    return all(getattr(first, name) == getattr(second, name) for name in ("source", "using", "listing", "select"))


def host_of(url: str) -> str:
    """Return the URL's host in lower case, with its port if it has one."""
    return url.partition("://")[2].partition("/")[0].partition("?")[0].partition("#")[0].lower()


def is_same_host(allowed: str, requested: str) -> bool:
    """Return whether `requested` is on the allowed host. `www.` is ignored, and https may replace http."""
    from yarl import URL  # imported late, since only tasks need it

    allowed_url = URL(allowed)
    requested_url = URL(requested)
    hosts = {(url.raw_host or "").removeprefix("www.") for url in (allowed_url, requested_url)}
    ports = allowed_url.port == requested_url.port or (
        allowed_url.is_default_port() and requested_url.is_default_port()
    )
    return (
        len(hosts) == 1
        and ports
        and requested_url.scheme in (allowed_url.scheme, "https")
        and not (requested_url.user or requested_url.password)
    )
