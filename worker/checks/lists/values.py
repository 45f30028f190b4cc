"""Test a condition such as `when exists` or `when above` on the items that match `where`."""

from dataclasses import replace

from pydantic import JsonValue

from shared.field_text import format_value
from shared.item_lists import item_values
from shared.reading.errors import SourceError, SourceMissingError
from shared.watches import TEXT_TESTS, Condition, Spec
from worker.checks import conditions
from worker.checks.amounts import evaluate_amount
from worker.checks.lists.item_fields import with_fields
from worker.checks.lists.records import Record
from worker.checks.lists.view import ListView
from worker.checks.result import CheckResult
from worker.checks.state import Cursor
from worker.sources.base import History, ReadResult
from worker.sources.plain_text import read_amount


def evaluate_whole_list(
    spec: Spec,
    condition: Condition,
    view: ListView,
    matching: list[Record],
    before: Cursor | None,
    result: CheckResult,
    history: History,
) -> CheckResult:
    """Test a condition on the matching items together. The watch then has one card, as for any condition."""
    if condition.is_numeric:
        found = evaluate_amount(condition, before, result.cursor, _read_number(spec, view, matching, history))
        result = replace(found, items_to_store=result.items_to_store, remark=result.remark)
    else:
        matches = count_matches(condition, view, matching)
        after = result.cursor.replace(holds=bool(matches), matches=matches if spec.test in TEXT_TESTS else None)
        result = replace(result, cursor=after)
        if before and before.holds != after.holds:
            result = replace(result, outcome="changed")
    if not spec.item_paths:
        return result
    # The card is about an item that meets the condition: one that has just changed, or else the same as before.
    if spec.test in ("is", "not"):
        matching = [record for record in matching if count_matches(condition, view, [record])]
    changed = {change.item for change in result.changes}
    matching.sort(key=lambda record: record.id not in changed)
    candidates = [item_values(view.fields_of(record), spec.item_paths) for record in matching]
    if before and before.fields in candidates and matching[0].id not in changed:
        return with_fields(result, before.fields, before)
    return with_fields(result, candidates[0] if candidates else result.cursor.fields, before)


def count_matches(condition: Condition, view: ListView, records: list[Record]) -> dict[str, int]:
    """Return what satisfies a condition that is not numeric, as `conditions.count_matches` does."""
    if condition.test == "exists":
        return {"": 1} if records else {}
    if condition.test == "gone":
        return conditions.count_matches(condition, "\n".join(map(view.searched_text, records)))
    values = [format_value(_compared_value(condition, view, record)) for record in records]
    return conditions.count_matches(condition, "\n".join(values), values)


def _read_number(spec: Spec, view: ListView, records: list[Record], history: History) -> ReadResult:
    """Read the number of the one item that matches."""
    assert spec.condition
    if not records:
        raise SourceMissingError("no item matches, so there is no number to compare.")
    if len(records) > 1:
        raise SourceError(
            f"{len(records):,} items match, and “when {spec.test}” compares one number. Narrow `where` to one item, "
            "or compare each item, as in `where price < 10 when added`.",
            permanent=True,
        )
    value = _compared_value(spec.condition, view, records[0])
    text = format_value(value)
    amount = read_amount(text, spec, history, decimal_mark=None if view.has_text_records else ".")
    return ReadResult([], f"{view.appeared(records[0]).title}: {text}".removeprefix(f"{text}: "), amount)


def _compared_value(condition: Condition, view: ListView, record: Record) -> JsonValue:
    if view.compared_field(record) is None:
        raise SourceError(
            f'“when {condition.test}” needs one field of the item. Name it with select "FIELD".', permanent=True
        )
    return view.compared_value(record)
