"""JSON documents, compared as values.

`parsing` reads the document and `paths` applies `select`, with `filters`. `envelopes` knows what servers wrap around
their data, and `ignore_rules` drops what is ignored. `diff` finds the changes, using `elements` to pair list elements
and `display` to format values. `records` finds the list that `where` and the other list clauses apply to.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta
from decimal import Decimal
from functools import partial
from itertools import islice

from shared.errors import UserError
from shared.reading.absolute_times import parse_moments
from shared.reading.amounts import Amount, main_amount
from shared.reading.changes import Change, Item, as_noise
from shared.reading.clock import Clock
from shared.reading.errors import SourceError, SourceMissingError
from shared.text import pluralise, shorten
from shared.values import utcnow
from shared.watches import Spec
from worker.sources.base import (
    MAX_NAMED_VALUES,
    NO_HISTORY,
    Comparison,
    History,
    ReadResult,
    Source,
    find_ignored_changes,
    item_text,
)
from worker.sources.json.diff import (
    all_members_as_changes,
    diff_by_path,
    diff_new_only,
    diff_values,
    flatten_fields,
    is_value_still_present,
    selected_paths,
)
from worker.sources.json.display import describe_available_keys, format_as_lines, leaf_values, unquoted_text
from worker.sources.json.elements import validate_lists
from worker.sources.json.envelopes import (
    drop_check_times,
    drop_volatile_fields,
    error_response_message,
    has_error_field,
    has_lost_content,
    is_response_time,
)
from worker.sources.json.ignore_rules import drop_ignored, mark_ignored_by
from worker.sources.json.parsing import JsonValue, dump_canonical, is_json, load_canonical, parse_json
from worker.sources.json.paths import base_path, parse_path, select_value, selection_steps
from worker.sources.json.records import read_json_records
from worker.sources.plain_text import settle
from worker.sources.records import Listing
from worker.web.client import Document

_DECIMAL = re.compile(r"[+-]?[0-9]{1,100}(?:\.[0-9]{1,100})?(?:[eE][+-]?[0-9]{1,2})?")
_PRICE_PATH = re.compile(r"(?:price|preis|prix|precio)(?:[._](?:amount|value))?\W*$", re.I)
_DATE = re.compile(r"\d{4}-\d\d-\d\d")


class JsonSource(Source):
    name = "JSON document"

    def can_read(self, document: Document) -> bool:
        return is_json(document)

    def read(self, document: Document, spec: Spec, history: History = NO_HISTORY) -> ReadResult:
        root = parse_json(document)
        try:
            value = select_value(root, spec.select) if spec.select else root
            if self.is_itemised(spec):
                validate_lists(value, spec.by)
            amount = _read_amount(value, spec, history) if spec.is_numeric else None
        except SourceError as error:
            # For `when exists`, a missing value means “not yet”, even if the response is an error message.
            if not (isinstance(error, SourceMissingError) and spec.condition and spec.condition.test == "exists"):
                _raise_if_error_response(root)
            raise
        if value in (None, [], {}):
            _raise_if_error_response(root)
        if value is None and spec.test == "exists":
            raise SourceMissingError(f"“{spec.select}” is null." if spec.select else "the JSON is null.")
        if value == [] and spec.test == "exists" and parse_path(spec.select or "") is None:
            raise SourceMissingError(f"nothing matches “{spec.select}”.")
        if amount and not amount.number and (amount.currency or _is_money(spec)):
            raise SourceError(f"“{amount.written}” is a placeholder for a missing price.")
        return ReadResult(
            [Item(id="value", text=dump_canonical(value)), *_path_items(root, value, spec)], _summarize(value), amount
        )

    def read_records(self, document: Document, spec: Spec, stored: list[Item], history: History) -> Listing:
        return read_json_records(document, spec, history.list_place)

    def compare(self, stored: list[Item], result: ReadResult, spec: Spec, history: History = NO_HISTORY) -> Comparison:
        before = item_text(stored, "value")
        after = item_text(result.items, "value")
        gone = item_text(stored, "gone").split()
        if before == after and item_text(stored, "paths") == item_text(result.items, "paths"):
            return Comparison([], stored)
        old = load_canonical(before or "null")
        new = load_canonical(after)
        if parse_path(spec.select or "") == () and (has_lost_content(new, old) if before else has_error_field(new)):
            _raise_if_error_response(new)
        if not before:
            return Comparison([], result.items)
        changes, noise, now_gone = _find_changes(old, new, gone, spec, history.clock)
        items_to_store = [*result.items, Item(id="gone", text=" ".join(now_gone))] if spec.new_only else result.items
        ignored = []
        if spec.ignore:
            all_changes = _find_changes(old, new, gone, spec.model_copy(update={"ignore": ()}), history.clock)[0]
            ignored = find_ignored_changes(all_changes, changes, partial(mark_ignored_by, spec=spec))
        if item_text(stored, "paths") and item_text(items_to_store, "paths") and not self.is_itemised(spec):
            named = (self.named_values(items, spec) or {} for items in (stored, items_to_store))
            changes = diff_by_path(*named) or changes
        return Comparison(changes, items_to_store, ignored=ignored + noise)

    def compare_after_upgrade(
        self, stored: list[Item], result: ReadResult, spec: Spec, history: History, document: Document
    ) -> Comparison:
        """Earlier releases stored no clock to recognise the response's own time by. Only a future time is news."""
        comparison = self.compare(stored, result, spec, history)
        if history.clock or selection_steps(spec.select):
            return comparison
        stamps = list(filter(_may_be_response_time, comparison.changes))
        if not stamps or _has_at_most(load_canonical(item_text(result.items, "value")), len(stamps)):
            return comparison  # if there is nothing else, the time is what is watched
        changes = [change for change in comparison.changes if change not in stamps]
        return replace(
            comparison, changes=changes, ignored=comparison.ignored + [as_noise(change, "time") for change in stamps]
        )

    def text(self, stored: list[Item], spec: Spec) -> str:
        return format_as_lines(_stable_content([load_canonical(item_text(stored, "value") or '""')], spec)[0])

    def values(self, stored: list[Item], spec: Spec) -> list[str]:
        value = _stable_content([load_canonical(item_text(stored, "value") or '""')], spec)[0]
        # With a wildcard, an empty list means that nothing matched. Without one, it is a value.
        has_wildcard = None in selection_steps(spec.select)
        if isinstance(value, list) and (value or has_wildcard):
            return list(map(format_as_lines, _flatten_lists(value)))
        if isinstance(value, dict) and value:
            return list(map(format_as_lines, leaf_values(value)))
        return [format_as_lines(value)]

    def named_values(self, stored: list[Item], spec: Spec) -> dict[str, str] | None:
        value = item_text(stored, "value")
        if paths := item_text(stored, "paths"):
            not_ignored = set(self.values(stored, spec))
            texts = zip(json.loads(paths), map(format_as_lines, leaf_values(load_canonical(value))), strict=True)
            return {path: text for path, text in texts if text in not_ignored}
        if not value.startswith("{"):  # a list has no field names and may be huge, so skip parsing it
            return None
        fields = dict(islice(flatten_fields(_stable_content([load_canonical(value)], spec)[0]), MAX_NAMED_VALUES + 1))
        return fields if len(fields) <= MAX_NAMED_VALUES else None

    def current_version(self, change: Change, stored: list[Item], spec: Spec) -> Change | None:
        value = load_canonical(item_text(stored, "value"))
        path = base_path(spec.select or "")
        if not spec.new_only:  # the caller finds later changes to an element with an id by that id
            [value] = drop_ignored([value], spec)
            return change if change.item or is_value_still_present(change, value, path) else None
        listed = all_members_as_changes(_stable_content([value], spec)[0], path, spec.by)
        if any(member.new == change.new for member in listed):
            return change
        named = [member for member in listed if member.title == change.title]
        return named[0] if len(named) == 1 and (change.item or change.title != path) else None

    def is_itemised(self, spec: Spec) -> bool:
        return spec.new_only or spec.by is not None


