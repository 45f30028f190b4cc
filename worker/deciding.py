"""What follows from a look: the watch's new state, what to tell, and what to ask of the gate. No I/O."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from shared import schedules
from shared.addresses import hide_in_addresses, hide_secrets
from shared.changes import Change, in_full, total
from shared.outbox import Confirmation, Ended, Failing, Message, Question, Recovered, Remark
from shared.proposals import Draft, Withdrawal
from shared.tables import Fate, Outcome, Watch
from shared.text import count, shorten
from shared.watches import Spec
from worker import drafting
from worker.alerting import alert, brief
from worker.cursor import Cursor
from worker.failures import Refusal, Throttled, Unreadable
from worker.firing import fire
from worker.history import trimmed
from worker.looking import Look
from worker.sources.base import Item

LASTING = 3  # failures in a row before anyone is told
MOST_REFUSALS = 10  # more might get the account locked
IDLE, ASK_AGAIN = timedelta(days=90), timedelta(days=365)
TRUST_304 = timedelta(hours=6)
MOST_FILTERED = 200  # of one check, kept in the history
HOOKS_LAST, SLOWEST_NET = timedelta(days=1), timedelta(hours=1)
PROBE = timedelta(minutes=15)


@dataclass
class Decision:
    watch: Watch
    outcome: Outcome
    detail: str
    update: dict[str, Any]
    keep: list[Item] | None = None
    messages: list[Message] = field(default_factory=list)
    requests: list[Draft | Withdrawal] = field(default_factory=list)
    history: list[tuple[Change, Fate]] = field(default_factory=list)
    spare_host_until: datetime | None = None
    refused: bool = False  # the credential of a service's connection was

    def end(self, reason: str, started: bool = True) -> None:
        self.messages.append(Ended(reason=reason, started=started))
        self.update |= {"state": "ended", "due_at": None, "next_check_at": None, "judge_at": None, "judge_lease": None}
        self.keep = []

    def start_afresh(self, now: datetime) -> None:
        """This was the last look under the terms from before an edit. The baseline for the new ones follows at once."""
        self.update |= {"cursor": None, "announce": self.watch.announce, "due_at": now, "next_check_at": now}
        self.keep = []


def after_look(watch: Watch, before: Cursor | None, look: Look, now: datetime) -> Decision:
    spec, reading = watch.reads, watch.reading if look.reading is None else look.reading
    firing = fire(spec, before, look, reading, now)
    cursor = firing.cursor
    if pace := schedules.adapt(spec.schedule, cursor.pace, look.outcome == "changed"):
        cursor = cursor.but(pace=pace)
    next_check = schedules.next_check(spec.schedule, spec.zone, now, cursor.pace)
    if watch.hooked_at and now - watch.hooked_at < HOOKS_LAST and spec.schedule.kind != "calendar":
        next_check = max(next_check, now + min(4 * (next_check - now), SLOWEST_NET))
    cursor = _with_next_request(before, look, cursor, next_check, now)
    update = _scheduled(next_check) | {"failures": 0, "refusals": 0, "failing_since": None, "earlier": None}
    if look.partial:  # it stays due until the rest is read, so that a digest waits for that too
        update |= {"due_at": now, "next_check_at": min(watch.next_check_at or now, now)}
    update |= {"cursor": cursor.model_dump_json(exclude_defaults=True), "reading": reading}
    decision = Decision(watch, look.outcome, _detail(look), update, look.keep)
    outdated = spec is not watch.spec
    if outdated:
        decision.start_afresh(now)
    elif watch.announce or (before is None and (watch.failing_since or _holds_unseen(spec, cursor))):
        already = cursor.holds and firing.changes is None
        first = Confirmation(reading=reading, holds=already, next_check_at=next_check, feed=look.feed)
        decision.messages.append(first.model_copy(update={"edited": watch.announce == "edit"}))
    elif watch.failing_since and watch.failures >= LASTING:
        decision.messages.append(Recovered(since=watch.failing_since))
    told, fate = firing.changes or [], _fate(spec, outdated, bool(look.ended))
    if spec.then and not (spec.runs or outdated or look.ended):
        decision.requests += drafting.requests(watch, before, look, firing, now)
    if told and fate == "told":
        message = alert(told, itemised=look.picked is not None, events=bool(spec.service))
        decision.messages.append(message.model_copy(update={"outdated": outdated, "percent": _percent(before, look)}))
    picked = set(map(id, told))
    filtered = [change for change in look.changes if id(change) not in picked][:MOST_FILTERED]
    if fate == "waiting" and spec.then and spec.then.action == "call":
        told = in_full(told)
    decision.history = [(brief(change, 30_000 if fate == "waiting" else 3000), fate) for change in told]
    decision.history += [(brief(change, 3000), "filtered") for change in filtered]
    decision.history += [(brief(change, 300), "filtered") for change in look.ignored]
    if look.size is not None:
        decision.history = trimmed(decision.history, look.size, acts=spec.then is not None)
    decision.messages += [*firing.notices, *([Remark(text=look.remark)] if look.remark else [])]
    if look.ended and not outdated:
        decision.end(look.ended)
    elif told and spec.once and fate in ("told", "kept") and not outdated:
        decision.end("you asked to be told once")
    else:
        _ask_if_idle(decision, now)
    return decision


def _detail(look: Look) -> str:
    if look.changes:
        return count(total(look.changes), "change")
    return "only what it ignores has changed" if look.ignored else ""


def _holds_unseen(spec: Spec, cursor: Cursor) -> bool:
    """Whether a baseline needs a confirmation that nobody asked for, as after an import: no alert will follow."""
    return cursor.holds and spec.test != "drops"


def _with_next_request(
    before: Cursor | None, look: Look, cursor: Cursor, next_check: datetime, now: datetime
) -> Cursor:
    """Decide whether the next request may be conditional. Some servers answer 304 whatever has changed."""
    validators = cursor.etag, cursor.last_modified
    if not any(validators):
        return cursor.but(refetch=False)
    unmoved = before is not None and (before.etag, before.last_modified) == validators
    stale = cursor.stale_validators or (unmoved and look.outcome == "changed")
    fetched_at = cursor.fetched_at if look.not_modified else now
    is_due = fetched_at is None or next_check - fetched_at > TRUST_304
    unasked = look.not_modified and not cursor.conditional
    refetch = stale or is_due or unasked
    return cursor.but(fetched_at=fetched_at, stale_validators=stale, unasked_304=unasked, refetch=refetch)


def _fate(spec: Spec, outdated: bool, last: bool) -> Fate:
    """A watch that ends here can no longer judge or propose."""
    if spec.judged and not last:
        return "waiting"
    if spec.then and not (outdated or last):
        return "proposed"
    return "kept" if spec.digest else "told"


def after_failure(watch: Watch, failure: Unreadable, now: datetime) -> Decision:
    cause = shorten(hide_in_addresses(hide_secrets(str(failure), watch.reads.source)), 400)
    failures, since = watch.failures + 1, watch.failing_since or now
    if watch.spec.service and isinstance(failure, Refusal):
        return _refused(watch, cause, since, now)
    refusals = watch.refusals + 1 if watch.spec.using and isinstance(failure, Refusal) else 0
    next_check = _retry_at(watch.spec, failures, failure.wait, now)
    update = _scheduled(next_check) | {"failures": failures, "refusals": refusals, "failing_since": since}
    decision = Decision(watch, "failed", cause, update)
    if isinstance(failure, Throttled):
        decision.spare_host_until = now + timedelta(seconds=failure.wait or 60)
    if watch.reads is not watch.spec and (
        failure.hopeless or watch.failures or watch.reads.source != watch.spec.source
    ):
        decision.update |= {"failures": 0, "failing_since": None, "earlier": None}  # it is why the watch was edited
        decision.start_afresh(now)
    elif failure.hopeless and watch.announce == "first":
        decision.end(cause, started=False)
    elif refusals >= MOST_REFUSALS:
        decision.end(f"the credentials of “{watch.spec.using}” were refused {refusals} times in a row")
    else:
        if watch.announce:
            decision.messages.append(
                Confirmation(failure=cause, next_check_at=next_check, edited=watch.announce == "edit")
            )
        elif failures == LASTING:
            decision.messages.append(Failing(cause=cause, since=since))
        _ask_if_idle(decision, now)
    return decision


def _refused(watch: Watch, cause: str, since: datetime, now: datetime) -> Decision:
    """The connection's watches wait, and one tries for them all: many refusals could lock the account."""
    update = _scheduled(now + PROBE) | {"failing_since": since}
    decision = Decision(watch, "failed", cause, update, spare_host_until=now + 2 * PROBE, refused=True)
    if watch.announce:
        decision.messages.append(
            Confirmation(failure=cause, next_check_at=now + PROBE, edited=watch.announce == "edit")
        )
    return decision


def _retry_at(spec: Spec, failures: int, wait: float, now: datetime) -> datetime:
    """A blip is looked at again soon, whatever the schedule. A lasting failure is looked at less and less."""
    scheduled = schedules.next_check(spec.schedule, spec.zone, now)
    backed_off = now + timedelta(minutes=min(2 ** min(failures, 6), 60))
    retry = min(scheduled, backed_off) if failures < LASTING else max(scheduled, backed_off)
    return max(retry, now + timedelta(seconds=wait))


def _scheduled(next_check: datetime) -> dict[str, Any]:
    return {"due_at": next_check, "next_check_at": next_check, "state": "active", "announce": None}


def _ask_if_idle(decision: Decision, now: datetime) -> None:
    watch = decision.watch
    if now - watch.interest_at < IDLE or watch.spec.until:
        return
    if watch.asked_at is None or watch.asked_at < watch.interest_at or now - watch.asked_at >= ASK_AGAIN:
        decision.messages.append(Question())
        decision.update["asked_at"] = now


def _percent(before: Cursor | None, look: Look) -> float | None:
    old, new = before and before.amount, look.cursor.amount
    return round(float((new.number - old.number) / old.number * 100), 1) if old and new and old.number > 0 else None
