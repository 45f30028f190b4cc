"""Recognise what servers wrap around their data: fields that change on every request, and errors with status 200."""

import re
from functools import lru_cache
from operator import is_

from shared.text import shorten
from worker.sources.json.display import format_as_lines, unquoted_text
from worker.sources.json.parsing import JsonNumber, JsonValue

_TIMESTAMP_KEY = re.compile(
    r"(?:last)?(?:checked|generated|fetched|retrieved|requested|rendered|served)(?:at|on)?"
    r"|(?:server|current|request|response|system)?(?:time|timestamp)(?:utc|ms)?|now|ts|lastcheck"
)
_CHECK_TIME_KEY = re.compile(r"(?:last)?checked(?:at|on)?|lastcheck")
_DURATION_KEY = re.compile(r"took|(?:elapsed|(?:elapsed|execution|generation|processing|query)time)(?:ms)?")
_DURATION_VALUE = re.compile(r"[\d.]+ ?m?s?")
_REQUEST_ID_KEY = re.compile(r"x?(?:request|req|trace|correlation)id")
_TIMESTAMP_VALUE = re.compile(
    r"[12]\d{9}(?:\d{3}){0,3}(?:\.\d+)?|(?=.*\d{4}).{0,30}\d:\d\d.{0,30}|\d\d:\d\d:\d\d\S{0,15}"
)
_REQUEST_ID_VALUE = re.compile(r"[!-~]{1,200}")
_CONTAINERS = frozenset({dict, list})
_METADATA_KEYS = ("meta", "metadata", "responsemetadata")

_ERROR_KEYS = ("error", "errors", "errormessage", "errormsg", "fault", "exception")
_STATUS_KEYS = ("status", "statuscode", "code", "errorcode", "result")
_MESSAGE_KEYS = ("message", "msg", "detail", "reason")
_OTHER_ENVELOPE_KEYS = (
    "success",
    "ok",
    "details",
    "title",
    "type",
    "path",
    "errordescription",
    "documentationurl",
    "retryafter",
)
_ENVELOPE_KEYS = {*_ERROR_KEYS, *_STATUS_KEYS, *_MESSAGE_KEYS, *_OTHER_ENVELOPE_KEYS, *_METADATA_KEYS}
_FAILURE_STATUS = re.compile(r"error|fail(?:ed|ure)?|[45]\d\d", re.I)
_FAILURE_MESSAGE = re.compile(
    r"server error|rate limit|too many requests|unauthori[sz]ed|unauthenticated|forbidden|bad credentials|throttled"
    r"|not authenticated|authentication (?:required|failed|token|credentials)|invalid (?:api key|token)|timed out"
    r"|service unavailable|^not found",
    re.I,
)


def drop_volatile_fields(value: JsonValue) -> JsonValue:
    """Drop timestamps, durations and request ids, which are no state for `is` or `not` and no identity for `new only`.

    A document with nothing else keeps them: they are what is watched.
    """
    value = drop_check_times(value)
    if not isinstance(value, dict):
        return value
    remaining = _stable_fields(value)
    for key, child in list(remaining.items()):
        if _normalize_key(key) in _METADATA_KEYS and isinstance(child, dict):
            remaining[key] = _stable_fields(child)
    return remaining or value


def drop_check_times(value: JsonValue) -> JsonValue:
    """Drop the “checked at” times that health reports have at any depth. A value without any is not copied."""
    if isinstance(value, list):
        if _CONTAINERS.isdisjoint(map(type, value)):
            return value
        elements = list(map(drop_check_times, value))
        return value if all(map(is_, elements, value)) else elements
    if not isinstance(value, dict):
        return value
    remaining = {
        key: drop_check_times(child) if type(child) in _CONTAINERS else child
        for key, child in value.items()
        if not (_is_check_time_key(key) and _is_volatile_field(_normalize_key(key), child))
    }
    is_same = len(remaining) == len(value) and all(map(is_, remaining.values(), value.values()))
    return value if is_same or not remaining else remaining


