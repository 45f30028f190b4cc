"""Whether a look is worth telling: conditions fire on becoming true, and what flaps is summed up. No I/O."""

from collections import Counter
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

from shared.jobs.outbox import ConditionCleared, FlappingEnded, FlappingStarted, OutboxMessage
from shared.reading.changes import Change
from shared.reading.matching import has_any_phrase
from shared.text import pluralise
from shared.values import hash_of
from shared.watches import Condition, Spec
from worker.checks.evaluate import CheckResult
from worker.checks.state import Cursor, Flapping

FLAPPING_FLIPS = 4
FLAPPING_WINDOW = timedelta(hours=1)
FLAPPING_ENDS_AFTER = timedelta(minutes=15)
MAX_HELD_CHANGES = 199  # with the count of the others, as many as one alert lists


@dataclass(frozen=True)
class TriggerResult:
    cursor: Cursor
    changes: list[Change] | None = None  # what is to be told, if anything is
    notices: list[OutboxMessage] = field(default_factory=list)


def evaluate_trigger(
    spec: Spec, before: Cursor | None, look: CheckResult, reading: str, now: datetime
) -> TriggerResult:
    look = replace(look, cursor=_refresh_held_changes(spec, look, reading))
    after = look.cursor
    if before is None:
        since = now if after.holds else None
        return TriggerResult(after.replace(fired=after.holds, since=since, told_matches=after.matches or {}))
    if look.matched is not None:
        return TriggerResult(after, look.matched or None)
    if spec.condition is None:
        return _suppress_flapping(
            spec, TriggerResult(after, look.changes or None), _flip_key(look.changes), reading, now
        )
    if spec.test == "drops":
        dropped = before.amount and after.amount and after.amount.number < before.amount.number
        firing = TriggerResult(after, look.changes if dropped and after.holds else None)
        return _suppress_flapping(spec, firing, _flip_key(look.changes), reading, now)
    if after.fired and after.holds:
        firing = _on_more_matches(spec.condition, look, reading, now)
        states = sorted(sorted(cursor.told_matches.items()) for cursor in (after, firing.cursor))
        flip = hash_of(states)[:12] if states[0] != states[1] else None
    else:
        firing = _on_becoming_true(spec.condition, look, reading, now)
        flip = "condition" if firing.cursor.fired != after.fired else None
    return _suppress_flapping(spec, firing, flip, reading, now)


def _refresh_held_changes(spec: Spec, look: CheckResult, reading: str) -> Cursor:
    """The number or text in a change that flapping holds back may have changed again since."""
    cursor = look.cursor
    flapping = look.cursor.flapping
    if not (flapping and flapping.changes) or spec.test == "drops":
        return cursor
    held = flapping.changes
    if cursor.amount:
        held = [change.model_copy(update={"new": cursor.amount.written}) for change in held]
    elif spec.condition and look.changes:
        held = _limit_held_changes(_changes_to_report(look, spec.condition.words, reading))
    return cursor.replace(flapping=flapping.model_copy(update={"changes": held}))


def _on_becoming_true(condition: Condition, look: CheckResult, reading: str, now: datetime) -> TriggerResult:
    cursor = look.cursor
    since = cursor.since or now
    if not cursor.holds:
        cleared = cursor.fired and condition.test in ("down", "not")
        notices: list[OutboxMessage] = [ConditionCleared(reading=reading, since=since, at=now)] if cleared else []
        return TriggerResult(cursor.replace(fired=False, since=None, told_matches={}, more_since=None), None, notices)
    if now - since < timedelta(seconds=condition.lasting):
        return TriggerResult(cursor.replace(since=since))
    told = cursor.replace(fired=True, since=since, told_matches=cursor.matches or {})
    return TriggerResult(told, _changes_to_report(look, condition.words, reading))


def _on_more_matches(condition: Condition, look: CheckResult, reading: str, now: datetime) -> TriggerResult:
    """While a condition holds, one more phrase or value that meets it is news too."""
    cursor = look.cursor
    matches = Counter(cursor.matches)
    told = Counter(cursor.told_matches)
    more = matches - told
    since = cursor.more_since or now
    if not more or now - since < timedelta(seconds=condition.lasting):
        return TriggerResult(cursor.replace(told_matches=dict(told & matches), more_since=since if more else None))
    return TriggerResult(
        cursor.replace(told_matches=dict(matches), more_since=None), _changes_to_report(look, tuple(more), reading)
    )


def _changes_to_report(look: CheckResult, words: tuple[str, ...], reading: str) -> list[Change]:
    """Among many changes to a page, those that have the words come first."""
    changes = sorted(look.changes, key=lambda change: not has_any_phrase(f"{change.old} {change.new}", words))
    amount = look.cursor.amount
    return changes or [Change(kind="edited", new=amount.written if amount else reading)]


def _flip_key(changes: list[Change]) -> str | None:
    """The same for A to B as for B to A."""
    return hash_of(sorted(sorted((change.old, change.new)) for change in changes))[:12] if changes else None


def _suppress_flapping(
    spec: Spec, firing: TriggerResult, flip: str | None, reading: str, now: datetime
) -> TriggerResult:
    cursor = firing.cursor
    flapping = firing.cursor.flapping
    if flip is None:
        return _on_steady_check(spec, firing, flapping, reading, now) if flapping else firing
    flips = [*(earlier for earlier in cursor.flips[-50:] if now - earlier[1] < FLAPPING_WINDOW), (flip, now)]
    cursor = cursor.replace(flips=flips)
    times = [state for state, _ in flips].count(flip)
    # Something new is told, also amid flapping. Holding back starts only with an alert, so that the last word before
    # the silence is never that all is well.
    if times < FLAPPING_FLIPS or (flapping is None and not firing.changes):
        told = flapping and flapping.model_copy(update={"changes": []})
        return replace(firing, cursor=cursor.replace(flapping=told))
    if flapping is None:
        return TriggerResult(
            cursor.replace(flapping=Flapping(last=now)), firing.changes, [*firing.notices, FlappingStarted(flips=times)]
        )
    # Where nothing but the change counts, a second flip takes back the first.
    untold = [] if spec.test is None and flapping.changes else _limit_held_changes(firing.changes or [])
    return TriggerResult(cursor.replace(flapping=Flapping(last=now, held=flapping.held + 1, changes=untold)))


def _on_steady_check(
    spec: Spec, firing: TriggerResult, flapping: Flapping, reading: str, now: datetime
) -> TriggerResult:
    """A check without a flip. A condition that became true and still holds is no blip, so it is told now."""
    cursor = firing.cursor
    held = flapping.changes
    if now - flapping.last >= FLAPPING_ENDS_AFTER:
        return TriggerResult(
            cursor.replace(flapping=None), held or None, [FlappingEnded(flips=flapping.held, reading=reading)]
        )
    if held and cursor.holds and spec.test != "drops":
        return TriggerResult(cursor.replace(flapping=flapping.model_copy(update={"changes": []})), held)
    return firing


def _limit_held_changes(changes: list[Change]) -> list[Change]:
    """The changes as the cursor keeps them. Those past the limit are counted, as in an alert."""
    if len(changes) <= MAX_HELD_CHANGES:
        return changes
    rest = Change(kind="edited", new=f"… and {pluralise(len(changes) - MAX_HELD_CHANGES, 'more change')}.")
    return [*changes[:MAX_HELD_CHANGES], rest]
