"""Suggest list clauses when a sentence looks in the whole document for something that belongs to its items."""

import json

from shared.reading.errors import SourceError
from shared.watches import Condition, Spec
from worker.sources.base import Source
from worker.sources.json import JsonSource
from worker.sources.json.records import ONE_OBJECT, read_json_records
from worker.sources.records import count_fields
from worker.web.client import Document

_COUNT_NAMES = ("count", "length", "size", "total")
_TEXT_OPERATORS = {"is": "is", "not": "is not", "contains": "contains"}
_NUMBER_OPERATORS = {"above": ">", "below": "<"}
_MAX_SOURCE_LENGTH = 150  # a longer one would push the clauses out of the message


def suggest_list_clauses(spec: Spec, source: Source, document: Document) -> str | None:
    """Return what to say in place of the error that the field in `select` is not in the JSON."""
    field = spec.select
    if not (field and isinstance(source, JsonSource)) or spec.test == "exists":
        return None
    try:
        listing = read_json_records(document, spec.model_copy(update={"select": None, "show": (field,)}), None)
    except SourceError:
        return None
    if listing.place and listing.place.shape == ONE_OBJECT:
        return None
    if count_fields(listing.records, [field]):
        where = _where_clause(field, spec.condition)
        clauses = f"where {where} when added" if where else f"show {_quote(field)}"
        start = spec.masked_source if len(spec.masked_source) <= _MAX_SOURCE_LENGTH else "…"
        return f"“{field}” is a field of the list's items. Write `/watch {start} {clauses}`, and any other clauses."
    if field.lower() in _COUNT_NAMES:
        return (
            f"“{field}” is not in the JSON, and a condition cannot count the items of a list. `when added` reports "
            "each new item, and `where … when exists` that one matches. If the source gives a total, name that field."
        )
    return None


def _where_clause(field: str, condition: Condition | None) -> str | None:
    if condition is None:
        return None
    name = field if field.replace(".", "_").isidentifier() else _quote(field)
    if condition.test in _NUMBER_OPERATORS:
        return f"{name} {_NUMBER_OPERATORS[condition.test]} {condition.number:f}"
    if operator := _TEXT_OPERATORS.get(condition.test):
        tests = (f"{name} {operator} {_quote(word)}" for word in condition.words)
        return (" and " if condition.test == "not" else " or ").join(tests)
    return None


def _quote(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
