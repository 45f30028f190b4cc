"""Whether a fresh reading of a watch's source still supports an approved proposal. No I/O."""

from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal

from shared.interfaces.reader import OutdatedChange, PollResult
from shared.protocol.proposals import WHOLE_SOURCE_SUBJECT, ProposalBasis, Recheck, RecheckResult, Withdrawal
from shared.reading.amounts import Amount, find_amounts
from shared.reading.changes import Change
from shared.reading.errors import SourceError
from shared.tables.watches import Watch
from shared.text import shorten
from shared.watches import MODEL_WRITTEN_ACTIONS
from worker.checks import conditions, propose
from worker.checks.decide import Decision, decide_after_check, decide_after_failure
from worker.checks.evaluate import NEW_BASELINE_REASON, CheckResult, LoadItems, evaluate_check, find_current_item
from worker.checks.state import Cursor
from worker.checks.triggers import TriggerResult
from worker.web.client import Document

SCHEDULE_FIELDS = ("state", "due_at", "next_check_at")


@dataclass(frozen=True)
class RecheckDecision:
    result: RecheckResult
    check: Decision | None = None  # to be recorded: the watch has to know when its condition has been false
    check_soon: bool = False  # an item has changed, and an ordinary check makes its next card


def decide_recheck(
    asked: Recheck,
    watch: Watch,
    cursor: Cursor,
    answer: Document | PollResult | SourceError,
    seen: LoadItems,
    now: datetime,
) -> RecheckDecision:
    """Raises Unreadable where the source could not be read."""
    try:
        fresh = evaluate_check(watch.spec, cursor, answer, seen)
    except SourceError as failure:
        if failure.permanent and asked.subject == WHOLE_SOURCE_SUBJECT and watch.state != "ended":
            return _decide_missing_value(asked, watch, cursor, failure, now)
        raise
    if fresh.rebaselined:  # a real change may be among the dropped differences
        return RecheckDecision(asked.result("false", NEW_BASELINE_REASON), check_soon=True)
    if asked.subject == WHOLE_SOURCE_SUBJECT:
        return _decide_whole_source(asked, watch, cursor, fresh, now)
    assessment = _decide_item(asked, watch, cursor, fresh, now)
    if isinstance(answer, PollResult) and answer.has_more and assessment.result.outcome != "false":
        return RecheckDecision(asked.result("failed", "it has more new items than one check reads."), check_soon=True)
    return assessment


def decide_item_recheck(
    asked: Recheck, watch: Watch, polled: RecheckDecision, was: Change, current: Change | OutdatedChange, now: datetime
) -> RecheckDecision:
    """Add what a service's item itself says now to what polling has shown."""
    if isinstance(current, OutdatedChange):
        return RecheckDecision(asked.result("false", current.reason), check_soon=polled.check_soon)
    on_the_item = (
        watch.spec.then and watch.spec.then.action in MODEL_WRITTEN_ACTIONS
    )  # the executor refuses that after an edit
    if current == was or on_the_item or polled.result.outcome == "failed":
        return polled
    return RecheckDecision(_compare_item(asked, watch, was, current, now), check_soon=polled.check_soon)


def _decide_whole_source(
    asked: Recheck, watch: Watch, cursor: Cursor, fresh: CheckResult, now: datetime
) -> RecheckDecision:
    spec = watch.spec
    amount = fresh.cursor.amount
    reading = fresh.reading or ""
    changed = fresh.outcome == "changed" and not propose.only_counters_changed(spec, fresh)
    rose = False
    if amount and (shown := _number_on_card(asked, amount)) is not None:
        changed = amount.number != shown
        rose = spec.test == "drops" and amount.number > shown
    elif fresh.changes:
        reading = "\n".join(change.new or f"Gone: {change.old}" for change in fresh.changes[:20])
    holds = fresh.cursor.holds and not rose if spec.condition else not changed
    result = asked.result("false" if not holds else "changed" if changed else "same", reading)
    if fresh.outcome != "changed" or watch.state == "ended":
        return RecheckDecision(result)
    return _with_check(result, decide_after_check(watch, cursor, fresh, now))


def _decide_missing_value(
    asked: Recheck, watch: Watch, cursor: Cursor, failure: SourceError, now: datetime
) -> RecheckDecision:
    """The condition counts as over, so that a price that was sold out gets a new card when it is back."""
    check = decide_after_failure(watch, failure, now)
    if watch.spec.test not in (None, "drops"):  # these need a change for a new card, so Propose again stays
        over = cursor.replace(holds=False, fired=False, since=None, told_matches={})
        check.update["cursor"] = over.model_dump_json(exclude_defaults=True)
        check.requests.append(propose.build_withdrawal(watch, shorten(check.detail, 300), now))
    return _with_check(asked.result("missing", check.detail), check)


def _with_check(result: RecheckResult, check: Decision) -> RecheckDecision:
    if check.watch.state == "paused":
        check.update = {name: value for name, value in check.update.items() if name not in SCHEDULE_FIELDS}
    return RecheckDecision(result.model_copy(update={"request": next(iter(check.requests), None)}), check)


def _number_on_card(asked: Recheck, amount: Amount) -> Decimal | None:
    if amount.written == asked.evidence.new:
        return amount.number
    return next((found.number for found in find_amounts(asked.evidence.new)), None)


def _decide_item(asked: Recheck, watch: Watch, cursor: Cursor, fresh: CheckResult, now: datetime) -> RecheckDecision:
    spec = watch.spec
    item = asked.basis and asked.basis.item
    for request in propose.build_gate_requests(watch, cursor, fresh, TriggerResult(fresh.cursor), now):
        if request.subject != asked.subject:
            continue
        if isinstance(request, Withdrawal):
            return RecheckDecision(asked.result("false", request.reason), check_soon=True)
        holds = request.continues and not (item and item.kind == "gone")
        reading = request.evidence.new or f"Gone: {request.evidence.old}"
        return RecheckDecision(asked.result("changed" if holds else "false", reading), check_soon=True)
    if spec.condition and not propose.has_card_per_item(spec, fresh.cursor) and not fresh.cursor.holds:
        # The first release filed the card of a judged condition under the text that had changed.
        return RecheckDecision(asked.result("false", fresh.reading or ""))
    if item and item.kind != "gone" and fresh.cursor.kind and fresh.items_to_store is not None:
        current = find_current_item(fresh, item, spec)
        return RecheckDecision(_compare_item(asked, watch, item, current, now))
    return RecheckDecision(asked.result("same", fresh.reading or ""))


def _compare_item(asked: Recheck, watch: Watch, was: Change, current: Change | None, now: datetime) -> RecheckResult:
    if current is None:
        return asked.result("false", f"Gone: {was.title or was.new}")
    condition = watch.spec.condition
    reading = ": ".join(filter(None, (current.title, current.new)))
    if current == was:
        return asked.result("same", reading)
    if condition and not conditions.matching_changes(condition, [current]):
        return asked.result("false", reading)
    basis = ProposalBasis(check=watch.checks, at=now, version=watch.version, item=current)
    update = propose.build_draft(watch, f"recheck:{asked.proposal}", asked.subject, [current], basis)
    return asked.result("changed", reading, request=update.model_copy(update={"only_if_open": True, "continues": True}))
