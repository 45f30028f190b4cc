"""Compare two versions of a list: which items started to match, were edited, or stopped matching."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta

from shared.reading.changes import Change
from shared.reading.clock import Clock
from shared.watches import Spec
from worker.checks.lists.records import Record, StoredList
from worker.checks.lists.view import ListView
from worker.sources.base import MAX_IGNORED_CHANGES
from worker.sources.records import TrackedEntries


@dataclass
class ListComparison:
    # These two are ordered sets; see `StoredList`.
    seen: dict[str, None] = field(default_factory=dict)
    aged_out: dict[str, None] = field(default_factory=dict)
    changes: list[Change] = field(default_factory=list)
    card_updates: list[Change] = field(default_factory=list)
    ignored: list[Change] = field(default_factory=list)


class ListDiff:
    def __init__(
        self, spec: Spec, view: ListView, tracked: TrackedEntries | None, clock: Clock | None, now: datetime
    ) -> None:
        self._spec = spec
        self._view = view
        self._tracked = tracked
        self._reported = {change.item: change for change in tracked.changes} if tracked else {}
        self._clock = clock
        self._now = now
        waits = spec.condition and not spec.compares_value
        self._lasting = timedelta(seconds=spec.condition.lasting if spec.condition and waits else 0)
        self._reports_edits = not spec.new_only and (spec.condition is None or spec.compares_value)
        self._result = ListComparison()

    def compare(self, stored: StoredList, records: list[Record]) -> ListComparison:
        """Both versions are tested with today's `where`. This also sets `waiting_since` in the new records."""
        self._result = ListComparison(dict.fromkeys(stored.seen), dict.fromkeys(stored.aged_out))
        earlier = {record.id: record for record in stored.records}
        stopped: list[tuple[Record, Record | None]] = []
        for record in records:
            old = earlier.pop(record.id, None)
            matches = self._view.matches(record)
            matched = old and (matches if old.text == record.text else self._view.matches(old))
            if old and matched and not old.waiting_since:
                if not matches:
                    stopped.append((old, record))
                elif old.text != record.text:
                    self._add_edit(old, record)
            elif matches:
                self._add_arrival(record, old)
        stopped += [(old, None) for old in earlier.values() if not old.waiting_since and self._view.matches(old)]
        for old, current in stopped:
            self._add_departure(old, current)
        return self._result

    def _add_arrival(self, record: Record, old: Record | None) -> None:
        if old is None and not self._is_new_entry(record):
            if self._reports_edits and (reported := self._reported.get(record.id)):
                self._report(record, self._with_fields(reported, record))
            return
        if old and not self._view.meets_where(old):  # it has started to meet `where`, so it is new again
            self._result.seen.pop(record.id, None)
        if self._spec.new_only and record.id in self._result.seen:
            return
        since = (old and old.waiting_since) or self._now
        if self._now - since < self._lasting:
            record.waiting_since = since
        else:
            self._report(record, self._view.appeared(record))

    def _is_new_entry(self, record: Record) -> bool:
        """Return False for an old entry that a feed has begun to list, and for one changed occurrence of a series."""
        if self._tracked is None:
            return True
        had_aged_out = record.id in self._result.aged_out
        self._result.aged_out.pop(record.id, None)
        reported = self._reported.get(record.id)
        if reported and reported.kind == "appeared":
            return True
        return record.id in self._tracked.returned and not had_aged_out and self._spec.tests_items

    def _add_edit(self, old: Record, new: Record) -> None:
        if self._reports_edits and (edit := self._find_edit(old, new)):
            self._report(new, edit)
            if edit.ignored_by is None:
                return
        if self._spec.then and not self._spec.compares_value and self._spec.test != "removed":
            current = self._view.appeared(new)
            if current.facts != self._view.appeared(old).facts:
                self._result.card_updates.append(current)

    def _find_edit(self, old: Record, new: Record) -> Change | None:
        if not self._tracked:
            return self._view.edited(old, new, self._clock)
        if (reported := self._reported.get(new.id)) is None:  # the source knows which of its edits are news
            return None
        return self._view.edited(old, new, self._clock) if self._spec.show else self._with_fields(reported, new)

    def _add_departure(self, old: Record, current: Record | None) -> None:
        if self._spec.new_only:
            self._result.seen[old.id] = None
        if self._tracked and old.id in self._tracked.aged_out:
            self._result.aged_out[old.id] = None
        elif self._spec.condition or not self._spec.new_only:
            self._report(old, self._view.gone(old, current))

    def _with_fields(self, change: Change, record: Record) -> Change:
        current = self._view.appeared(record)
        return change.model_copy(update={"fields": current.fields, "facts": current.facts})

    def _report(self, record: Record, change: Change) -> None:
        if rule := self._view.rules.rule_for_item(record.fields):
            change = change.model_copy(update={"ignored_by": rule})
        if change.ignored_by is None:
            self._result.changes.append(change)
        elif len(self._result.ignored) < MAX_IGNORED_CHANGES:
            self._result.ignored.append(change)
