"""Parse a source's response and compare it with the stored state, to find what changed. No I/O."""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from functools import lru_cache

from pydantic import JsonValue

from shared.interfaces.reader import PollResult
from shared.reading.changes import Change, Item
from shared.reading.clock import Clock
from shared.reading.errors import DoubtfulPageError, SourceError, SourceMissingError
from shared.tables.watches import CheckOutcome
from shared.text import pluralise, shorten
from shared.text.url_secrets import mask_secrets_of, mask_url, mask_urls_in_text
from shared.watches import TEXT_TESTS, Spec
from worker.checks import conditions, lists
from worker.checks.amounts import evaluate_amount
from worker.checks.lists.item_fields import with_object_fields
from worker.checks.lists.suggestions import suggest_list_clauses
from worker.checks.paging.formats import has_next_page
from worker.checks.polls import evaluate_poll
from worker.checks.result import CheckResult
from worker.checks.state import Cursor
from worker.checks.upgrade import compare_with_earlier_release, finish_upgrade
from worker.sources import detect_source, source_by_name
from worker.sources.base import MAX_IGNORED_CHANGES, NO_HISTORY, History, Source
from worker.sources.error_pages import find_reported_error
from worker.sources.json import JsonSource
from worker.sources.records import NoListError
from worker.sources.versions import READER_VERSION
from worker.web.client import Document, SourceUnreachableError, describe_response, error_for_status

LoadItems = Callable[[], list[Item]]

_TEXT_FIELDS = ("title", "own_title", "old", "new", "link", "noise")  # of a `Change`


def evaluate_check(
    spec: Spec,
    cursor: Cursor | None,
    response: Document | PollResult | SourceError,
    load_items: LoadItems,
    now: datetime,
) -> CheckResult:
    """Return what changed, or raise `SourceError`. `load_items` is called only if a comparison is needed."""
    if isinstance(response, PollResult):
        return evaluate_poll(spec, cursor, response)
    urls = (spec.source, response.url) if isinstance(response, Document) else (spec.source,)
    try:
        result = _evaluate_response(spec, cursor, response, load_items, now)
        if (
            isinstance(response, Document)
            and not result.not_modified
            and result.cursor.reader_version != READER_VERSION
        ):
            result = finish_upgrade(result, cursor, response)
        if cursor is None and isinstance(response, Document) and result.cursor.kind:
            result = replace(result, has_next_page=not (spec.all_pages or spec.reads_tool) and has_next_page(response))
        return _redact_result(result, urls)
    except SourceError as error:
        error.args = (mask_secrets_of(str(error), *urls),)
        raise


def find_current_item(result: CheckResult, item: Change, spec: Spec) -> Change | None:
    """Return a reported item as it appears in `result`, or None if it is gone. `result` must be from a full read."""
    if item.count > 1 or (item.shortened and not item.item):  # a summary of changes matches no single item
        return item
    if result.cursor.listing:
        current = lists.current_version(item, result.cursor, spec, result.items_to_store or [])
        return current and _redact_change(current, result.secret_urls)
    items = [
        stored.model_copy(update={"text": mask_secrets_of(stored.text, *result.secret_urls)})
        for stored in result.items_to_store or ()
    ]
    current = source_by_name(result.cursor.kind or "").current_version(
        _redact_change(item, result.secret_urls), items, spec
    )
    if current is None:
        return None
    current = _redact_change(current, result.secret_urls)
    return item if current == _redact_change(item, result.secret_urls) else current


def _evaluate_response(
    spec: Spec, cursor: Cursor | None, response: Document | SourceError, load_items: LoadItems, now: datetime
) -> CheckResult:
    if spec.has_list_clause or spec.item_paths:
        lists.reject_unsupported(spec)
    if spec.test == "down":
        return _evaluate_availability(spec, cursor, response)
    if isinstance(response, SourceError):
        raise response
    if cursor and cursor.matches is None and spec.test in TEXT_TESTS:
        cursor = _backfill_matches(spec, cursor, load_items)
    if response.status == 304 and cursor and (cursor.is_conditional or _confirms_etag(response, cursor)):
        return CheckResult("unchanged", cursor, not_modified=True)
    try:
        if not 200 <= response.status < 300:
            return _evaluate_error_response(spec, cursor, response, load_items, now)
        validators = {
            "etag": _cache_validator(response, "etag"),
            "last_modified": _cache_validator(response, "last-modified"),
            "body": response.body_hash,
        }
        if cursor and cursor.kind and spec.reads_tool and cursor.layout != lists.layout_key(spec, response):
            return _take_new_baseline(_compare_document(spec, None, response, load_items, now, validators))
        if cursor and cursor.has_read(response.body_hash):
            return CheckResult("unchanged", cursor.replace(**validators))
        return _compare_document(spec, cursor, response, load_items, now, validators)
    except SourceMissingError as missing:
        if spec.test != "exists":
            raise
        return _boolean_result(cursor, False, f"Not there: {missing}", items_to_store=[])


