"""Two benchmarks: many watches on one URL, and the rate of checks while some hosts hang."""

import json
from statistics import median

from sqlmodel import select

from benchmarks.harness import Harness, create_harness, running_harness
from benchmarks.measurements import ResultRow
from benchmarks.origin import PAGE_COUNT, serve_origin
from shared.tables.watches import Watch
from worker.checks.dispatch import BATCH_SIZE

HOST_COUNT = 100
MIN_RATE_RATIO = 0.8

_CONNECTION = '[connections.{0}]\nkind = "http"\nurl = "{1}"\nusers = "everyone"\nread_token_env = "{2}"\n'
_TOKENS = {None: "", "one": "Bearer first-secret", "two": "Bearer second-secret"}


def run_one_url() -> list[ResultRow]:
    """Count the fetches that watches share, and verify that watches with different credentials share none.

    The page echoes the credentials that it was fetched with.
    """
    with serve_origin() as origin, create_harness(origin) as harness:
        url = f"http://127.0.0.1:{origin.port}/whose"
        system = harness.system
        (system.home / "watchgate.toml").write_text(
            "".join(_CONNECTION.format(name, url, name.upper()) for name in ("one", "two"))
        )
        system.env |= {name.upper(): header.removeprefix("Bearer ") for name, header in _TOKENS.items() if name}
        harness.add_watches([f"{url} every 1d"] * PAGE_COUNT)
        system.start()
        harness.await_baselines()
        responses_before = origin.response_count()
        harness.check_all("unchanged")
        system.stop()
        fetches = origin.response_count() - responses_before
        batches = _count_batches(harness)
        harness.add_watches([f"{url} every 1d" + (f" using {name}" if name else "") for name in _TOKENS] * 50)
        system.start()
        harness.await_baselines()
        with harness.db.read() as session:
            mixed = session.exec(select(Watch).where(Watch.checks == 1)).all()
    wrong = sum(watch.reading != f"Read with [{_TOKENS[watch.spec.using]}]" for watch in mixed)
    shared = fetches == batches == PAGE_COUNT // BATCH_SIZE
    return [
        ResultRow(
            f"{PAGE_COUNT:,} watches on one URL", f"{fetches} fetches in {batches} batches", "one per batch", shared
        ),
        ResultRow("  read with the wrong credentials", f"{wrong} of {len(mixed)}", "none", bool(mixed) and not wrong),
    ]


def run_hanging_hosts() -> list[ResultRow]:
    with serve_origin(hosts=HOST_COUNT) as origin, running_harness(origin) as harness:
        normal_rate = PAGE_COUNT / median(harness.check_all("unchanged") for _ in range(7))
        origin.hang(origin.addresses[::10])
        responding = PAGE_COUNT * 9 // 10
        # The responding hosts also had nine tenths of the checks in `normal_rate`, so the two rates are comparable.
        rate = PAGE_COUNT / median(harness.check_all("unchanged", responding) for _ in range(7))
    measured = f"{rate / normal_rate:.0%} ({0.9 * rate:,.0f} against {0.9 * normal_rate:,.0f} checks a second)"
    return [
        ResultRow(
            "Rate of the other hosts while a tenth hang",
            measured,
            f"{MIN_RATE_RATIO:.0%}",
            rate >= MIN_RATE_RATIO * normal_rate,
        )
    ]


def _count_batches(harness: Harness) -> int:
    lines = [json.loads(line) for line in harness.system.log().splitlines() if line.startswith("{")]
    return len({line["lease"] for line in lines if line["event"] == "unchanged"})
