"""How ignore rules are written. `shared/reading/matching.py` applies them.

A rule is text to look for. An exact rule, which the Ignore button and `ignore exactly` make, names one whole line, JSON
path or column. It is stored between `^` and `$`.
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
    """The gate's spec, with each rule exact that is exact in the watch's row of the same version.

    The first release stored a button's rule like a typed one. A migration marked those in the main database, whose
    history shows which rules a button offered. The gate's copy gets the marks with the watch's next edit.
    """
    marked = {rule for rule in spec.ignore if rule not in stored.ignore and to_exact_rule(rule) in stored.ignore}
    rules = (to_exact_rule(rule) if rule in marked else rule for rule in spec.ignore)
    return spec.model_copy(update={"ignore": tuple(dict.fromkeys(rules))})
