"""Storing a sitting. Verdicts and all that follows are committed together, and only while its lease stands."""

from datetime import datetime, timedelta

from sqlmodel import Session, col, func, select

from shared.changes import Change, Verdict
from shared.database import Database
from shared.logs import log
from shared.memory import recall, revise, with_decisions
from shared.outbox import Ended, Judged, Message, Unjudged
from shared.queues import backoff
from shared.tables import UNJUDGED, ChangeRow, Check, Fate, Watch
from worker import drafting
from worker.alerting import alert, brief
from worker.drafting import item_id
from worker.judging.judge import MOST_ITEMS, Judge
from worker.models import Inconclusive, Spent, TimedOut, Unavailable, Uncertain
from worker.queueing import queue

MOST_ROWS = 200  # in one sitting
MOST_ATTEMPTS = 4  # with an answer that is of no use; an outage does not count
GROUP_SIZES = (MOST_ITEMS, 4, 1)  # changes in one call, by the number of their failed attempts
LASTING = 3  # failures in a row before anyone is told
LONG_WAIT = 300  # seconds; a failure after which the model is left alone for so long is told at once
POLL = timedelta(minutes=5)


def settle(
    db: Database,
    leased: Watch,
    lease: str,
    rows: list[ChangeRow],
    judge: Judge,
    hindrance: Unavailable | Spent | None,
    deadline: datetime,
    now: datetime,
) -> None:
    with db.write() as session:
        watch = session.get_one(Watch, leased.id, with_for_update=True)
        if watch.judge_lease != lease:
            return
        baseline = _baseline_check(session, watch) if watch.spec.then else 0
        for row in rows:
            _decide(row, watch, rows, judge, hindrance, now)
            if row.fate == "proposed" and row.check_number < baseline:
                row.fate = "kept" if watch.spec.digest else "told"
        if isinstance(hindrance, TimedOut):
            _shrink_groups(rows, judge)
        if not any(row.fate == "waiting" for row in rows):
            hindrance = None
        session.add_all(rows)
        _tell(session, watch, rows, lease, now)
        if judged := [(row.change, row.verdict) for row in rows if row.verdict]:
            # Unless somebody cleared it meanwhile, which is also how they get rid of a point that was planted.
            points = judge.memory.points if recall(session, watch.id).points == judge.recalled else []
            revise(session, watch.id, lambda old: with_decisions(old.model_copy(update={"points": points}), judged))
        if judged or not isinstance(hindrance, Unavailable):
            watch.judge_failures = 0
        if isinstance(hindrance, Unavailable):
            watch.judge_failures = max(watch.judge_failures + 1, LASTING if hindrance.wait >= LONG_WAIT else 0)
        if hindrance:
            _report(session, watch, hindrance, lease, now)
        watch.judge_lease, watch.judge_at = None, _next_sitting(session, watch, rows, hindrance, deadline, now)
    decision = {item_id(row.change): row.fate for row in rows[:20]}
    log.info("judged", watch=watch.id, lease=lease, decision=decision, error=str(hindrance) if hindrance else None)


def _baseline_check(session: Session, watch: Watch) -> int:
    """The first check of what the watch reads now. A change from before that edit is told, but gets no card."""
    if watch.cursor is None or watch.reads is not watch.spec:
        return watch.checks + 1
    baselines = select(func.max(Check.number)).where(Check.watch_id == watch.id, Check.outcome == "baseline")
    return session.exec(baselines).one() or 0


def _decide(
    row: ChangeRow, watch: Watch, rows: list[ChangeRow], judge: Judge, hindrance: Exception | None, now: datetime
) -> None:
    id_ = item_id(row.change)
    if id_ in judge.verdicts or not watch.spec.judged:
        row.verdict, row.error, row.job = judge.verdicts.get(id_), "", None
        later = [other.change for other in rows if _is_later(other, row, watch)]
        row.fate, row.settled_at = _fate(watch, row.change, row.verdict, later), now
    elif id_ in judge.faults:
        row.attempts, row.error = row.attempts + 1, judge.faults[id_]
        if row.attempts >= MOST_ATTEMPTS or id_ in judge.hopeless:
            row.fate, row.settled_at = "abandoned", now
    elif isinstance(hindrance, Inconclusive) and id_ in judge.suspects:
        row.attempts, row.error = row.attempts + 1, str(hindrance)
        if hindrance.input_at_fault and row.attempts >= MOST_ATTEMPTS:
            row.fate, row.settled_at = "abandoned", now
    elif hindrance and not row.job:
        row.error = str(hindrance)


