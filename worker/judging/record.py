"""Store a judging run. Its verdicts, alerts and drafts are committed together, and only if its lease is still valid."""

from datetime import datetime, timedelta

from pydantic import TypeAdapter
from sqlmodel import Session, col, func, select

from shared.database import Database
from shared.jobs.backoff import backoff_seconds
from shared.jobs.outbox import (
    RECOVERY_KINDS,
    AlertVerdict,
    ConditionCleared,
    ItemsGone,
    OutboxMessage,
    UnjudgedNotice,
    WatchEnded,
)
from shared.logs import log
from shared.reading.changes import Change, Verdict
from shared.registry import integration_of
from shared.tables.memory import load_memory, update_memory, with_decisions
from shared.tables.queues import Outbox
from shared.tables.watches import UNJUDGED_OUTCOMES, ChangeOutcome, ChangeRow, CheckRow, Watch
from worker.checks import propose
from worker.checks.decide import FAILURES_BEFORE_NOTICE, ONCE_END_REASON
from worker.checks.enqueue import enqueue_outgoing
from worker.checks.propose import change_id
from worker.checks.trim import build_alert, shorten_change
from worker.judging.judge import MAX_CHANGES_PER_CALL, Judge
from worker.llm.types import AmbiguousFailure, BudgetExceeded, ModelTimeout, ModelUnavailable, PossiblyBilledFailure

MAX_CHANGES_PER_RUN = 200
MAX_ATTEMPTS = 4  # unusable answers before a change is abandoned; outages do not count
GROUP_SIZES = (MAX_CHANGES_PER_CALL, 4, 1)  # changes per call, indexed by their number of failed attempts
LONG_WAIT = 300  # seconds; a failure with a cooldown at least this long is reported immediately
BATCH_POLL_INTERVAL = timedelta(minutes=5)

_RECOVERY: TypeAdapter[ConditionCleared | ItemsGone] = TypeAdapter(ConditionCleared | ItemsGone)


def record_judging_run(
    db: Database,
    leased: Watch,
    lease: str,
    rows: list[ChangeRow],
    judge: Judge,
    failure: ModelUnavailable | BudgetExceeded | None,
    deadline: datetime,
    now: datetime,
) -> None:
    with db.write() as session:
        watch = session.get_one(Watch, leased.id, with_for_update=True)
        if watch.judge_lease != lease:
            return
        baseline = _baseline_check_number(session, watch) if watch.spec.then else 0
        for row in rows:
            _update_row(row, watch, rows, judge, failure, now)
            if row.fate == "proposed" and row.check_number < baseline:
                row.fate = "kept" if watch.spec.digest else "told"
        if isinstance(failure, ModelTimeout):
            _shrink_groups(rows, judge)
        if not any(row.fate == "waiting" for row in rows):
            failure = None
        session.add_all(rows)
        _enqueue_results(session, watch, rows, lease, now)
        if judged := [(row.change, row.verdict) for row in rows if row.verdict]:
            # Drop the points if somebody cleared the memory meanwhile, which is how people remove an injected point.
            points = judge.memory.points if load_memory(session, watch.id).points == judge.initial_points else []
            update_memory(
                session, watch.id, lambda old: with_decisions(old.model_copy(update={"points": points}), judged)
            )
        if judged or not isinstance(failure, ModelUnavailable):
            watch.judge_failures = 0
        if isinstance(failure, ModelUnavailable):
            watch.judge_failures = max(
                watch.judge_failures + 1, FAILURES_BEFORE_NOTICE if failure.wait >= LONG_WAIT else 0
            )
        if failure:
            _enqueue_failure_notice(session, watch, failure, lease, now)
        watch.judge_at = _next_run_at(session, watch, rows, failure, deadline, now)
        watch.judge_lease = None
    decision = {change_id(row.change): row.fate for row in rows[:20]}
    log.info("judged", watch=watch.id, lease=lease, decision=decision, error=str(failure) if failure else None)


