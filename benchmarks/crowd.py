"""Many watches, copied in SQL from the first thousand: importing them and taking baselines would take most of a run."""

import time
from datetime import datetime, timedelta

import psycopg
import sqlalchemy as sa
from sqlmodel import SQLModel

from benchmarks.origin import PAGE_COUNT
from benchmarks.product import Harness
from gate.tables import MandateRow
from shared.tables import ItemRow, Watch
from shared.values import utcnow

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
    copies, spec = range(have, watches // PAGE_COUNT), "replace(spec, '.html', '.html?copy=' || copy)"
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
