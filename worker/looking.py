"""One look at a source: from its answer and what was stored, to what changed. No I/O."""

import hashlib
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache

from shared.addresses import hide_in_addresses, hide_secrets, without_secrets
from shared.changes import Change
from shared.tables import Outcome
from shared.text import count, shorten
from shared.watches import VERBAL, Condition, Spec
from worker import conditions
from worker.cursor import Cursor
from worker.failures import Missing, Unreadable
from worker.matching import rule_for_item
from worker.services.base import Poll
from worker.sources import detect, named
from worker.sources.base import MOST_IGNORED, Item, Reading, Source
from worker.sources.data import Json
from worker.sources.error_pages import error_shown
from worker.web.client import Document, Unreachable
from worker.web.statuses import describe, failure

Seen = Callable[[], list[Item]]


@dataclass(frozen=True)
class Look:
    outcome: Outcome
    cursor: Cursor
    reading: str | None = None  # none where the source was not read anew
    keep: list[Item] | None = None
    changes: list[Change] = field(default_factory=list)
    picked: list[Change] | None = None  # where changes are told one by one: those that meet the condition
    feed: str | None = None
    remark: str | None = None
    ended: str | None = None  # why there is nothing more to watch
    ignored: list[Change] = field(default_factory=list)  # those that ignore rules hid, which are not in `changes`
    partial: bool = False  # the source has more changes than one look reads
    not_modified: bool = False  # the server answered 304
    size: int | None = None  # in bytes, of the document that was compared
    urls: tuple[str, ...] = ()  # the addresses whose secrets are hidden in all of this but `keep`


def look(spec: Spec, cursor: Cursor | None, answer: Document | Poll | Unreadable, seen: Seen) -> Look:
    """Raises Unreadable for a failed check. `seen` is called only if the source has to be compared."""
    if isinstance(answer, Poll):
        return _polled(spec, cursor, answer)
    urls = (spec.source, answer.url) if isinstance(answer, Document) else (spec.source,)
    try:
        return _without_secrets(_fetched(spec, cursor, answer, seen), urls)
    except Unreadable as error:
        error.args = (hide_secrets(str(error), *urls),)
        raise


def current_item(fresh: Look, item: Change, spec: Spec) -> Change | None:
    """An item that was told, as it reads in this look; None if it is gone. The look must have read the source."""
    if item.count > 1 or (item.shortened and not item.item):  # a summary cannot be looked for
        return item
    kept = [one.model_copy(update={"text": hide_secrets(one.text, *fresh.urls)}) for one in fresh.keep or ()]
    current = named(fresh.cursor.kind or "").current(_change_without_secrets(item, fresh.urls), kept, spec)
    if current is None:
        return None
    current = _change_without_secrets(current, fresh.urls)
    return item if current == _change_without_secrets(item, fresh.urls) else current


def _fetched(spec: Spec, cursor: Cursor | None, answer: Document | Unreadable, seen: Seen) -> Look:
    if spec.test == "down":
        return _availability(spec, cursor, answer)
    if isinstance(answer, Unreadable):
        raise answer
    if cursor and cursor.matches is None and spec.test in VERBAL:
        cursor = _reassessed(spec, cursor, seen)
    if answer.status == 304 and cursor and (cursor.conditional or _confirms(answer, cursor)):
        return Look("unchanged", cursor, not_modified=True)
    try:
        if not 200 <= answer.status < 300:
            return _despite_error(spec, cursor, answer, seen)
        marks = {
            "etag": _validator(answer, "etag"),
            "last_modified": _validator(answer, "last-modified"),
            "body": hashlib.sha256(answer.body).hexdigest(),
        }
        if cursor and cursor.body == marks["body"]:
            return Look("unchanged", cursor.but(**marks))
        return _read(spec, cursor, answer, seen, marks)
    except Missing as missing:
        if spec.test != "exists":
            raise
        return _state(cursor, False, f"Not there: {missing}", keep=[])


def carry_over(cursor: Cursor, earlier: Spec, spec: Spec, seen: Seen) -> Cursor:
    """The cursor as it would be had the watch always had this condition, so that the next change counts under it."""
    holds, condition, matches = False, spec.condition, None
    if spec.test in ("exists", "down"):
        holds = cursor.holds
    elif condition and cursor.amount:
        holds = conditions.holds_for_amount(condition, cursor.amount)
    elif condition and cursor.kind:
        matches = _matches(named(cursor.kind), seen, spec)
        holds = bool(matches)
    state: dict[str, object] = {"matches": matches, "told_matches": matches or {}, "more_since": None}
    if holds != cursor.holds:
        state |= {"holds": holds, "fired": holds, "since": None}
    if spec.then and (spec.condition, spec.then) != (earlier.condition, earlier.then):
        state |= {"fired": False}  # the edit withdrew its card
    return cursor.but(etag=None, last_modified=None, body="", pace=None, **state)