def _baseline_check_number(session: Session, watch: Watch) -> int:
    """Return the number of the current baseline check. Changes from before it are reported, but get no card."""
    if watch.cursor is None or watch.reads_earlier_spec:
        return watch.checks + 1
    baselines = select(func.max(CheckRow.number)).where(CheckRow.watch_id == watch.id, CheckRow.outcome == "baseline")
    return session.exec(baselines).one() or 0


def _update_row(
    row: ChangeRow, watch: Watch, rows: list[ChangeRow], judge: Judge, failure: Exception | None, now: datetime
) -> None:
    id_ = change_id(row.change)
    if id_ in judge.verdicts or not watch.spec.needs_model:
        row.verdict = judge.verdicts.get(id_)
        row.error = ""
        row.job = None
        later = [other.change for other in rows if _is_later(other, row, watch)]
        row.fate = _change_outcome(watch, row.change, row.verdict, later)
        row.settled_at = now
    elif id_ in judge.errors:
        row.attempts += 1
        row.error = judge.errors[id_]
        if row.attempts >= MAX_ATTEMPTS or id_ in judge.permanent_failures:
            row.fate = "abandoned"
            row.settled_at = now
    elif isinstance(failure, AmbiguousFailure) and id_ in judge.suspects:
        row.attempts += 1
        row.error = str(failure)
        if failure.input_at_fault and row.attempts >= MAX_ATTEMPTS:
            row.fate = "abandoned"
            row.settled_at = now
    elif failure and not row.job:
        row.error = str(failure)


def _shrink_groups(rows: list[ChangeRow], judge: Judge) -> None:
    """After a timeout, use smaller groups for all waiting changes. Other groups of that size would time out too."""
    attempts = max((row.attempts for row in rows if change_id(row.change) in judge.suspects), default=0)
    for row in rows:
        if row.fate == "waiting" and not row.job:
            row.attempts = max(row.attempts, min(attempts, len(GROUP_SIZES) - 1))


def _is_later(other: ChangeRow, row: ChangeRow, watch: Watch) -> bool:
    """Return whether `other` came after `row`.

    Mails within one check are ordered too, since the executor does not reply to one that a person has followed up.
    """
    integration = integration_of(watch.spec.source)
    if other.check_number == row.check_number and integration and integration.changes_are_messages:
        return (other.id or 0) > (row.id or 0) and not other.change.robot
    return other.check_number > row.check_number


def _change_outcome(watch: Watch, change: Change, verdict: Verdict | None, later: list[Change]) -> ChangeOutcome:
    if verdict and not (verdict.tell or verdict.is_unsure or watch.spec.model_only_writes):
        return "silent"
    action = verdict and verdict.act and propose.suggested_action(watch.spec, watch.id, change, verdict)
    if action and propose.item_subject(change) not in map(propose.outdated_subject, later):
        return "proposed"
    return "kept" if watch.spec.digest else "told"


def _enqueue_results(session: Session, watch: Watch, rows: list[ChangeRow], lease: str, now: datetime) -> None:
    to_alert = sorted((row for row in rows if row.fate == "told"), key=lambda row: not _is_urgent(row))
    messages: list[OutboxMessage] = []
    if to_alert:
        judged = [AlertVerdict.from_verdict(row.id or 0, row.verdict) for row in to_alert if row.verdict]
        messages.append(build_alert([row.change for row in to_alert]).model_copy(update={"judged": judged}))
        messages += _recoveries_before_verdict(session, watch, to_alert)
    if abandoned := [row for row in rows if row.fate == "abandoned"]:
        changes = [shorten_change(row.change, 400) for row in abandoned[:5]]
        messages.append(UnjudgedNotice(count=len(abandoned), cause=abandoned[0].error, changes=changes))
        if others := abandoned[5:]:
            messages.append(build_alert([row.change for row in others]))
    # An unsure verdict does not end a `once` watch, since it may not be the awaited event.
    met = any(row.fate in ("told", "kept") and not (row.verdict and row.verdict.is_unsure) for row in rows)
    if met and watch.spec.once and not watch.spec.then:
        messages.append(WatchEnded(reason=ONCE_END_REASON))
        watch.state = "ended"
        watch.due_at = None
        watch.next_check_at = None
        watch.lease = None
    drafts = propose.build_judged_drafts(watch, [row for row in rows if row.fate == "proposed"])
    enqueue_outgoing(session, watch.id, f"sitting:{watch.id}:{lease}", messages, drafts, now)


