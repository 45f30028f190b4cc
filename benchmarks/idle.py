"""What Watchgate costs while nothing is due, and how long it takes to start."""

import time
from collections import Counter
from statistics import median

from benchmarks.harness import Harness, create_harness, format_by_process, running_harness
from benchmarks.measurements import ResultRow, process_tree
from benchmarks.origin import PAGE_COUNT, serve_origin

MEASURE_SECONDS = 30
MAX_CORE_SHARE = 0.02
MAX_MEMORY_MB = 400
MAX_STARTUP_SECONDS = 5


def run() -> list[ResultRow]:
    with serve_origin() as origin:
        with create_harness(origin) as product:
            first = _time_startup(product)
        with running_harness(origin) as product:
            time.sleep(3)
            before = product.cpu_by_process()
            time.sleep(MEASURE_SECONDS)
            used = product.cpu_by_process() - before
            children = product.team.children().items()
            names = {one.pid: name for name, child in children for one in process_tree(child.pid)}
            memory = {one.pid: one.memory_full_info() for one in process_tree(product.team.process.pid)}
            ready = median(_time_startup(product) for _ in range(3))
    core = used.total() / MEASURE_SECONDS
    resident = Counter[str]()
    for pid, one in memory.items():
        resident[names.get(pid, "up")] += round(one.rss / 1e6)
    return [
        ResultRow(
            f"Idle, {PAGE_COUNT:,} watches: CPU",
            f"{core:.1%} of a core",
            f"under {MAX_CORE_SHARE:.0%}",
            core < MAX_CORE_SHARE,
        ),
        ResultRow("  by process", format_by_process(used, 100 / MEASURE_SECONDS)),
        ResultRow(
            "Idle: resident memory",
            f"{resident.total()} MB",
            f"under {MAX_MEMORY_MB} MB",
            resident.total() < MAX_MEMORY_MB,
        ),
        ResultRow("  by process", ", ".join(f"{name} {size}" for name, size in resident.most_common())),
        ResultRow("  with shared pages counted once (PSS)", f"{sum(one.pss for one in memory.values()) / 1e6:.0f} MB"),
        ResultRow(
            "`up` is ready",
            f"{ready:.1f} s ({first:.1f} s in an empty home)",
            f"{MAX_STARTUP_SECONDS} s",
            max(ready, first) <= MAX_STARTUP_SECONDS,
        ),
    ]


def _time_startup(product: Harness) -> float:
    product.team.stop()
    began = time.monotonic()
    product.team.start()
    return time.monotonic() - began
