"""What Watchgate costs while nothing is due, and how long it takes to start."""

import time
from collections import Counter
from statistics import median

from benchmarks.meters import family
from benchmarks.origin import PAGES, serving
from benchmarks.product import Product, set_up, shares, watching
from benchmarks.table import Row

SECONDS = 30
CORE, MEGABYTES, READY = 0.02, 400, 5


def run() -> list[Row]:
    with serving() as origin:
        with set_up(origin) as product:
            first = _start(product)
        with watching(origin) as product:
            time.sleep(3)
            before = product.cpu()
            time.sleep(SECONDS)
            used = product.cpu() - before
            children = product.team.children().items()
            names = {one.pid: name for name, child in children for one in family(child.pid)}
            memory = {one.pid: one.memory_full_info() for one in family(product.team.process.pid)}
            ready = median(_start(product) for _ in range(3))
    core, resident = used.total() / SECONDS, Counter[str]()
    for pid, one in memory.items():
        resident[names.get(pid, "up")] += round(one.rss / 1e6)
    return [
        Row(f"Idle, {PAGES:,} watches: CPU", f"{core:.1%} of a core", f"under {CORE:.0%}", core < CORE),
        Row("  by process", shares(used, 100 / SECONDS)),
        Row("Idle: resident memory", f"{resident.total()} MB", f"under {MEGABYTES} MB", resident.total() < MEGABYTES),
        Row("  by process", ", ".join(f"{name} {size}" for name, size in resident.most_common())),
        Row("  with shared pages counted once (PSS)", f"{sum(one.pss for one in memory.values()) / 1e6:.0f} MB"),
        Row(
            "`up` is ready", f"{ready:.1f} s ({first:.1f} s in an empty home)", f"{READY} s", max(ready, first) <= READY
        ),
    ]


def _start(product: Product) -> float:
    product.team.stop()
    began = time.monotonic()
    product.team.start()
    return time.monotonic() - began
