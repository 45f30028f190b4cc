"""Computes the data for the admin page's bar charts."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlmodel import Session

from shared.tables import counters
from shared.tables.spending import format_dollars, period_bounds

HOURS = 48
DAYS = 30


@dataclass(frozen=True)
class Bar:
    label: str  # the axis label; empty for most bars
    tooltip: str
    good: int
    bad: int = 0


@dataclass(frozen=True)
class Chart:
    title: str
    summary: str
    bars: list[Bar]
    format_value: Callable[[int], str]
    min_top: int  # the lowest allowed top of the scale

    @property
    def top(self) -> int:
        """The top of the scale: a round, even number, so that the middle gridline is a whole number too."""
        highest = max(self.min_top, *(bar.good + bar.bad for bar in self.bars))
        power = int(10 ** (len(str(highest)) - 1))
        return next(top for step in (1, 2, 3, 4, 6, 8, 10) if (top := step * power) >= highest and top % 2 == 0)


def checks_chart(session: Session, now: datetime) -> Chart:
    hours = [counters.start_of_hour(now) - timedelta(hours=ago) for ago in reversed(range(HOURS))]
    good = Counter(counters.counts_by_hour(session, "polls_succeeded", hours[0]))
    bad = Counter(counters.counts_by_hour(session, "polls_failed", hours[0]))
    bars = [
        Bar(
            "" if hour.hour % 12 else f"{hour:%a %H:%M}",
            f"{hour:%a %H:%M}: {good[hour]:,} succeeded, {bad[hour]:,} failed",
            good[hour],
            bad[hour],
        )
        for hour in hours
    ]
    summary = f"{good.total():,} succeeded and {bad.total():,} failed in {HOURS} hours"
    return Chart("Checks by hour", summary, bars, "{:,}".format, min_top=2)


def spend_chart(session: Session, now: datetime) -> Chart:
    days = [period_bounds("day", now)[0] - timedelta(days=ago) for ago in reversed(range(DAYS))]
    costs = Counter[datetime]()
    for hour, cost in counters.counts_by_hour(session, "llm_cost", days[0]).items():
        costs[period_bounds("day", hour)[0]] += cost
    bars = [
        Bar(
            "" if day.weekday() else f"{day.day} {day:%b}",
            f"{day.day} {day:%b}: {format_dollars(costs[day])}",
            costs[day],
        )
        for day in days
    ]
    return Chart(
        "Spend by day", f"{format_dollars(costs.total())} in {DAYS} days", bars, format_dollars, min_top=20_000
    )
