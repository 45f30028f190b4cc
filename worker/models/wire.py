"""What both kinds of provider share: the deadline, the answer's schema, and reading answers."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any, Protocol, TypeVar

from pydantic import BaseModel, Field, ValidationError
from pydantic_core import from_json

from worker.models.terms import (
    AmbiguousFailure,
    BadAnswer,
    ModelTimeout,
    ModelUnavailable,
    PossiblyBilledFailure,
    Prompt,
    TokenUsage,
)

T = TypeVar("T")
M = TypeVar("M", bound=BaseModel)
TokenCount = Annotated[int, Field(ge=0, lt=2**31)]

CONNECT_TIMEOUT = 10
OPERATOR_FIX_WAIT = 600  # for what only the operator can mend

REFUSED = "the model declined to answer."
CUT_OFF = "the model's answer was cut off."
TOO_LONG = "the text is too long for the model."
UNFINISHED = "the model did not finish its answer."
INVALID_RESPONSE = "the model's provider sent something that is not an answer."
UNREACHABLE = "the model's provider could not be reached."
RATE_LIMITED = "the model's provider is limiting requests."
CONNECTION_BROKEN = "the connection to the model's provider broke."


class RequestRejected(AmbiguousFailure):
    """The provider will not take this request, for a reason that is not known here."""


class AnswerCutOff(BadAnswer):
    """The answer ran into its limit of tokens."""


class ModelRefusal(BadAnswer):
    """One of Claude's classifiers declined, in a category for which Anthropic advises a fallback model."""


class ProviderNotFound(ModelUnavailable):
    pass


@dataclass(frozen=True)
class ProviderResult:
    value: dict[str, Any] | BadAnswer | ModelUnavailable
    tokens: TokenUsage | None  # None if it may have been billed, but the provider has not said for what

    @staticmethod
    def from_failure(failure: BadAnswer | ModelUnavailable) -> "ProviderResult":
        return ProviderResult(failure, None if isinstance(failure, PossiblyBilledFailure) else TokenUsage())


class Provider(Protocol):
    def ask(self, model: str, prompt: Prompt) -> ProviderResult: ...


def run_with_deadline(seconds: float, work: Callable[[], Awaitable[T]]) -> T:
    """The libraries' time-outs are for each read, so they never end an answer that drips."""

    async def run() -> T:
        async with asyncio.timeout(seconds):
            return await work()

    try:
        return asyncio.run(run())
    except TimeoutError:
        raise ModelTimeout(f"the model did not answer within {seconds:g} seconds.") from None


def strict_schema(schema: dict[str, Any]) -> dict[str, Any]:
    """Every property required, no others allowed, and no defaults.

    OpenAI's strict mode demands that. For Claude, each optional property doubles a part of the schema's grammar, and
    it refuses some schemas as too complex well below its stated limit of 24.
    """
    kept = {word: value for word, value in schema.items() if word != "default"}
    for word, value in kept.items():
        if word in ("properties", "$defs"):
            kept[word] = {name: strict_schema(child) for name, child in value.items()}
        elif word in ("anyOf", "oneOf", "allOf", "prefixItems"):
            kept[word] = [strict_schema(child) for child in value]
        elif word == "items":
            kept[word] = strict_schema(value)
    if "properties" in kept:
        kept |= {"required": list(kept["properties"]), "additionalProperties": False}
    return kept


def parse_response(kind: type[M], content: bytes) -> M:
    try:
        return kind.model_validate_json(content)
    except ValidationError:
        raise PossiblyBilledFailure(INVALID_RESPONSE) from None


def parse_json_answer(text: str) -> dict[str, Any] | BadAnswer:
    if not text.strip():
        return BadAnswer("the model's answer was empty.")
    with suppress(ValueError):
        if isinstance(data := from_json(text, allow_inf_nan=False), dict):
            return data
    return BadAnswer("the model's answer was not in the form that was asked for.")
