"""How the CPU time, memory and storage of a check grow with its source, for every shape of document."""

import os
import sys

from structlog.testing import capture_logs

from benchmarks.table import Row
from tests.support.shapes import SHAPES
from tests.support.weighing import weigh

STEP = 10
MOST_GROWTH = 2  # of the time and the memory for one byte, from a tenth of the limit to the limit
MOST_STORED = 3


def run() -> list[Row]:
    """`SHAPES=JSON` narrows it to the shapes with that text in their names."""
    return [_measure(name) for name in SHAPES if os.environ.get("SHAPES", "") in name]


def _measure(name: str) -> Row:
    with capture_logs():
        small, large = (weigh(SHAPES[name], SHAPES[name].most // divisor) for divisor in (STEP, 1))
    target = f"at most {MOST_GROWTH}× and {MOST_STORED}×"
    if failure := small.failure or large.failure:
        row = Row(name, f"{large.size / 1e6:4.1f} MB: {failure}", target, met=False)
    else:
        step, stored = large.size / small.size, large.stored / large.size
        time = large.seconds / small.seconds / step
        memory = (large.memory - large.memory_at_rest) / (small.memory - small.memory_at_rest) / step
        measured = (
            f"{large.size / 1e6:4.1f} MB: {large.seconds:4.1f} s, {large.memory / 1e6:3.0f} MB,"
            f" {time:.1f}× the time and {memory:.1f}× the memory per byte, {stored:.1f}× stored"
        )
        row = Row(name, measured, target, max(time, memory) <= MOST_GROWTH and stored <= MOST_STORED)
    print(f"{row.name}: {row.measured}", file=sys.stderr)
    return row
