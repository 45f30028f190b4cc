"""Apply `is_time_noise` to the fields of records, quickly enough for lists of thousands."""

import re
from functools import lru_cache

from shared.reading.clock import Clock
from shared.reading.time_labels import is_stamp_label, is_vague_label
from shared.reading.times import TimeSpan, find_times, is_time_noise
from worker.sources.json.parsing import JsonNumber, JsonValue

_MAX_TEXT_LENGTH = 500  # a longer text is not searched for times
_MIN_TIME_DIGITS = 8  # a number can only be an epoch time, or a date without separators
_UPTIME_KEY = re.compile(r"uptime_?(?:in_?)?(?:s|secs?|seconds|ms|millis)?", re.I)
_TO_ONES = bytes.maketrans(b"023456789", b"1" * 9)

is_stamp_key = lru_cache(maxsize=1024)(is_stamp_label)


def is_time_noise_field(key: str, old: JsonValue, new: JsonValue, clock: Clock | None) -> bool:
    if isinstance(old, JsonNumber) and isinstance(new, JsonNumber):
        if clock and _UPTIME_KEY.fullmatch(key):
            return _has_kept_running(float(old), float(new), clock)
        if len(new) < _MIN_TIME_DIGITS or not new[:_MIN_TIME_DIGITS].isdigit():
            return False
        old, new = old.decode(), new.decode()
    if not isinstance(old, str) or not isinstance(new, str) or max(len(old), len(new)) > _MAX_TEXT_LENGTH:
        return False
    shape = _shape(old)
    if not (times := _time_spans(shape)):
        return False
    if times == [(0, len(old), "absolute")] and _is_certain_stamp_key(key) and shape == _shape(new):
        return True
    return is_time_noise(old, new, clock, key)


def has_time(value: JsonValue) -> bool:
    text = value.decode() if isinstance(value, JsonNumber) else value
    return isinstance(text, str) and len(text) <= _MAX_TEXT_LENGTH and bool(_time_spans(_shape(text)))


def is_update_stamp(key: str, value: JsonValue) -> bool:
    """Return whether a field says when its record was updated. A “timestamp” may be what identifies a log's entry."""
    return is_stamp_key(key) and "timestamp" not in key.lower() and has_time(value)


@lru_cache(maxsize=1024)
def _is_certain_stamp_key(key: str) -> bool:
    return is_stamp_label(key) and not is_vague_label(key)


def _has_kept_running(old: float, new: float, clock: Clock) -> bool:
    """Return whether an uptime in seconds or milliseconds grew as the clock did. One up to 100 may be a percentage."""
    elapsed = (clock.now - clock.before).total_seconds()
    return 100 < old < new and any(abs((new - old) / unit - elapsed) <= 60 + elapsed / 4 for unit in (1, 1000))


def _shape(text: str) -> bytes:
    """Return the text with all digits alike. The values of one field mostly have the same shape."""
    return text.encode(errors="replace").translate(_TO_ONES)


@lru_cache(maxsize=1024)
def _time_spans(shape: bytes) -> list[TimeSpan]:
    return find_times(shape.decode())
