"""How one watch sees the records of its list: which of them count, and how their changes read."""

from collections.abc import Iterable
from os.path import commonprefix

from pydantic import JsonValue

from shared.field_text import (
    EMPTY_VALUE,
    MAX_TITLE_LENGTH,
    Lines,
    below_title,
    changed_fields,
    describe_shown,
    flatten,
    format_lines,
    format_value,
    shown_fields,
    shown_for_tool,
)
from shared.fields import as_text, find_values, get_value
from shared.item_lists import item_values
from shared.reading.changes import Change, as_noise
from shared.reading.clock import Clock
from shared.reading.matching import remove_ignored_parts
from shared.reading.relative_times import mask_relative_times
from shared.templates import placeholders_in
from shared.text import shorten
from shared.values import hash_of
from shared.watches import AllowedAction, Spec
from worker.checks import conditions
from worker.checks.lists import display
from worker.checks.lists.ignoring import IgnoreRules
from worker.checks.lists.records import Record
from worker.checks.state import ListState
from worker.sources.base import Source
from worker.sources.json.times import is_time_noise_field
from worker.sources.records import LINK_FIELD, TEXT_FIELD, VALUE_FIELD

USED_VALUES_FACT = "uses"  # the key in `Change.facts` for a hash of the values that the watch's action uses
MAX_SUMMARY_FIELDS = 8
MAX_FIELDS_FOR_MODEL = 30
MAX_SUMMARY_VALUE_LENGTH = 200
_EXCERPT_CONTEXT = 40  # characters that are shown before the first difference in a long value


