"""A steady load on PostgreSQL and Redis, and how people are served during it.

Many watches, copied in SQL from the first thousand: importing them and taking baselines would take most of a run.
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

_CHECK_INTERVAL = timedelta(minutes=10)
_FIRST_COPY_ID = 1_000_000  # above the numbers of the watches that were typed

_PLAN_SQL = """
    CREATE TABLE planned AS
    SELECT id, checks + 1 AS number, CAST(:start AS timestamptz) + (id * 7919::bigint % :watches) * :gap AS due
    FROM (SELECT * FROM watch WHERE id <= :pages OR id > :first) AS crowd
"""
_LAGS_SQL = """
    SELECT extract(epoch FROM coalesce(at, now()) - due), at IS NULL
    FROM planned LEFT JOIN watch_check ON watch_id = id AND watch_check.number = planned.number
    WHERE due BETWEEN :start AND :end
"""


def _clone_watches(product: Harness, watches: int) -> None:
    """Each copy has a URL, a mandate and a stored text of its own. Nothing is due until `spread`."""
    system = product.team
    system.sql("UPDATE watch SET due_at = NULL, lease = NULL")
    have = 1 + product.count_rows(Watch, Watch.id > _FIRST_COPY_ID) // PAGE_COUNT
    copies = range(have, watches // PAGE_COUNT)
    spec = "replace(spec, '.html', '.html?copy=' || copy)"
    system.sql(_clone_rows_sql(MandateRow, "id", copies, spec=spec), gate=True)
    system.sql(_clone_rows_sql(Watch, "id", copies, spec=spec))
    system.sql(_clone_rows_sql(ItemRow, "watch_id", copies))
    for variable in ("WATCHGATE_GATE_DATABASE_URL", "WATCHGATE_DATABASE_URL"):
        with psycopg.connect(system.env[variable], autocommit=True) as connection:
            connection.execute("VACUUM ANALYZE")  # or the server would tidy up after the copying while it is measured


def _spread_due_times(product: Harness, watches: int) -> datetime:
    """Make them due evenly over ten minutes, in no order of host. Returns when the first is."""
    system = product.team
    system.sql("DROP TABLE IF EXISTS planned")
    system.sql("CHECKPOINT")
    start = utcnow() + timedelta(seconds=2 + watches / 20_000)
    system.sql(
        _PLAN_SQL, start=start, gap=_CHECK_INTERVAL / watches, watches=watches, pages=PAGE_COUNT, first=_FIRST_COPY_ID
    )
    system.sql("UPDATE watch SET due_at = due, next_check_at = due FROM planned WHERE planned.id = watch.id")
    system.sql("ANALYZE watch")
    return start


def _measure_lags(product: Harness, start: datetime, end: datetime) -> list[float]:
    """Seconds from due to checked, for all that were due. One that is still not checked counts with its wait so far."""
    for _ in range(15):
        time.sleep(1)
        found = product.team.sql(_LAGS_SQL, start=start, end=end)
        if not any(waits for _, waits in found):
            break
    return [float(lag) for lag, _ in found]


def _clone_rows_sql(kind: type[SQLModel], key: str, copies: range, **instead: str) -> str:
    table = sa.inspect(kind).local_table
    instead[key] = f"{_FIRST_COPY_ID} + copy * {PAGE_COUNT} + {key}"
    names = [column.name for column in table.columns]
    return f"""
        INSERT INTO {table.name} ({", ".join(names)}) SELECT {", ".join(instead.get(name, name) for name in names)}
        FROM {table.name}, generate_series({copies.start}, {copies.stop - 1}) AS copy WHERE {key} <= {PAGE_COUNT}
    """


FEW_WATCHES = 10_000
MANY_WATCHES = 100_000
MEASURE_SECONDS = 40
COMMANDS = 300
PRESSES = 20
MAX_LAG_SECONDS = 10
MAX_CPU_GROWTH = 1.3
MAX_ACK_MS = 100
MAX_ACTION_MS = 300


def run() -> list[ResultRow]:
    with (
        Postgres(durable=True) as postgres,
        Redis() as redis,
        serve_origin(hosts=PAGE_COUNT, keep_alive=False) as origin,
        running_harness(origin, "10m", Storage(postgres, redis)) as product,
    ):
        rooms = [product.team.new_channel() for _ in range(PRESSES)]
        cards = [slack_channel.watch_until_proposed() for slack_channel in rooms]
        rest = _measure_idle_cpu(product)
        origin.change_pages(range(0, PAGE_COUNT, 100))
        _start_load(product, FEW_WATCHES)
        few = _measure_check_cpu(product, rest)
        origin.change_pages(range(1, PAGE_COUNT, 100))
        start = _start_load(product, MANY_WATCHES)
        many = _measure_check_cpu(product, rest)
        acknowledged, acted = _measure_user_latency(product, rooms, cards)
        lags = _measure_lags(product, start, utcnow())
        failed = product.failure_summary()
    lag = percentile(lags, 0.99)
    growth = many.total() / few.total()
    slow = percentile(acknowledged, 0.99)
    usual = median(acted)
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
            "Under that load: command acknowledged, p99", f"{slow:.0f} ms", f"{MAX_ACK_MS} ms", slow <= MAX_ACK_MS
        ),
        ResultRow("  median, worst", f"{median(acknowledged):.0f} ms, {max(acknowledged):.0f} ms, of {COMMANDS}"),
        ResultRow(
            "Under that load: press to action, median", f"{usual:.0f} ms", f"{MAX_ACTION_MS} ms", usual <= MAX_ACTION_MS
        ),
        ResultRow("  worst", f"{max(acted):.0f} ms, of {PRESSES}"),
    ]


def _start_load(product: Harness, watches: int) -> datetime:
    _clone_watches(product, watches)
    start = _spread_due_times(product, watches)
    time.sleep(max((start - utcnow()).total_seconds(), 0) + 2)
    return start


def _measure_idle_cpu(product: Harness) -> Counter[str]:
    """What the processes use in as long a time with nothing due. Left in, it would make few checks look dear."""
    product.team.sql("UPDATE watch SET due_at = NULL, lease = NULL")
    time.sleep(2)
    before = product.cpu_by_process()
    time.sleep(MEASURE_SECONDS / 4)
    return Counter({name: 4 * seconds for name, seconds in (product.cpu_by_process() - before).items()})


def _measure_check_cpu(product: Harness, rest: Counter[str]) -> Counter[str]:
    """Milliseconds for a check, by process."""
    start = utcnow()
    before = product.cpu_by_process()
    time.sleep(MEASURE_SECONDS)
    used = product.cpu_by_process() - before - rest
    checks = product.count_rows(CheckRow, CheckRow.at >= start)
    return Counter({name: 1000 * seconds / checks for name, seconds in used.items()})


def _measure_user_latency(product: Harness, rooms: list[SlackChannel], cards: list[dict]) -> tuple[list, list]:
    """Five commands a second, and a press every three. Milliseconds for each."""
    acknowledged = []
    acted = []
    for slack_channel, card in zip(rooms, cards, strict=True):
        typed = [
            f"show {slack_channel.number}",
            f"check {slack_channel.number}",
            f"why {slack_channel.number}",
            "list",
            f"{slack_channel.url} every 1d",
        ]
        for index in range(COMMANDS // PRESSES):
            began = time.monotonic()
            answer = slack_channel.send(typed[index % len(typed)], OWNER)
            acknowledged.append(1000 * (time.monotonic() - began))
            expect_equal(NOT_STORED_TEXT in str(answer), False, "a refused command")
            time.sleep(max(began + 0.2 - time.monotonic(), 0))
        began = time.monotonic()
        product.team.slack.press(OWNER, card, "approve")
        wait_for(slack_channel.orders, "the action", 30, every=0.002)
        acted.append(1000 * (time.monotonic() - began))
    return acknowledged, acted
