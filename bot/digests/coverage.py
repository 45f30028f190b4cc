"""Works out how completely a channel's watches were checked in a period, including Watchgate's own downtime."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import pairwise

import sqlalchemy as sa
from sqlmodel import Session, col, func, select

from bot.condition_state import condition_met_since
from shared.database import Database, chunked
from shared.jobs.check_requests import is_worker_alive
from shared.protocol.mandates import Mandate
from shared.protocol.queries import ChannelSpan
from shared.schedules import CalendarSchedule, IntervalSchedule, next_check_time
from shared.tables.digests import Uptime
from shared.tables.spending import ModelCall
from shared.tables.watches import UNJUDGED_OUTCOMES, ChangeRow, CheckRow, Watch
from shared.watches import OUTAGE_TESTS, Spec

MIN_DOWNTIME = timedelta(minutes=5)  # anything shorter counts as a restart

TimeSpan = tuple[datetime, datetime]


def record_uptime(db: Database, now: datetime) -> None:
    """Extend the current stretch of uptime, or start a new one after a gap. Does nothing if no worker is running."""
    if is_worker_alive(db, now):
        with db.write(lock="uptime") as session:
            last = session.exec(select(Uptime).order_by(col(Uptime.since).desc()).limit(1)).first()
            if last and now - last.until <= MIN_DOWNTIME:
                last.until = max(last.until, now)
            else:
                session.add(Uptime(since=now, until=now))


def find_downtime(db: Database, since: datetime, now: datetime) -> list[TimeSpan]:
    """Return the stretches of downtime, clipped to the period."""
    with db.read() as session:
        uptimes = [(uptime.since, uptime.until) for uptime in session.exec(select(Uptime).order_by(col(Uptime.since)))]
    gaps = [
        (before[1], after[0])
        for before, after in pairwise([*uptimes, (now, now)])
        if after[0] - before[1] > MIN_DOWNTIME
    ]
    return [(max(start, since), end) for start, end in gaps if end - max(start, since) > timedelta(minutes=1)]


@dataclass(frozen=True)
class CoverageGap:
    """A reason why a watch's silence may not mean that all is well."""

    mandate: Mandate
    kind: str
    at: datetime | None = None
    cause: str = ""
    count: int = 0


@dataclass
class Coverage:
    """The figures for a digest's Coverage section."""

    outages: list[TimeSpan]
    watches: int = 0
    done: int = 0
    failed: int = 0
    missed: int = 0  # estimated from the schedules
    paused: list[int] = field(default_factory=list)
    unjudged: int = 0
    cost: int = 0
    gaps: list[CoverageGap] = field(default_factory=list)


def compute_coverage(
    session: Session,
    spans: list[ChannelSpan],
    outages: list[TimeSpan],
    since: datetime,
    now: datetime,
    asked_at: datetime,
) -> Coverage:
    """Compute the coverage of a period.

    `asked_at` is when the digest requested its checks. A check that was due by then and has not run is overdue.
    """
    coverage = Coverage(outages)
    current = []
    for span in spans:
        left_at = span.moved_at or span.ended_at
        if span.mandate.spec.noun == "watch" and (left_at is None or left_at > since):
            current.append(span)
    coverage.watches = len({span.mandate.id for span in current})
    for chunk in chunked(current):
        rows = session.exec(select(Watch).where(col(Watch.id).in_([span.mandate.id for span in chunk])))
        watches = {watch.id: watch for watch in rows}
        for span in chunk:
            start = max(since, span.since)
            end = min(now, span.moved_at or now)
            _add_checks_and_cost(session, coverage, span.mandate, start, end)
            if span.moved_at:
                coverage.gaps.append(CoverageGap(span.mandate, "moved", span.moved_at))
                continue
            _add_unjudged(session, coverage, span.mandate)
            if span.ended_at:
                coverage.gaps.append(CoverageGap(span.mandate, "ended", span.ended_at, span.reason))
            else:
                _add_watch_health(session, coverage, span.mandate, watches.get(span.mandate.id), start, now, asked_at)
    return coverage


