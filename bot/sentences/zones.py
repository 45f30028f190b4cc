"""Time zones by IANA name, abbreviation, offset or city."""

from functools import cache
from importlib.resources import files

from bot.sentences.reader import QUOTED, NoMatch, TokenReader
from shared.errors import UserError
from shared.text import did_you_mean, shorten

_ABBREVIATIONS_BY_ZONE = {
    "UTC": "utc gmt",
    "Europe/London": "bst",
    "Europe/Berlin": "cet cest mez mesz",
    "Europe/Athens": "eet eest",
    "America/New_York": "et est edt",
    "America/Chicago": "ct cdt",
    "America/Denver": "mt mdt",
    "America/Los_Angeles": "pt pst pdt",
    "Asia/Tokyo": "jst",
    "Asia/Seoul": "kst",
    "Asia/Singapore": "sgt",
    "Asia/Hong_Kong": "hkt",
    "Australia/Sydney": "aet aedt",
    "Australia/Perth": "awst",
    "Pacific/Auckland": "nzt nzst nzdt",
}
ABBREVIATIONS = {short: zone for zone, shorts in _ABBREVIATIONS_BY_ZONE.items() for short in shorts.split()}
_AMBIGUOUS = {
    "cst": "America/Chicago or Asia/Shanghai",
    "ist": "Asia/Kolkata, Europe/Dublin or Asia/Jerusalem",
    "mst": "America/Denver or America/Phoenix",
    "aest": "Australia/Sydney or Australia/Brisbane",
}
_PLACES = {
    "eastern": "America/New_York",
    "central": "America/Chicago",
    "mountain": "America/Denver",
    **dict.fromkeys(("pacific", "san francisco", "seattle"), "America/Los_Angeles"),
    **dict.fromkeys(("munich", "hamburg", "frankfurt", "stuttgart", "german"), "Europe/Berlin"),
    **dict.fromkeys(("delhi", "mumbai", "bangalore", "india"), "Asia/Kolkata"),
    "uk": "Europe/London",
    "boston": "America/New_York",
    "nyc": "America/New_York",
    "beijing": "Asia/Shanghai",
}
_AREAS = ("Africa", "America", "Asia", "Atlantic", "Australia", "Europe", "Indian", "Pacific")


def read_timezone(reader: TokenReader) -> tuple[str, bool]:
    """The zone's IANA name, and whether the words can mean nothing else: a bare city can."""
    announced = reader.accept("(?:in )?(?:time ?zone|tz|zone)")
    if announced and reader.peek(QUOTED):
        return _canonical_zone(reader.expect_token(QUOTED).text), True
    reader.accept("in")
    name = reader.attempt(_read_zone_name)
    found = name or reader.attempt(_read_city)
    if not found:
        if not announced:
            raise NoMatch
        found = _canonical_zone(reader.expect_token(r"[^\x01-\x03 ]+").text)
    return found, bool(reader.accept("time ?zone|time") or name or announced)


def _read_zone_name(reader: TokenReader) -> str:
    if found := reader.accept(r"(?:utc|gmt) ?([+−-])0?(\d\d?)(?::?00)?"):
        return _canonical_zone(f"Etc/GMT{'-' if found[1] == '+' else '+'}{int(found[2])}")  # IANA turns the sign round
    if found := reader.accept(rf"(?:(?<=[\d][ap]m )|(?<=\d )|(?<= [ap]m )|(?<=zone ))({'|'.join(_AMBIGUOUS)})"):
        raise UserError(f"“{found[1].upper()}” could be {_AMBIGUOUS[found[1]]}. Write the one that you mean.")
    name = reader.expect_token(r"[a-z][\w/+-]*").text
    area, slash, _ = name.partition("/")
    if slash and (area.title() in _AREAS or name.lower() in _zone_names()):
        return _canonical_zone(name)
    if name.lower() not in ABBREVIATIONS:
        raise NoMatch
    return ABBREVIATIONS[name.lower()]


def _read_city(reader: TokenReader) -> str:
    for pattern in (r"\S+ \S+ \S+", r"\S+ \S+", r"\S+"):
        if (found := reader.peek(pattern)) and (city := _zones_by_city().get(found[0].strip().replace("_", " "))):
            reader.accept(pattern)
            return city
    raise NoMatch


def _canonical_zone(name: str) -> str:
    if name.lower() not in _zone_names():
        hint = did_you_mean(name[:60], _zone_names().values())
        raise UserError(f"“{shorten(name, 60)}” is not a time zone.{hint or ' Write it like `Europe/Berlin`.'}")
    return _zone_names()[name.lower()]


@cache
def _zone_names() -> dict[str, str]:
    return {name.lower(): name for name in files("tzdata").joinpath("zones").read_text("utf-8").split()}


@cache
def _zones_by_city() -> dict[str, str]:
    zones = sorted(name for name in _zone_names().values() if name.startswith(tuple(f"{area}/" for area in _AREAS)))
    cities = {name.rpartition("/")[2].lower().replace("_", " "): name for name in zones}
    return {city: name for city, name in cities.items() if city not in ("north", "south", "west", "act")} | _PLACES
