"""JSON documents, compared as values."""

import json
import re
from collections.abc import Iterator
from decimal import Decimal
from functools import partial
from itertools import islice

from shared.amounts import Amount, one_amount
from shared.changes import Change
from shared.errors import Problem
from shared.text import count, shorten
from shared.watches import Spec
from worker.failures import Missing, Unreadable
from worker.sources.base import MOST_NAMED, Comparison, Item, Reading, Source, left_out
from worker.sources.data.differences import differences
from worker.sources.data.envelopes import complaint, displaces, names_error
from worker.sources.data.ignoring import heeded, with_rules
from worker.sources.data.keys import check_lists
from worker.sources.data.naming import changes_by_path, fields_of, paths_reached
from worker.sources.data.novelty import members, novelties
from worker.sources.data.parsing import Data, is_json, parse, restored, stored
from worker.sources.data.paths import selected, steps_of, title_of
from worker.sources.data.presence import is_still_there
from worker.sources.data.showing import as_text, bare, choices, leaves
from worker.web.client import Document

_DECIMAL = re.compile(r"[+-]?[0-9]{1,100}(?:\.[0-9]{1,100})?(?:[eE][+-]?[0-9]{1,2})?")
_PRICE = re.compile(r"(?:price|preis|prix|precio)(?:[._](?:amount|value))?\W*$", re.I)
_DATE = re.compile(r"\d{4}-\d\d-\d\d")


class Json(Source):
    name = "JSON document"

    def recognises(self, document: Document) -> bool:
        return is_json(document)

    def read(self, document: Document, spec: Spec) -> Reading:
        whole = parse(document)
        try:
            value = selected(whole, spec.select) if spec.select else whole
            if self.itemised(spec):
                check_lists(value, spec.by)
            amount = _amount(value, spec) if spec.numeric else None
        except Unreadable as failure:
            awaited = isinstance(failure, Missing) and spec.condition and spec.condition.test == "exists"
            if not awaited:
                _refuse_if_error(whole)
            raise
        if value in (None, [], {}):
            _refuse_if_error(whole)
        if value is None and spec.test == "exists":
            raise Missing(f"“{spec.select}” is null." if spec.select else "the JSON is null.")
        if amount and not amount.number and (amount.currency or _is_money(spec)):
            raise Unreadable(f"“{amount.written}” stands for a missing price.")
        return Reading([Item(id="value", text=stored(value)), *_paths(whole, value, spec)], _summary(value), amount)

    def compare(self, seen: list[Item], reading: Reading, spec: Spec) -> Comparison:
        before, after, gone = _text(seen, "value"), _text(reading.items, "value"), _text(seen, "gone").split()
        if before == after and _text(seen, "paths") == _text(reading.items, "paths"):
            return Comparison([], seen)
        old, new = restored(before or "null"), restored(after)
        if steps_of(spec.select or "") == () and (displaces(new, old) if before else names_error(new)):
            _refuse_if_error(new)
        if not before:
            return Comparison([], reading.items)
        changes, now_gone = _changes(old, new, gone, spec)
        keep = [*reading.items, Item(id="gone", text=" ".join(now_gone))] if spec.new_only else reading.items
        ignored = []
        if spec.ignore:
            every = _changes(old, new, gone, spec.model_copy(update={"ignore": ()}))[0]
            ignored = left_out(every, changes, partial(with_rules, spec=spec))
        if _text(seen, "paths") and _text(keep, "paths") and not self.itemised(spec):
            named = (self.named_values(items, spec) or {} for items in (seen, keep))
            changes = changes_by_path(*named) or changes
        return Comparison(changes, keep, ignored=ignored)

    def text(self, kept: list[Item], spec: Spec) -> str:
        return as_text(heeded([restored(_text(kept, "value") or '""')], spec)[0])

    def values(self, kept: list[Item], spec: Spec) -> list[str]:
        value = heeded([restored(_text(kept, "value") or '""')], spec)[0]
        gathered = None in (steps_of(spec.select or "") or ())  # then an empty list is no value, but the lack of any
        if isinstance(value, list) and (value or gathered):
            return list(map(as_text, _flattened(value)))
        if isinstance(value, dict) and value:
            return list(map(as_text, leaves(value)))
        return [as_text(value)]

    def named_values(self, kept: list[Item], spec: Spec) -> dict[str, str] | None:
        value = _text(kept, "value")
        if paths := _text(kept, "paths"):
            not_ignored = set(self.values(kept, spec))
            texts = zip(json.loads(paths), map(as_text, leaves(restored(value))), strict=True)
            return {path: text for path, text in texts if text in not_ignored}
        if not value.startswith("{"):  # a list without paths may be huge, and is not parsed for nothing
            return None
        fields = dict(islice(fields_of(heeded([restored(value)], spec)[0]), MOST_NAMED + 1))
        return fields if len(fields) <= MOST_NAMED else None

    def current(self, change: Change, kept: list[Item], spec: Spec) -> Change | None:
        [value], path = heeded([restored(_text(kept, "value"))], spec), title_of(spec.select or "")
        if not spec.new_only:  # every change to an element with an id is found by that id
            return change if change.item or is_still_there(change, value, path) else None
        listed = members(value, path, spec.by)
        if any(member.new == change.new for member in listed):
            return change
        named = [member for member in listed if member.title == change.title]
        return named[0] if len(named) == 1 and (change.item or change.title != path) else None

    def itemised(self, spec: Spec) -> bool:
        return spec.new_only or spec.by is not None