def _without_secrets(found: Look, urls: tuple[str, ...]) -> Look:
    """A relative link inherits the secrets of the address that it was read from, and a source may repeat them."""
    urls = tuple(url for url in urls if without_secrets(url) != url)
    feed = found.feed
    if feed and without_secrets(hide_secrets(feed, *urls)) != feed:  # its button would hold the whole address
        found = replace(found, feed=None)
    if not urls:
        return found
    hidden = {id(change): _change_without_secrets(change, urls) for change in (*found.changes, *(found.picked or ()))}
    return replace(
        found,
        reading=found.reading and hide_secrets(found.reading, *urls),
        changes=[hidden[id(change)] for change in found.changes],
        picked=found.picked and [hidden[id(change)] for change in found.picked],
        ignored=[_change_without_secrets(change, urls) for change in found.ignored],
        urls=urls,
    )


def _change_without_secrets(change: Change, urls: tuple[str, ...]) -> Change:
    texts = {name: text for name in ("title", "old", "new", "link", "noise") if (text := getattr(change, name))}
    hidden = {name: hide_secrets(text, *urls) for name, text in texts.items()}
    uncut = change.uncut and _pair_without_secrets(change.uncut, urls)
    if hidden == texts and uncut == change.uncut:
        return change
    if hidden.get("noise") != texts.get("noise"):
        hidden["noise"] = ""  # with the mask in it, the rule would match nothing
    return change.model_copy(update=hidden | {"uncut": uncut})


@lru_cache(maxsize=1)  # the excerpts of one line follow each other, and there may be thousands
def _pair_without_secrets(texts: tuple[str, str], urls: tuple[str, ...]) -> tuple[str, str]:
    old, new = texts
    return hide_secrets(old, *urls), hide_secrets(new, *urls)


def _matches(source: Source, kept: Seen, spec: Spec) -> dict[str, int]:
    if spec.condition is None or _picks(source, spec):
        return {}
    items = kept()
    values = source.values(items, spec) if spec.test in ("is", "not") else []
    return conditions.matches(spec.condition, source.text(items, spec), values)


def _without_replaced_matches(cursor: Cursor, source: Source, old: list[Item], new: list[Item], spec: Spec) -> Cursor:
    """When the database recovers and the cache fails, as many values match as before, but people know of one fewer."""
    if spec.condition is None or spec.test not in ("is", "not"):
        return cursor
    if (before := source.named_values(old, spec)) is None or (after := source.named_values(new, spec)) is None:
        return cursor
    replaced = conditions.replaced(spec.condition, before, after)
    return cursor.but(told_matches=dict(Counter(cursor.told_matches) - replaced))


def _reassessed(spec: Spec, cursor: Cursor, seen: Seen) -> Cursor:
    """Fill in the matches of a cursor that was stored without them. It may have been wrong about several values."""
    matches = _matches(named(cursor.kind), seen, spec) if cursor.kind else {}
    return cursor.but(matches=matches, told_matches=matches, holds=bool(matches), fired=cursor.fired and bool(matches))


def _read(spec: Spec, cursor: Cursor | None, document: Document, seen: Seen, marks: dict[str, str | None]) -> Look:
    source, condition = detect(document, cursor.kind if cursor else None), spec.condition
    reading = source.read(document, spec)
    after = (cursor or Cursor()).but(kind=source.name, **marks)
    if condition and condition.numeric:
        return _amount(condition, cursor, after, reading)
    earlier = seen() if cursor else []
    comparison = source.compare(earlier, reading, spec)
    changes, shown, picked = comparison.changes, shorten(reading.summary, 500), None
    matches = _matches(source, lambda: comparison.keep, spec)
    after = after.but(holds=bool(matches), matches=matches if spec.test in VERBAL else None)
    if changes and after.told_matches and not after.more_since:
        after = _without_replaced_matches(after, source, earlier, comparison.keep, spec)
    if _picks(source, spec):
        picked = conditions.matching(condition, changes) if condition else changes
    if cursor is None:
        if condition and picked is not None and len(comparison.keep) > 1:
            met = sum(conditions.holds_for_text(condition, source.text([item], spec)) for item in comparison.keep)
            shown += f"\nOf its {count(len(comparison.keep), 'item')}, {met:,} would match."
        return Look("baseline", after, shown, comparison.keep, feed=reading.feed)
    if spec.test == "exists" and not cursor.holds:
        changes = [Change(kind="appeared", new=shown)]
    outcome: Outcome = "changed" if changes or after.holds != cursor.holds else "unchanged"
    ignored = comparison.ignored[:MOST_IGNORED]
    keep, remark, size = comparison.keep, comparison.remark, len(document.body)
    return Look(outcome, after, shown, keep, changes, picked, remark=remark, ignored=ignored, size=size)


