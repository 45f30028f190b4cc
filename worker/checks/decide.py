"""What follows from a look: the watch's new state, what to tell, and what to ask of the gate. No I/O."""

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
from shared.reading.errors import SourceAuthError, SourceError, SourceRateLimitError
from shared.registry import is_polled
from shared.tables.watches import ChangeOutcome, CheckOutcome, Watch
from shared.text import pluralise, shorten
from shared.text.url_secrets import mask_secrets_of, mask_urls_in_text
from shared.watches import Spec
from worker.checks import propose
from worker.checks.evaluate import NEW_BASELINE_REASON, CheckResult
from worker.checks.state import Cursor
from worker.checks.triggers import evaluate_trigger
from worker.checks.trim import build_alert, shorten_change, trim_history

FAILURES_BEFORE_NOTICE = 3  # failures in a row before anyone is told
ONCE_END_REASON = "you asked to be told once"
MAX_AUTH_FAILURES = 10  # more might get the account locked
IDLE_AFTER = timedelta(days=90)
IDLE_REMINDER_INTERVAL = timedelta(days=365)
TRUST_304_FOR = timedelta(hours=6)
MAX_FILTERED_CHANGES = 200  # of one check, kept in the history
WEBHOOK_ACTIVE_FOR = timedelta(days=1)
MAX_FALLBACK_INTERVAL = timedelta(hours=1)
AUTH_RETRY_INTERVAL = timedelta(minutes=15)


@dataclass
class Decision:
    watch: Watch
    outcome: CheckOutcome
    detail: str
    update: dict[str, Any]
    items_to_store: list[Item] | None = None
    messages: list[OutboxMessage] = field(default_factory=list)
    requests: list[Draft | Withdrawal] = field(default_factory=list)
    history: list[tuple[Change, ChangeOutcome]] = field(default_factory=list)
    pause_host_until: datetime | None = None
    credential_refused: bool = False  # the credential of a service's connection was

    def end_watch(self, reason: str, started: bool = True) -> None:
        self.messages.append(WatchEnded(reason=reason, started=started))
        self.update |= {"state": "ended", "due_at": None, "next_check_at": None, "judge_at": None, "judge_lease": None}
        self.items_to_store = []

    def reset_baseline(self, now: datetime) -> None:
        """This was the last look under the terms from before an edit. The baseline for the new ones follows at once."""
        self.update |= {"cursor": None, "announce": self.watch.announce, "due_at": now, "next_check_at": now}
        self.items_to_store = []


def decide_after_check(watch: Watch, before: Cursor | None, look: CheckResult, now: datetime) -> Decision:
    spec = watch.spec_to_read
    reading = watch.reading if look.reading is None else look.reading
    firing = evaluate_trigger(spec, before, look, reading, now)
    cursor = firing.cursor
    if pace := schedules.adapt_interval(spec.schedule, cursor.pace, look.outcome == "changed"):
        cursor = cursor.replace(pace=pace)
    next_check = schedules.next_check_time(spec.schedule, spec.zone, now, cursor.pace)
    if watch.hooked_at and now - watch.hooked_at < WEBHOOK_ACTIVE_FOR and spec.schedule.kind != "calendar":
        next_check = max(next_check, now + min(4 * (next_check - now), MAX_FALLBACK_INTERVAL))
    cursor = _plan_next_request(before, look, cursor, next_check, now)
    update = _schedule_update(next_check) | {"failures": 0, "refusals": 0, "failing_since": None, "earlier": None}
    if look.partial:  # it stays due until the rest is read, so that a digest waits for that too
        update |= {"due_at": now, "next_check_at": min(watch.next_check_at or now, now)}
    update |= {"cursor": cursor.model_dump_json(exclude_defaults=True), "reading": reading}
    decision = Decision(watch, look.outcome, _check_detail(look), update, look.items_to_store)
    outdated = spec is not watch.spec
    if outdated:
        decision.reset_baseline(now)
    elif watch.announce or (before is None and (watch.failing_since or _needs_confirmation(spec, cursor))):
        already = cursor.holds and firing.changes is None
        first = Confirmation(reading=reading, holds=already, next_check_at=next_check, feed=look.feed)
        decision.messages.append(first.model_copy(update={"edited": watch.announce == "edit"}))
    elif watch.failing_since and watch.failures >= FAILURES_BEFORE_NOTICE:
        decision.messages.append(WatchRecovered(since=watch.failing_since))
    told = firing.changes or []
    fate = _change_outcome(spec, outdated, bool(look.end_reason))
    if spec.then and not (spec.is_notion_queue or outdated or look.end_reason):
        decision.requests += propose.build_gate_requests(watch, before, look, firing, now)
    if told and fate == "told":
        message = build_alert(told, itemised=look.matched is not None, events=is_polled(spec))
        decision.messages.append(
            message.model_copy(update={"outdated": outdated, "percent": _percent_change(before, look)})
        )
    picked = set(map(id, told))
    filtered = [change for change in look.changes if id(change) not in picked][:MAX_FILTERED_CHANGES]
    if fate == "waiting" and spec.then and spec.then.action == "call":
        told = expand_excerpts(told)
    decision.history = [(shorten_change(change, 30_000 if fate == "waiting" else 3000), fate) for change in told]
    decision.history += [(shorten_change(change, 3000), "filtered") for change in filtered]
    decision.history += [(shorten_change(change, 300), "filtered") for change in look.ignored]
    if look.document_size is not None:
        decision.history = trim_history(decision.history, look.document_size, has_action=spec.then is not None)
    decision.messages += [*firing.notices, *([TextNotice(text=look.remark)] if look.remark else [])]
    if look.end_reason and not outdated:
        decision.end_watch(look.end_reason)
    elif told and spec.once and fate in ("told", "kept") and not outdated:
        decision.end_watch(ONCE_END_REASON)
    else:
        _ask_if_idle(decision, now)
    return decision


