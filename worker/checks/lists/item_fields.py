"""Find the values for `${item.PATH}` in a watch that has one card for the whole source."""

from dataclasses import replace

from pydantic import JsonValue

from shared.item_lists import item_values
from shared.reading.errors import SourceError
from shared.watches import Spec
from worker.checks.lists.missing_fields import describe_missing, lacks_field
from worker.checks.result import CheckResult
from worker.checks.state import Cursor
from worker.sources.base import Source
from worker.sources.json import JsonSource
from worker.sources.json.records import read_enclosing_objects
from worker.web.client import Document


def with_object_fields(
    result: CheckResult, spec: Spec, source: Source, document: Document, before: Cursor | None
) -> CheckResult:
    """Add the values for `${item.…}` to the result for a source that is not a list: its item is one JSON object."""
    objects = read_enclosing_objects(document, spec.select) if isinstance(source, JsonSource) else []
    if not objects:
        raise SourceError("it has no item with fields, so `${item.…}` has no value.", permanent=True)
    fields: dict[str, JsonValue] = {}
    for record in reversed(objects):
        fields |= item_values(record, spec.item_paths)
    for path in spec.item_paths:
        if lacks_field(objects, path):
            if before is None:
                raise SourceError(describe_missing(path, objects), permanent=True)
            if path in before.fields:
                result = replace(result, remark=f"At this check, {describe_missing(path, objects)}")
    return with_fields(result, fields, before)


def with_fields(result: CheckResult, fields: dict[str, JsonValue], before: Cursor | None) -> CheckResult:
    """Give these values to each change. A card that is open must follow them, even if nothing else has changed."""
    changes = {id(change): change.model_copy(update={"fields": fields}) for change in result.changes}
    is_outdated = before and before.holds and before.fields != fields
    return replace(
        result,
        outcome="changed" if is_outdated else result.outcome,
        cursor=result.cursor.replace(fields=fields),
        changes=list(changes.values()),
        matched=result.matched and [changes[id(change)] for change in result.matched],
    )
