"""All that lies between a prompt and the providers: routing, failover, budgets, records and batches."""

from worker.models.routing import Models
from worker.models.terms import (
    BadAnswer,
    Exhausted,
    Inconclusive,
    Payer,
    Prompt,
    Reply,
    Spent,
    TimedOut,
    Tokens,
    Unavailable,
    Uncertain,
)

__all__ = [
    "BadAnswer",
    "Exhausted",
    "Inconclusive",
    "Models",
    "Payer",
    "Prompt",
    "Reply",
    "Spent",
    "TimedOut",
    "Tokens",
    "Unavailable",
    "Uncertain",
]
