"""Evaluate what an integration's reader polled. No I/O."""

from dataclasses import replace

from shared.interfaces.reader import PollResult
from shared.reading.changes import Change
from shared.reading.matching import ignore_rule_for_item
from shared.tables.watches import CheckOutcome
from shared.text import shorten
from shared.watches import Spec
from worker.checks import conditions
from worker.checks.result import CheckResult
from worker.checks.state import Cursor
from worker.sources.base import MAX_IGNORED_CHANGES


def evaluate_poll(spec: Spec, cursor: Cursor | None, poll: PollResult) -> CheckResult:
    excluded = [_mark_ignore_rule(change, spec.ignore) for change in poll.filtered]
    ignored = [change for change in excluded if change.ignored_by is not None][:MAX_IGNORED_CHANGES]
    filtered = [
        change.model_copy(update={"facts": {"filtered": "yes"}})  # for `try`
        for change in excluded
        if change.ignored_by is None
    ]
    after = (cursor or Cursor()).replace(position=poll.position)
    changes = [*poll.changes, *filtered]
    outcome: CheckOutcome = "changed" if changes else "unchanged"
    if cursor is None:
        outcome = "baseline"
    condition = spec.condition if spec.test == "contains" and not poll.end_reason else None
    matched = conditions.matching_changes(condition, poll.changes, spec.ignore) if condition else poll.changes
    summary = poll.summary and shorten(poll.summary, 600)
    result = CheckResult(outcome, after, summary, poll.items_to_store, changes, matched, ignored=ignored)
    return replace(result, remark=poll.remark, end_reason=poll.end_reason, partial=poll.has_more)


def _mark_ignore_rule(change: Change, rules: tuple[str, ...]) -> Change:
    """Mark a change that an integration filtered out with the ignore rule that matches it, if there is one."""
    if change.ignored_by is not None:
        return change
    text = change.whole or change.new
    matches = (ignore_rule_for_item(part, rules) for part in (change.title, text, f"{change.title} {text}"))
    return change.model_copy(update={"ignored_by": next(filter(None, matches), None)})
