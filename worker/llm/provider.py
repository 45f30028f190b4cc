"""What both providers share: strict schemas, parsing of responses, and classification of errors.

An error is classified by its cause: this input, the account, a temporary outage, or not yet known.
"""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any, Protocol, TypeVar

from pydantic import BaseModel, Field, ValidationError
from pydantic_core import from_json

from shared.http import DeadlineExceededError, NoResponseError, ResponseTooLargeError, parse_retry_after
from shared.logs import log
from worker.llm.types import (
    AmbiguousFailure,
    BadAnswer,
    ModelTimeout,
    ModelUnavailable,
    PossiblyBilledFailure,
    Prompt,
    TokenUsage,
)

M = TypeVar("M", bound=BaseModel)
TokenCount = Annotated[int, Field(ge=0, lt=2**31)]

OPERATOR_FIX_WAIT = 600  # seconds to wait after a problem that only the operator can fix

REFUSED = "the model declined to answer."
CUT_OFF = "the model's answer was cut off."
TOO_LONG = "the text is too long for the model."
UNFINISHED = "the model did not finish its answer."
INVALID_RESPONSE = "the model's provider sent an invalid response."
UNREACHABLE = "the model's provider could not be reached."
RATE_LIMITED = "the model's provider is limiting requests."
CONNECTION_BROKEN = "the connection to the model's provider broke."
RESPONSE_TOO_LARGE = "the model's provider sent a response that is too large."
MAX_RETRY_AFTER = 3600
CONTENT_FILTERED = "the content filter of the model's provider blocked it."

_FILTERED_PATTERN = re.compile(r"content.?(filter|policy|management)|moderation|flagged|guardrail|invalid_prompt", re.I)
_TOO_LONG_PATTERN = re.compile(
    r"(?<!took )too long|context.(length|size|window)|request too large|maximum model length", re.I
)
# Not the word "billing" alone: the ordinary rate limits of Groq and Gemini advertise their billing pages.
_UNPAID_PATTERN = re.compile(
    r"spend_limit|billing_(error|required|unavailable|hard_limit|not_active)|insufficient_quota|credit balance"
    r"|usage limits|key limit exceeded|organization_on_hold|organization has been disabled",
    re.I,
)
_KEY_ERROR_PATTERN = re.compile(r"permission|(?<![a-z])key(?![a-z])|access to|unauthori[sz]ed|not authori[sz]ed", re.I)


class RequestRejected(AmbiguousFailure):
    """The provider rejected this request, for a reason that is not recognised."""


class AnswerCutOff(BadAnswer):
    """The answer reached its token limit."""


class ModelRefusal(BadAnswer):
    """One of Claude's classifiers declined, in a category for which Anthropic advises a fallback model."""


class ProviderNotFound(ModelUnavailable):
    """The provider returned 404, for an unknown model or batch."""


@dataclass(frozen=True)
class ProviderResult:
    value: dict[str, Any] | BadAnswer | ModelUnavailable
    tokens: TokenUsage | None  # None if the call may have been billed, but the provider reported no usage

    @staticmethod
    def from_failure(failure: BadAnswer | ModelUnavailable) -> "ProviderResult":
        return ProviderResult(failure, None if isinstance(failure, PossiblyBilledFailure) else TokenUsage())


class Provider(Protocol):
    def ask(self, model: str, prompt: Prompt) -> ProviderResult: ...


def strict_schema(schema: dict[str, Any]) -> dict[str, Any]:
    """Return the schema with every property required, no others allowed, and no defaults.

    OpenAI's strict mode requires that. For Claude, each optional property doubles a part of the schema's grammar, and
    it rejects some schemas as too complex well below its documented limit of 24 optional properties.
    """
    strict = {keyword: value for keyword, value in schema.items() if keyword != "default"}
    for keyword, value in strict.items():
        if keyword in ("properties", "$defs"):
            strict[keyword] = {name: strict_schema(child) for name, child in value.items()}
        elif keyword in ("anyOf", "oneOf", "allOf", "prefixItems"):
            strict[keyword] = [strict_schema(child) for child in value]
        elif keyword == "items":
            strict[keyword] = strict_schema(value)
    if "properties" in strict:
        strict |= {"required": list(strict["properties"]), "additionalProperties": False}
    return strict


