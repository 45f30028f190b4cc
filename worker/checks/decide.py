"""Decide what follows from a check: the watch's new state, its messages, and its requests to the gate. No I/O."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from shared import schedules
from shared.jobs.backoff import backoff_seconds
from shared.jobs.outbox import (
    Confirmation,
    IdleQuestion,
    OutboxMessage,
    TextNotice,
    WatchEnded,
    WatchFailing,
    WatchRecovered,
)
from shared.protocol.proposals import Draft, Withdrawal
from shared.reading.changes import Change, Item, count_changes, expand_excerpts
from shared.reading.errors import (
    DoubtfulPageError,
    SignInRefusedError,
    SourceAuthError,
    SourceError,
    SourceRateLimitError,
)
from shared.registry import is_polled, shares_connection_state
from shared.tables.watches import ChangeOutcome, CheckOutcome, Watch
from shared.text import pluralise, shorten
from shared.text.url_secrets import mask_secrets_of, mask_urls_in_text
from shared.watches import Spec
from worker.checks import propose
from worker.checks.frequent_changes import offer_rules
from worker.checks.recoveries import digest_recoveries, recovery_messages, with_recoveries
from worker.checks.result import CheckResult
from worker.checks.state import Cursor
from worker.checks.triggers import evaluate_trigger
from worker.checks.trim import build_alert, shorten_change, trim_history
from worker.checks.upgrade import NEW_BASELINE_REASON

FAILURES_BEFORE_NOTICE = 3  # consecutive failed checks before the channel is notified
ONCE_END_REASON = "you asked for only one alert"
MAX_AUTH_FAILURES = 10  # more might get the account locked
IDLE_AFTER = timedelta(days=90)
IDLE_REMINDER_INTERVAL = timedelta(days=365)
TRUST_304_FOR = timedelta(hours=6)
MAX_FILTERED_CHANGES = 200  # per check, stored in the history
# The lengths to which a change's text is cut in the history.
MAX_CHANGE_LENGTH = 3000
MAX_WAITING_CHANGE_LENGTH = 30_000  # the model has yet to read it
MAX_IGNORED_CHANGE_LENGTH = 300
WEBHOOK_ACTIVE_FOR = timedelta(days=1)
MAX_FALLBACK_INTERVAL = timedelta(hours=1)
AUTH_RETRY_INTERVAL = timedelta(minutes=15)


@dataclass
class Decision:
    """Everything that `record` stores for one check."""

    watch: Watch
    outcome: CheckOutcome
    detail: str
    update: dict[str, Any]  # new values for the watch's columns
    items_to_store: list[Item] | None = None
    messages: list[OutboxMessage] = field(default_factory=list)
    requests: list[Draft | Withdrawal] = field(default_factory=list)
    history: list[tuple[Change, ChangeOutcome]] = field(default_factory=list)
    # For the digest, if it has or will have what they follow. For a condition, that is a change since `held_since`.
    digest_recoveries: list[Change] = field(default_factory=list)
    held_since: datetime | None = None
    pause_host_until: datetime | None = None
    credential_refused: bool = False  # the integration rejected the connection's credential
    sign_in_refused: bool = False  # the credential is that of `login` or `oauth`, which watched URLs use too

    def end_watch(self, reason: str, started: bool = True) -> None:
        self.messages.append(WatchEnded(reason=reason, started=started))
        self.update |= {"state": "ended", "due_at": None, "next_check_at": None, "judge_at": None, "judge_lease": None}
        self.items_to_store = []

    def reset_baseline(self, now: datetime) -> None:
        """Discard the baseline after the last check under the pre-edit spec, and check again immediately."""
        self.update |= {"cursor": None, "announce": self.watch.announce, "due_at": now, "next_check_at": now}
        self.items_to_store = []


def decide_after_check(watch: Watch, before: Cursor | None, result: CheckResult, now: datetime) -> Decision:
    spec = watch.spec_to_read
    reading = watch.reading if result.reading is None else result.reading
    trigger = evaluate_trigger(spec, before, result, reading, now)
    cursor, offer = offer_rules(spec, trigger.cursor.replace(checked_at=now, doubted_since=None), result.changes)
    if pace := schedules.adapt_interval(spec.schedule, cursor.pace, result.outcome == "changed"):
        cursor = cursor.replace(pace=pace)
    next_check = schedules.next_check_time(spec.schedule, spec.zone, now, cursor.pace)
    if watch.hooked_at and now - watch.hooked_at < WEBHOOK_ACTIVE_FOR and spec.schedule.kind != "calendar":
        next_check = max(next_check, now + min(4 * (next_check - now), MAX_FALLBACK_INTERVAL))
    cursor = _plan_next_request(before, result, cursor, next_check, now)
    update = _schedule_update(next_check) | {"failures": 0, "refusals": 0, "failing_since": None, "earlier": None}
    if result.partial:  # keep the watch due until the rest is read, so that a digest waits for that too
        update |= {"due_at": now, "next_check_at": min(watch.next_check_at or now, now)}
    update |= {"cursor": cursor.model_dump_json(exclude_defaults=True), "reading": reading}
    if before is None or watch.earlier:
        update["server_params"] = watch.server_params
    decision = Decision(watch, result.outcome, _check_detail(before, result), update, result.items_to_store)
    under_earlier_spec = watch.reads_earlier_spec
    if under_earlier_spec:
        decision.reset_baseline(now)
    elif watch.announce or (before is None and (watch.failing_since or _needs_confirmation(spec, cursor))):
        holds = cursor.holds and trigger.changes is None
        confirmation = Confirmation(
            reading=reading,
            holds=holds,
            next_check_at=next_check,
            feed=result.feed,
            frame=result.frame,
            has_next_page=result.has_next_page,
            edited=watch.announce == "edit",
        )
        decision.messages.append(confirmation)
    elif watch.failing_since and watch.failures >= FAILURES_BEFORE_NOTICE:
        decision.messages.append(WatchRecovered(since=watch.failing_since))
    reported = trigger.changes or []
    outcome = _change_outcome(spec, under_earlier_spec, bool(result.end_reason))
    if spec.then and not (spec.runs_tasks or under_earlier_spec or result.end_reason):
        requests = propose.build_gate_requests(watch, before, result, trigger, now)
        decision.requests += with_recoveries(requests, spec, result, trigger.cleared)
    decision.messages += recovery_messages(spec, result, trigger.cleared, now)
    recoveries = digest_recoveries(spec, result, trigger.cleared)
    decision.digest_recoveries = [shorten_change(change, MAX_CHANGE_LENGTH) for change in recoveries]
    decision.held_since = trigger.cleared.since if trigger.cleared else None
    if reported and outcome == "told":
        message = build_alert(reported, itemised=result.matched is not None, events=is_polled(spec))
        decision.messages.append(
            message.model_copy(update={"outdated": under_earlier_spec, "percent": _percent_change(result)})
        )
    reported_ids = set(map(id, reported))
    filtered = [change for change in result.changes if id(change) not in reported_ids][:MAX_FILTERED_CHANGES]
    if outcome == "waiting" and spec.then and spec.then.action == "call":
        reported = expand_excerpts(reported)
    max_length = MAX_WAITING_CHANGE_LENGTH if outcome == "waiting" else MAX_CHANGE_LENGTH
    decision.history = [(shorten_change(change, max_length), outcome) for change in reported]
    decision.history += [(shorten_change(change, MAX_CHANGE_LENGTH), "filtered") for change in filtered]
    decision.history += [(shorten_change(change, MAX_IGNORED_CHANGE_LENGTH), "filtered") for change in result.ignored]
    if result.document_size is not None:
        decision.history = trim_history(decision.history, result.document_size, has_action=spec.then is not None)
    decision.messages += trigger.notices
    if offer and not under_earlier_spec:
        decision.messages.append(offer)
    if result.remark:
        decision.messages.append(TextNotice(text=result.remark))
    if result.end_reason and not under_earlier_spec:
        decision.end_watch(result.end_reason)
    elif reported and spec.once and outcome in ("told", "kept") and not under_earlier_spec:
        decision.end_watch(ONCE_END_REASON)
    else:
        _ask_if_idle(decision, now)
    return decision


def _check_detail(before: Cursor | None, result: CheckResult) -> str:
    if before and result.outcome == "baseline":
        return result.baseline_reason or NEW_BASELINE_REASON
    if result.changes:
        return pluralise(count_changes(result.changes), "change")
    return "only ignored content changed" if result.ignored else ""


def _needs_confirmation(spec: Spec, cursor: Cursor) -> bool:
    """Return whether to confirm a baseline that nobody asked for, such as after an import.

    If the condition already holds, no alert will follow, so the confirmation is the only way to learn of it.
    """
    return cursor.holds and spec.test != "drops"


def _plan_next_request(
    before: Cursor | None, result: CheckResult, cursor: Cursor, next_check: datetime, now: datetime
) -> Cursor:
    """Decide whether the next request may be conditional. Some servers return 304 even after a change."""
    validators = cursor.etag, cursor.last_modified
    if not any(validators):
        return cursor.replace(refetch=False) if cursor.refetch else cursor
    same_validators = before is not None and (before.etag, before.last_modified) == validators
    stale = cursor.stale_validators or (same_validators and result.outcome == "changed")
    fetched_at = cursor.fetched_at if result.not_modified else now
    is_due = fetched_at is None or next_check - fetched_at > TRUST_304_FOR
    unasked_304 = result.not_modified and not cursor.is_conditional
    refetch = stale or is_due or unasked_304
    return cursor.replace(fetched_at=fetched_at, stale_validators=stale, unasked_304=unasked_304, refetch=refetch)


def _change_outcome(spec: Spec, under_earlier_spec: bool, is_last_check: bool) -> ChangeOutcome:
    """Return what happens to the reported changes. A watch that ends with this check cannot judge or propose."""
    if spec.needs_model and not is_last_check:
        return "waiting"
    if spec.then and not (under_earlier_spec or is_last_check):
        return "proposed"
    return "kept" if spec.digest else "told"


def decide_after_failure(watch: Watch, failure: SourceError, now: datetime) -> Decision:
    cause = shorten(mask_urls_in_text(mask_secrets_of(str(failure), watch.spec_to_read.source)), 400)
    failures = watch.failures + 1
    since = watch.failing_since or now
    if isinstance(failure, SignInRefusedError) and watch.spec.using == watch.spec_to_read.using:
        return _decide_after_auth_error(watch, cause, since, now, sign_in_refused=True)
    if shares_connection_state(watch.spec) and isinstance(failure, SourceAuthError):
        return _decide_after_auth_error(watch, cause, since, now)
    refusals = watch.refusals + 1 if watch.spec.using and isinstance(failure, SourceAuthError) else 0
    next_check = _retry_at(watch.spec, failures, failure.wait, now)
    update = _schedule_update(next_check) | {"failures": failures, "refusals": refusals, "failing_since": since}
    decision = Decision(watch, "failed", cause, update)
    if isinstance(failure, DoubtfulPageError) and watch.cursor:
        cursor = Cursor.model_validate_json(watch.cursor)
        update["cursor"] = cursor.replace(doubted_since=cursor.doubted_since or now).model_dump_json(
            exclude_defaults=True
        )
    if isinstance(failure, SourceRateLimitError):
        decision.pause_host_until = now + timedelta(seconds=failure.wait or 60)
    if watch.reads_earlier_spec and (
        failure.permanent or watch.failures or watch.spec_to_read.source != watch.spec.source
    ):
        # The failure is probably why the watch was edited, so switch to the new spec.
        decision.update |= {"failures": 0, "failing_since": None, "earlier": None}
        decision.reset_baseline(now)
    elif failure.permanent and watch.announce == "first":
        decision.end_watch(cause, started=False)
    elif refusals >= MAX_AUTH_FAILURES:
        decision.end_watch(f"the credentials of “{watch.spec.using}” were refused {refusals} times in a row")
    else:
        if watch.announce:
            decision.messages.append(
                Confirmation(failure=cause, next_check_at=next_check, edited=watch.announce == "edit")
            )
        elif failures == FAILURES_BEFORE_NOTICE:
            decision.messages.append(WatchFailing(cause=cause, since=since))
        _ask_if_idle(decision, now)
    return decision


def _decide_after_auth_error(
    watch: Watch, cause: str, since: datetime, now: datetime, *, sign_in_refused: bool = False
) -> Decision:
    """Pause the connection's watches and let one of them retry. Many rejected logins could lock the account."""
    retry_at = now + AUTH_RETRY_INTERVAL
    update = _schedule_update(retry_at) | {"failing_since": since}
    decision = Decision(watch, "failed", cause, update, credential_refused=True, sign_in_refused=sign_in_refused)
    if not sign_in_refused:  # otherwise each check finds the refusal in the database, and sends nothing
        decision.pause_host_until = retry_at + AUTH_RETRY_INTERVAL
    if watch.announce:
        edited = watch.announce == "edit"
        decision.messages.append(
            Confirmation(failure=cause, sign_in_refused=sign_in_refused, next_check_at=retry_at, edited=edited)
        )
    return decision


