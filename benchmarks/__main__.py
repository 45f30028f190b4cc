"""`make bench`, or `make bench ONLY="idle scale"`."""

import os
import resource
import sys
import time
import traceback

import pytest

from benchmarks import check_cost, growth, hosts, idle, model_cost, scale
from benchmarks.origin import find_nginx
from benchmarks.table import Row, show

BENCHMARKS = {
    "cost": check_cost.run,
    "no-etags": check_cost.without_etags,
    "tls": check_cost.over_tls,
    "one-url": hosts.one_url,
    "hanging": hosts.hanging,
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
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 8192), most))  # nginx listens on a thousand addresses
    if hasattr(os, "sched_setaffinity"):  # the targets are for two cores, and all that is started inherits this
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    rows: list[Row] = []
    try:
        for name in names or BENCHMARKS:
            rows += _run(name)
    except KeyboardInterrupt:
        rows.append(Row("The rest", "interrupted", met=False))
    return show(rows)


def _run(name: str) -> list[Row]:
    began = time.monotonic()
    print(f"{name}: starting at a load of {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores", file=sys.stderr)
    try:
        return BENCHMARKS[name]()
    except (Exception, pytest.skip.Exception) as error:  # noqa: BLE001 - the others' figures still count
        traceback.print_exc()
        return [Row(name, f"could not run: {repr(error)[:100]}", met=False)]
    finally:
        print(f"{name}: took {time.monotonic() - began:.0f} s", file=sys.stderr)


sys.exit(main(sys.argv[1:]))
