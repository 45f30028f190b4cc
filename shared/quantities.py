"""Read numbers and durations for `where`, as tables and APIs write them and as people type them."""

import re
from decimal import Decimal
from unicodedata import normalize

NUMBER = re.compile(r"[+-]?(?:[0-9]{1,40}(?:\.[0-9]{1,40})?|\.[0-9]{1,40})(?:[eE][+-]?[0-9]{1,3})?")

_INFINITY = re.compile(r"[+-]?Inf")  # as Prometheus writes it
_WRITTEN_NUMBER = re.compile(
    r"[~≈#]? ?(?P<sign>[+-]?)(?P<currency>[a-z]{0,2}[$€£¥₹] ?|[a-z]{3} )?(?P<inner_sign>-?)"
    r"(?P<whole>[1-9][0-9]{0,2}(?P<group>[, ']|\.(?=[0-9]{3}[.,]))[0-9]{3}(?:(?P=group)[0-9]{3}){0,6}|[0-9]{1,20})"
    r"(?:[.,](?P<fraction>[0-9]{1,20})|[.,]-)? ?(?P<unit>[^\d.,:/-]{0,20})",
    re.I,
)
_MULTIPLIERS = {"k": 10**3, "K": 10**3, "M": 10**6, "million": 10**6, "bn": 10**9, "billion": 10**9}
_SIGN_UNITS = ("", "%", "$", "€", "£", "¥", "₹", "°", "°C", "°F")
_SECONDS = {
    name: Decimal(seconds)
    for names, seconds in (
        ("ms", "0.001"),
        ("s sec secs second seconds", "1"),
        ("m min mins minute minutes", "60"),
        ("h hr hrs hour hours", "3600"),
        ("d day days", "86400"),
        ("w week weeks", "604800"),
        ("y year years", "31536000"),
    )
    for name in names.split()
}
_DURATION_PART = re.compile(r"([0-9]{1,12}(?:\.[0-9]{1,9})?) ?([a-z]{1,7}),? ?")
_DURATION = re.compile(f"(?:{_DURATION_PART.pattern}){{1,5}}")


def normalize_limit(text: str) -> str | None:
    """Return a typed limit as a plain number, or as it is if it is a duration. Return None if it is neither.

    Other units are refused, because `500 MB` would be more than `1 GB`.
    """
    if NUMBER.fullmatch(text) or is_duration(text):
        return text
    match = _WRITTEN_NUMBER.fullmatch(_clean(text))
    if match is None or match["unit"] not in (*_SIGN_UNITS, *_MULTIPLIERS):
        return None
    number = _read_number(text)
    return None if number is None else f"{number.normalize():f}"


def is_duration(text: str) -> bool:
    return _read_seconds(text) is not None


def comparable_numbers(found: str, limit: str) -> tuple[Decimal, Decimal] | None:
    """Return a field and a limit in one unit. If only one is a duration, the other is taken to have its unit."""
    seconds, limit_in_seconds = _read_seconds(found), _read_seconds(limit)
    if seconds is not None and limit_in_seconds is not None:
        return seconds, limit_in_seconds
    if limit_in_seconds is not None and (part := _DURATION_PART.fullmatch(limit)):
        limit = part[1]
    number, plain_limit = _read_number(found), _read_number(limit)
    return None if number is None or plain_limit is None else (number, plain_limit)


def is_same_number(found: str, typed: str) -> bool:
    """`1,200` and `$1200.00` are 1200. With a letter it may be a name: seat `12b` is not 12."""
    is_plain = NUMBER.fullmatch(found) or not re.search(r"[^\W\d]", found)
    return bool(NUMBER.fullmatch(typed) and is_plain) and _read_number(found) == Decimal(typed)


def _read_number(text: str) -> Decimal | None:
    """Read a number such as `$1,299.00`, `9,50 €`, `45 %` or `1.2k`. `1,299` has no decimals."""
    text = _clean(text)
    if NUMBER.fullmatch(text) or _INFINITY.fullmatch(text):
        return Decimal(text)
    if (match := _WRITTEN_NUMBER.fullmatch(text)) is None:
        return None
    unit = match["unit"]
    if unit == "m":  # minutes, metres or millions
        if not match["currency"]:
            return None
        unit = "M"
    whole = re.sub(r"\D", "", match["whole"])
    number = Decimal(f"{match['inner_sign'] or match['sign']}{whole}.{match['fraction'] or 0}")
    return number * _MULTIPLIERS.get(unit, 1)


def _read_seconds(text: str) -> Decimal | None:
    """Read a duration such as `3d`, `1h30m` or `2 days`."""
    text = _clean(text)
    parts = _DURATION_PART.findall(text) if _DURATION.fullmatch(text) else []
    if not parts or any(unit not in _SECONDS for _, unit in parts):
        return None
    return sum((Decimal(number) * _SECONDS[unit] for number, unit in parts), Decimal())


def _clean(text: str) -> str:
    return " ".join(normalize("NFKC", text).replace("−", "-").split())
