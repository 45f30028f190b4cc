"""What servers wrap round their answers: stamps that differ each time, and errors sent with status 200."""

import re
from functools import lru_cache
from operator import is_

from shared.text import shorten
from worker.sources.data.parsing import Data, Number
from worker.sources.data.showing import as_text, bare

_CLOCK = re.compile(
    r"(?:last)?(?:checked|generated|fetched|retrieved|requested|rendered|served)(?:at|on)?"
    r"|(?:server|current|request|response|system)?(?:time|timestamp)(?:utc|ms)?|now|ts|lastcheck"
)
_CHECKED = re.compile(r"(?:last)?checked(?:at|on)?|lastcheck")
_EFFORT = re.compile(r"took|(?:elapsed|(?:elapsed|execution|generation|processing|query)time)(?:ms)?")
_DURATION = re.compile(r"[\d.]+ ?m?s?")
_REQUEST = re.compile(r"x?(?:request|req|trace|correlation)id")
_TIME = re.compile(r"[12]\d{9}(?:\d{3}){0,3}(?:\.\d+)?|(?=.*\d{4}).{0,30}\d:\d\d.{0,30}|\d\d:\d\d:\d\d\S{0,15}")
_TOKEN = re.compile(r"[!-~]{1,200}")
_CONTAINERS = frozenset({dict, list})
_META = ("meta", "metadata", "responsemetadata")

_ERRORS = ("error", "errors", "errormessage", "errormsg", "fault", "exception")
_VERDICTS = ("status", "statuscode", "code", "errorcode", "result")
_MESSAGES = ("message", "msg", "detail", "reason")
_ASIDES = ("success", "ok", "details", "title", "type", "path", "errordescription", "documentationurl", "retryafter")
_ENVELOPE = {*_ERRORS, *_VERDICTS, *_MESSAGES, *_ASIDES, *_META}
_FAILED = re.compile(r"error|fail(?:ed|ure)?|[45]\d\d", re.I)
_REFUSED = re.compile(
    r"server error|rate limit|too many requests|unauthori[sz]ed|unauthenticated|forbidden|bad credentials|throttled"
    r"|not authenticated|authentication (?:required|failed|token|credentials)|invalid (?:api key|token)|timed out"
    r"|service unavailable|^not found",
    re.I,
)


def without_stamps(value: Data) -> Data:
    """A document that holds nothing else is watched for its stamps, and keeps them."""
    value = without_check_times(value)
    if not isinstance(value, dict):
        return value
    rest = _unstamped(value)
    for key, child in list(rest.items()):
        if _plain(key) in _META and isinstance(child, dict):
            rest[key] = _unstamped(child)
    return rest or value


def without_check_times(value: Data) -> Data:
    """A health report says when it looked at each of its parts. What has no such time is returned, not copied."""
    if isinstance(value, list):
        if _CONTAINERS.isdisjoint(map(type, value)):
            return value
        elements = list(map(without_check_times, value))
        return value if all(map(is_, elements, value)) else elements
    if not isinstance(value, dict):
        return value
    rest = {
        key: without_check_times(child) if type(child) in _CONTAINERS else child
        for key, child in value.items()
        if not (_names_a_check(key) and _is_stamp(_plain(key), child))
    }
    is_same = len(rest) == len(value) and all(map(is_, rest.values(), value.values()))
    return value if is_same or not rest else rest


@lru_cache(maxsize=1024)
def _names_a_check(key: str) -> bool:
    return _CHECKED.fullmatch(_plain(key)) is not None


def complaint(value: Data) -> str | None:
    """What the server says, if the document is an error and nothing else."""
    if not isinstance(value, dict):
        return None
    said: dict[str, Data] = {key: child for key, child in _unstamped(value).items() if child not in (None, "", [], {})}
    fields = {_plain(key): child for key, child in said.items()}
    if not fields.keys() <= _ENVELOPE or isinstance(fields.get("result"), dict | list):
        return None
    failed = (
        names_error(value)
        or False in (fields.get("success"), fields.get("ok"))
        or any(_FAILED.fullmatch(bare(fields.get(name))) for name in _VERDICTS)
        or any(_REFUSED.search(bare(fields.get(name))) for name in _MESSAGES)
    )
    return shorten(as_text(said, 6).replace("\n", ", "), 200) if failed else None


def names_error(value: Data) -> bool:
    """A count, as in `"errors": 3`, is a measurement."""
    fields = value.items() if isinstance(value, dict) else ()
    return any(_plain(key) in _ERRORS and child and not isinstance(child, Number) for key, child in fields)


def displaces(envelope: Data, before: Data) -> bool:
    """Whether the content went missing. A health report that turns from "ok" to "error" has lost nothing."""
    if not isinstance(envelope, dict) or not isinstance(before, dict):
        return True
    content = [key for key, child in _unstamped(before).items() if child and _plain(key) not in _META]
    lost = [key for key in content if envelope.get(key) in (None, [], {})]
    return not before.keys() & _unstamped(envelope).keys() or any(_plain(key) not in _MESSAGES for key in lost)


def _unstamped(fields: dict[str, Data]) -> dict[str, Data]:
    return {key: value for key, value in fields.items() if not _is_stamp(_plain(key), value)}


def _is_stamp(name: str, value: Data) -> bool:
    form = _TIME if _CLOCK.fullmatch(name) else _TOKEN if _REQUEST.fullmatch(name) else None
    form = form or (_DURATION if _EFFORT.fullmatch(name) else None)
    return bool(form and isinstance(value, str | Number) and len(value) <= 200 and form.fullmatch(bare(value)))


def _plain(key: str) -> str:
    return key.lower().replace("_", "").replace("-", "")
