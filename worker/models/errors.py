"""Sorting a provider's error by whose fault it is: this input's, the account's, nobody's, or not yet known."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from email.utils import parsedate_to_datetime

from shared.logs import log
from shared.values import utcnow
from worker.models.terms import BadAnswer, Inconclusive, TimedOut, Unavailable
from worker.models.wire import LIMITED, OPERATOR_WAIT, TOO_LONG, NotFound, Rejected

LONGEST_WAIT = 3600
FILTERED = "the content filter of the model's provider blocked it."

_FILTERED = re.compile(r"content.?(filter|policy|management)|moderation|flagged|guardrail|invalid_prompt", re.I)
_TOO_LONG = re.compile(r"(?<!took )too long|context.(length|size|window)|request too large|maximum model length", re.I)
# Not the word "billing" alone: the ordinary rate limits of Groq and Gemini advertise their billing pages.
_UNPAID = re.compile(
    r"spend_limit|billing_(error|required|unavailable|hard_limit|not_active)|insufficient_quota|credit balance"
    r"|usage limits|key limit exceeded|organization_on_hold|organization has been disabled",
    re.I,
)
_ABOUT_THE_KEY = re.compile(r"permission|(?<![a-z])key(?![a-z])|access to|unauthori[sz]ed|not authori[sz]ed", re.I)


def failure(status: int, headers: Mapping[str, str], body: str, key: str | None) -> BadAnswer | Unavailable:
    said = explanation(body)
    # A 400 names what to correct. Other errors are known to repeat a part of the key.
    detail = (said.replace(key, "…") if key else said)[:300] if status == 400 else None
    log.warning("model_error", status=status, request_id=headers.get("request-id"), detail=detail)
    if status in (400, 403, 422) and _FILTERED.search(said):
        return BadAnswer(FILTERED, final=True)
    if status == 413 or (status in (400, 422, 429, 500) and _TOO_LONG.search(said)):
        return BadAnswer(TOO_LONG, final=True)
    if status == 402 or (status in (400, 403, 429) and _UNPAID.search(said)):
        return Unavailable("the account with the model's provider is out of credit or at its limit.", OPERATOR_WAIT)
    if status == 400 and "anthropic-workspace-id" in said:
        return Unavailable("the provider wants a key that is made for one workspace. Tell the operator.", OPERATOR_WAIT)
    # Any other 403 may come from a firewall that dislikes the text.
    if status == 401 or (status == 403 and _ABOUT_THE_KEY.search(said)):
        return Unavailable("the model's provider refused the key. Tell the operator.", OPERATOR_WAIT)
    wait = _retry_after(headers.get("retry-after", ""))
    match status:
        case 404:
            return NotFound("the provider does not know the model. Tell the operator.", OPERATOR_WAIT)
        case 429:
            return Unavailable(LIMITED, wait)
        case 409 | 498 | 503 | 529:
            return Unavailable("the model's provider is overloaded.", wait)
        case 408 | 504 | 524:
            return TimedOut("the model's provider ran out of time.", wait)
    if status >= 500:
        return Inconclusive(f"the model's provider had an error ({status}).", wait)
    cause = f"the model's provider did not accept the request ({status}). Tell the operator."
    return Rejected(cause) if status >= 400 else Unavailable(cause, OPERATOR_WAIT)


def explanation(body: str) -> str:
    """The message and codes of an error. Its other fields can quote the input, which must not decide its sort."""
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


def _retry_after(value: str) -> float:
    with suppress(ValueError, TypeError):
        moment: datetime | None = None if re.fullmatch(r"[0-9.]+", value) else parsedate_to_datetime(value)
        return max(0, min((moment - utcnow()).total_seconds() if moment else float(value), LONGEST_WAIT))
    return 0
