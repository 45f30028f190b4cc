"""Apply `ignore` to records. A rule that names a field silences that field, and any other hides whole items."""

import re
from collections.abc import Iterable

from pydantic import JsonValue

from shared.field_text import flatten, format_value
from shared.reading.ignore_rules import rule_text, rules_for_links, without_part_rules
from shared.reading.matching import fold_text, ignore_rule_for_item, ignore_rule_for_line

_WILDCARD = re.compile(r"\[\*?\]|^\$\.?|: \*$")  # the Ignore button's rule for a column is “NAME: *”


class IgnoreRules:
    def __init__(self, rules: tuple[str, ...], records: Iterable[JsonValue], list_path: str) -> None:
        rules = without_part_rules(rules)
        paths = {path for record in records for path, _ in flatten(record)} if rules else set()
        naming = {path: rule for rule in rules for path in paths if _names_field(rule, path, list_path)}
        self._text_rules = tuple(rule for rule in rules if rule not in naming.values())
        # As in a CSV file, “updated” also silences the column “Last updated”.
        within_name = {path: rule for path in paths if (rule := ignore_rule_for_line(path, self._text_rules))}
        self._rule_by_name = {fold_text(path): rule for path, rule in (within_name | naming).items()}
        self._rule_by_name |= {_field_name(rule): rule for rule in naming.values()}

    def rule_for_field(self, path: str) -> str | None:
        """Return the rule that silences a field."""
        return self._rule_by_name.get(fold_text(path)) if self._rule_by_name else None

    def rule_for_item(self, record: JsonValue) -> str | None:
        """Return the rule that hides an item."""
        if not self._text_rules:
            return None
        link_rules = rules_for_links(self._text_rules)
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
    steps = f".{fold_text(path)}."
    from_list = name.removeprefix(f"{_field_name(list_path)}.")
    return f".{name}." in steps or steps.startswith(f".{from_list}.")
