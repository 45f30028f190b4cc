"""Decide whether a check causes an alert. Conditions fire when they become true; flapping is summarised. No I/O."""

from collections import Counter
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from itertools import islice

from shared.jobs.outbox import ConditionCleared, FlappingEnded, FlappingStarted, OutboxMessage
from shared.reading.changes import Change
from shared.reading.matching import has_any_phrase
from shared.text import pluralise, shorten
from shared.values import hash_of
from shared.watches import Condition, Spec
from worker.checks.result import CheckResult
from worker.checks.state import Cursor, Flapping

FLAPPING_FLIPS = 4
FLAPPING_WINDOW = timedelta(hours=1)
FLAPPING_ENDS_AFTER = timedelta(minutes=15)
MAX_HELD_CHANGES = 199  # leaves room in one alert for a line that counts the rest


@dataclass(frozen=True)
class TriggerResult:
    cursor: Cursor
    changes: list[Change] | None = None  # the changes to report, if any
    notices: list[OutboxMessage] = field(default_factory=list)
    cleared: ConditionCleared | None = None  # set if a condition that had fired has stopped holding


def evaluate_trigger(
    spec: Spec, before: Cursor | None, result: CheckResult, reading: str, now: datetime
) -> TriggerResult:
    if result.cursor.flapping:
        result = replace(result, cursor=_refresh_held_changes(spec, result, reading))
    after = result.cursor
    if before is None:
        since = now if after.holds else None
        after = after.replace(fired=after.holds, held_at_baseline=after.holds)
        return TriggerResult(after.replace(since=since, told_matches=after.matches or {}))
    if result.matched is not None:
        return TriggerResult(after, result.matched or None)
    if spec.condition is None:
        return _suppress_flapping(
            spec, TriggerResult(after, result.changes or None), _flip_key(result.changes), reading, now
        )
    if spec.test == "drops":
        dropped = result.earlier_amount and after.amount and after.amount.number < result.earlier_amount.number
        trigger = TriggerResult(after, result.changes if dropped and after.holds else None)
        return _suppress_flapping(spec, trigger, _flip_key(result.changes), reading, now)
    if after.fired and after.holds:
        trigger = _on_more_matches(spec.condition, result, reading, now)
        states = sorted(sorted(cursor.told_matches.items()) for cursor in (after, trigger.cursor))
        flip = hash_of(states)[:12] if states[0] != states[1] else None
    else:
        trigger = _on_becoming_true(spec.condition, result, reading, now)
        flip = "condition" if trigger.cursor.fired != after.fired else None
    return _suppress_flapping(spec, trigger, flip, reading, now)


def _refresh_held_changes(spec: Spec, result: CheckResult, reading: str) -> Cursor:
    """Update the changes that flapping holds back, since their number or text may have changed again."""
    cursor = result.cursor
    flapping = result.cursor.flapping
    if not (flapping and flapping.changes) or spec.test == "drops":
        return cursor
    held = flapping.changes
    if cursor.amount:
        held = [change.model_copy(update={"new": cursor.described_amount}) for change in held]
    elif spec.condition and result.changes:
        held = _limit_held_changes(_changes_to_report(result, spec.condition.words, reading))
    return cursor.replace(flapping=flapping.model_copy(update={"changes": held}))


def _on_becoming_true(condition: Condition, result: CheckResult, reading: str, now: datetime) -> TriggerResult:
    cursor = result.cursor
    if not cursor.holds:
        cleared = None
        if cursor.fired and cursor.since and not cursor.held_at_baseline:  # an edit sets `fired` without `since`
            current = _changed_phrases(condition, result.changes) or reading
            cleared = ConditionCleared(reading=current, since=cursor.since, at=now)
        reset = cursor.replace(fired=False, held_at_baseline=False, since=None, told_matches={}, more_since=None)
        return TriggerResult(reset, cleared=cleared)
    since = cursor.since or now
    if now - since < timedelta(seconds=condition.lasting):
        return TriggerResult(cursor.replace(since=since))
    reported = cursor.replace(fired=True, held_at_baseline=False, since=since, told_matches=cursor.matches or {})
    return TriggerResult(reported, _changes_to_report(result, condition.words, reading))