def _may_be_response_time(change: Change) -> bool:
    if change.kind != "edited" or not is_response_time(change.title, change.new):
        return False
    now = utcnow()
    moments = parse_moments(change.new, now)
    return not moments or any(moment.at <= now + timedelta(hours=1 if moment.has_zone else 14) for moment in moments)


def _find_changes(
    old: JsonValue, new: JsonValue, gone: list[str], spec: Spec, clock: Clock | None
) -> tuple[list[Change], list[Change], list[str]]:
    """Return the changes, the noise and, for `new only`, the hashes of the elements that are gone."""
    path = base_path(spec.select or "")
    if spec.new_only:
        old, new = _stable_content([old, new], spec)
        changes, gone = diff_new_only(old, new, gone, path, spec.by)
        return changes, [], gone
    old, new = drop_ignored([old, new], spec)
    changes, noise = diff_values(old, new, path, spec.by, clock)
    if _has_at_most(new, 1):  # ignoring the only value would leave nothing to watch
        changes = [change.model_copy(update={"noise": ""}) for change in changes]
    return changes, noise, gone


def _has_at_most(value: JsonValue, leaf_count: int) -> bool:
    return len(list(islice(leaf_values(value), leaf_count + 1))) <= leaf_count


def _stable_content(values: list[JsonValue], spec: Spec) -> list[JsonValue]:
    """Return what conditions and `new only` look at: neither what is ignored, nor what differs in every response."""
    drop_volatile = drop_check_times if selection_steps(spec.select) else drop_volatile_fields
    return drop_ignored(list(map(drop_volatile, values)), spec)


