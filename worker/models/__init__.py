"""All that lies between a prompt and the providers: routing, failover, budgets, records and batches."""

from worker.models.routing import LlmClient
from worker.models.terms import (
    AmbiguousFailure,
    BadAnswer,
    BudgetExceeded,
    ModelReply,
    ModelTimeout,
    ModelUnavailable,
    Payer,
    PossiblyBilledFailure,
    Prompt,
    TaskBudgetExceeded,
    TokenUsage,
)

__all__ = [
    "AmbiguousFailure",
    "BadAnswer",
    "BudgetExceeded",
    "LlmClient",
    "ModelReply",
    "ModelTimeout",
    "ModelUnavailable",
    "Payer",
    "PossiblyBilledFailure",
    "Prompt",
    "TaskBudgetExceeded",
    "TokenUsage",
]
