"""Whether a look is worth telling: conditions fire on becoming true, and what flaps is summed up. No I/O."""

from collections import Counter
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

from shared.changes import Change
from shared.outbox import Cleared, Flaps, Message, Settled
from shared.text import count
from shared.values import digest_of
from shared.watches import Condition, Spec
from worker.cursor import Cursor, Flapping
from worker.looking import Look
from worker.matching import has_any

FLIPS, WINDOW, CALM = 4, timedelta(hours=1), timedelta(minutes=15)
MOST_HELD = 199  # with the count of the others, as many as one alert lists


@dataclass(frozen=True)
class Firing:
    cursor: Cursor
    changes: list[Change] | None = None  # what is to be told, if anything is
    notices: list[Message] = field(default_factory=list)


def fire(spec: Spec, before: Cursor | None, look: Look, reading: str, now: datetime) -> Firing:
    after = look.cursor
    if before is None:
        since = now if after.holds else None
        return Firing(after.but(fired=after.holds, since=since, told_matches=after.matches or {}))
    if look.picked is not None:
        return Firing(after, look.picked or None)
    if spec.condition is None:
        return _calmed(spec, Firing(after, look.changes or None), _between(look.changes), reading, now)
    if spec.test == "drops":
        dropped = before.amount and after.amount and after.amount.number < before.amount.number
        firing = Firing(after, look.changes if dropped and after.holds else None)
        return _calmed(spec, firing, _between(look.changes), reading, now)
    if after.fired and after.holds:
        firing = _on_more_matches(spec.condition, look, reading, now)
        states = sorted(sorted(cursor.told_matches.items()) for cursor in (after, firing.cursor))
        flip = digest_of(states)[:12] if states[0] != states[1] else None
    else:
        firing = _on_becoming_true(spec.condition, look, reading, now)
        flip = "condition" if firing.cursor.fired != after.fired else None
    if flip is None and look.changes and not after.amount and after.flapping and after.flapping.changes:
        held = after.flapping.model_copy(update={"changes": _to_hold(_to_tell(look, spec.condition.words, reading))})
        firing = replace(firing, cursor=firing.cursor.but(flapping=held))  # the text that was held back has moved on
    return _calmed(spec, firing, flip, reading, now)


def _on_becoming_true(condition: Condition, look: Look, reading: str, now: datetime) -> Firing:
    cursor = look.cursor
    since = cursor.since or now
    if not cursor.holds:
        cleared = cursor.fired and condition.test in ("down", "not")
        notices: list[Message] = [Cleared(reading=reading, since=since, at=now)] if cleared else []
        return Firing(cursor.but(fired=False, since=None, told_matches={}, more_since=None), None, notices)
    if now - since < timedelta(seconds=condition.lasting):
        return Firing(cursor.but(since=since))
    told = cursor.but(fired=True, since=since, told_matches=cursor.matches or {})
    return Firing(told, _to_tell(look, condition.words, reading))


def _on_more_matches(condition: Condition, look: Look, reading: str, now: datetime) -> Firing:
    """While a condition holds, one more phrase or value that meets it is news too."""
    cursor = look.cursor
    matches, told = Counter(cursor.matches), Counter(cursor.told_matches)
    more, since = matches - told, cursor.more_since or now
    if not more or now - since < timedelta(seconds=condition.lasting):
        return Firing(cursor.but(told_matches=dict(told & matches), more_since=since if more else None))
    return Firing(cursor.but(told_matches=dict(matches), more_since=None), _to_tell(look, tuple(more), reading))


def _to_tell(look: Look, words: tuple[str, ...], reading: str) -> list[Change]:
    """Among many changes to a page, those that have the words come first."""
    changes = sorted(look.changes, key=lambda change: not has_any(f"{change.old} {change.new}", words))
    amount = look.cursor.amount
    return changes or [Change(kind="edited", new=amount.written if amount else reading)]


def _between(changes: list[Change]) -> str | None:
    """The same for A to B as for B to A."""
    return digest_of(sorted(sorted((change.old, change.new)) for change in changes))[:12] if changes else None


def _calmed(spec: Spec, firing: Firing, flip: str | None, reading: str, now: datetime) -> Firing:
    cursor, flapping = firing.cursor, firing.cursor.flapping
    if flip is None:
        return _steady(spec, firing, flapping, reading, now) if flapping else firing
    flips = [*(earlier for earlier in cursor.flips[-50:] if now - earlier[1] < WINDOW), (flip, now)]
    cursor = cursor.but(flips=flips)
    times = [state for state, _ in flips].count(flip)
    # Something new is told, also amid flapping. Holding back starts only with an alert, so that the last word before
    # the silence is never that all is well.
    if times < FLIPS or (flapping is None and not firing.changes):
        told = flapping and flapping.model_copy(update={"changes": []})
        return replace(firing, cursor=cursor.but(flapping=told))
    if flapping is None:
        return Firing(cursor.but(flapping=Flapping(last=now)), firing.changes, [*firing.notices, Flaps(flips=times)])
    # Where nothing but the change counts, a second flip takes back the first.
    untold = [] if spec.test is None and flapping.changes else _to_hold(firing.changes or [])
    return Firing(cursor.but(flapping=Flapping(last=now, held=flapping.held + 1, changes=untold)))


def _steady(spec: Spec, firing: Firing, flapping: Flapping, reading: str, now: datetime) -> Firing:
    """A check without a flip. A condition that became true and still holds is no blip, so it is told now."""
    cursor, held = firing.cursor, flapping.changes
    if cursor.amount and spec.test != "drops":  # the number may have moved on since
        held = [change.model_copy(update={"new": cursor.amount.written}) for change in held]
    if now - flapping.last >= CALM:
        return Firing(cursor.but(flapping=None), held or None, [Settled(flips=flapping.held, reading=reading)])
    if held and cursor.holds and spec.test != "drops":
        return Firing(cursor.but(flapping=flapping.model_copy(update={"changes": []})), held)
    return firing


def _to_hold(changes: list[Change]) -> list[Change]:
    """The changes as the cursor keeps them. Those past the limit are counted, as in an alert."""
    if len(changes) <= MOST_HELD:
        return changes
    rest = Change(kind="edited", new=f"… and {count(len(changes) - MOST_HELD, 'more change')}.")
    return [*changes[:MOST_HELD], rest]