@lru_cache(maxsize=1024)
def _is_check_time_key(key: str) -> bool:
    return _CHECK_TIME_KEY.fullmatch(_normalize_key(key)) is not None


def is_request_detail(parent_path: str, key: str, value: JsonValue) -> bool:
    """Return whether a field is the id or the duration of the request, at the top level or among the metadata."""
    if parent_path and _normalize_key(parent_path) not in _METADATA_KEYS:
        return False
    name = _normalize_key(key)
    return not _TIMESTAMP_KEY.fullmatch(name) and _is_volatile_field(name, value)


def is_response_time(path: str, value: JsonValue) -> bool:
    """Return whether a field is named like the time of the response, at the top level or among the metadata."""
    parent, _, name = _normalize_key(path).rpartition(".")
    return parent in ("", *_METADATA_KEYS) and bool(_TIMESTAMP_KEY.fullmatch(name)) and _is_volatile_field(name, value)


def error_response_message(value: JsonValue) -> str | None:
    """Return the server's error message, if the document is an error and nothing else."""
    if not isinstance(value, dict):
        return None
    non_empty: dict[str, JsonValue] = {
        key: child for key, child in _stable_fields(value).items() if child not in (None, "", [], {})
    }
    fields = {_normalize_key(key): child for key, child in non_empty.items()}
    if not fields.keys() <= _ENVELOPE_KEYS or isinstance(fields.get("result"), dict | list):
        return None
    failed = (
        has_error_field(value)
        or False in (fields.get("success"), fields.get("ok"))
        or any(_FAILURE_STATUS.fullmatch(unquoted_text(fields.get(name))) for name in _STATUS_KEYS)
        or any(_FAILURE_MESSAGE.search(unquoted_text(fields.get(name))) for name in _MESSAGE_KEYS)
    )
    return shorten(format_as_lines(non_empty, 6).replace("\n", ", "), 200) if failed else None


def failure_message(value: JsonValue) -> str | None:
    """Return what a document says about a failure, even if it also has data."""
    if not isinstance(value, dict):
        return None
    return error_response_message(
        {
            key: child
            for key, child in value.items()
            if _normalize_key(key) in (*_ERROR_KEYS, *_MESSAGE_KEYS, "success", "ok", "status")
        }
    )


def has_error_field(value: JsonValue) -> bool:
    """Return whether an object has a non-empty error field. A count, as in `"errors": 3`, is data and not an error."""
    fields = value.items() if isinstance(value, dict) else ()
    return any(
        _normalize_key(key) in _ERROR_KEYS and child and not isinstance(child, JsonNumber) for key, child in fields
    )


def has_lost_content(envelope: JsonValue, before: JsonValue) -> bool:
    """Return whether the previous content is missing. A health report that goes from "ok" to "error" has lost none."""
    if not isinstance(envelope, dict) or not isinstance(before, dict):
        return True
    content = [
        key for key, child in _stable_fields(before).items() if child and _normalize_key(key) not in _METADATA_KEYS
    ]
    lost = [key for key in content if envelope.get(key) in (None, [], {})]
    return not before.keys() & _stable_fields(envelope).keys() or any(
        _normalize_key(key) not in _MESSAGE_KEYS for key in lost
    )


def _stable_fields(fields: dict[str, JsonValue]) -> dict[str, JsonValue]:
    return {key: value for key, value in fields.items() if not _is_volatile_field(_normalize_key(key), value)}


def _is_volatile_field(name: str, value: JsonValue) -> bool:
    if _TIMESTAMP_KEY.fullmatch(name):
        pattern = _TIMESTAMP_VALUE
    elif _REQUEST_ID_KEY.fullmatch(name):
        pattern = _REQUEST_ID_VALUE
    elif _DURATION_KEY.fullmatch(name):
        pattern = _DURATION_VALUE
    else:
        return False
    return isinstance(value, str | JsonNumber) and len(value) <= 200 and bool(pattern.fullmatch(unquoted_text(value)))


def _normalize_key(key: str) -> str:
    return key.lower().replace("_", "").replace("-", "")
