"""What is asked of a model, what comes back, and the failures, sorted by what happens next.

A cause is a sentence for a watch's owner that starts in lower case. It holds nothing that a provider wrote.
"""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from pydantic import BaseModel

from shared.config import BudgetPeriod, BudgetScope
from shared.tables.spending import MICROS_PER_DOLLAR, format_dollars
from shared.text import replace_surrogates


@dataclass(frozen=True)
class Prompt:
    """`system` and the schema of `answer` are the prefix that is cached. `max_tokens` includes thinking."""

    purpose: str
    version: str
    system: str
    parts: tuple[str, ...]
    answer_schema: type[BaseModel]
    max_tokens: int = 4000

    @property
    def texts(self) -> list[str]:
        """The parts as a provider takes them: none blank, and no lone surrogates."""
        return [replace_surrogates(part) for part in self.parts if part.strip()]


@dataclass(frozen=True)
class Payer:
    owner: str
    watch: int | None = None
    task: int | None = None
    task_limit: int = 0  # micro-dollars, for all the calls of that task together


@dataclass(frozen=True)
class TokenUsage:
    input: int = 0  # apart from those read from the cache or written to it
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    us_only: bool = False  # inference was kept in the United States, which costs more


@dataclass(frozen=True)
class ModelReply:
    data: dict[str, Any]  # not validated against the prompt's `answer`
    call_id: int
    model: str
    cost: int  # micro-dollars
    tokens: TokenUsage


@dataclass(eq=False)
class ModelUnavailable(Exception):
    """The model cannot answer anybody now. Ask again after `wait` seconds."""

    cause: str
    wait: float = 0

    def __str__(self) -> str:
        return self.cause


@dataclass(eq=False)
class AmbiguousFailure(ModelUnavailable):
    """One call cannot tell whether the model or this input is at fault. Wait, and ask again with less if possible."""

    input_at_fault: bool = False  # later calls have shown it, so the caller may give up


class PossiblyBilledFailure(AmbiguousFailure):
    """The provider may have done the work, and billed it."""


class ModelTimeout(PossiblyBilledFailure):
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
class BudgetExceeded(Exception):
    """What is left of a budget does not cover the call."""

    scope: BudgetScope
    period: BudgetPeriod
    limit_usd: float
    until: datetime
    exceeds_limit: bool = False  # the whole budget would not cover it either

    @property
    def budget(self) -> str:
        return (
            f"the {self.scope}'s budget of {format_dollars(round(self.limit_usd * MICROS_PER_DOLLAR))} a {self.period}"
        )

    def __str__(self) -> str:
        return f"{self.budget} is spent."


class TaskBudgetExceeded(Exception):
    """What is left of a task's own money does not cover the call, and no new period will bring more."""
