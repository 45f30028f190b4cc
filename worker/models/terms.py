"""What is asked of a model, what comes back, and the failures, sorted by what happens next.

A cause is a sentence for a watch's owner that starts in lower case. It holds nothing that a provider wrote.
"""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from pydantic import BaseModel

from shared.models import Period, Scope
from shared.spending import DOLLAR, dollars
from shared.text import encodable


@dataclass(frozen=True)
class Prompt:
    """`system` and the schema of `answer` are the prefix that is cached. `max_tokens` includes thinking."""

    purpose: str
    version: str
    system: str
    parts: tuple[str, ...]
    answer: type[BaseModel]
    max_tokens: int = 4000

    @property
    def texts(self) -> list[str]:
        """The parts as a provider takes them: none blank, and no lone surrogates."""
        return [encodable(part) for part in self.parts if part.strip()]


@dataclass(frozen=True)
class Payer:
    owner: str
    watch: int | None = None
    task: int | None = None
    limit: int = 0  # micro-dollars, for all the calls of that task together


@dataclass(frozen=True)
class Tokens:
    input: int = 0  # apart from those read from the cache or written to it
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    us_only: bool = False  # inference was kept in the United States, which costs more


@dataclass(frozen=True)
class Reply:
    data: dict[str, Any]  # not validated against the prompt's `answer`
    call: int
    model: str
    cost: int  # micro-dollars
    tokens: Tokens


@dataclass(eq=False)
class Unavailable(Exception):
    """The model cannot answer anybody now. Ask again after `wait` seconds."""

    cause: str
    wait: float = 0

    def __str__(self) -> str:
        return self.cause


@dataclass(eq=False)
class Inconclusive(Unavailable):
    """One call cannot tell whether the model or this input is at fault. Wait, and ask again with less if possible."""

    input_at_fault: bool = False  # later calls have shown it, so the caller may give up


class Uncertain(Inconclusive):
    """The provider may have done the work, and billed it."""


class TimedOut(Uncertain):
    """The model may be too slow for so much at once."""


@dataclass(eq=False)
class BadAnswer(Exception):
    """The fault lies with this input. Asking again may cost as much and fare no better."""

    cause: str
    cost: int = 0
    final: bool = False  # the same input would fail in the same way

    def __str__(self) -> str:
        return self.cause


@dataclass(eq=False)
class Spent(Exception):
    """What is left of a budget does not cover the call."""

    scope: Scope
    period: Period
    limit_usd: float
    until: datetime
    exceeds_limit: bool = False  # the whole budget would not cover it either

    @property
    def budget(self) -> str:
        return f"the {self.scope}'s budget of {dollars(round(self.limit_usd * DOLLAR))} a {self.period}"

    def __str__(self) -> str:
        return f"{self.budget} is spent."


class Exhausted(Exception):
    """What is left of a task's own money does not cover the call, and no new period will bring more."""
