"""The syntax of ignore rules. `shared/reading/matching.py` applies them.

A rule is text to search for. An exact rule matches one whole line, JSON path or column, and is stored between `^` and
`$`. The Ignore button and `ignore exactly` create exact rules. A part rule hides only the text that it matches, and is
stored between `⟦` and `⟧`. `ignore part` creates it.
"""

import re

from shared.watches import Spec


def is_exact_rule(rule: str) -> bool:
    return len(rule) > 2 and rule.startswith("^") and rule.endswith("$")


def is_part_rule(rule: str) -> bool:
    return len(rule) > 2 and rule.startswith("⟦") and rule.endswith("⟧")


def to_exact_rule(rule: str) -> str:
    """Return the rule that a button adds for a suggestion. A part rule is already as narrow as it can be."""
    return rule if is_exact_rule(rule) or is_part_rule(rule) else f"^{rule}$"


def to_part_rule(text: str) -> str:
    return f"⟦{text}⟧"


def without_part_rules(rules: tuple[str, ...]) -> tuple[str, ...]:
    """Return the rules that hide whole lines, items, fields or columns."""
    return tuple(rule for rule in rules if not is_part_rule(rule))


def rules_for_links(rules: tuple[str, ...]) -> tuple[str, ...]:
    """Return the rules that look like part of an address. Applied to links, "news" would hide all of news.example."""
    return tuple(rule for rule in rules if re.search(r"[/=]|\w\.[a-z]{2}", rule))


def rule_text(rule: str) -> str:
    return rule[1:-1] if is_exact_rule(rule) or is_part_rule(rule) else rule


def describe_ignore_rule(rule: str) -> str:
    if is_part_rule(rule):
        return f"the part “{rule_text(rule)}”"
    return f"exactly “{rule_text(rule)}”" if is_exact_rule(rule) else f"“{rule}”"


def restore_exact_rules(spec: Spec, stored: Spec) -> Spec:
    """Return the gate's spec, with rules made exact that are exact in the main database's spec of the same version.

    The first release stored the Ignore button's rules like typed ones. A migration marked them as exact in the main
    database, whose history shows which rules a button offered. The gate's copy is updated only at the watch's next
    edit.
    """
    marked = {rule for rule in spec.ignore if rule not in stored.ignore and to_exact_rule(rule) in stored.ignore}
    rules = (to_exact_rule(rule) if rule in marked else rule for rule in spec.ignore)
    return spec.model_copy(update={"ignore": tuple(dict.fromkeys(rules))})
