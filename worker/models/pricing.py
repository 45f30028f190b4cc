"""What tokens cost, in micro-dollars. No I/O."""

import json
import math
from dataclasses import replace
from functools import cache

from pydantic import BaseModel

from shared.models import ModelsConfig
from worker.models.terms import Prompt, TokenUsage

CACHE_WRITE_FACTOR = 1.25  # times the price of input, for the five-minute cache
BATCH_FACTOR = 0.5
US_ONLY_FACTOR = 1.1  # an Anthropic workspace can make this the default for all its requests
_OVERHEAD_TOKENS = 1000  # tokens that a provider adds: roles, and its own instructions for structured output
_LONG_PROMPT_PRICING = {
    "claude-haiku-5-5": (100_000, 5)
}  # above so many tokens, everything costs so many times as much


def token_cost(routing: ModelsConfig, model: str, tokens: TokenUsage, batch: bool = False) -> int:
    price = routing.price(model)
    total = (
        (tokens.input + tokens.cache_write * CACHE_WRITE_FACTOR) * price.input
        + tokens.cache_read * (price.input if price.cache_read is None else price.cache_read)
        + tokens.output * price.output
    )
    threshold, factor = _LONG_PROMPT_PRICING.get(model, (0, 1))
    if tokens.input + tokens.cache_read + tokens.cache_write > threshold:
        total *= factor
    if tokens.us_only:
        total *= US_ONLY_FACTOR
    return math.ceil(round(total * (BATCH_FACTOR if batch else 1), 6))  # rounded first, since 30 * 0.1 > 3


def worst_case_cost(routing: ModelsConfig, model: str, prompt: Prompt, batch: bool = False) -> int:
    """No token is shorter than a byte, whatever the language."""
    prefix = len(prompt.system.encode()) + _schema_size(prompt.answer_schema) + _OVERHEAD_TOKENS
    rest = sum(len(text.encode()) for text in prompt.texts)
    most = TokenUsage(rest, prompt.max_tokens, us_only=model not in routing.servers)
    cold, warm = replace(most, cache_write=prefix), replace(most, cache_read=prefix)
    return max(token_cost(routing, model, tokens, batch) for tokens in (cold, warm))


@cache
def _schema_size(answer: type[BaseModel]) -> int:
    return len(json.dumps(answer.model_json_schema()))