def _add_checks_and_cost(
    session: Session, coverage: Coverage, mandate: Mandate, start: datetime, end: datetime
) -> None:
    outcomes = (
        select(col(CheckRow.outcome), func.count())
        .where(_checks_in_period(mandate, start, end))
        .group_by(CheckRow.outcome)
    )
    counts = dict(session.exec(outcomes).all())
    coverage.failed += counts.pop("failed", 0)
    coverage.done += sum(counts.values())
    calls = ModelCall.watch_id == mandate.id, ModelCall.at > start, ModelCall.at <= end
    coverage.cost += int(session.exec(select(func.sum(ModelCall.cost)).where(*calls)).one() or 0)


def _add_unjudged(session: Session, coverage: Coverage, mandate: Mandate) -> None:
    waiting = select(func.count(), func.min(ChangeRow.at)).where(
        ChangeRow.watch_id == mandate.id, col(ChangeRow.fate).in_(UNJUDGED_OUTCOMES)
    )
    count, first = session.exec(waiting).one()
    if count:
        coverage.unjudged += count
        coverage.gaps.append(CoverageGap(mandate, "unjudged", first, unjudged_reason(session, mandate.id), count))


def unjudged_reason(session: Session, watch: int) -> str:
    waiting = select(ChangeRow.error, ChangeRow.job).where(
        ChangeRow.watch_id == watch, col(ChangeRow.fate).in_(UNJUDGED_OUTCOMES)
    )
    error, job = session.exec(waiting.order_by(col(ChangeRow.id)).limit(1)).first() or ("", None)
    return error or ("the model's batch is not back yet" if job else "the model has not been asked yet")


def _add_watch_health(
    session: Session,
    coverage: Coverage,
    mandate: Mandate,
    watch: Watch | None,
    start: datetime,
    now: datetime,
    asked_at: datetime,
) -> None:
    if watch is None or watch.state == "ended":
        coverage.gaps.append(CoverageGap(mandate, "not running"))
        return
    if watch.state == "paused" and not (watch.next_check_at and watch.next_check_at <= asked_at):
        coverage.paused.append(mandate.id)
        return
    missed = sum(
        _count_missed_checks(session, mandate, max(down_at, start), up_at) for down_at, up_at in coverage.outages
    )
    if watch.failing_since:
        last = session.get(CheckRow, (watch.id, watch.checks))
        coverage.gaps.append(CoverageGap(mandate, "failing", watch.failing_since, last.detail if last else ""))
    elif watch.next_check_at and watch.next_check_at <= asked_at:
        coverage.gaps.append(CoverageGap(mandate, "overdue", watch.next_check_at))
        missed = max(missed, 1, _count_due_checks(mandate.spec, max(watch.next_check_at, start), now))
    if mandate.spec.test in OUTAGE_TESTS and (since := condition_met_since(watch)):
        coverage.gaps.append(CoverageGap(mandate, "not OK", since))
    coverage.missed += missed


def _count_missed_checks(session: Session, mandate: Mandate, start: datetime, end: datetime) -> int:
    """Count the checks that were due in an outage and did not run. Workers keep checking if only the bot is down."""
    done = session.exec(select(func.count()).where(_checks_in_period(mandate, start, end))).one()
    return max(_count_due_checks(mandate.spec, start, end) - done, 0)


def _count_due_checks(spec: Spec, start: datetime, end: datetime) -> int:
    schedule = spec.schedule
    if not isinstance(schedule, CalendarSchedule):
        interval = schedule.seconds if isinstance(schedule, IntervalSchedule) else schedule.slowest
        return int((end - start).total_seconds()) // interval
    due = 0
    while (start := next_check_time(schedule, spec.zone, start)) <= end:
        due += 1
    return due


def _checks_in_period(mandate: Mandate, start: datetime, end: datetime) -> sa.ColumnElement[bool]:
    return (col(CheckRow.watch_id) == mandate.id) & (col(CheckRow.at) > start) & (col(CheckRow.at) <= end)
