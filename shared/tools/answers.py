"""Judge a tool's answer, and turn it into what the card and the receipt show."""

import json
import re
from collections.abc import Iterable
from urllib.parse import quote, quote_plus

from pydantic import JsonValue

from shared.fields import find_values, get_value
from shared.templates import Values, fill_text, placeholders_in
from shared.text import replace_surrogates, shorten
from shared.text.url_secrets import MASK, mask_urls_in_text
from shared.tools.definitions import Tool, is_result_placeholder
from shared.values import canonical_json
from shared.where import Where

TEXT_FIELD = "text"
MAX_EXCERPT_LENGTH = 600
MIN_SECRET_LENGTH = 6  # a shorter value, such as a region's code, would be found all over an answer

# The values of fields such as "access_token", which a service may hand out in an answer.
_SECRET_FIELD = re.compile(r'("[\w-]{0,40}(?:token|secret|password|api_?key|private_?key)":\s*")(?:[^"\\]|\\.)+', re.I)


def parse_answer(text: str) -> JsonValue:
    """Return the answer as JSON, or as text if it is not JSON."""
    try:
        value: JsonValue = json.loads(text.removeprefix("\ufeff"))
        canonical_json(value)
    except (ValueError, RecursionError):
        return replace_surrogates(text)
    return value


def as_record(answer: JsonValue, paths: list[str]) -> JsonValue:
    """Return what a condition on these fields looks at. An answer that is only text has one field, `text`.

    `result.state` also means `state`, as it does in a placeholder, unless the answer has its own `result`.
    """
    if isinstance(answer, str):
        return {TEXT_FIELD: answer}
    if isinstance(answer, dict) and any(path.startswith("result.") for path in paths):
        return {"result": answer} | answer
    return answer


def can_be_tested(condition: Where, answer: JsonValue) -> bool:
    return not isinstance(answer, str) or condition.paths == [TEXT_FIELD]


def reports_error(answer: JsonValue, ok: Where | None) -> bool:
    """Return whether an answer with a success status says that something went wrong, as GraphQL and Slack's API do.

    The tool's `ok` decides instead, if the answer has any of its fields. `state is not "refused"` holds without them.
    """
    if not isinstance(answer, dict) or (
        ok and any(find_values(as_record(answer, ok.paths), path) for path in ok.paths)
    ):
        return False
    return answer.get("ok") is False or (isinstance(answer.get("errors"), list) and bool(answer["errors"]))


def remove_secrets(text: str, secrets: Iterable[str]) -> str:
    """Mask each secret, also where the service repeats it as it was encoded in the request."""
    spellings = {
        spelling
        for secret in secrets
        if len(secret) >= MIN_SECRET_LENGTH
        for in_json in (json.dumps(secret)[1:-1], json.dumps(secret, ensure_ascii=False)[1:-1])
        for spelling in (secret, in_json, in_json.replace("/", r"\/"), quote(secret, safe=""), quote_plus(secret))
    }
    for spelling in sorted(spellings, key=len, reverse=True):
        text = text.replace(spelling, MASK)
    return text


def excerpt_of(answer: JsonValue, secrets: Iterable[str]) -> str:
    """Return the start of an answer on one line, without secrets."""
    text = answer if isinstance(answer, str) else json.dumps(answer, ensure_ascii=False)
    text = remove_secrets(text, secrets)[: 20 * MAX_EXCERPT_LENGTH]
    text = mask_urls_in_text(_SECRET_FIELD.sub(rf"\1{MASK}", text))
    return shorten(" ".join(text.replace("\0", "").split()), MAX_EXCERPT_LENGTH)


def result_values(names: Iterable[str], answer: JsonValue) -> dict[str, JsonValue]:
    """Return the value of each `${result.PATH}` among `names` that the answer has."""
    values = {name: get_value(answer, name.removeprefix("result")) for name in filter(is_result_placeholder, names)}
    return {name: value for name, value in values.items() if value not in (None, "")}


def describe_result(tool: Tool, arguments: Values, answer: JsonValue) -> str:
    """Return the tool's `result` line. It is empty if the answer lacks a field that the line needs."""
    names = list(placeholders_in(tool.result))
    values = result_values(names, answer)
    if any(name not in values for name in filter(is_result_placeholder, names)):
        return ""
    return " ".join(fill_text(tool.result or "", {**arguments, **values}).replace("\0", "").split())