def _take_new_baseline(result: CheckResult) -> CheckResult:
    cursor = result.cursor
    cursor = cursor.replace(fired=cursor.holds, told_matches=cursor.matches or {}, reader_version=READER_VERSION)
    return replace(result, cursor=cursor, rebaselined=True, baseline_reason=lists.NEW_LAYOUT_REASON)


def cursor_after_edit(cursor: Cursor, earlier: Spec, spec: Spec, load_items: LoadItems) -> Cursor:
    """Return the cursor as if the watch had always had its new condition, so that the next change is tested on it."""
    holds = False
    condition = spec.condition
    matches = None
    if condition and cursor.amount:
        holds = conditions.holds_for_amount(condition, cursor.amount)
    elif cursor.listing and cursor.kind:
        matches = lists.matches_after_edit(cursor, spec, load_items())
        holds = bool(matches)
    elif spec.test in ("exists", "down"):
        holds = cursor.holds
    elif condition and cursor.kind:
        matches = _condition_matches(source_by_name(cursor.kind), load_items, spec)
        holds = bool(matches)
    state: dict[str, object] = {"matches": matches, "told_matches": matches or {}, "more_since": None}
    if holds != cursor.holds:
        state |= {"holds": holds, "fired": holds, "since": None}
    if spec.then and (spec.condition, spec.then) != (earlier.condition, earlier.then):
        state |= {"fired": False}  # the edit withdrew its card
    return cursor.replace(etag=None, last_modified=None, body="", pace=None, **state)


def _redact_result(result: CheckResult, urls: tuple[str, ...]) -> CheckResult:
    """Mask URL secrets in a result. Relative links inherit them from the source's URL, and pages may repeat them."""
    urls = tuple(url for url in urls if mask_url(url) != url)
    feed = result.feed
    if feed and mask_url(mask_secrets_of(feed, *urls)) != feed:  # its button would contain the unmasked URL
        result = replace(result, feed=None)
    if result.frame:
        result = replace(result, frame=mask_url(mask_secrets_of(result.frame, *urls)))
    if not urls:
        return result
    masked = {id(change): _redact_change(change, urls) for change in (*result.changes, *(result.matched or ()))}
    return replace(
        result,
        reading=result.reading and mask_secrets_of(result.reading, *urls),
        changes=[masked[id(change)] for change in result.changes],
        matched=result.matched and [masked[id(change)] for change in result.matched],
        card_updates=[_redact_change(change, urls) for change in result.card_updates],
        cursor=result.cursor.replace(fields=_redact_fields(result.cursor.fields, urls)),
        remark=result.remark and mask_secrets_of(result.remark, *urls),
        ignored=[_redact_change(change, urls) for change in result.ignored],
        secret_urls=urls,
    )


def _redact_change(change: Change, urls: tuple[str, ...]) -> Change:
    texts = {name: text for name in _TEXT_FIELDS if (text := getattr(change, name))}
    masked = {name: mask_secrets_of(text, *urls) for name, text in texts.items()}
    uncut = change.uncut and _redact_pair(change.uncut, urls)
    fields = _redact_fields(change.fields, urls)
    if masked == texts and uncut == change.uncut and fields == change.fields:
        return change
    if masked.get("noise") != texts.get("noise"):
        masked["noise"] = ""  # with the mask in it, the rule would match nothing
    return change.model_copy(update=masked | {"uncut": uncut, "fields": fields})


def _redact_fields(fields: dict[str, JsonValue], urls: tuple[str, ...]) -> dict[str, JsonValue]:
    return {path: _redact_value(value, urls) for path, value in fields.items()}


def _redact_value(value: JsonValue, urls: tuple[str, ...]) -> JsonValue:
    if isinstance(value, dict):
        return {mask_secrets_of(key, *urls): _redact_value(child, urls) for key, child in value.items()}
    if isinstance(value, list):
        return [_redact_value(child, urls) for child in value]
    masked = mask_secrets_of(str(value), *urls)
    return value if masked == str(value) else masked


