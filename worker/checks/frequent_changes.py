"""Notice what changes at nearly every check, and offer an ignore rule for it. Nothing is dropped unasked. No I/O."""

from shared.jobs.outbox import RuleOffer
from shared.reading.changes import Change
from shared.reading.suggested_rules import may_offer_rule
from shared.values import hash_of
from shared.watches import Spec
from worker.checks.state import Cursor

RECENT_CHECKS = 6
MIN_FITTING_CHECKS = 5
MAX_RULES_PER_CHECK = 10
MAX_RULES_PER_OFFER = 3
MAX_OFFERED_RULES = 12  # a watch on which this many things keep changing is meant to report them


def offer_rules(spec: Spec, cursor: Cursor, changes: list[Change]) -> tuple[Cursor, RuleOffer | None]:
    """Count the suggested rules of one check's changes, and offer once each rule that fits nearly every check."""
    if spec.condition or spec.needs_model or spec.then or spec.once:  # these watches wait for their changes
        return cursor, None
    if not (changes or cursor.recent_rules):
        return cursor, None
    rules = {
        hash_of(change.noise)[:8]: change.noise
        for change in changes[:MAX_RULES_PER_CHECK]
        if change.kind == "edited" and may_offer_rule(change)
    }
    rules = {key: rule for key, rule in rules.items() if key not in cursor.offered_rules}
    recent = [*cursor.recent_rules, list(rules)][-RECENT_CHECKS:]
    frequent = [key for key in rules if sum(key in check for check in recent) >= MIN_FITTING_CHECKS]
    if rules or cursor.recent_rules:
        cursor = cursor.replace(recent_rules=recent if any(recent) else [])
    if not frequent or len(cursor.offered_rules) >= MAX_OFFERED_RULES:
        return cursor, None
    offer = RuleOffer(rules=[rules[key] for key in frequent[:MAX_RULES_PER_OFFER]])
    return cursor.replace(offered_rules=[*cursor.offered_rules, *frequent]), offer
