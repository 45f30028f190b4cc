"""Many watches on one URL, and hosts that hang."""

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
    """The page says with which credentials it was read."""
    with serve_origin() as origin, create_harness(origin) as product:
        url = f"http://127.0.0.1:{origin.port}/whose"
        system = product.team
        (system.home / "watchgate.toml").write_text(
            "".join(_CONNECTION.format(name, url, name.upper()) for name in ("one", "two"))
        )
        system.env |= {name.upper(): header.removeprefix("Bearer ") for name, header in _TOKENS.items() if name}
        product.add_watches([f"{url} every 1d"] * PAGE_COUNT)
        system.start()
        product.await_baselines()
        answers = origin.response_count()
        product.check_all("unchanged")
        system.stop()
        fetches = origin.response_count() - answers
        sweeps = _count_batches(product)
        product.add_watches([f"{url} every 1d" + (f" using {name}" if name else "") for name in _TOKENS] * 50)
        system.start()
        product.await_baselines()
        with product.db.read() as session:
            mixed = session.exec(select(Watch).where(Watch.checks == 1)).all()
    wrong = sum(watch.reading != f"Read with [{_TOKENS[watch.spec.using]}]" for watch in mixed)
    shared = fetches == sweeps == PAGE_COUNT // BATCH_SIZE
    return [
        ResultRow(f"{PAGE_COUNT:,} watches on one URL", f"{fetches} fetches in {sweeps} sweeps", "one a sweep", shared),
        ResultRow("  read with another's credentials", f"{wrong} of {len(mixed)}", "none", bool(mixed) and not wrong),
    ]


def run_hanging_hosts() -> list[ResultRow]:
    with serve_origin(hosts=HOST_COUNT) as origin, running_harness(origin) as product:
        usual = PAGE_COUNT / median(product.check_all("unchanged") for _ in range(7))
        origin.hang(origin.addresses[::10])
        answering = PAGE_COUNT * 9 // 10
        # In `usual` the others have nine tenths of the checks, so this is their rate on the same scale.
        kept = PAGE_COUNT / median(product.check_all("unchanged", answering) for _ in range(7))
    measured = f"{kept / usual:.0%} ({0.9 * kept:,.0f} against {0.9 * usual:,.0f} checks a second)"
    return [
        ResultRow(
            "A tenth of the hosts hang: the others' rate",
            measured,
            f"{MIN_RATE_RATIO:.0%}",
            kept >= MIN_RATE_RATIO * usual,
        )
    ]


def _count_batches(product: Harness) -> int:
    lines = [json.loads(line) for line in product.team.log().splitlines() if line.startswith("{")]
    return len({line["lease"] for line in lines if line["event"] == "unchanged"})
