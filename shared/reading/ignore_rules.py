"""The syntax of ignore rules. `shared/reading/matching.py` applies them.

A rule is text to search for. An exact rule matches one whole line, JSON path or column, and is stored between `^` and
`$`. The Ignore button and `ignore exactly` create exact rules.
"""

from shared.watches import Spec


def is_exact_rule(rule: str) -> bool:
    return len(rule) > 2 and rule.startswith("^") and rule.endswith("$")


def to_exact_rule(rule: str) -> str:
    return rule if is_exact_rule(rule) else f"^{rule}$"


def rule_text(rule: str) -> str:
    return rule[1:-1] if is_exact_rule(rule) else rule


def describe_ignore_rule(rule: str) -> str:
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