@lru_cache(maxsize=1)  # the excerpts of one line follow each other, and there may be thousands
def _redact_pair(texts: tuple[str, str], urls: tuple[str, ...]) -> tuple[str, str]:
    old, new = texts
    return mask_secrets_of(old, *urls), mask_secrets_of(new, *urls)


def _condition_matches(source: Source, load_items: LoadItems, spec: Spec) -> dict[str, int]:
    if spec.condition is None or _alerts_per_item(source, spec):
        return {}
    items = load_items()
    values = source.values(items, spec) if spec.test in ("is", "not") else []
    return conditions.count_matches(spec.condition, source.text(items, spec), values)


def _without_replaced_matches(cursor: Cursor, source: Source, old: list[Item], new: list[Item], spec: Spec) -> Cursor:
    """Forget the reported matches that moved to another value, so that they are reported again.

    For example, if the database recovers while the cache fails, the number of matches is the same but one is new.
    """
    if spec.condition is None or spec.test not in ("is", "not"):
        return cursor
    if (before := source.named_values(old, spec)) is None or (after := source.named_values(new, spec)) is None:
        return cursor
    replaced = conditions.replaced_matches(spec.condition, before, after)
    return cursor.replace(told_matches=dict(Counter(cursor.told_matches) - replaced))


def _backfill_matches(spec: Spec, cursor: Cursor, load_items: LoadItems) -> Cursor:
    """Fill in the matches of a cursor that was stored without them, and correct `holds` and `fired` to agree."""
    matches = _condition_matches(source_by_name(cursor.kind), load_items, spec) if cursor.kind else {}
    return cursor.replace(
        matches=matches, told_matches=matches, holds=bool(matches), fired=cursor.fired and bool(matches)
    )


def _history_of(cursor: Cursor | None, now: datetime) -> History:
    if cursor is None:
        return NO_HISTORY
    clock = Clock(cursor.changed_at, now, cursor.checked_at) if cursor.changed_at else None
    accepts_replacement = now - (cursor.doubted_since or now) >= timedelta(hours=DoubtfulPageError.HOURS)
    return History(
        amount=cursor.amount,
        product=cursor.product,
        outline=cursor.outline,
        accepts_replacement=accepts_replacement,
        clock=clock,
        reader_version=cursor.reader_version,
        list_place=cursor.listing.place if cursor.listing else None,
    )


def _compare_document(
    spec: Spec,
    cursor: Cursor | None,
    document: Document,
    load_items: LoadItems,
    now: datetime,
    validators: dict[str, str | None],
) -> CheckResult:
    """Read the document as a list if the watch or its tool asks for that, and otherwise as a whole."""
    source = detect_source(document, cursor.kind if cursor else None)
    history = _history_of(cursor, now)
    layout = lists.layout_key(spec, document)
    after = (cursor or Cursor()).replace(kind=source.name, layout=layout, **validators)
    must_be_list = spec.has_list_clause or bool(after.listing) or bool(layout and not spec.select)
    may_be_list = layout or spec.item_paths or lists.is_list_from_tool(spec, source, document)
    if must_be_list or (may_be_list and not (cursor and cursor.kind)):
        try:
            return lists.evaluate_list(
                spec, source, document, cursor, after, load_items() if cursor else [], history, now
            )
        except NoListError:
            if must_be_list:
                raise
    try:
        result = _compare_whole(spec, source, document, cursor, after, load_items, history, now)
    except SourceMissingError as missing:
        if cursor is None and (advice := suggest_list_clauses(spec, source, document)):
            missing.args = (advice,)
        raise
    return with_object_fields(result, spec, source, document, cursor) if spec.item_paths else result


