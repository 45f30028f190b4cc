"""Decide from a read tool's answer whether the action that it follows has ended. No I/O."""

from pydantic import JsonValue

from shared.fields import as_text, find_values, get_value
from shared.protocol.proposals import FollowStatus, Recheck, RecheckResult
from shared.text import shorten
from shared.tools.answers import TEXT_FIELD, as_record, parse_answer
from shared.where import FieldTest, Where
from worker.web.client import Document, error_for_status

_FIELDS_OF_ERRORS = {TEXT_FIELD, "message", "error", "detail", "code", "documentation_url"}


def decide_follow(request: Recheck, follow: FollowStatus, document: Document) -> RecheckResult:
    if not 200 <= document.status < 300:
        raise error_for_status(document)
    conditions = [condition for condition in (follow.failed, follow.done) if condition]
    paths = list(dict.fromkeys(path for condition in conditions for path in condition.paths))
    records = _records_to_test(document, paths)
    if follow.failed and (failures := _matching(follow.failed, records)):
        return request.result("did not work", _describe(failures[:1], paths))
    if successes := _successes(follow.done, records):
        return request.result("worked", _describe(successes[:1], paths))
    return request.result("same", _describe(records[:1], paths))


def _records_to_test(document: Document, paths: list[str]) -> list[JsonValue]:
    """Return the answer, or its items if the conditions are about their fields."""
    answer = as_record(parse_answer(document.body.decode(errors="replace")), paths)
    if isinstance(answer, dict) and any(find_values(answer, path) for path in paths):
        return [answer]
    items = get_value(answer, document.layout.items) if document.layout and document.layout.items else answer
    return items if isinstance(items, list) and items else [answer]


def _successes(done: Where, records: list[JsonValue]) -> list[JsonValue]:
    """One item that is "live" shows a success, but one that is not "running" says nothing about the others."""
    meeting = _matching(done, records)
    if len(meeting) == len(records):
        return meeting
    groups = [group for group in done.groups if any(map(_needs_a_value, group))]
    return _matching(Where(groups=tuple(groups)), meeting) if groups else []


def _matching(condition: Where, records: list[JsonValue]) -> list[JsonValue]:
    return [record for record in records if any(_holds(group, record) for group in condition.groups)]


def _holds(group: tuple[FieldTest, ...], record: JsonValue) -> bool:
    """`state is not "running"` also holds for an answer without any state, which must not end a follow."""
    is_answered = any(map(_needs_a_value, group)) or all(_answers(record, test) for test in group)
    return is_answered and all(test.holds_for(record) for test in group)


def _needs_a_value(test: FieldTest) -> bool:
    """Return whether the test can hold only if its field has a value."""
    return test.negated == (test.operator == "is empty")


def _answers(record: JsonValue, test: FieldTest) -> bool:
    values = find_values(record, test.path)
    if test.operator != "is empty":
        return any(value not in (None, "") for value in values)
    # Many services leave an empty field out.
    return bool(values) or (isinstance(record, dict) and not record.keys() <= _FIELDS_OF_ERRORS)


def _describe(records: list[JsonValue], paths: list[str]) -> str:
    """Return the values that the conditions look at."""
    values = {path: as_text(get_value(record, path)) for record in records for path in paths}
    return ", ".join(f"{path}: {shorten(' '.join(text.split()), 200) or '(nothing)'}" for path, text in values.items())