def parse_response(response_type: type[M], content: bytes) -> M:
    try:
        return response_type.model_validate_json(content)
    except ValidationError:
        raise PossiblyBilledFailure(INVALID_RESPONSE) from None


def parse_json_answer(text: str) -> dict[str, Any] | BadAnswer:
    if not text.strip():
        return BadAnswer("the model's answer was empty.")
    with suppress(ValueError):
        if isinstance(data := from_json(text, allow_inf_nan=False), dict):
            return data
    return BadAnswer("the model's answer was not in the requested format.")


def classify_http_error(
    status: int, headers: Mapping[str, str], body: str, key: str | None
) -> BadAnswer | ModelUnavailable:
    message = extract_error_text(body)
    # Log the text only for a 400, which says what to correct. Other errors are known to repeat a part of the key.
    detail = (message.replace(key, "…") if key else message)[:300] if status == 400 else None
    log.warning("model_error", status=status, request_id=headers.get("request-id"), detail=detail)
    if status in (400, 403, 422) and _FILTERED_PATTERN.search(message):
        return BadAnswer(CONTENT_FILTERED, final=True)
    if status == 413 or (status in (400, 422, 429, 500) and _TOO_LONG_PATTERN.search(message)):
        return BadAnswer(TOO_LONG, final=True)
    if status == 402 or (status in (400, 403, 429) and _UNPAID_PATTERN.search(message)):
        return ModelUnavailable(
            "the account with the model's provider is out of credit or at its limit.", OPERATOR_FIX_WAIT
        )
    if status == 400 and "anthropic-workspace-id" in message:
        return ModelUnavailable(
            "the provider requires a key that belongs to one workspace. Tell the operator.", OPERATOR_FIX_WAIT
        )
    # Any other 403 may come from a firewall that blocks the text.
    if status == 401 or (status == 403 and _KEY_ERROR_PATTERN.search(message)):
        return ModelUnavailable("the model's provider refused the key. Tell the operator.", OPERATOR_FIX_WAIT)
    wait = parse_retry_after(headers.get("retry-after"), MAX_RETRY_AFTER) or 0
    match status:
        case 404:
            return ProviderNotFound("the provider does not know the model. Tell the operator.", OPERATOR_FIX_WAIT)
        case 429:
            return ModelUnavailable(RATE_LIMITED, wait)
        case 409 | 498 | 503 | 529:
            return ModelUnavailable("the model's provider is overloaded.", wait)
        case 408 | 504 | 524:
            return ModelTimeout("the model's provider timed out.", wait)
    if status >= 500:
        return AmbiguousFailure(f"the model's provider had an error ({status}).", wait)
    cause = f"the model's provider did not accept the request ({status}). Tell the operator."
    return RequestRejected(cause) if status >= 400 else ModelUnavailable(cause, OPERATOR_FIX_WAIT)


def classify_no_response(error: NoResponseError, seconds: float) -> BadAnswer | ModelUnavailable:
    if isinstance(error, DeadlineExceededError):
        return ModelTimeout(f"the model did not answer within {seconds:g} seconds.")
    if isinstance(error, ResponseTooLargeError):
        if error.status >= 300:  # the status still says whether the call may have been billed
            return classify_http_error(error.status, error.headers, body="", key=None)
        return PossiblyBilledFailure(RESPONSE_TOO_LARGE)
    return PossiblyBilledFailure(CONNECTION_BROKEN) if error.sent else ModelUnavailable(UNREACHABLE)


def extract_error_text(body: str) -> str:
    """Return an error's message and codes. Other fields can quote the input, which must not affect classification."""
    try:
        error = json.loads(body)
    except (ValueError, RecursionError):
        return "" if body.lstrip().startswith("<") else body[:2000]
    if isinstance(error, list) and error:  # as Gemini sends it
        error = error[0]
    if isinstance(error, dict):
        error = error.get("error") or error
    if not isinstance(error, dict):
        return str(error)[:2000]
    details = error.get("details")
    fields = [error.get(name) for name in ("type", "code", "message", "detail")]
    fields.append(details.get("error_code") if isinstance(details, dict) else None)
    return " ".join(field[:2000] for field in fields if isinstance(field, str))
