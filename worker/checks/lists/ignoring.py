"""Apply `ignore` to records. A rule that names a field silences that field, and any other hides whole items."""

import re
from collections.abc import Iterable

from pydantic import JsonValue

from shared.reading.ignore_rules import rule_text, without_part_rules
from shared.reading.matching import fold_text, ignore_rule_for_item
from worker.checks.lists.display import flatten, format_value

_WILDCARD = re.compile(r"\[\*?\]|^\$\.?|: \*$")  # the Ignore button's rule for a column is “NAME: *”
_PART_OF_ADDRESS = re.compile(r"[/=]|\w\.[a-z]{2}")


class IgnoreRules:
    def __init__(self, rules: tuple[str, ...], records: Iterable[JsonValue], list_path: str) -> None:
        rules = without_part_rules(rules)
        paths = {path for record in records for path, _ in flatten(record)} if rules else set()
        self._rule_by_path = {path: rule for rule in rules for path in paths if _names_field(rule, path, list_path)}
        self._names = {rule: _field_name(rule) for rule in rules}
        self._text_rules = tuple(rule for rule in rules if rule not in self._rule_by_path.values())

    def rule_for_field(self, path: str) -> str | None:
        """Return the rule that silences a field. `path` may be spelled as it was typed after `show`."""
        typed = (rule for rule, name in self._names.items() if name == fold_text(path))
        return self._rule_by_path.get(path) or next(typed, None)

    def rule_for_item(self, record: JsonValue) -> str | None:
        """Return the rule that hides an item. A plain word does not apply to links, or “news” would hide a site."""
        if not self._text_rules:
            return None
        link_rules = tuple(filter(_PART_OF_ADDRESS.search, self._text_rules))
        labelled_rules = tuple(rule for rule in self._text_rules if ":" in rule)
        for path, value in flatten(record):
            text = format_value(value)
            rules = link_rules if text.startswith(("http://", "https://")) else self._text_rules
            if rule := ignore_rule_for_item(text, rules) or ignore_rule_for_item(f"{path}: {text}", labelled_rules):
                return rule
        return None


def _field_name(rule: str) -> str:
    return fold_text(_WILDCARD.sub("", rule_text(rule))).strip(".")


def _names_field(rule: str, path: str, list_path: str) -> bool:
    """Return whether the rule names the field or an object around it, with or without the path of the list."""
    name = _field_name(rule)
    path = fold_text(path)
    return f".{name}." in f".{path}." or (
        f"{_field_name(list_path)}.{path}.".lstrip(".").startswith(f"{name}.") and "." in name
    )
