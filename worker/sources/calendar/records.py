"""A calendar's events as the records of a list."""

from datetime import date

from pydantic import JsonValue

from shared.watches import Spec
from worker.sources.calendar.events import Event
from worker.sources.calendar.filters import event_lines

# The field for each property whose lines start with a label.
_LABELLED = {"location": "LOCATION", "organizer": "ORGANIZER", "attendees": "ATTENDEE", "categories": "CATEGORIES"}

COLUMNS = ("title", "text", "when", "start", "end", "repeats", "status", "description", "link", "id", *_LABELLED)
FIELD_ALIASES = {
    "summary": "title",
    "dtstart": "start",
    "date": "start",
    "dtend": "end",
    "url": "link",
    "uid": "id",
    "category": "categories",
    "attendee": "attendees",
}


def event_record(event: Event, spec: Spec) -> JsonValue:
    def values(name: str) -> list[JsonValue]:
        return [line.partition(": ")[2] for property_name, line in event.details if property_name == name]

    labelled = {field: values(name) for field, name in _LABELLED.items()}
    return {
        "title": event.title,
        "text": "\n".join(event_lines(event, spec)),
        "when": event.when,
        "start": _iso(event.start),
        "end": _iso(event.end),
        "repeats": event.repeats,
        "status": "cancelled" if event.cancelled else next(iter(values("STATUS")), "confirmed"),
        "description": "\n".join(line for name, line in event.details if name == "DESCRIPTION"),
        "link": event.link or "",
        "id": event.uid,
        **labelled,
        "location": next(iter(labelled["location"]), ""),
        "organizer": next(iter(labelled["organizer"]), ""),
    }


def _iso(moment: date | None) -> str:
    return moment.isoformat() if moment else ""