def _shrink_groups(rows: list[ChangeRow], judge: Judge) -> None:
    """A model too slow for one group is too slow for the others of its size, and each would take the whole time."""
    attempts = max((row.attempts for row in rows if item_id(row.change) in judge.suspects), default=0)
    for row in rows:
        if row.fate == "waiting" and not row.job:
            row.attempts = max(row.attempts, min(attempts, len(GROUP_SIZES) - 1))


def _is_later(other: ChangeRow, row: ChangeRow, watch: Watch) -> bool:
    """One check's mails come in their order, and the executor sends no reply to one that a person has followed up."""
    if other.check_number == row.check_number and watch.spec.service == "mail":
        return (other.id or 0) > (row.id or 0) and not other.change.robot
    return other.check_number > row.check_number


def _fate(watch: Watch, change: Change, verdict: Verdict | None, later: list[Change]) -> Fate:
    if verdict and not (verdict.tell or verdict.unsure):
        return "silent"
    acts = verdict and verdict.act and drafting.suggested(watch.spec, watch.id, change, verdict)
    if acts and drafting.subject(change) not in map(drafting.outdates, later):
        return "proposed"
    return "kept" if watch.spec.digest else "told"


def _tell(session: Session, watch: Watch, rows: list[ChangeRow], lease: str, now: datetime) -> None:
    told = sorted((row for row in rows if row.fate == "told"), key=lambda row: not _urgent(row))
    messages: list[Message] = []
    if told:
        judged = [Judged.of(row.id or 0, row.verdict) for row in told if row.verdict]
        messages.append(alert([row.change for row in told]).model_copy(update={"judged": judged}))
    if abandoned := [row for row in rows if row.fate == "abandoned"]:
        changes = [brief(row.change, 400) for row in abandoned[:5]]
        messages.append(Unjudged(count=len(abandoned), cause=abandoned[0].error, changes=changes))
        if others := abandoned[5:]:
            messages.append(alert([row.change for row in others]))
    # What the model is unsure of may not be what a `once` has been waiting for.
    met = any(row.fate in ("told", "kept") and not (row.verdict and row.verdict.unsure) for row in rows)
    if met and watch.spec.once and not watch.spec.then:
        messages.append(Ended(reason="you asked to be told once"))
        watch.state, watch.due_at, watch.next_check_at, watch.lease = "ended", None, None, None
    drafts = drafting.judged(watch, [row for row in rows if row.fate == "proposed"])
    queue(session, watch.id, f"sitting:{watch.id}:{lease}", messages, drafts, now)


def _report(session: Session, watch: Watch, hindrance: Unavailable | Spent, lease: str, now: datetime) -> None:
    """Once for an outage that lasts, and once to each owner for each budget and period."""
    waiting = select(func.count()).where(ChangeRow.watch_id == watch.id, col(ChangeRow.fate).in_(UNJUDGED))
    notice = Unjudged(count=session.exec(waiting).one(), cause=str(hindrance))
    if isinstance(hindrance, Spent):
        whose = watch.id if hindrance.scope == "watch" else watch.owner
        key = f"spent:{hindrance.scope}:{whose}:{hindrance.period}:{hindrance.until:%F}"
        queue(session, watch.id, key, [notice.model_copy(update={"until": hindrance.until})], [], now)
    elif watch.judge_failures == LASTING:
        queue(session, watch.id, f"outage:{watch.id}:{lease}", [notice], [], now)


def _next_sitting(
    session: Session,
    watch: Watch,
    rows: list[ChangeRow],
    hindrance: Unavailable | Spent | None,
    deadline: datetime,
    now: datetime,
) -> datetime | None:
    waiting = [row for row in rows if row.fate == "waiting"]
    newer = select(ChangeRow.id).where(
        ChangeRow.watch_id == watch.id, ChangeRow.fate == "waiting", col(ChangeRow.id).not_in([row.id for row in rows])
    )
    if watch.state == "ended":
        return None
    if isinstance(hindrance, Spent):
        return min(hindrance.until, now + timedelta(hours=1))  # the operator may raise the budget
    others_may_pass = hindrance is None or isinstance(hindrance, Inconclusive)
    if others_may_pass and len(waiting) < MOST_ROWS and session.exec(newer.limit(1)).first():
        return now
    if hindrance:
        pause = timedelta(seconds=max(hindrance.wait, 15 * backoff(watch.judge_failures - 1, most=120)))
        if isinstance(hindrance, Uncertain):  # each such try costs its whole reservation
            pause = max(pause, min(map(_pause, waiting)))
        return now + pause
    return min((min(now + POLL, deadline) if row.job else now + _pause(row) for row in waiting), default=None)


def _pause(row: ChangeRow) -> timedelta:
    return timedelta(seconds=15 * 4 ** min(row.attempts, MOST_ATTEMPTS - 1))


def _urgent(row: ChangeRow) -> bool:
    return row.verdict is not None and row.verdict.urgency == "urgent"
