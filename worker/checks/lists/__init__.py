"""Evaluate a check of a list: `where`, `show`, `when added`, `when removed` and `${item.…}`. No I/O.

Each source says what its records are. `identity` pairs them with the stored `records`, and `compare` finds the changes.
`view` says which records count and how they read, with `display` and `ignoring`. `values` tests conditions on the list
as a whole, `item_fields` fills `${item.…}`, and `missing_fields` notices fields that are mistyped or renamed.
`suggestions` helps with a sentence that needs list clauses and has none.
"""

import re
from dataclasses import replace
from datetime import datetime

from shared.reading.changes import MAX_ITEMS, Change, Item
from shared.reading.errors import SourceError
from shared.tables.watches import CheckOutcome
from shared.text import join_words, pluralise, shorten
from shared.values import hash_of
from shared.watches import TEXT_TESTS, Spec
from worker.checks.conditions import REPORTED_KINDS
from worker.checks.lists import values
from worker.checks.lists.compare import ListComparison, ListDiff
from worker.checks.lists.identity import identify
from worker.checks.lists.missing_fields import check_fields
from worker.checks.lists.records import Record, StoredList
from worker.checks.lists.view import USED_VALUES_FACT, ListView
from worker.checks.result import CheckResult
from worker.checks.state import Cursor, ListState
from worker.sources import source_by_name
from worker.sources.base import History, Source
from worker.sources.json import JsonSource
from worker.sources.records import Listing
from worker.web.client import Document

NEW_LAYOUT_REASON = "The settings of its tool now name another list or id, so it took a new baseline."
MAX_CONFIRMED_ITEMS = 5

_LIST_OF_OBJECTS = re.compile(rb"\s*\[\s*[{\]]")  # or an empty one


def layout_key(spec: Spec, document: Document) -> str:
    """Return a hash of the tool's settings that decide what is stored. It is empty if they do not apply."""
    layout = document.layout
    if layout is None:
        return ""
    # Without `select`, a condition can only be about the items, such as the number in the result of a Prometheus query.
    is_about_items = layout.items and not spec.select
    if spec.compares_value and not (spec.has_list_clause or spec.item_paths or is_about_items):
        return ""
    return hash_of([None if spec.select else layout.items, None if spec.by else list(layout.id)])[:12]


def is_list_from_tool(spec: Spec, source: Source, document: Document) -> bool:
    """Return whether a tool's whole answer is a list of objects, which are its items even without `items`."""
    is_about_items = spec.reads_tool and not (spec.select or spec.compares_value)
    return is_about_items and isinstance(source, JsonSource) and bool(_LIST_OF_OBJECTS.match(document.body))


def evaluate_list(
    spec: Spec,
    source: Source,
    document: Document,
    before: Cursor | None,
    after: Cursor,
    items: list[Item],
    history: History,
    now: datetime,
) -> CheckResult:
    """Compare a document with the stored `items`. `after` is the new cursor, as far as the caller knows it."""
    stored = StoredList.from_items(items)
    listing = source.read_records(document, spec, stored.own_items, history)
    if len(listing.records) > MAX_ITEMS:
        raise SourceError(f"it has more than the limit of {MAX_ITEMS:,} items.", permanent=True)
    layout = document.layout
    records = identify(stored.records, listing, (spec.by,) if spec.by else layout.id if layout else ())
    state = (after.listing or ListState()).model_copy(
        update={"place": listing.place, "value_field": listing.value_field, "show": layout.show if layout else ()}
    )
    view = ListView(spec, source, state, (*records, *stored.records))
    state, remark = check_fields(spec, view.fields_of, state, listing, stored.records, records, is_first=before is None)
    comparison = ListComparison()
    if before:
        comparison = ListDiff(spec, view, listing.tracked, history.clock, now).compare(stored, records)
    if comparison.changes or comparison.ignored or not after.changed_at:
        after = after.replace(changed_at=now)
    if any(record.waiting_since for record in records):  # so the next check looks again, even at the same bytes
        after = after.replace(body="", etag=None, last_modified=None)
    matching = _matching(view, records)
    outcome: CheckOutcome = "changed" if comparison.changes else "unchanged"
    result = CheckResult(
        outcome if before else "baseline",
        after.replace(listing=state, outline=listing.outline),
        _summarize(spec, view, listing, records, matching),
        StoredList(records, list(comparison.seen), list(comparison.aged_out), listing.own_items).to_items(),
        comparison.changes,
        card_updates=comparison.card_updates,
        remark=remark or listing.remark or (listing.doubt if stored.records and not records else None),
        ignored=comparison.ignored,
        document_size=len(document.body),
    )
    if spec.condition and spec.compares_value:
        return values.evaluate_whole_list(spec, spec.condition, view, matching, before, result, history)
    kinds = REPORTED_KINDS.get(spec.test or "", ("appeared", "edited", "gone"))
    if spec.test is None and not source.reports_removals:
        kinds = ("appeared", "edited")
    matched = [change for change in result.changes if change.kind in kinds]
    return replace(
        result, matched=matched, cursor=result.cursor.replace(matches={} if spec.test in TEXT_TESTS else None)
    )