def _compare_whole(
    spec: Spec,
    source: Source,
    document: Document,
    cursor: Cursor | None,
    after: Cursor,
    load_items: LoadItems,
    history: History,
    now: datetime,
) -> CheckResult:
    condition = spec.condition
    reading = source.read(document, spec, history)
    if reading.outline or after.outline:
        after = after.replace(outline=reading.outline)
    if condition and condition.is_numeric:
        return evaluate_amount(condition, cursor, after, reading)
    earlier = load_items() if cursor else []
    if earlier and history.reader_version < READER_VERSION:
        comparison = compare_with_earlier_release(source, earlier, reading, spec, history, document)
    else:
        comparison = source.compare(earlier, reading, spec, history)
    if comparison.changes or comparison.ignored or not after.changed_at:
        after = after.replace(changed_at=now)
    changes = comparison.changes
    summary = shorten(reading.summary, 500)
    matched = None
    matches = _condition_matches(source, lambda: comparison.items_to_store, spec)
    after = after.replace(holds=bool(matches), matches=matches if spec.test in TEXT_TESTS else None)
    if changes and after.told_matches and not after.more_since:
        after = _without_replaced_matches(after, source, earlier, comparison.items_to_store, spec)
    if _alerts_per_item(source, spec):
        matched = conditions.matching_changes(condition, changes, spec.ignore) if condition else changes
    if cursor is None:
        if condition and matched is not None and len(comparison.items_to_store) > 1:
            match_count = sum(
                conditions.holds_for_text(condition, source.text([item], spec)) for item in comparison.items_to_store
            )
            summary += f"\nOf its {pluralise(len(comparison.items_to_store), 'item')}, {match_count:,} would match."
        return CheckResult(
            "baseline", after, summary, comparison.items_to_store, feed=reading.feed, frame=reading.frame
        )
    if spec.test == "exists" and not cursor.holds:
        changes = [Change(kind="appeared", new=summary)]
    outcome: CheckOutcome = "changed" if changes or after.holds != cursor.holds else "unchanged"
    if comparison.new_baseline and outcome == "unchanged":
        outcome = "baseline"
    ignored = comparison.ignored[:MAX_IGNORED_CHANGES]
    items_to_store = comparison.items_to_store
    remark = comparison.remark
    size = len(document.body)
    return CheckResult(
        outcome, after, summary, items_to_store, changes, matched, remark=remark, ignored=ignored, document_size=size
    )


def _alerts_per_item(source: Source, spec: Spec) -> bool:
    return spec.test in (None, "contains") and source.is_itemised(spec)


def _evaluate_availability(spec: Spec, cursor: Cursor | None, response: Document | SourceError) -> CheckResult:
    if isinstance(response, SourceError):
        if not isinstance(response, SourceUnreachableError) or (response.permanent and cursor is None):
            raise response
        return _boolean_result(cursor, True, f"Down: {mask_urls_in_text(str(response))}")
    # Being refused access does not show whether the service is up.
    if response.status in (401, 403, 407, 429) or "cf-mitigated" in response.headers:
        raise error_for_status(response)
    status = describe_response(response)
    if response.status >= 400:
        return _boolean_result(cursor, True, f"Down: {status}.")
    if error := find_reported_error(response, spec):
        return _boolean_result(cursor, True, f"Down: {status}, but {error}")
    return _boolean_result(cursor, False, f"Up: {status}.")


def _boolean_result(
    cursor: Cursor | None, holds: bool, reading: str, items_to_store: list[Item] | None = None
) -> CheckResult:
    after = (cursor or Cursor()).replace(holds=holds, kind=None, outline=None, etag=None, last_modified=None, body="")
    if cursor is None or cursor.holds == holds:
        return CheckResult("unchanged" if cursor else "baseline", after, reading, items_to_store)
    return CheckResult("changed", after, reading, items_to_store, [Change(kind="edited", new=reading)])


def _evaluate_error_response(
    spec: Spec, cursor: Cursor | None, document: Document, load_items: LoadItems, now: datetime
) -> CheckResult:
    """Raise the HTTP error, unless its body is what the watch is waiting for.

    For example, a health endpoint returns 503 with {"status": "down"}, and the watch selects that field.
    """
    if document.status >= 500 and spec.test in ("is", "not") and spec.select and JsonSource().can_read(document):
        with suppress(SourceError):
            result = _compare_document(
                spec, cursor, document, load_items, now, {"etag": None, "last_modified": None, "body": ""}
            )
            if cursor and result.cursor.holds:
                return result
    raise error_for_status(document)


def _confirms_etag(response: Document, cursor: Cursor) -> bool:
    """Return whether to accept a 304 to an unconditional request: once, and only if it has the stored ETag."""
    return not cursor.unasked_304 and cursor.etag is not None and _cache_validator(response, "etag") == cursor.etag


def _cache_validator(document: Document, name: str) -> str | None:
    value = document.headers.get(name, "")
    return value if value.isascii() and value.isprintable() and 0 < len(value) <= 500 else None