def _changes(old: Data, new: Data, gone: list[str], spec: Spec) -> tuple[list[Change], list[str]]:
    """The changes, and for `new only` the marks of the elements that have left."""
    old, new = heeded([old, new], spec)
    path = title_of(spec.select or "")
    if spec.new_only:
        return novelties(old, new, gone, path, spec.by)
    changes = differences(old, new, path, spec.by)
    if len(list(islice(leaves(new), 2))) < 2:  # ignoring the only value would leave nothing to watch
        changes = [change.model_copy(update={"noise": ""}) for change in changes]
    return changes, gone


def _paths(whole: Data, value: Data, spec: Spec) -> list[Item]:
    """For `is` and `not` with a wildcard: an item with each value's path, if every value has one of its own."""
    steps = steps_of(spec.select or "") or ()
    if spec.test not in ("is", "not") or None not in steps or not isinstance(value, list) or len(value) > MOST_NAMED:
        return []
    paths = list(paths_reached(whole, steps))
    return [Item(id="paths", text=json.dumps(paths))] if len(set(paths)) == len(value) else []


def _flattened(elements: list[Data]) -> Iterator[Data]:
    for element in elements:
        if isinstance(element, list):
            yield from _flattened(element)
        else:
            yield element


def _text(items: list[Item], id_: str) -> str:
    return next((item.text for item in items if item.id == id_), "")


def _refuse_if_error(value: Data) -> None:
    if said := complaint(value):
        raise Unreadable(f"the server answered with an error ({said}).") from None


def _is_money(spec: Spec) -> bool:
    return bool(_PRICE.search(spec.select or "") or (spec.condition and spec.condition.currency))


def _summary(value: Data) -> str:
    size = f"{count(len(value), 'element')}\n" if value and isinstance(value, list) else ""
    return shorten(size + as_text(value, 30), 1000) or '""'


def _amount(value: Data, spec: Spec) -> Amount:
    what = f"“{spec.select}”" if spec.select else "the JSON"
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    if value and isinstance(value, dict | list):
        keys = choices("", value) if isinstance(value, dict) else ""
        raise Unreadable(f'{what} is not one number. Name the number with select "PATH".{keys}', hopeless=True)
    written = bare(value).strip()
    if _DECIMAL.fullmatch(written):
        return Amount(number=Decimal(written), written=written)
    if not isinstance(value, str) or len(written) > 100 or _DATE.search(written):
        raise Unreadable(f"{what} is {shorten(stored(value), 80)}, which is not a number that can be compared.")
    try:
        return one_amount(written)
    except Problem as problem:
        raise Unreadable(f"{what} is not a number: {str(problem).rstrip('.')}.") from None