def reject_unsupported(spec: Spec) -> None:
    """Raise SourceError for a condition that has no meaning in a list."""
    if spec.test == "down":
        raise SourceError(
            "“when down” reads no items, so `where`, `show` and `${item.…}` do not apply.", permanent=True
        )
    if spec.condition and spec.condition.lasting and spec.test == "removed":
        raise SourceError("“for at least” works with `when added`, but not with `when removed`.", permanent=True)


def matches_after_edit(cursor: Cursor, spec: Spec, items: list[Item]) -> dict[str, int]:
    """Return what satisfies the watch's new condition among the stored records."""
    if spec.condition is None or not spec.compares_value:
        return {}
    view, stored = _view_of_stored(cursor, spec, items)
    return values.count_matches(spec.condition, view, _matching(view, stored.records))


def current_items(cursor: Cursor, spec: Spec, items: list[Item]) -> list[Change]:
    """Return the stored records that match, as if each had just been added."""
    view, stored = _view_of_stored(cursor, spec, items)
    return list(map(view.appeared, _matching(view, stored.records)))


def current_version(item: Change, cursor: Cursor, spec: Spec, items: list[Item]) -> Change | None:
    """Return a reported item as it is now, or None if it is gone. If it no longer matches, `still_listed` is set.

    That is `item` itself as long as the values that the watch's action uses are the same.
    """
    view, stored = _view_of_stored(cursor, spec, items)
    record = next((record for record in stored.records if record.id == item.item), None)
    if record is None:
        return item if item.item in stored.aged_out else None
    if not _matching(view, [record]):
        return view.gone(record, record)
    current = view.appeared(record)
    return item if current.facts.get(USED_VALUES_FACT) == item.facts.get(USED_VALUES_FACT) else current


def _view_of_stored(cursor: Cursor, spec: Spec, items: list[Item]) -> tuple[ListView, StoredList]:
    assert cursor.listing
    stored = StoredList.from_items(items)
    return ListView(spec, source_by_name(cursor.kind or ""), cursor.listing, stored.records), stored


def _matching(view: ListView, records: list[Record]) -> list[Record]:
    return [record for record in records if view.matches(record) and not view.rules.rule_for_item(record.fields)]


def _summarize(spec: Spec, view: ListView, listing: Listing, records: list[Record], matching: list[Record]) -> str:
    place = f" in {listing.place.path}" if listing.place and listing.place.path else ""
    count = f"{pluralise(len(records), 'item')}{place}"
    if records and (spec.where or spec.test == "contains"):
        count += f", of which {len(matching):,} {'matches' if len(matching) == 1 else 'match'}"
    changes = map(view.appeared, matching[:MAX_CONFIRMED_ITEMS])
    lines = [shorten(" · ".join(filter(None, (change.title, *change.new.split("\n")))), 90) for change in changes]
    if len(matching) > MAX_CONFIRMED_ITEMS:
        lines.append("…")
    summary = [count + (":" if lines else "."), *lines]
    if listing.empty_lists:
        names = join_words([f"“{shorten(path, 60)}”" for path in listing.empty_lists[:3]], "or")
        summary.append(f'To watch the empty list {names} instead, name it with select "PATH".')
    return "\n".join(summary)
