"""Decide whether a recheck of a watch's source still supports an approved proposal. No I/O."""

from dataclasses import dataclass, replace
from datetime import datetime
from decimal import Decimal

from shared.interfaces.reader import OutdatedChange, PollResult
from shared.protocol.proposals import WHOLE_SOURCE_SUBJECT, ProposalBasis, Recheck, RecheckResult, Withdrawal
from shared.reading.amounts import Amount
from shared.reading.changes import Change
from shared.reading.errors import SourceError
from shared.reading.separators import amounts_in_message
from shared.tables.watches import Watch
from shared.text import shorten
from shared.watches import MODEL_WRITTEN_ACTIONS
from worker.checks import conditions, propose
from worker.checks.decide import Decision, decide_after_check, decide_after_failure
from worker.checks.evaluate import LoadItems, evaluate_check, find_current_item
from worker.checks.result import CheckResult
from worker.checks.state import Cursor
from worker.checks.triggers import TriggerResult
from worker.checks.upgrade import NEW_BASELINE_REASON
from worker.web.client import Document

SCHEDULE_FIELDS = ("state", "due_at", "next_check_at")


@dataclass(frozen=True)
class RecheckDecision:
    result: RecheckResult
    # Set if the whole source has changed or its value is missing, whether or not the condition still holds. It is
    # recorded like a regular check, so that the watch's state matches what the gate was told.
    check: Decision | None = None
    check_soon: bool = False  # an item has changed, and a regular check will create its next card


def decide_recheck(
    recheck: Recheck,
    watch: Watch,
    cursor: Cursor,
    response: Document | PollResult | SourceError,
    load_items: LoadItems,
    now: datetime,
) -> RecheckDecision:
    """Decide a recheck from the source's response. Raise `SourceError` if the source could not be read."""
    try:
        check_result = evaluate_check(watch.spec, cursor, response, load_items, now)
    except SourceError as failure:
        if failure.permanent and recheck.subject == WHOLE_SOURCE_SUBJECT and watch.state != "ended":
            return _decide_missing_value(recheck, watch, cursor, failure, now)
        raise
    if check_result.rebaselined:  # a real change may be among the dropped differences
        return RecheckDecision(
            recheck.result("false", check_result.baseline_reason or NEW_BASELINE_REASON), check_soon=True
        )
    if recheck.subject == WHOLE_SOURCE_SUBJECT:
        return _decide_whole_source(recheck, watch, cursor, check_result, now)
    decision = _decide_single_item(recheck, watch, cursor, check_result, now)
    if isinstance(response, PollResult) and response.has_more and decision.result.outcome != "false":
        return RecheckDecision(recheck.result("failed", "it has more new items than one check reads."), check_soon=True)
    return decision


def combine_with_reread_item(
    recheck: Recheck,
    watch: Watch,
    polled: RecheckDecision,
    original: Change,
    current: Change | OutdatedChange,
    now: datetime,
) -> RecheckDecision:
    """Combine the result of polling an integration with the current state of the proposal's item."""
    if isinstance(current, OutdatedChange):
        return RecheckDecision(recheck.result("false", current.reason), check_soon=polled.check_soon)
    # If the action writes to the item itself, the executor refuses it after an edit.
    acts_on_item = watch.spec.then and watch.spec.then.action in MODEL_WRITTEN_ACTIONS
    if current == original or acts_on_item or polled.result.outcome == "failed":
        return polled
    return RecheckDecision(_compare_item(recheck, watch, original, current, now), check_soon=polled.check_soon)


def _decide_whole_source(
    recheck: Recheck, watch: Watch, cursor: Cursor, check_result: CheckResult, now: datetime
) -> RecheckDecision:
    spec = watch.spec
    amount = check_result.cursor.amount
    reading = check_result.reading or ""
    changed = check_result.outcome == "changed" and not propose.only_counters_changed(spec, check_result)
    rose = False
    if amount and (shown := _number_on_card(recheck, amount)) is not None:
        product = check_result.cursor.product
        changed = amount.number != shown or bool(product and product.remarks not in recheck.evidence.new)
        rose = spec.test == "drops" and amount.number > shown
    elif check_result.changes:
        reading = "\n".join(change.new or f"Gone: {change.old}" for change in check_result.changes[:20])
    holds = (check_result.cursor.holds and not rose) if spec.condition else not changed
    if not holds:
        result = recheck.result("false", reading)
    elif changed:
        result = recheck.result("changed", reading)
    else:
        result = recheck.result("same", reading)
    if check_result.outcome != "changed" or watch.state == "ended":
        return RecheckDecision(result)
    return _with_check(result, decide_after_check(watch, cursor, check_result, now))