class ListView:
    def __init__(self, spec: Spec, source: Source, state: ListState, records: Iterable[Record]) -> None:
        self._spec = spec
        self._source = source
        self._state = state
        self.has_text_records = source.has_text_records
        # A model must read more of an item than the few fields that its tool shows.
        self._show = spec.show or (() if spec.needs_model else state.show)
        self._item_paths = spec.item_paths
        path = ".".join(filter(None, (spec.select, state.place.path if state.place else "")))
        # In a feed or a calendar, a rule such as "date" is a word and not a field.
        self.rules = IgnoreRules(spec.ignore, () if source.has_titles else (record.fields for record in records), path)

    def fields_of(self, record: Record) -> JsonValue:
        """Return a record's fields, also under their other names."""
        fields = record.fields
        if not (self._source.field_aliases and isinstance(fields, dict)):
            return fields
        return fields | {
            alias: fields[name]
            for alias, name in self._source.field_aliases.items()
            if alias not in fields and name in fields
        }

    def matches(self, record: Record) -> bool:
        """Return whether a record meets `where` and `when contains`."""
        spec = self._spec
        if not self.meets_where(record):
            return False
        if spec.condition and spec.test == "contains":
            return conditions.holds_for_text(spec.condition, self.searched_text(record))
        return True

    def meets_where(self, record: Record) -> bool:
        return self._spec.where is None or self._spec.where.holds_for(self.fields_of(record))

    def searched_text(self, record: Record) -> str:
        if field := self._state.value_field:
            texts = [format_value(get_value(record.fields, field))]
        else:
            hidden = LINK_FIELD if self.has_text_records else None
            texts = [
                f"{path}: {as_text(value)}" if not self.has_text_records else as_text(value)
                for path, value in flatten(record.fields)
                if path != hidden and not self.rules.rule_for_field(path)
            ]
        return remove_ignored_parts("\n".join(texts), self._spec.ignore)

    def compared_value(self, record: Record) -> JsonValue:
        """Return the value that `when is` or `when above` tests."""
        return get_value(self.fields_of(record), self.compared_field(record) or "")

    def compared_field(self, record: Record) -> str | None:
        if self._state.value_field or len(self._spec.show) == 1:
            return self._state.value_field or self._spec.show[0]
        usual = TEXT_FIELD if self.has_text_records else VALUE_FIELD
        return usual if find_values(record.fields, usual) else None

    def appeared(self, record: Record) -> Change:
        title, lines = self._describe(record)
        change = Change(
            kind="appeared",
            title=shorten(title, MAX_TITLE_LENGTH),
            new=format_lines(self._shorten_summary(lines)),
            link=self._link_of(record),
            item=record.id,
            lists_fields=bool(self._show) or not self.has_text_records,
            whole=self.searched_text(record) if self._spec.test == "contains" else "",
        )
        if (then := self._spec.then) is None:
            return change
        fields = self.fields_of(record)
        sent = format_lines(lines)  # an action gets whole values
        own_title = ""
        if then.tool:
            sent = shown_for_tool(fields, self._show) or below_title(title, sent)
            own_title = shorten(display.own_title(fields, self._show), MAX_TITLE_LENGTH)
        values = item_values(fields, self._item_paths)
        texts = {"title": own_title or change.title, "new": sent, "link": change.link or ""}
        facts = {USED_VALUES_FACT: _hash_used_values(then, values, texts)}
        uncut = ("", sent) if sent != change.new else None
        return change.model_copy(update={"fields": values, "uncut": uncut, "facts": facts, "own_title": own_title})

    def _shorten_summary(self, lines: Lines) -> Lines:
        if self._show or self.has_text_records or self._spec.needs_model:
            return lines
        return {name: shorten(" ".join(text.split()), MAX_SUMMARY_VALUE_LENGTH) for name, text in lines.items()}

    def gone(self, record: Record, current: Record | None) -> Change:
        """`current` is given if the item is still listed, but no longer matches."""
        change = self.appeared(record)
        if current:
            return self._no_longer_matching(change, record, current)
        texts = {"title": change.title, "old": change.new} if change.new else {"title": "", "old": change.title}
        uncut = change.uncut and (change.uncut[1], "")
        return change.model_copy(update={"kind": "gone", "new": "", "uncut": uncut, "whole": ""} | texts)

    def _no_longer_matching(self, earlier: Change, old: Record, new: Record) -> Change:
        """Show the old and the new value of the fields that `where` tests, and then the item as it is now."""
        current = self.appeared(new)
        before, after = self.fields_of(old), self.fields_of(new)
        tested = self._spec.where.paths if self._spec.where else []
        update: dict[str, object] = {"kind": "gone", "still_listed": True, "whole": ""}
        if changed := changed_fields(before, after, tested):
            others = {name: text for name, text in self._describe(new)[1].items() if text not in changed.values()}
            update["old"] = format_lines(self._shorten_summary(changed_fields(after, before, tested)))
            update["new"] = format_lines(self._shorten_summary(changed | others))
            update["lists_fields"] = True
        else:
            update["old"] = earlier.new or earlier.title
        if self._spec.then:
            update["uncut"] = tuple(change.uncut[1] if change.uncut else change.new for change in (earlier, current))
        return current.model_copy(update=update)

    def edited(self, old: Record, new: Record, clock: Clock | None) -> Change | None:
        """Return the edit of the shown fields, or else of the others. If it is all ignored, `ignored_by` is set."""
        shown = self._edit_of_fields(self._show, old, new, clock)
        if not self._show or (shown and shown.ignored_by is None):
            return shown
        return self._edit_outside_show(old, new, clock) or shown

    def _edit_outside_show(self, old: Record, new: Record, clock: Clock | None) -> Change | None:
        """Name the other fields that changed, without their values, below those that are shown."""
        edit = self._edit_of_fields((), old, new, clock)
        if edit is None or edit.ignored_by is not None:
            return edit
        rules = self._differing_fields((), old, new, clock)
        names = [name for name, rule in rules.items() if rule is None]
        if names == [VALUE_FIELD] and find_values(new.fields, "activeAt"):
            return as_noise(edit, "measurement")  # Prometheus attaches the latest measurement to a firing alert
        current = self.appeared(new)
        note = shorten(f"Changed: {', '.join(names)}", MAX_SUMMARY_VALUE_LENGTH)
        text = "\n".join(filter(None, (current.new, note)))
        return current.model_copy(update={"kind": "edited", "new": text, "noise": edit.noise})

    def _differing_fields(
        self, show: tuple[str, ...], old: Record, new: Record, clock: Clock | None
    ) -> dict[str, str | None]:
        """Return each field that differs, with the result of `_rule_for_edit` for it."""
        before, after = self._compared_fields(old, show), self._compared_fields(new, show)
        differing = [name for name in after | before if before.get(name) != after.get(name)]
        rules = {
            name: self._rule_for_edit(name, before.get(name, ""), after.get(name, ""), clock) for name in differing
        }
        if "endsAt" in rules and find_values(new.fields, "fingerprint"):
            rules["endsAt"] = ""  # Alertmanager moves it on for as long as the alert fires
        return rules

    def _edit_of_fields(self, show: tuple[str, ...], old: Record, new: Record, clock: Clock | None) -> Change | None:
        rules = self._differing_fields(show, old, new, clock)
        if not rules:
            return None
        differing = list(rules)
        before, after = self._compared_fields(old, show), self._compared_fields(new, show)
        told = [name for name in differing if rules[name] is None]
        values = {name: (before.get(name, EMPTY_VALUE), after.get(name, EMPTY_VALUE)) for name in told or differing}
        uncut = self._format_edit(values)
        texts = self._format_edit({name: _from_first_difference(*pair) for name, pair in values.items()})
        change = self.appeared(new)
        title = change.title
        if show and show[0] in differing and not self.has_text_records:
            title = shorten(" ".join(display.name_fields(new.fields).values()), MAX_TITLE_LENGTH)
        if not self.has_text_records and display.name_fields(new.fields).keys() == values.keys():  # the edit says it
            title = ""
        if self._spec.then and self._spec.then.tool:
            uncut = below_title(title, uncut[0]), below_title(title, uncut[1])
        is_suggestible = len(told) == 1 and len(after) > 1 and not self.has_text_records
        change = change.model_copy(
            update={"kind": "edited", "title": title, "old": texts[0], "new": texts[1]}
            | {"uncut": uncut if uncut != texts else None, "noise": told[0] if is_suggestible else ""}
        )
        if told:
            return change
        rule = next(filter(None, rules.values()), None)
        return change.model_copy(update={"ignored_by": rule}) if rule else as_noise(change, "time")

    def _describe(self, record: Record) -> tuple[str, Lines]:
        """Return a record's title, and the lines below it."""
        fields = self.fields_of(record)
        title, lines = describe_shown(fields, self._show)
        if title or lines:
            return title, lines
        if self.has_text_records:
            text = as_text(get_value(fields, TEXT_FIELD))
            if self._source.has_titles:
                title = as_text(get_value(fields, "title"))
            elif len(text.partition("\n")[0]) <= MAX_TITLE_LENGTH:
                title, _, text = text.partition("\n")
            else:
                title = ""
            return title, {"": text} if text else {}
        name = display.name_fields(fields)
        if self._spec.show:  # all of them are empty
            return " ".join(name.values()), {}
        if field := self._state.value_field:
            return " ".join(name.values()), shown_fields(fields, (field,))
        filtered = self._spec.where.paths if self._spec.where else []
        limit = MAX_FIELDS_FOR_MODEL if self._spec.needs_model else MAX_SUMMARY_FIELDS
        lines = display.summary_fields(fields, name, [*self._state.show, *filtered], limit)
        return " ".join(name.values()), {
            path: text for path, text in lines.items() if not self.rules.rule_for_field(path)
        }

    def _compared_fields(self, record: Record, show: tuple[str, ...]) -> Lines:
        fields = self.fields_of(record)
        if named := show or tuple(filter(None, [self._state.value_field])):
            return shown_fields(fields, named)
        if self.has_text_records:
            return shown_fields(fields, (TEXT_FIELD,))
        return {path: text for path, value in flatten(fields) if (text := format_value(value))}

    def _format_edit(self, values: dict[str, tuple[str, str]]) -> tuple[str, str]:
        """Return the old and the new text, given the old and the new value of each field."""
        if self.has_text_records and not self._show:
            return values[TEXT_FIELD]
        old = {name: value for name, (value, _) in values.items()}
        new = {name: value for name, (_, value) in values.items()}
        return format_lines(old), format_lines(new)

    def _rule_for_edit(self, name: str, old: str, new: str, clock: Clock | None) -> str | None:
        """Return the rule that hides the edit of a field, an empty text if it is noise, or else None."""
        if rule := self.rules.rule_for_field(name):
            return rule
        for rule in self._spec.ignore:
            if remove_ignored_parts(old, (rule,)) == remove_ignored_parts(new, (rule,)):
                return rule
        if old.split() == new.split():
            return ""
        is_time = name not in self._spec.show and is_time_noise_field(name.rpartition(".")[2], old, new, clock)
        return "" if is_time else None

    def _link_of(self, record: Record) -> str | None:
        """Return the item's link. Of several in one row, prefer the one that `where` is about."""
        where = self._spec.where
        links = list(dict.fromkeys(display.find_links(record.fields)))
        if where and len(links) > 1 and isinstance(fields := record.fields, dict) and LINK_FIELD in fields:
            links.sort(key=lambda link: not where.holds_for(fields | {LINK_FIELD: link}))
        return links[0] if links else None


def _hash_used_values(then: AllowedAction, fields: dict[str, JsonValue], texts: dict[str, str]) -> str:
    """A tool uses the texts that its arguments name. Other actions, and the model, use them all."""
    names = set(placeholders_in(then.arguments)) if then.tool and not then.written else set(texts)
    return hash_of([fields, *(mask_relative_times(text) for name, text in texts.items() if name in names)])[:16]


def _from_first_difference(old: str, new: str) -> tuple[str, str]:
    """Skip a long common start, so that the two still differ when an alert shortens them."""
    start = len(commonprefix([old, new])) - _EXCERPT_CONTEXT  # noqa: RUF071 - these are texts, not paths
    return (f"…{old[start:]}", f"…{new[start:]}") if start > _EXCERPT_CONTEXT else (old, new)