def _retry_at(spec: Spec, failures: int, wait: float, now: datetime) -> datetime:
    """Return when to retry: soon after the first failures, whatever the schedule, and then less and less often."""
    scheduled = schedules.next_check_time(spec.schedule, spec.zone, now)
    backed_off = now + timedelta(seconds=backoff_seconds(failures, max_seconds=3600, initial=60))
    retry = min(scheduled, backed_off) if failures < FAILURES_BEFORE_NOTICE else max(scheduled, backed_off)
    return max(retry, now + timedelta(seconds=wait))


def _schedule_update(next_check: datetime) -> dict[str, Any]:
    return {"due_at": next_check, "next_check_at": next_check, "state": "active", "announce": None}


def _ask_if_idle(decision: Decision, now: datetime) -> None:
    """Ask the owner whether the watch is still wanted, if nobody has touched it for a long time."""
    watch = decision.watch
    if now - watch.interest_at < IDLE_AFTER or watch.spec.until:
        return
    if watch.asked_at is None or watch.asked_at < watch.interest_at or now - watch.asked_at >= IDLE_REMINDER_INTERVAL:
        decision.messages.append(IdleQuestion())
        decision.update["asked_at"] = now


def _percent_change(result: CheckResult) -> float | None:
    old = result.earlier_amount
    new = result.cursor.amount
    return round(float((new.number - old.number) / old.number * 100), 1) if old and new and old.number > 0 else None