def _decide_missing_value(
    recheck: Recheck, watch: Watch, cursor: Cursor, failure: SourceError, now: datetime
) -> RecheckDecision:
    """Treat the condition as false, so that a price that was sold out gets a new card when it is back."""
    check = decide_after_failure(watch, failure, now)
    # A watch with no condition, or with `when drops`, needs a change to create a new card. Nothing is withdrawn for
    # it, so that its card keeps the Propose again button.
    if watch.spec.test not in (None, "drops"):
        cleared = cursor.replace(holds=False, fired=False, since=None, told_matches={})
        check.update["cursor"] = cleared.model_dump_json(exclude_defaults=True)
        check.requests.append(propose.build_withdrawal(watch, shorten(check.detail, 300), now))
    return _with_check(recheck.result("missing", check.detail), check)


def _with_check(result: RecheckResult, check: Decision) -> RecheckDecision:
    """Attach a check to be recorded, without letting it resume a paused watch."""
    if check.watch.state == "paused":
        check.update = {name: value for name, value in check.update.items() if name not in SCHEDULE_FIELDS}
    # Recording the check also queues its request for the relay. The gate deduplicates the two by their key.
    return RecheckDecision(result.model_copy(update={"request": next(iter(check.requests), None)}), check)


def _number_on_card(recheck: Recheck, amount: Amount) -> Decimal | None:
    if amount.written == recheck.evidence.new:
        return amount.number
    return next((found.number for found in amounts_in_message(recheck.evidence.new)), None)


def _decide_single_item(
    recheck: Recheck, watch: Watch, cursor: Cursor, check_result: CheckResult, now: datetime
) -> RecheckDecision:
    """Decide the recheck of a proposal about one item, from a check of its whole source."""
    spec = watch.spec
    item = recheck.basis and recheck.basis.item
    check_result = replace(check_result, card_updates=[])  # below, the item is compared with the card itself
    for update in propose.build_gate_requests(watch, cursor, check_result, TriggerResult(check_result.cursor), now):
        if update.subject != recheck.subject:
            continue
        if isinstance(update, Withdrawal):
            return RecheckDecision(recheck.result("false", update.reason), check_soon=True)
        holds = update.continues and not (item and item.kind == "gone")
        reading = update.evidence.new or f"Gone: {update.evidence.old}"
        return RecheckDecision(recheck.result("changed" if holds else "false", reading), check_soon=True)
    if spec.condition and not propose.has_card_per_item(spec, check_result.cursor) and not check_result.cursor.holds:
        # Cards stored by the first release use the changed text as the subject of a judged condition.
        return RecheckDecision(recheck.result("false", check_result.reading or ""))
    if item and item.kind != "gone" and check_result.cursor.kind and check_result.items_to_store is not None:
        current = find_current_item(check_result, item, spec)
        return RecheckDecision(_compare_item(recheck, watch, item, current, now))
    return RecheckDecision(recheck.result("same", check_result.reading or ""))


def _compare_item(
    recheck: Recheck, watch: Watch, original: Change, current: Change | None, now: datetime
) -> RecheckResult:
    if current is None:
        return recheck.result("false", f"Gone: {original.title or original.new}")
    if current.still_listed:
        return recheck.result("false", propose.describe_removed_item(current))
    condition = watch.spec.condition
    reading = ": ".join(filter(None, (current.title, current.new)))
    if current == original:
        return recheck.result("same", reading)
    if condition and not conditions.matching_changes(condition, [current], watch.spec.ignore):
        return recheck.result("false", reading)
    basis = ProposalBasis(check=watch.checks, at=now, version=watch.version)
    update = propose.build_item_update(watch, f"recheck:{recheck.proposal}", recheck.subject, current, basis)
    return recheck.result("changed", reading, request=update)
