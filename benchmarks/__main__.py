"""The command line of `make bench`. `make bench ONLY="idle scale"` runs only the named benchmarks."""

import os
import resource
import sys
import time
import traceback

import pytest

from benchmarks import check_cost, growth, hosts, idle, model_cost, scale
from benchmarks.measurements import ResultRow, print_results
from benchmarks.origin import find_nginx

BENCHMARKS = {
    "cost": check_cost.run,
    "no-etags": check_cost.run_without_etags,
    "tls": check_cost.run_over_tls,
    "one-url": hosts.run_one_url,
    "hanging": hosts.run_hanging_hosts,
    "scale": scale.run,
    "idle": idle.run,
    "growth": growth.run,
    "model": model_cost.run,
}


def main(names: list[str]) -> int:
    if unknown := [name for name in names if name not in BENCHMARKS]:
        sys.exit(f"There is no benchmark “{unknown[0]}”. Choose from: {' '.join(BENCHMARKS)}")
    if not names or set(names) - {"model", "growth"}:
        find_nginx()
    hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    # nginx listens on a thousand addresses.
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard_limit, 8192), hard_limit))
    if hasattr(os, "sched_setaffinity"):  # the targets are for two cores, and child processes inherit this
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    rows: list[ResultRow] = []
    try:
        for name in names or BENCHMARKS:
            rows += _run_benchmark(name)
    except KeyboardInterrupt:
        rows.append(ResultRow("The rest", "interrupted", met=False))
    return print_results(rows)


def _run_benchmark(name: str) -> list[ResultRow]:
    started_at = time.monotonic()
    print(f"{name}: starting at a load of {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores", file=sys.stderr)
    try:
        return BENCHMARKS[name]()
    except (Exception, pytest.skip.Exception) as error:  # noqa: BLE001 - the other benchmarks must still run
        traceback.print_exc()
        return [ResultRow(name, f"could not run: {repr(error)[:100]}", met=False)]
    finally:
        print(f"{name}: took {time.monotonic() - started_at:.0f} s", file=sys.stderr)


sys.exit(main(sys.argv[1:]))
