"""Prompts, replies and errors of model calls. Errors are classified by what the caller should do next.

An error's `cause` is a sentence for the watch's owner, starting in lower case. It never contains a provider's text.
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
    """A request to a model. `system` and `answer_schema` form the cached prefix. `max_tokens` includes thinking."""

    purpose: str
    version: str
    system: str
    parts: tuple[str, ...]
    answer_schema: type[BaseModel]
    max_tokens: int = 4000

    @property
    def texts(self) -> list[str]:
        """Return the parts in a form that providers accept: none blank, and no lone surrogates."""
        return [replace_surrogates(part) for part in self.parts if part.strip()]


@dataclass(frozen=True)
class Payer:
    """Whose budgets a call is charged to."""

    owner: str
    watch: int | None = None
    task: int | None = None
    task_limit: int = 0  # micro-dollars, for all the calls of that task together


@dataclass(frozen=True)
class TokenUsage:
    input: int = 0  # excluding those read from the cache or written to it
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    us_only: bool = False  # inference was kept in the United States, which costs more


@dataclass(frozen=True)
class ModelReply:
    data: dict[str, Any]  # not validated against the prompt's `answer_schema`
    call_id: int
    model: str
    cost: int  # micro-dollars
    tokens: TokenUsage


@dataclass(eq=False)
class ModelUnavailable(Exception):
    """The model is unavailable to all callers. Retry after `wait` seconds."""

    cause: str
    wait: float = 0

    def __str__(self) -> str:
        return self.cause


@dataclass(eq=False)
class AmbiguousFailure(ModelUnavailable):
    """A failure that either the model or this input may have caused. Wait, and retry with less input if possible."""

    input_at_fault: bool = False  # repeated failures point to the input, so the caller may give up


class PossiblyBilledFailure(AmbiguousFailure):
    """The provider may have done the work, and billed it."""


class ModelTimeout(PossiblyBilledFailure):
    """The call timed out. The model may be too slow for this much input."""


@dataclass(eq=False)
class BadAnswer(Exception):
    """The model gave no usable answer to this input. A retry may cost as much, and fail again."""

    cause: str
    cost: int = 0
    final: bool = False  # the same input would fail in the same way

    def __str__(self) -> str:
        return self.cause


@dataclass(eq=False)
class BudgetExceeded(Exception):
    """The rest of a budget does not cover the call."""

    scope: BudgetScope
    period: BudgetPeriod
    limit_usd: float
    until: datetime
    exceeds_limit: bool = False  # even the whole budget would not cover it

    @property
    def budget(self) -> str:
        return (
            f"the {self.scope}'s budget of {format_dollars(round(self.limit_usd * MICROS_PER_DOLLAR))} a {self.period}"
        )

    def __str__(self) -> str:
        return f"{self.budget} is spent."


class TaskBudgetExceeded(Exception):
    """The rest of a task's own budget does not cover the call. Unlike other budgets, it does not renew."""