def _check_detail(look: CheckResult) -> str:
    if look.rebaselined:
        return NEW_BASELINE_REASON
    if look.changes:
        return pluralise(count_changes(look.changes), "change")
    return "only what it ignores has changed" if look.ignored else ""


def _needs_confirmation(spec: Spec, cursor: Cursor) -> bool:
    """Whether a baseline needs a confirmation that nobody asked for, as after an import: no alert will follow."""
    return cursor.holds and spec.test != "drops"


def _plan_next_request(
    before: Cursor | None, look: CheckResult, cursor: Cursor, next_check: datetime, now: datetime
) -> Cursor:
    """Decide whether the next request may be conditional. Some servers answer 304 whatever has changed."""
    validators = cursor.etag, cursor.last_modified
    if not any(validators):
        return cursor.replace(refetch=False)
    unmoved = before is not None and (before.etag, before.last_modified) == validators
    stale = cursor.stale_validators or (unmoved and look.outcome == "changed")
    fetched_at = cursor.fetched_at if look.not_modified else now
    is_due = fetched_at is None or next_check - fetched_at > TRUST_304_FOR
    unasked = look.not_modified and not cursor.is_conditional
    refetch = stale or is_due or unasked
    return cursor.replace(fetched_at=fetched_at, stale_validators=stale, unasked_304=unasked, refetch=refetch)


def _change_outcome(spec: Spec, outdated: bool, last: bool) -> ChangeOutcome:
    """A watch that ends here can no longer judge or propose."""
    if spec.needs_model and not last:
        return "waiting"
    if spec.then and not (outdated or last):
        return "proposed"
    return "kept" if spec.digest else "told"


def decide_after_failure(watch: Watch, failure: SourceError, now: datetime) -> Decision:
    cause = shorten(mask_urls_in_text(mask_secrets_of(str(failure), watch.spec_to_read.source)), 400)
    failures = watch.failures + 1
    since = watch.failing_since or now
    if is_polled(watch.spec) and isinstance(failure, SourceAuthError):
        return _decide_after_auth_error(watch, cause, since, now)
    refusals = watch.refusals + 1 if watch.spec.using and isinstance(failure, SourceAuthError) else 0
    next_check = _retry_at(watch.spec, failures, failure.wait, now)
    update = _schedule_update(next_check) | {"failures": failures, "refusals": refusals, "failing_since": since}
    decision = Decision(watch, "failed", cause, update)
    if isinstance(failure, SourceRateLimitError):
        decision.pause_host_until = now + timedelta(seconds=failure.wait or 60)
    if watch.spec_to_read is not watch.spec and (
        failure.permanent or watch.failures or watch.spec_to_read.source != watch.spec.source
    ):
        decision.update |= {"failures": 0, "failing_since": None, "earlier": None}  # it is why the watch was edited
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


def _decide_after_auth_error(watch: Watch, cause: str, since: datetime, now: datetime) -> Decision:
    """The connection's watches wait, and one tries for them all: many refusals could lock the account."""
    update = _schedule_update(now + AUTH_RETRY_INTERVAL) | {"failing_since": since}
    decision = Decision(
        watch, "failed", cause, update, pause_host_until=now + 2 * AUTH_RETRY_INTERVAL, credential_refused=True
    )
    if watch.announce:
        decision.messages.append(
            Confirmation(failure=cause, next_check_at=now + AUTH_RETRY_INTERVAL, edited=watch.announce == "edit")
        )
    return decision


def _retry_at(spec: Spec, failures: int, wait: float, now: datetime) -> datetime:
    """A blip is looked at again soon, whatever the schedule. A lasting failure is looked at less and less."""
    scheduled = schedules.next_check_time(spec.schedule, spec.zone, now)
    backed_off = now + timedelta(seconds=backoff_seconds(failures, max_seconds=3600, initial=60))
    retry = min(scheduled, backed_off) if failures < FAILURES_BEFORE_NOTICE else max(scheduled, backed_off)
    return max(retry, now + timedelta(seconds=wait))


def _schedule_update(next_check: datetime) -> dict[str, Any]:
    return {"due_at": next_check, "next_check_at": next_check, "state": "active", "announce": None}


def _ask_if_idle(decision: Decision, now: datetime) -> None:
    watch = decision.watch
    if now - watch.interest_at < IDLE_AFTER or watch.spec.until:
        return
    if watch.asked_at is None or watch.asked_at < watch.interest_at or now - watch.asked_at >= IDLE_REMINDER_INTERVAL:
        decision.messages.append(IdleQuestion())
        decision.update["asked_at"] = now


def _percent_change(before: Cursor | None, look: CheckResult) -> float | None:
    old = before and before.amount
    new = look.cursor.amount
    return round(float((new.number - old.number) / old.number * 100), 1) if old and new and old.number > 0 else None
