"""`/metrics`: counts only, computed when scraped."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import accumulate

import sqlalchemy as sa
from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.utils import floatToGoString
from sqlmodel import Session, col, func, select

from bot.digests import quiet
from bot.watchdog.health import gate_health, stored_health
from shared import counters, lateness
from shared.database import Database
from shared.errors import Problem
from shared.gate_client import GateClient, GateUnavailable
from shared.spending import DOLLAR
from shared.statistics import Statistics
from shared.tables import Outbox, Relay, Watch
from shared.tables.digests import DigestPage
from shared.tables.tasks import Task
from shared.tasks import ENDED

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
COUNTERS = {
    "polls_started": "Checks whose look came to an end, recorded or not.",
    "polls_succeeded": "Checks recorded as baseline, unchanged or changed.",
    "polls_failed": "Checks recorded as failed.",
    "tasks_claimed": "Tasks that were begun, by a person or from a board.",
    "tasks_completed": "Tasks that were completed.",
    "tasks_failed": "Tasks that failed.",
    "claim_expired": "Leases and claims that ran out and were taken over.",
    "duplicate_suppressed": "Messages, drafts, webhooks and checks dropped as repeated or overtaken.",
    "llm_calls": "Calls to a model.",
}
LIMITED_BY = ("source", "model", "slack")


@dataclass(frozen=True)
class Readings:
    totals: Counter[str]
    due: int
    depths: dict[str, int]
    gate: Statistics | None
    waits: dict[str, float]  # by kind of work, the seconds since the oldest that is unfinished was first due
    healthy: dict[str, bool]

    @property
    def lag(self) -> float:
        return self.waits["checks"]

    def collect(self) -> Iterator[Metric]:
        totals = self.totals
        yield GaugeMetricFamily("watchgate_polls_due", "Checks that are due and not yet leased.", self.due)
        yield GaugeMetricFamily("watchgate_scheduling_lag_seconds", "How late the latest check is.", self.lag)
        for name, meaning in COUNTERS.items():
            yield CounterMetricFamily(f"watchgate_{name}", meaning, totals[name])
        yield CounterMetricFamily("watchgate_llm_cost", "US dollars spent on models.", totals["llm_cost"] / DOLLAR)

        limits = CounterMetricFamily("watchgate_rate_limit", "Answers that asked for fewer requests.", labels=["by"])
        depths = GaugeMetricFamily("watchgate_outbox_depth", "Work that waits to be delivered.", labels=["queue"])
        proposals = GaugeMetricFamily("watchgate_proposals", "The gate's proposals.", labels=["state"])
        waits = GaugeMetricFamily("watchgate_oldest_due_seconds", "The wait of the oldest work.", labels=["work"])
        healthy = GaugeMetricFamily("watchgate_healthy", "1 if this part works, and 0 if not.", labels=["part"])
        for family, values in (
            (waits, self.waits),
            (healthy, self.healthy),
            (limits, {by: totals[f"rate_limit_{by}"] for by in LIMITED_BY}),
            (depths, self.depths),
            (proposals, self.gate.proposals if self.gate else {}),
        ):
            for label, value in values.items():
                family.add_metric([str(label)], value)
            yield family

        within = accumulate(totals[f"run_duration_{bound}"] for bound in counters.BUCKETS)
        yield HistogramMetricFamily(
            "watchgate_run_duration",
            "Seconds from the lease of a check to its record.",
            buckets=list(zip(map(floatToGoString, counters.BUCKETS), within, strict=True)),
            sum_value=totals["run_duration_ms"] / 1000,
        )


def scrape(db: Database, gate: GateClient, now: datetime) -> bytes:
    return generate_latest(read(db, gate, now))


def read(db: Database, gate: GateClient, now: datetime) -> Readings:
    statistics, pulse = None, None
    with suppress(GateUnavailable, Problem):
        statistics, pulse = gate.statistics(), gate.pulse()
    healthy = stored_health(db, now) | gate_health(pulse, now)
    with db.read() as session:
        due = session.exec(select(func.count()).where(col(Watch.due_at) <= now)).one()
        oldest = lateness.oldest_due(session, now)
        if pulse:
            oldest["messages"] = min(filter(None, (oldest["messages"], pulse.undelivered_since)), default=None)
        waits: dict[str, float] = {work: max((now - (at or now)).total_seconds(), 0) for work, at in oldest.items()}
        held = col(Outbox.lane).startswith(quiet.LANE)
        depths = {
            "messages": _waiting(session, Outbox, ~held) + _waiting(session, DigestPage),
            "quiet": _waiting(session, Outbox, held),
            "drafts": _waiting(session, Relay),
        } | ({"cards": statistics.parcels} if statistics else {})
        totals = counters.totals(session) + _tasks(session)
        return Readings(totals, due, depths, statistics, waits, healthy)


def _tasks(session: Session) -> Counter[str]:
    """These cannot fall: a task's own row is never pruned, and one that has ended stays so."""
    states = Counter(dict(session.exec(select(Task.state, func.count()).group_by(Task.state)).all()))
    return Counter({"tasks_claimed": states.total()} | {f"tasks_{state}": states[state] for state in ENDED})


def _waiting(session: Session, table: type[Outbox | Relay | DigestPage], *also: sa.ColumnElement[bool]) -> int:
    return session.exec(select(func.count()).where(col(table.due_at).is_not(None), *also)).one()
