"""Test a condition such as `when exists` or `when above` on the items that match `where`."""

from pydantic import JsonValue

from shared.reading.errors import SourceError, SourceMissingError
from shared.watches import Condition, Spec
from worker.checks import conditions
from worker.checks.lists.display import format_value
from worker.checks.lists.records import Record
from worker.checks.lists.view import ListView
from worker.sources.base import History, ReadResult
from worker.sources.plain_text import read_amount


def count_matches(condition: Condition, view: ListView, records: list[Record]) -> dict[str, int]:
    """Return what satisfies a condition that is not numeric, as `conditions.count_matches` does."""
    if condition.test == "exists":
        return {"": 1} if records else {}
    if condition.test == "gone":
        return conditions.count_matches(condition, "\n".join(map(view.searched_text, records)))
    values = [format_value(_compared_value(condition, view, record)) for record in records]
    return conditions.count_matches(condition, "\n".join(values), values)


def read_number(spec: Spec, view: ListView, records: list[Record], history: History) -> ReadResult:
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