def _polled(spec: Spec, cursor: Cursor | None, poll: Poll) -> Look:
    left_out = [_with_rule(change, spec.ignore) for change in poll.filtered]
    ignored = [change for change in left_out if change.ignored_by is not None][:MOST_IGNORED]
    filtered = [
        change.model_copy(update={"facts": {"filtered": "yes"}})  # for `try`
        for change in left_out
        if change.ignored_by is None
    ]
    after, changes = (cursor or Cursor()).but(position=poll.position), [*poll.changes, *filtered]
    outcome: Outcome = "baseline" if cursor is None else "changed" if changes else "unchanged"
    words = spec.condition if spec.test == "contains" and not poll.ended else None
    picked = conditions.matching(words, poll.changes) if words else poll.changes
    summary = poll.summary and shorten(poll.summary, 600)
    found = Look(outcome, after, summary, poll.keep, changes, picked, ignored=ignored)
    return replace(found, remark=poll.remark, ended=poll.ended, partial=poll.partial)


def _with_rule(change: Change, rules: tuple[str, ...]) -> Change:
    """Mark a change that a service filtered out with the ignore rule that matches it, if one does."""
    if change.ignored_by is not None:
        return change
    text = change.whole or change.new
    found = (rule_for_item(part, rules) for part in (change.title, text, f"{change.title} {text}"))
    return change.model_copy(update={"ignored_by": next(filter(None, found), None)})


def _picks(source: Source, spec: Spec) -> bool:
    return spec.test in (None, "contains") and source.itemised(spec)


def _amount(condition: Condition, cursor: Cursor | None, after: Cursor, reading: Reading) -> Look:
    before, amount, shown = cursor.amount if cursor else None, reading.amount, shorten(reading.summary, 500)
    if amount is None:
        raise Unreadable("there is no number to compare.", hopeless=True)
    conditions.check_comparable(condition, before, amount)
    if before and not (amount.currency or "").isalpha():  # or a bare `$` would let CA$ turn into US$
        amount = amount.model_copy(update={"currency": before.currency or amount.currency})
    after = after.but(amount=amount, holds=conditions.holds_for_amount(condition, amount))
    if before is None or before.number == amount.number:
        return Look("unchanged" if before else "baseline", after, shown)
    return Look("changed", after, shown, changes=[Change(kind="edited", old=before.written, new=amount.written)])


def _availability(spec: Spec, cursor: Cursor | None, answer: Document | Unreadable) -> Look:
    if isinstance(answer, Unreadable):
        if not isinstance(answer, Unreachable) or (answer.hopeless and cursor is None):
            raise answer
        return _state(cursor, True, f"Down: {hide_in_addresses(str(answer))}")
    # Being turned away says nothing about the service.
    if answer.status in (401, 403, 407, 429) or "cf-mitigated" in answer.headers:
        raise failure(answer)
    status = describe(answer.status)
    if answer.status >= 400:
        return _state(cursor, True, f"Down: {status}.")
    if error := error_shown(answer, spec):
        return _state(cursor, True, f"Down: {status}, but {error}")
    return _state(cursor, False, f"Up: {status}.")


def _state(cursor: Cursor | None, holds: bool, reading: str, keep: list[Item] | None = None) -> Look:
    after = (cursor or Cursor()).but(holds=holds, kind=None, etag=None, last_modified=None, body="")
    if cursor is None or cursor.holds == holds:
        return Look("unchanged" if cursor else "baseline", after, reading, keep)
    return Look("changed", after, reading, keep, [Change(kind="edited", new=reading)])


def _despite_error(spec: Spec, cursor: Cursor | None, document: Document, seen: Seen) -> Look:
    """A health check answers 503 with {"status": "down"}. For a watch on that very field, this is the event."""
    if document.status >= 500 and spec.test in ("is", "not") and spec.select and Json().recognises(document):
        with suppress(Unreadable):
            found = _read(spec, cursor, document, seen, {"etag": None, "last_modified": None, "body": ""})
            if cursor and found.cursor.holds:
                return found
    raise failure(document)


def _confirms(answer: Document, cursor: Cursor) -> bool:
    """A cache may answer 304 although it was not asked to. If it names the ETag that is stored, that counts once."""
    return not cursor.unasked_304 and cursor.etag is not None and _validator(answer, "etag") == cursor.etag


def _validator(document: Document, name: str) -> str | None:
    value = document.headers.get(name, "")
    return value if value.isascii() and value.isprintable() and 0 < len(value) <= 500 else None
