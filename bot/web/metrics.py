"""The Prometheus metrics at `/metrics`. They hold only numbers, and are computed on each scrape."""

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

from bot.delivery import quiet_hours
from bot.watchdog.health import health_from_database, health_from_gate
from shared.database import Database
from shared.errors import UserError
from shared.jobs import lateness
from shared.protocol.client import GateClient, GateUnavailable
from shared.protocol.queries import GateStatistics
from shared.tables import counters
from shared.tables.digests import DigestMessage
from shared.tables.queues import GateRequestRow, Outbox
from shared.tables.spending import MICROS_PER_DOLLAR
from shared.tables.tasks import Task
from shared.tables.watches import Watch
from shared.tasks import ENDED_STATES

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
COUNTERS = {
    "polls_started": "Checks that finished, whether or not they were recorded.",
    "polls_succeeded": "Checks recorded as baseline, unchanged or changed.",
    "polls_failed": "Checks recorded as failed.",
    "tasks_claimed": "Tasks that were started, by a person or from a board.",
    "tasks_completed": "Tasks that were completed.",
    "tasks_failed": "Tasks that failed.",
    "claim_expired": "Leases and claims that expired and were taken over.",
    "duplicate_suppressed": "Messages, drafts, webhooks and checks dropped as duplicates or out of date.",
    "llm_calls": "Calls to a model.",
}
RATE_LIMIT_LABELS = ("source", "model", "slack")


@dataclass(frozen=True)
class MetricsSnapshot:
    totals: Counter[str]
    due: int
    depths: dict[str, int]
    gate: GateStatistics | None
    waits: dict[str, float]  # by kind of work: the seconds since the oldest unfinished item was first due
    healthy: dict[str, bool]

    @property
    def lag(self) -> float:
        return self.waits["checks"]

    def collect(self) -> Iterator[Metric]:
        totals = self.totals
        yield GaugeMetricFamily("watchgate_polls_due", "Checks that are due and not yet leased.", self.due)
        yield GaugeMetricFamily("watchgate_scheduling_lag_seconds", "How late the most overdue check is.", self.lag)
        for name, help_text in COUNTERS.items():
            yield CounterMetricFamily(f"watchgate_{name}", help_text, totals[name])
        yield CounterMetricFamily(
            "watchgate_llm_cost", "US dollars spent on models.", totals["llm_cost"] / MICROS_PER_DOLLAR
        )

        limits = CounterMetricFamily("watchgate_rate_limit", "Rate-limit responses received.", labels=["by"])
        depths = GaugeMetricFamily("watchgate_outbox_depth", "Work waiting to be delivered.", labels=["queue"])
        proposals = GaugeMetricFamily("watchgate_proposals", "The gate's proposals.", labels=["state"])
        waits = GaugeMetricFamily("watchgate_oldest_due_seconds", "Age of the oldest due work.", labels=["work"])
        healthy = GaugeMetricFamily("watchgate_healthy", "1 if this part works, and 0 if not.", labels=["part"])
        for family, values in (
            (waits, self.waits),
            (healthy, self.healthy),
            (limits, {by: totals[f"rate_limit_{by}"] for by in RATE_LIMIT_LABELS}),
            (depths, self.depths),
            (proposals, self.gate.proposals if self.gate else {}),
        ):
            for label, value in values.items():
                family.add_metric([str(label)], value)
            yield family

        cumulative = accumulate(totals[f"run_duration_{bound}"] for bound in counters.DURATION_BUCKETS)
        yield HistogramMetricFamily(
            "watchgate_run_duration",
            "Seconds from the lease of a check to its record.",
            buckets=list(zip(map(floatToGoString, counters.DURATION_BUCKETS), cumulative, strict=True)),
            sum_value=totals["run_duration_ms"] / 1000,
        )


def render_metrics(db: Database, gate: GateClient, now: datetime) -> bytes:
    return generate_latest(collect_metrics(db, gate, now))


def collect_metrics(db: Database, gate: GateClient, now: datetime) -> MetricsSnapshot:
    statistics = None
    gate_health = None
    with suppress(GateUnavailable, UserError):
        statistics, gate_health = gate.statistics(), gate.health()
    healthy = health_from_database(db, now) | health_from_gate(gate_health, now)
    with db.read() as session:
        due = session.exec(select(func.count()).where(col(Watch.due_at) <= now)).one()
        oldest = lateness.oldest_due(session, now)
        if gate_health:
            oldest["messages"] = min(filter(None, (oldest["messages"], gate_health.undelivered_since)), default=None)
        waits: dict[str, float] = {work: max((now - (at or now)).total_seconds(), 0) for work, at in oldest.items()}
        held = col(Outbox.lane).startswith(quiet_hours.QUIET_LANE_PREFIX)
        depths = {
            "messages": _count_queued(session, Outbox, ~held) + _count_queued(session, DigestMessage),
            "quiet": _count_queued(session, Outbox, held),
            "drafts": _count_queued(session, GateRequestRow),
        }
        if statistics:
            depths["cards"] = statistics.undelivered_messages
        totals = counters.counter_totals(session) + _count_tasks(session)
        return MetricsSnapshot(totals, due, depths, statistics, waits, healthy)


def _count_tasks(session: Session) -> Counter[str]:
    """Count tasks by state. The counts never fall, since task rows are never pruned and an ended task stays ended."""
    states = Counter(dict(session.exec(select(Task.state, func.count()).group_by(Task.state)).all()))
    return Counter({"tasks_claimed": states.total()} | {f"tasks_{state}": states[state] for state in ENDED_STATES})


def _count_queued(
    session: Session, table: type[Outbox | GateRequestRow | DigestMessage], *conditions: sa.ColumnElement[bool]
) -> int:
    return session.exec(select(func.count()).where(col(table.due_at).is_not(None), *conditions)).one()
