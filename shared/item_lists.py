"""Apply `where`, `when added`, `when removed`, `show` and `${item.PATH}` to the items of an integration. No I/O.

A reader describes an item before and after a poll as a `ListItem`. Comparing the two needs no stored list of what
counts, so editing `where` reports nothing by itself.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from pydantic import JsonValue

from shared.field_text import below_title, changed_fields, describe_shown, format_lines, shown_fields, shown_for_tool
from shared.fields import as_text, find_values
from shared.interfaces.action import MAX_ACTION_LENGTH
from shared.interfaces.reader import OutdatedChange
from shared.reading.changes import Change
from shared.text import shorten
from shared.tools.arguments import unknown_name_error
from shared.watches import Spec

Fields = dict[str, JsonValue]
FlaggedChange = tuple[Change, bool]  # a change, and whether to report it


@dataclass(frozen=True)
class ListItem:
    """An issue, release, mail or row at one time."""

    change: Change  # describes it as if it had just appeared
    fields: Fields
    passes_filters: bool = True  # those other than `where`, such as `label`

    def counts(self, spec: Spec) -> bool:
        return self.passes_filters and (spec.where is None or spec.where.holds_for(self.fields))


def tracks_items(spec: Spec) -> bool:
    """Return whether it matters to the watch when an item starts or stops to count."""
    return spec.where is not None or spec.tests_items


def uses_fields(spec: Spec) -> bool:
    return spec.has_list_clause or bool(spec.item_paths)


def where_reads(spec: Spec, field: str) -> bool:
    return spec.where is not None and any(find_values({field: ""}, path) for path in spec.where.paths)


def check_list_clauses(spec: Spec, noun: str, names: Sequence[str], lists: Sequence[str] = ()) -> None:
    """Raise UserError for a field that is not among `names`. Those in `lists` may be followed by an index."""
    sample: Fields = {name: [""] * 100 if name in lists else "" for name in names}
    for path in spec.field_paths:
        if not find_values(sample, path):
            raise unknown_name_error(f"{noun} has no field", path, names)


def apply_list_clauses(
    spec: Spec,
    before: ListItem | None,
    after: ListItem | None,
    found: Iterable[FlaggedChange],
    without_own_writes: Callable[[], ListItem | None] | None = None,
) -> list[FlaggedChange]:
    """Return an item's changes, given those that the reader has `found` without regard to the list clauses.

    `before` is None for a new item, and `after` for a deleted one. `without_own_writes` returns the item as it would be
    if Watchgate had not written to it.
    """
    item = after or before
    assert item
    if not tracks_items(spec):
        return [(with_fields(spec, change, item), wanted) for change, wanted in found]

    def counts(version: ListItem | None) -> bool:
        return version is not None and version.counts(spec)

    counted = counts(before)
    counts_now = counts(after)
    # The reader reports a new or deleted item itself, and a condition such as `when moves` waits for its own event.
    is_news = spec.tests_items or (before and after and spec.test in (None, "contains"))
    if counted == counts_now or not is_news:
        kept = () if spec.tests_items else found
        return [(with_fields(spec, change, item), wanted and counts(item)) for change, wanted in kept]
    if before and counted:
        change = _removal(spec, before, after)
        wanted = spec.test in ("removed", "added or removed") or (spec.test is None and not spec.new_only)
    else:
        change = with_fields(spec, item.change, item)
        wanted = spec.test != "removed"
    return [(change, wanted and (without_own_writes is None or counts(without_own_writes()) == counts_now))]


def with_fields(spec: Spec, change: Change, item: ListItem, is_part: bool = False) -> Change:
    """Attach the values for `${item.PATH}`, and apply `show`.

    The shown fields replace the description of a whole item, unless a model has to read it. They follow the text of an
    edit, of a comment (which has its own link), and of any other change that `is_part` of the item.
    """
    change = _with_values(spec, change, item)
    side = "old" if change.kind == "gone" else "new"
    text = getattr(change, side)
    calls_tool = spec.then and spec.then.tool
    if not spec.show:
        if not (calls_tool and spec.has_list_clause):
            return change
        old, new = (part and below_title(change.title, part) for part in change.uncut or (change.old, change.new))
        uncut = (old or change.title, new) if side == "old" else (old, new or change.title)
        return change.model_copy(update={"uncut": uncut})
    lines = format_lines(shown_fields(item.fields, spec.show))
    update: dict[str, object] = {"whole": change.whole or change.new, "uncut": None}
    if is_part or not _is_whole_item(change, item):
        update[side] = f"{text}\n{lines}".strip()
    elif spec.needs_model:
        update[side] = f"{lines}\n{text}".strip()
    else:
        title, rest = describe_shown(item.fields, spec.show)
        text = format_lines(rest) or ("removed" if side == "old" else "")
        update |= {"title": title if lines else change.title, side: text, "lists_fields": True}
        update["whole"] = f"{change.title}\n{update['whole']}"
        if calls_tool:
            update["own_title"] = as_text(item.fields.get("title") or item.fields.get("subject")) or change.title
            sent = shown_for_tool(item.fields, spec.show) or change.title
            update["uncut"] = (sent, "") if side == "old" else ("", sent)
    return change.model_copy(update=update)


def item_values(record: JsonValue, paths: list[str]) -> dict[str, JsonValue]:
    """Return the value for each `${item.PATH}` that the record has."""
    found = {path: find_values(record, path) if path else [_whole_item(record)] for path in paths}
    return {path: _bounded(values if len(values) > 1 else values[0]) for path, values in found.items() if values}


def counting_changes(spec: Spec, items: Iterable[ListItem]) -> list[Change]:
    """Describe each item that counts as if it had just appeared."""
    return [with_fields(spec, item.change, item) for item in items if item.counts(spec)]


def refresh_change(spec: Spec, original: Change, current: Change, item: ListItem) -> Change | OutdatedChange:
    """Finish a recheck. `current` is what the reader makes of `original` now, without regard to the list clauses."""
    if tracks_items(spec) and not item.counts(spec):
        return OutdatedChange(f"{original.title} no longer passes the watch's filters.")
    if spec.show and _is_whole_item(original, item):
        current = with_fields(spec, item.change, item)
    else:
        current = (_with_values if spec.show else with_fields)(spec, current, item)
    is_same = all(getattr(current, name) == getattr(original, name) for name in ("title", "new", "fields"))
    return original if is_same else current


def _is_whole_item(change: Change, item: ListItem) -> bool:
    return change.kind != "edited" and change.link == item.change.link


def _with_values(spec: Spec, change: Change, item: ListItem) -> Change:
    return change.model_copy(update={"fields": item_values(item.fields, spec.item_paths)})


def _whole_item(record: JsonValue) -> JsonValue:
    """A plain value in a list is stored as a record whose only field is `value`."""
    return record["value"] if isinstance(record, dict) and record.keys() == {"value"} else record


def _bounded(value: JsonValue) -> JsonValue:
    """Cut a value only to a length at which the action is still refused as too long."""
    text = as_text(value)
    return text[: MAX_ACTION_LENGTH + 1] if len(text) > MAX_ACTION_LENGTH else value


def _removal(spec: Spec, before: ListItem, after: ListItem | None) -> Change:
    """Describe an item that has stopped to count: as it was, and with the fields that differ now."""
    item = after or before
    gone = with_fields(
        spec, before.change.model_copy(update={"kind": "gone", "old": before.change.new, "new": ""}), before
    )
    paths = [*(spec.where.paths if spec.where else ()), *spec.show] if spec.show else item.fields
    changed = shorten(format_lines(changed_fields(before.fields, item.fields, paths)), 500)
    update: dict[str, object] = {"old": gone.old or "removed", "new": changed, "facts": item.change.facts}
    if after:
        uncut = gone.uncut and (gone.uncut[0], below_title(gone.title, changed))
        update |= {"still_listed": True, "lists_fields": True, "uncut": uncut}
    return _with_values(spec, gone, item).model_copy(update=update)
