"""How the CPU time, memory and storage of a check grow with its source, for every shape of document."""

import os
import sys

from structlog.testing import capture_logs

from benchmarks.measurements import ResultRow
from tests.support.check_cost import measure_check
from tests.support.documents import DOCUMENT_SHAPES

SIZE_FACTOR = 10
# How much the time and memory per byte may grow between a tenth of the size limit and the limit.
MAX_GROWTH = 2
MAX_STORED_RATIO = 3


def run() -> list[ResultRow]:
    """Measure every shape, or with `SHAPES=JSON` in the environment only those whose names contain "JSON"."""
    return [_measure(name) for name in DOCUMENT_SHAPES if os.environ.get("SHAPES", "") in name]


def _measure(name: str) -> ResultRow:
    with capture_logs():
        shape = DOCUMENT_SHAPES[name]
        small = measure_check(shape, shape.max_units // SIZE_FACTOR)
        large = measure_check(shape, shape.max_units)
    target = f"at most {MAX_GROWTH}× and {MAX_STORED_RATIO}×"
    if failure := small.failure or large.failure:
        row = ResultRow(name, f"{large.size / 1e6:4.1f} MB: {failure}", target, met=False)
    else:
        size_ratio = large.size / small.size
        stored = large.stored / large.size
        time = large.seconds / small.seconds / size_ratio
        memory = (large.memory - large.memory_at_rest) / (small.memory - small.memory_at_rest) / size_ratio
        measured = (
            f"{large.size / 1e6:4.1f} MB: {large.seconds:4.1f} s, {large.memory / 1e6:3.0f} MB,"
            f" {time:.1f}× the time and {memory:.1f}× the memory per byte, {stored:.1f}× stored"
        )
        row = ResultRow(name, measured, target, max(time, memory) <= MAX_GROWTH and stored <= MAX_STORED_RATIO)
    print(f"{row.name}: {row.measured}", file=sys.stderr)
    return row
