"""How the CPU time, memory and storage of a check grow with its source, for every shape of document."""

import os
import sys

from structlog.testing import capture_logs

from benchmarks.measurements import ResultRow
from tests.support.check_cost import measure_check
from tests.support.documents import DOCUMENT_SHAPES

SIZE_FACTOR = 10
MAX_GROWTH = 2  # of the time and the memory for one byte, from a tenth of the limit to the limit
MAX_STORED_RATIO = 3


def run() -> list[ResultRow]:
    """`SHAPES=JSON` narrows it to the shapes with that text in their names."""
    return [_measure(name) for name in DOCUMENT_SHAPES if os.environ.get("SHAPES", "") in name]


def _measure(name: str) -> ResultRow:
    with capture_logs():
        small, large = (
            measure_check(DOCUMENT_SHAPES[name], DOCUMENT_SHAPES[name].max_units // divisor)
            for divisor in (SIZE_FACTOR, 1)
        )
    target = f"at most {MAX_GROWTH}× and {MAX_STORED_RATIO}×"
    if failure := small.failure or large.failure:
        row = ResultRow(name, f"{large.size / 1e6:4.1f} MB: {failure}", target, met=False)
    else:
        step = large.size / small.size
        stored = large.stored / large.size
        time = large.seconds / small.seconds / step
        memory = (large.memory - large.memory_at_rest) / (small.memory - small.memory_at_rest) / step
        measured = (
            f"{large.size / 1e6:4.1f} MB: {large.seconds:4.1f} s, {large.memory / 1e6:3.0f} MB,"
            f" {time:.1f}× the time and {memory:.1f}× the memory per byte, {stored:.1f}× stored"
        )
        row = ResultRow(name, measured, target, max(time, memory) <= MAX_GROWTH and stored <= MAX_STORED_RATIO)
    print(f"{row.name}: {row.measured}", file=sys.stderr)
    return row
