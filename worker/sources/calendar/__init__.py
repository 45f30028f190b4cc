"""iCalendar files, compared by their events.

`entries` splits a file into items, and `events` parses one. `diff` pairs them and builds the changes, with the help of
`wording` and `filters`. `upgrade` recovers the events of a calendar that was stored as a text file.
"""

import re
from dataclasses import replace
from zoneinfo import ZoneInfo

from shared.reading.changes import Change, Item
from shared.reading.errors import SourceError
from shared.text import pluralise, shorten
from shared.watches import Spec
from worker.sources.base import NO_HISTORY, Comparison, History, ReadResult, Source
from worker.sources.calendar.diff import REMOVED, CalendarDiff, appeared_change
from worker.sources.calendar.entries import calendar_name, event_items, unfolded_text
from worker.sources.calendar.events import parse_event
from worker.sources.calendar.filters import hiding_rule, searched_text
from worker.sources.calendar.records import COLUMNS, FIELD_ALIASES, event_record
from worker.sources.calendar.upgrade import events_stored_as_text
from worker.sources.plain_text import reject_clauses
from worker.sources.records import Listing, TrackedEntries, without_filters
from worker.web.client import Document

_START = re.compile(rb"[\xef\xbb\xbf\xff\xfe\s]*BEGIN:VCALENDAR\s", re.I)


class CalendarSource(Source):
    name = "calendar"
    has_text_records = True
    has_titles = True
    field_aliases = FIELD_ALIASES

    def can_read(self, document: Document) -> bool:
        # A list of free and busy times has no events, and is read as text.
        return bool(_START.match(document.body[:1024].replace(b"\0", b""))) and b"BEGIN:VFREEBUSY" not in document.body

    def read(self, document: Document, spec: Spec, history: History = NO_HISTORY) -> ReadResult:
        reject_clauses(spec, self.name, "select", "by", "with links")
        if spec.is_numeric:
            raise SourceError("it is a calendar, so there is no single number to compare.", permanent=True)
        text = unfolded_text(document)
        items = event_items(text)
        name = shorten(calendar_name(text), 100) or "A calendar"
        return ReadResult(items, f"{name}, {pluralise(len(items), 'event')}.")

    def read_records(self, document: Document, spec: Spec, stored: list[Item], history: History) -> Listing:
        reading = self.read(document, spec, history)
        spec = without_filters(spec)
        comparison = self.compare(stored, reading, spec, history)
        items = comparison.items_to_store
        ids = [item.id for item in items]
        removed = {change.item for change in comparison.changes if change.kind == "gone"}
        past = {item.id for item in stored} - removed - set(ids)
        return Listing(
            [event_record(parse_event(item, ZoneInfo(spec.zone)), spec) for item in items],
            columns=COLUMNS,
            tracked=TrackedEntries(ids, comparison.changes, past),
            own_items=items,
        )

    def compare(self, stored: list[Item], result: ReadResult, spec: Spec, history: History = NO_HISTORY) -> Comparison:
        if any(item.id == "text" for item in stored):
            raise SourceError("it is no longer a text file, but a calendar.")
        diff = CalendarDiff(stored, result.items, spec, history)
        is_baseline = not stored and history.clock is None  # and not a calendar that was empty until now
        return Comparison([], diff.items_with_ids()) if is_baseline else diff.compare()

    def compare_after_upgrade(
        self, stored: list[Item], result: ReadResult, spec: Spec, history: History, document: Document
    ) -> Comparison:
        try:
            stored = events_stored_as_text(stored, document, result.items)
        except SourceError:  # the stored text is no whole calendar, so every event is news
            stored = []
        return replace(CalendarDiff(stored, result.items, spec, history).compare(), new_baseline=True)

    def text(self, stored: list[Item], spec: Spec) -> str:
        events = (parse_event(item, ZoneInfo(spec.zone)) for item in stored)
        return "\n".join(sorted(searched_text(event, spec) for event in events if not hiding_rule(event, spec)))

    def current_version(self, change: Change, stored: list[Item], spec: Spec) -> Change | None:
        if change.new == REMOVED:
            return change
        if (item := next((item for item in stored if item.id == change.item), None)) is None:
            return None
        event = parse_event(item, ZoneInfo(spec.zone))
        return appeared_change(event, item.id, spec) if change.kind == "appeared" else change

    def is_itemised(self, spec: Spec) -> bool:
        return True