def _on_more_matches(condition: Condition, result: CheckResult, reading: str, now: datetime) -> TriggerResult:
    """Fire again if another phrase or value meets a condition that already holds."""
    cursor = result.cursor
    matches = Counter(cursor.matches)
    reported = Counter(cursor.told_matches)
    new_matches = matches - reported
    since = cursor.more_since or now
    if not new_matches or now - since < timedelta(seconds=condition.lasting):
        return TriggerResult(
            cursor.replace(told_matches=dict(reported & matches), more_since=since if new_matches else None)
        )
    return TriggerResult(
        cursor.replace(told_matches=dict(matches), more_since=None, held_at_baseline=False, since=cursor.since or now),
        _changes_to_report(result, tuple(new_matches), reading),
    )


def _changes_to_report(result: CheckResult, words: tuple[str, ...], reading: str) -> list[Change]:
    """Return the changes for an alert, starting with those that contain the condition's words."""
    changes = sorted(result.changes, key=lambda change: not has_any_phrase(f"{change.old} {change.new}", words))
    return changes or [
        Change(kind="edited", new=result.cursor.described_amount or reading, fields=result.cursor.fields)
    ]


def _changed_phrases(condition: Condition, changes: list[Change]) -> str:
    """Return the new text of the lines that gained or lost a phrase. On a long page, they say more than its summary."""
    if condition.test not in ("contains", "gone"):
        return ""
    phrases = (*condition.words, *condition.unless)
    lines = (
        ": ".join(filter(None, (change.title, change.new)))
        for change in changes
        if change.new and has_any_phrase(f"{change.old} {change.new}", phrases)
    )
    return shorten("\n".join(islice(lines, 3)), 500)


def _flip_key(changes: list[Change]) -> str | None:
    """Return a key that is the same for a change from A to B as for one from B to A."""
    return hash_of(sorted(sorted((change.old, change.new)) for change in changes))[:12] if changes else None


def _suppress_flapping(
    spec: Spec, trigger: TriggerResult, flip: str | None, reading: str, now: datetime
) -> TriggerResult:
    cursor = trigger.cursor
    flapping = trigger.cursor.flapping
    if flip is None:
        return _on_steady_check(spec, trigger, flapping, reading, now) if flapping else trigger
    flips = [*(earlier for earlier in cursor.flips[-50:] if now - earlier[1] < FLAPPING_WINDOW), (flip, now)]
    cursor = cursor.replace(flips=flips)
    flip_count = [state for state, _ in flips].count(flip)
    # A new kind of flip is reported even during flapping. Suppression starts only with an alert, so that the last
    # message before the silence is never an all-clear.
    if flip_count < FLAPPING_FLIPS or (flapping is None and not trigger.changes):
        if flapping:
            flapping = flapping.model_copy(update={"changes": []})
        return replace(trigger, cursor=cursor.replace(flapping=flapping))
    if flapping is None:
        return TriggerResult(
            cursor.replace(flapping=Flapping(last=now)), trigger.changes, [FlappingStarted(flips=flip_count)]
        )
    # Without a condition, a second flip undoes the first.
    unreported = [] if spec.test is None and flapping.changes else _limit_held_changes(trigger.changes or [])
    return TriggerResult(cursor.replace(flapping=Flapping(last=now, held=flapping.held + 1, changes=unreported)))


def _on_steady_check(
    spec: Spec, trigger: TriggerResult, flapping: Flapping, reading: str, now: datetime
) -> TriggerResult:
    """Handle a check without a flip during flapping. If the condition became true and still holds, report it now."""
    cursor = trigger.cursor
    held = flapping.changes
    if now - flapping.last >= FLAPPING_ENDS_AFTER:
        return TriggerResult(
            cursor.replace(flapping=None), held or None, [FlappingEnded(flips=flapping.held, reading=reading)]
        )
    if held and cursor.holds and spec.test != "drops":
        return TriggerResult(cursor.replace(flapping=flapping.model_copy(update={"changes": []})), held)
    return trigger


def _limit_held_changes(changes: list[Change]) -> list[Change]:
    """Limit the changes that the cursor stores. Those beyond the limit are only counted, as in an alert."""
    if len(changes) <= MAX_HELD_CHANGES:
        return changes
    rest = Change(kind="edited", new=f"… and {pluralise(len(changes) - MAX_HELD_CHANGES, 'more change')}.")
    return [*changes[:MAX_HELD_CHANGES], rest]