def _recoveries_before_verdict(session: Session, watch: Watch, rows: list[ChangeRow]) -> list[OutboxMessage]:
    """Return the recoveries that came while these changes waited for the model. They had no alert to go under."""
    if watch.spec.condition is None or all(row.check_number == watch.checks for row in rows):
        return []
    last_seen = {row.change.item: row.at for row in sorted(rows, key=lambda row: row.at)}
    queued = select(Outbox.message).where(
        Outbox.mandate == watch.id, Outbox.created_at > min(last_seen.values()), Outbox.is_kind(*RECOVERY_KINDS)
    )
    recoveries: list[OutboxMessage] = []
    for recovery in map(_RECOVERY.validate_json, session.exec(queued.order_by(col(Outbox.id)))):
        if isinstance(recovery, ItemsGone):
            items = {id_: text for id_, text in recovery.items.items() if last_seen.get(id_, recovery.at) < recovery.at}
            recoveries += [ItemsGone(items=items, at=recovery.at)] if items else []
        elif recovery.at > max(last_seen.values()):
            recoveries.append(recovery)
    return recoveries


def _enqueue_failure_notice(
    session: Session, watch: Watch, failure: ModelUnavailable | BudgetExceeded, lease: str, now: datetime
) -> None:
    """Queue a notice: once per lasting outage, and once per owner, budget and period."""
    waiting = select(func.count()).where(ChangeRow.watch_id == watch.id, col(ChangeRow.fate).in_(UNJUDGED_OUTCOMES))
    notice = UnjudgedNotice(count=session.exec(waiting).one(), cause=str(failure))
    if isinstance(failure, BudgetExceeded):
        payer = watch.id if failure.scope == "watch" else watch.owner
        key = f"spent:{failure.scope}:{payer}:{failure.period}:{failure.until:%F}"
        enqueue_outgoing(session, watch.id, key, [notice.model_copy(update={"until": failure.until})], [], now)
    elif watch.judge_failures == FAILURES_BEFORE_NOTICE:
        enqueue_outgoing(session, watch.id, f"outage:{watch.id}:{lease}", [notice], [], now)


def _next_run_at(
    session: Session,
    watch: Watch,
    rows: list[ChangeRow],
    failure: ModelUnavailable | BudgetExceeded | None,
    deadline: datetime,
    now: datetime,
) -> datetime | None:
    waiting = [row for row in rows if row.fate == "waiting"]
    newer = select(ChangeRow.id).where(
        ChangeRow.watch_id == watch.id, ChangeRow.fate == "waiting", col(ChangeRow.id).not_in([row.id for row in rows])
    )
    if watch.state == "ended":
        return None
    if isinstance(failure, BudgetExceeded):
        return min(failure.until, now + timedelta(hours=1))  # the operator may raise the budget
    others_may_succeed = failure is None or isinstance(failure, AmbiguousFailure)
    if others_may_succeed and len(waiting) < MAX_CHANGES_PER_RUN and session.exec(newer.limit(1)).first():
        return now
    if failure:
        backoff = backoff_seconds(watch.judge_failures - 1, max_seconds=1800, initial=15)
        pause = timedelta(seconds=max(failure.wait, backoff))
        if isinstance(failure, PossiblyBilledFailure):  # each such attempt costs its whole reservation
            pause = max(pause, min(map(_retry_delay, waiting)))
        return now + pause
    return min(
        (min(now + BATCH_POLL_INTERVAL, deadline) if row.job else now + _retry_delay(row) for row in waiting),
        default=None,
    )


def _retry_delay(row: ChangeRow) -> timedelta:
    return timedelta(seconds=backoff_seconds(row.attempts, max_seconds=960, initial=15, factor=4))


def _is_urgent(row: ChangeRow) -> bool:
    return row.verdict is not None and row.verdict.urgency == "urgent"
