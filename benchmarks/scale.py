"""A steady load of checks on PostgreSQL and Redis, and the latency of commands and presses during it.

The watches are copied in SQL from the first thousand, because importing them all and taking their baselines would take
most of the run.
"""

import time
from collections import Counter
from datetime import datetime, timedelta
from statistics import median

import psycopg
import sqlalchemy as sa
from sqlmodel import SQLModel

from benchmarks.harness import Harness, format_by_process, running_harness
from benchmarks.measurements import ResultRow, expect_equal, percentile, wait_for
from benchmarks.origin import PAGE_COUNT, serve_origin
from bot.commands.inbox import NOT_STORED_TEXT
from gate.tables import MandateRow
from shared.tables.watches import CheckRow, ItemRow, Watch
from shared.values import utcnow
from tests.support.gate import OWNER
from tests.support.servers import Postgres, Redis
from tests.support.storage import Storage
from tests.support.system import SlackChannel

FEW_WATCHES = 10_000
MANY_WATCHES = 100_000
MEASURE_SECONDS = 40
COMMANDS = 300
PRESSES = 20
MAX_LAG_SECONDS = 10
MAX_CPU_GROWTH = 1.3
MAX_ACK_MS = 100
MAX_ACTION_MS = 300

_CHECK_INTERVAL = timedelta(minutes=10)
_FIRST_COPY_ID = 1_000_000  # above the ids of the watches that commands create

_PLAN_SQL = """
    CREATE TABLE planned AS
    SELECT id, checks + 1 AS number, CAST(:start AS timestamptz) + (id * 7919::bigint % :watches) * :gap AS due
    FROM (SELECT * FROM watch WHERE id <= :pages OR id > :first) AS measured
"""
_LAGS_SQL = """
    SELECT extract(epoch FROM coalesce(at, now()) - due), at IS NULL
    FROM planned LEFT JOIN watch_check ON watch_id = id AND watch_check.number = planned.number
    WHERE due BETWEEN :start AND :end
"""


def run() -> list[ResultRow]:
    with (
        Postgres(durable=True) as postgres,
        Redis() as redis,
        serve_origin(hosts=PAGE_COUNT, keep_alive=False) as origin,
        running_harness(origin, "10m", Storage(postgres, redis)) as harness,
    ):
        channels = [harness.system.new_channel() for _ in range(PRESSES)]
        cards = [channel.watch_until_proposed() for channel in channels]
        idle_cpu = _measure_idle_cpu(harness)
        origin.change_pages(range(0, PAGE_COUNT, 100))
        _start_load(harness, FEW_WATCHES)
        few = _measure_check_cpu(harness, idle_cpu)
        origin.change_pages(range(1, PAGE_COUNT, 100))
        start = _start_load(harness, MANY_WATCHES)
        many = _measure_check_cpu(harness, idle_cpu)
        acknowledged, action_ms = _measure_user_latency(harness, channels, cards)
        lags = _measure_lags(harness, start, utcnow())
        failed = harness.failure_summary()
    lag = percentile(lags, 0.99)
    growth = many.total() / few.total()
    ack_p99 = percentile(acknowledged, 0.99)
    action_median = median(action_ms)
    return [
        ResultRow(
            f"{MANY_WATCHES:,} watches every 10 minutes: p99 lag",
            f"{lag:.2f} s",
            f"under {MAX_LAG_SECONDS} s",
            lag < MAX_LAG_SECONDS,
        ),
        ResultRow("  median, worst", f"{median(lags):.2f} s, {max(lags):.2f} s, of {len(lags):,} checks"),
        ResultRow("  failed checks", failed or "0", "none", not failed),
        ResultRow(
            f"  CPU per check, against {FEW_WATCHES:,}",
            f"{growth:.2f} times",
            f"at most {MAX_CPU_GROWTH} times",
            growth <= MAX_CPU_GROWTH,
        ),
        ResultRow(f"  at {MANY_WATCHES:,}", f"{many.total():.2f} ms: {format_by_process(many, 1)}"),
        ResultRow(f"  at {FEW_WATCHES:,}", f"{few.total():.2f} ms: {format_by_process(few, 1)}"),
        ResultRow(
            "Under that load: command acknowledged, p99", f"{ack_p99:.0f} ms", f"{MAX_ACK_MS} ms", ack_p99 <= MAX_ACK_MS
        ),
        ResultRow("  median, worst", f"{median(acknowledged):.0f} ms, {max(acknowledged):.0f} ms, of {COMMANDS}"),
        ResultRow(
            "Under that load: press to action, median",
            f"{action_median:.0f} ms",
            f"{MAX_ACTION_MS} ms",
            action_median <= MAX_ACTION_MS,
        ),
        ResultRow("  worst", f"{max(action_ms):.0f} ms, of {PRESSES}"),
    ]


def _start_load(harness: Harness, watches: int) -> datetime:
    _clone_watches(harness, watches)
    start = _spread_due_times(harness, watches)
    time.sleep(max((start - utcnow()).total_seconds(), 0) + 2)
    return start


