"""Decide from a read tool's answer whether the action that it follows has ended. No I/O."""

from pydantic import JsonValue

from shared.fields import as_text, find_values, get_value
from shared.protocol.proposals import FollowStatus, Recheck, RecheckResult
from shared.text import shorten
from shared.tools.answers import as_record, parse_answer
from shared.where import Where
from worker.web.client import Document, error_for_status


def decide_follow(request: Recheck, follow: FollowStatus, document: Document) -> RecheckResult:
    if not 200 <= document.status < 300:
        raise error_for_status(document)
    conditions = [condition for condition in (follow.failed, follow.done) if condition]
    paths = list(dict.fromkeys(path for condition in conditions for path in condition.paths))
    records = _records_to_test(document, paths)
    if follow.failed and (record := _first_match(follow.failed, records)):
        return request.result("did not work", _describe(record, paths))
    if record := _first_match(follow.done, records):
        return request.result("worked", _describe(record, paths))
    return request.result("same", _describe(records[:1], paths))


def _records_to_test(document: Document, paths: list[str]) -> list[JsonValue]:
    """Return the answer, or its items if the conditions are about their fields."""
    answer = as_record(parse_answer(document.body.decode(errors="replace")))
    if isinstance(answer, dict) and any(find_values(answer, path) for path in paths):
        return [answer]
    items = get_value(answer, document.layout.items) if document.layout and document.layout.items else answer
    return items if isinstance(items, list) and items else [answer]


def _first_match(condition: Where, records: list[JsonValue]) -> list[JsonValue]:
    return next(([record] for record in records if condition.holds_for(record)), [])


def _describe(records: list[JsonValue], paths: list[str]) -> str:
    """Return the values that the conditions look at."""
    values = {path: as_text(get_value(record, path)) for record in records for path in paths}
    return ", ".join(f"{path}: {shorten(' '.join(text.split()), 200) or '(nothing)'}" for path, text in values.items())
