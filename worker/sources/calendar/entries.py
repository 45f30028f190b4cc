"""Split an iCalendar file into one item per event, without parsing the events.

Parsing is slow, and most servers stamp every event anew at each download. So an item holds an event's lines without
such stamps, and only the events whose lines differ are parsed.
"""

import re
from dataclasses import replace

from shared.reading.changes import Item
from shared.reading.errors import SourceError
from worker.sources.plain_text import document_text
from worker.web.client import Document

_FOLD = re.compile(rb"\n[ \t]")
_TOP_LEVEL = "VEVENT|VTODO|VJOURNAL|VTIMEZONE"
_BOUNDARY = re.compile(rf"\n(BEGIN|END):({_TOP_LEVEL}) *(?=\n)", re.I)
_ALARM = re.compile(r"\nBEGIN:VALARM(?:(?!\nBEGIN:).)*?\nEND:VALARM", re.I | re.S)
_BOOKKEEPING = re.compile(
    r"\n(?:UID|DTSTAMP|SEQUENCE|CREATED|LAST-MODIFIED|CLASS|TRANSP|RELATED-TO"
    r"|X-(?:MICROSOFT|MS|MOZ|APPLE|LIC|EVOLUTION|LOTUS)-[\w-]+)[;:][^\n]*",
    re.I,
)
_UID = re.compile(r"\nUID(?:;[^:\n]*)?:([^\n]*)", re.I)
_ZONE_DEFINITION = re.compile(r"\nTZID(?:;[^:\n]*)?:([^\n]*)", re.I)
_NAME = re.compile(r"\nX-WR-CALNAME(?:;[^:\n]*)?:([^\n]*)", re.I)


def unfolded_text(document: Document) -> str:
    """Return the text with continued lines joined. Servers also fold in the middle of a character's bytes."""
    if b"\0" in document.body[:100]:  # UTF-16
        document = Document(
            document.url, headers={"content-type": "charset=utf-8"}, body=document_text(document).encode()
        )
    body = document.body.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    text = document_text(replace(document, body=_FOLD.sub(b"", body)))
    return "\n".join(line.rstrip(" \t") for line in text.split("\n")) if " \n" in text or "\t\n" in text else text


def calendar_name(text: str) -> str:
    match = _NAME.search(text)
    return match[1].replace("\\", "").strip() if match else ""


def event_items(text: str) -> list[Item]:
    """Return an item for each event, to-do or journal entry. Its id is its position, until `diff` gives it one."""
    if "END:VCALENDAR" not in text[-2000:].upper():
        raise SourceError("the calendar is cut off.")
    events, zones = _split_components(_ALARM.sub("", text))
    # The library knows zones with names such as Europe/Berlin. Others need their definition.
    custom_zones = {
        match[1].replace("\\", "").strip(): zone
        for zone in zones
        if (match := _ZONE_DEFINITION.search(zone)) and not re.fullmatch(r"[\w.+-]*/[\w./+-]+", match[1].strip())
    }
    items = []
    for position, event in enumerate(events):
        uid = _UID.search(event)
        marks = {f"zone {name}": zone for name, zone in custom_zones.items() if name in event}
        marks["uid"] = uid[1].strip() if uid else ""
        items.append(Item(id=str(position), text=_BOOKKEEPING.sub("", event).strip(), marks=marks))
    return items


def _split_components(text: str) -> tuple[list[str], list[str]]:
    """Return the content of the events, and that of the time zones."""
    events: list[str] = []
    zones: list[str] = []
    start = None
    for boundary in _BOUNDARY.finditer(text):
        if (boundary[1].upper() == "BEGIN") != (start is None):
            raise SourceError("the calendar is damaged: an event lacks its BEGIN or END line.")
        if start is None:
            start = boundary.end()
        else:
            (zones if boundary[2].upper() == "VTIMEZONE" else events).append(text[start : boundary.start()])
            start = None
    if start is not None:
        raise SourceError("the calendar is cut off.")
    return events, zones