def _path_items(root: JsonValue, value: JsonValue, spec: Spec) -> list[Item]:
    """For `is` and `not` with a wildcard, return an item with each value's path, if all the paths are distinct."""
    steps = parse_path(spec.select or "") or ()
    if (
        spec.test not in ("is", "not")
        or None not in steps
        or not isinstance(value, list)
        or len(value) > MAX_NAMED_VALUES
    ):
        return []
    paths = list(selected_paths(root, steps))
    return [Item(id="paths", text=json.dumps(paths))] if len(set(paths)) == len(value) else []


def _flatten_lists(elements: list[JsonValue]) -> Iterator[JsonValue]:
    for element in elements:
        if isinstance(element, list):
            yield from _flatten_lists(element)
        else:
            yield element


def _raise_if_error_response(value: JsonValue) -> None:
    if message := error_response_message(value):
        raise SourceError(f"the server answered with an error ({message}).") from None


def _is_money(spec: Spec) -> bool:
    return bool(_PRICE_PATH.search(spec.select or "") or (spec.condition and spec.condition.currency))


def _summarize(value: JsonValue) -> str:
    size = f"{pluralise(len(value), 'element')}\n" if value and isinstance(value, list) else ""
    return shorten(size + format_as_lines(value, 30), 1000) or '""'


def _read_amount(value: JsonValue, spec: Spec, history: History) -> Amount:
    subject = f"“{spec.select}”" if spec.select else "the JSON"
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    if isinstance(value, dict) and list(value) == ["result"]:  # how an MCP server returns a plain number
        value = value["result"]
    if value and isinstance(value, dict | list):
        keys = describe_available_keys("", value) if isinstance(value, dict) else ""
        raise SourceError(f'{subject} is not one number. Name the number with select "PATH".{keys}', permanent=True)
    written = unquoted_text(value).strip()
    if _DECIMAL.fullmatch(written):
        amount = Amount(number=Decimal(written), written=written)
        return settle(amount, spec, history, "", decimal_mark=".") if isinstance(value, str) else amount
    if not isinstance(value, str) or len(written) > 100 or _DATE.search(written):
        raise SourceError(
            f"{subject} is {shorten(dump_canonical(value), 80)}, which is not a number that can be compared."
        )
    try:
        return settle(main_amount(written), spec, history, "")
    except UserError as error:
        raise SourceError(f"{subject} is not a number: {str(error).rstrip('.')}.") from None