def _clone_watches(harness: Harness, watches: int) -> None:
    """Copy watches until there are `watches`, each with its own URL, mandate and stored text. None is left due."""
    system = harness.system
    system.sql("UPDATE watch SET due_at = NULL, lease = NULL")
    existing = 1 + harness.count_rows(Watch, Watch.id > _FIRST_COPY_ID) // PAGE_COUNT
    copies = range(existing, watches // PAGE_COUNT)
    spec = "replace(spec, '.html', '.html?copy=' || copy)"
    system.sql(_clone_rows_sql(MandateRow, "id", copies, spec=spec), gate=True)
    system.sql(_clone_rows_sql(Watch, "id", copies, spec=spec))
    system.sql(_clone_rows_sql(ItemRow, "watch_id", copies))
    for variable in ("WATCHGATE_GATE_DATABASE_URL", "WATCHGATE_DATABASE_URL"):
        with psycopg.connect(system.env[variable], autocommit=True) as connection:
            connection.execute("VACUUM ANALYZE")  # otherwise autovacuum would run during the measurement


def _spread_due_times(harness: Harness, watches: int) -> datetime:
    """Spread the due times evenly over ten minutes, with the hosts shuffled. Return the earliest."""
    system = harness.system
    system.sql("DROP TABLE IF EXISTS planned")
    system.sql("CHECKPOINT")
    start = utcnow() + timedelta(seconds=2 + watches / 20_000)
    system.sql(
        _PLAN_SQL, start=start, gap=_CHECK_INTERVAL / watches, watches=watches, pages=PAGE_COUNT, first=_FIRST_COPY_ID
    )
    system.sql("UPDATE watch SET due_at = due, next_check_at = due FROM planned WHERE planned.id = watch.id")
    system.sql("ANALYZE watch")
    return start


def _measure_lags(harness: Harness, start: datetime, end: datetime) -> list[float]:
    """Return the seconds from due to checked for each due watch. An unchecked one counts with its wait so far."""
    for _ in range(15):
        time.sleep(1)
        rows = harness.system.sql(_LAGS_SQL, start=start, end=end)
        if not any(unchecked for _, unchecked in rows):
            break
    return [float(lag) for lag, _ in rows]


def _clone_rows_sql(model: type[SQLModel], key: str, copies: range, **overrides: str) -> str:
    table = sa.inspect(model).local_table
    overrides[key] = f"{_FIRST_COPY_ID} + copy * {PAGE_COUNT} + {key}"
    names = [column.name for column in table.columns]
    return f"""
        INSERT INTO {table.name} ({", ".join(names)}) SELECT {", ".join(overrides.get(name, name) for name in names)}
        FROM {table.name}, generate_series({copies.start}, {copies.stop - 1}) AS copy WHERE {key} <= {PAGE_COUNT}
    """


def _measure_idle_cpu(harness: Harness) -> Counter[str]:
    """Return the idle CPU seconds per MEASURE_SECONDS. Unless subtracted, they inflate the cost at a low load."""
    harness.system.sql("UPDATE watch SET due_at = NULL, lease = NULL")
    time.sleep(2)
    before = harness.cpu_by_process()
    time.sleep(MEASURE_SECONDS / 4)
    return Counter({name: 4 * seconds for name, seconds in (harness.cpu_by_process() - before).items()})


def _measure_check_cpu(harness: Harness, idle_cpu: Counter[str]) -> Counter[str]:
    """Return the CPU milliseconds per check, by process."""
    start = utcnow()
    before = harness.cpu_by_process()
    time.sleep(MEASURE_SECONDS)
    cpu = harness.cpu_by_process() - before - idle_cpu
    checks = harness.count_rows(CheckRow, CheckRow.at >= start)
    return Counter({name: 1000 * seconds / checks for name, seconds in cpu.items()})


def _measure_user_latency(harness: Harness, channels: list[SlackChannel], cards: list[dict]) -> tuple[list, list]:
    """Send five commands a second and a press every three seconds. Return the milliseconds of each, in two lists."""
    acknowledged = []
    action_ms = []
    for channel, card in zip(channels, cards, strict=True):
        commands = [
            f"show {channel.number}",
            f"check {channel.number}",
            f"why {channel.number}",
            "list",
            f"{channel.url} every 1d",
        ]
        for index in range(COMMANDS // PRESSES):
            started_at = time.monotonic()
            response = channel.send(commands[index % len(commands)], OWNER)
            acknowledged.append(1000 * (time.monotonic() - started_at))
            expect_equal(NOT_STORED_TEXT in str(response), False, "a refused command")
            time.sleep(max(started_at + 0.2 - time.monotonic(), 0))
        started_at = time.monotonic()
        harness.system.slack.press(OWNER, card, "approve")
        wait_for(channel.orders, "the action", 30, every=0.002)
        action_ms.append(1000 * (time.monotonic() - started_at))
    return acknowledged, action_ms
