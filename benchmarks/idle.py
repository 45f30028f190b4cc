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
        with create_harness(origin) as harness:
            first_startup = _time_startup(harness)
        with running_harness(origin) as harness:
            time.sleep(3)
            before = harness.cpu_by_process()
            time.sleep(MEASURE_SECONDS)
            cpu = harness.cpu_by_process() - before
            children = harness.system.children().items()
            names = {process.pid: name for name, child in children for process in process_tree(child.pid)}
            memory = {process.pid: process.memory_full_info() for process in process_tree(harness.system.process.pid)}
            startup = median(_time_startup(harness) for _ in range(3))
    core = cpu.total() / MEASURE_SECONDS
    resident = Counter[str]()
    for pid, info in memory.items():
        resident[names.get(pid, "up")] += round(info.rss / 1e6)
    return [
        ResultRow(
            f"Idle, {PAGE_COUNT:,} watches: CPU",
            f"{core:.1%} of a core",
            f"under {MAX_CORE_SHARE:.0%}",
            core < MAX_CORE_SHARE,
        ),
        ResultRow("  by process", format_by_process(cpu, 100 / MEASURE_SECONDS)),
        ResultRow(
            "Idle: resident memory",
            f"{resident.total()} MB",
            f"under {MAX_MEMORY_MB} MB",
            resident.total() < MAX_MEMORY_MB,
        ),
        ResultRow("  by process", ", ".join(f"{name} {size}" for name, size in resident.most_common())),
        ResultRow(
            "  with shared pages counted once (PSS)", f"{sum(info.pss for info in memory.values()) / 1e6:.0f} MB"
        ),
        ResultRow(
            "`up` is ready",
            f"{startup:.1f} s ({first_startup:.1f} s in an empty home)",
            f"{MAX_STARTUP_SECONDS} s",
            max(startup, first_startup) <= MAX_STARTUP_SECONDS,
        ),
    ]


def _time_startup(harness: Harness) -> float:
    harness.system.stop()
    started_at = time.monotonic()
    harness.system.start()
    return time.monotonic() - started_at
