"""Whether a fresh reading of a watch's source still supports an approved proposal. No I/O."""

from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal

from shared.amounts import Amount, find_amounts
from shared.changes import Change
from shared.proposals import WHOLE_SOURCE, Basis, Withdrawal
from shared.rechecks import Recheck, RecheckResult
from shared.tables import Watch
from shared.text import shorten
from shared.watches import BY_MODEL
from worker import conditions, drafting
from worker.cursor import Cursor
from worker.deciding import Decision, after_failure, after_look
from worker.failures import Unreadable
from worker.firing import Firing
from worker.looking import Look, Seen, current_item, look
from worker.services.base import Outdated, Poll
from worker.web.client import Document

SCHEDULE_FIELDS = ("state", "due_at", "next_check_at")


@dataclass(frozen=True)
class Assessment:
    result: RecheckResult
    check: Decision | None = None  # to be recorded: the watch has to know when its condition has been false
    check_soon: bool = False  # an item has changed, and an ordinary check makes its next card


def assess(
    asked: Recheck, watch: Watch, cursor: Cursor, answer: Document | Poll | Unreadable, seen: Seen, now: datetime
) -> Assessment:
    """Raises Unreadable where the source could not be read."""
    try:
        fresh = look(watch.spec, cursor, answer, seen)
    except Unreadable as failure:
        if failure.hopeless and asked.subject == WHOLE_SOURCE and watch.state != "ended":
            return _of_missing_value(asked, watch, cursor, failure, now)
        raise
    if asked.subject == WHOLE_SOURCE:
        return _of_whole_source(asked, watch, cursor, fresh, now)
    assessment = _of_item(asked, watch, cursor, fresh, now)
    if isinstance(answer, Poll) and answer.partial and assessment.result.outcome != "false":
        return Assessment(asked.answer("failed", "it has more new items than one check reads."), check_soon=True)
    return assessment


def assess_item(
    asked: Recheck, watch: Watch, polled: Assessment, was: Change, current: Change | Outdated, now: datetime
) -> Assessment:
    """Add what a service's item itself says now to what polling has shown."""
    if isinstance(current, Outdated):
        return Assessment(asked.answer("false", current.reason), check_soon=polled.check_soon)
    on_the_item = watch.spec.then and watch.spec.then.action in BY_MODEL  # the executor refuses that after an edit
    if current == was or on_the_item or polled.result.outcome == "failed":
        return polled
    return Assessment(_of_listed_item(asked, watch, was, current, now), check_soon=polled.check_soon)


def _of_whole_source(asked: Recheck, watch: Watch, cursor: Cursor, fresh: Look, now: datetime) -> Assessment:
    spec, amount, reading = watch.spec, fresh.cursor.amount, fresh.reading or ""
    changed, rose = fresh.outcome == "changed" and not drafting.only_counters_moved(spec, fresh), False
    if amount and (shown := _number_on_card(asked, amount)) is not None:
        changed, rose = amount.number != shown, spec.test == "drops" and amount.number > shown
    elif fresh.changes:
        reading = "\n".join(change.new or f"Gone: {change.old}" for change in fresh.changes[:20])
    holds = fresh.cursor.holds and not rose if spec.condition else not changed
    result = asked.answer("false" if not holds else "changed" if changed else "same", reading)
    if fresh.outcome != "changed" or watch.state == "ended":
        return Assessment(result)
    return _with_check(result, after_look(watch, cursor, fresh, now))


def _of_missing_value(asked: Recheck, watch: Watch, cursor: Cursor, failure: Unreadable, now: datetime) -> Assessment:
    """The condition counts as over, so that a price that was sold out gets a new card when it is back."""
    check = after_failure(watch, failure, now)
    if watch.spec.test not in (None, "drops"):  # these need a change for a new card, so Propose again stays
        over = cursor.but(holds=False, fired=False, since=None, told_matches={})
        check.update["cursor"] = over.model_dump_json(exclude_defaults=True)
        check.requests.append(drafting.withdrawal(watch, shorten(check.detail, 300), now))
    return _with_check(asked.answer("missing", check.detail), check)


def _with_check(result: RecheckResult, check: Decision) -> Assessment:
    if check.watch.state == "paused":
        check.update = {name: value for name, value in check.update.items() if name not in SCHEDULE_FIELDS}
    return Assessment(result.model_copy(update={"request": next(iter(check.requests), None)}), check)


def _number_on_card(asked: Recheck, amount: Amount) -> Decimal | None:
    if amount.written == asked.evidence.new:
        return amount.number
    return next((found.number for found in find_amounts(asked.evidence.new)), None)


def _of_item(asked: Recheck, watch: Watch, cursor: Cursor, fresh: Look, now: datetime) -> Assessment:
    spec, item = watch.spec, asked.basis and asked.basis.item
    for request in drafting.requests(watch, cursor, fresh, Firing(fresh.cursor), now):
        if request.subject != asked.subject:
            continue
        if isinstance(request, Withdrawal):
            return Assessment(asked.answer("false", request.reason), check_soon=True)
        holds = request.continues and not (item and item.kind == "gone")
        reading = request.evidence.new or f"Gone: {request.evidence.old}"
        return Assessment(asked.answer("changed" if holds else "false", reading), check_soon=True)
    if spec.condition and not drafting.is_about_items(spec, fresh.cursor) and not fresh.cursor.holds:
        # The first release filed the card of a judged condition under the text that had changed.
        return Assessment(asked.answer("false", fresh.reading or ""))
    if item and item.kind != "gone" and fresh.cursor.kind and fresh.keep is not None:
        current = current_item(fresh, item, spec)
        return Assessment(_of_listed_item(asked, watch, item, current, now))
    return Assessment(asked.answer("same", fresh.reading or ""))


def _of_listed_item(asked: Recheck, watch: Watch, was: Change, current: Change | None, now: datetime) -> RecheckResult:
    if current is None:
        return asked.answer("false", f"Gone: {was.title or was.new}")
    condition, reading = watch.spec.condition, ": ".join(filter(None, (current.title, current.new)))
    if current == was:
        return asked.answer("same", reading)
    if condition and not conditions.matching(condition, [current]):
        return asked.answer("false", reading)
    basis = Basis(check=watch.checks, at=now, version=watch.version, item=current)
    update = drafting.draft(watch, f"recheck:{asked.proposal}", asked.subject, [current], basis)
    return asked.answer("changed", reading, request=update.model_copy(update={"only_if_open": True, "continues": True}))
